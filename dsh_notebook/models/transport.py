"""HTTP for every provider, and the only user of httpx."""

import contextlib
import functools
import ipaddress
import itertools
import json
import os
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from dsh_notebook.models.faults import refusal, unreachable
from dsh_notebook.models.types import Model, ModelError, ModelUnavailable

if TYPE_CHECKING:
    import ssl

    import httpx

Json = dict[str, Any]
PROBE_SECONDS = 2
CONNECT_SECONDS = 10
MOST_REPLY_BYTES = 100 << 20
# What reading JSON of an unexpected shape raises.
MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError)


@functools.cache
def load() -> None:
    """Import httpx without its command line, which would bring in rich, click and pygments."""
    if "httpx" not in sys.modules:
        sys.modules["httpx._main"] = None  # type: ignore[assignment]
        try:
            import httpx  # noqa: F401
        finally:
            sys.modules.pop("httpx._main", None)


def warm_up() -> None:
    """Load what a request needs, so that processes forked from this one start at once."""
    load()
    import httpx

    httpx.Client(verify=False, trust_env=False).close()  # imports the connection pool
    "".encode("idna")  # the codec that looking up a host loads


def is_loopback(url: str) -> bool:
    name = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost"
    return address.is_loopback or address.is_unspecified


def probe(model: Model, url: str, body: Json | None = None) -> tuple[int, Json]:
    """A quick question that never fails: the status (0 for no answer) and the JSON, if any."""
    load()
    import httpx

    try:
        with _client(model, PROBE_SECONDS, PROBE_SECONDS) as client:
            response = client.request("POST" if body else "GET", url, json=body)
    except (httpx.HTTPError, ModelUnavailable):
        return 0, {}
    return response.status_code, _object(response.content) if response.is_success else {}


def events(model: Model, path: str, body: Json, socket: str = "") -> Iterator[Json]:
    """Post a request and yield the objects of its streamed answer. Errors among them are raised."""
    load()
    import httpx

    content = json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
    try:
        # Reading has no limit: a local model may be silent for minutes, and a step has a deadline.
        with (
            _client(model, CONNECT_SECONDS, None, socket) as client,
            client.stream("POST", model.base_url + path, content=content) as response,
        ):
            if not response.is_success:
                error = _object(response.read()) or {"error": response.text}
                raise _refusal(model, error, response)
            for event in _objects(model, response.iter_bytes()):
                if event.get("error") or event.get("object") == "error":
                    raise _refusal(model, event, response)
                yield event
    except httpx.HTTPError as error:
        raise unreachable(model, str(error) or type(error).__name__) from None


def _client(model: Model, connect: float, read: float | None, socket: str = "") -> "httpx.Client":
    import httpx

    headers = {"content-type": "application/json"}
    key = _key(model)
    if model.provider == "anthropic":
        headers |= {"x-api-key": key, "anthropic-version": "2023-06-01"}
    elif key:
        headers["authorization"] = f"Bearer {key}"
    try:
        return httpx.Client(
            headers=headers,
            timeout=httpx.Timeout(read, connect=connect),
            # Plain http has no certificate to verify, and loading the authorities is slow.
            verify=model.base_url.startswith("https:") and _authorities(),
            trust_env=not is_loopback(model.base_url),  # local data never goes to a proxy
            transport=httpx.HTTPTransport(uds=socket, verify=False) if socket else None,
        )
    except (ImportError, OSError, ValueError) as error:
        raise ModelUnavailable(
            f"No connection to {model.host} can be set up ({type(error).__name__}). "
            "Check HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE; a SOCKS proxy needs httpx[socks]."
        ) from None


@functools.cache
def _authorities() -> "ssl.SSLContext":
    import httpx

    return httpx.create_ssl_context()


def _key(model: Model) -> str:
    if not model.api_key_env:
        return ""
    key = os.environ.get(model.api_key_env, "").strip()
    if not (key and key.isascii() and key.isprintable()):
        raise ModelUnavailable(
            f"{model.id} at {model.host} needs a key, and {model.api_key_env} holds none that "
            "can be sent. Set that environment variable."
        )
    return key


def _objects(model: Model, chunks: Iterable[bytes]) -> Iterator[Json]:
    """Read server-sent events, JSON lines, or one JSON document."""
    pending, unread, any_read, size = bytearray(), bytearray(), False, 0
    for chunk in itertools.chain(chunks, [b"\n"]):
        if (size := size + len(chunk)) > MOST_REPLY_BYTES:
            raise ModelError(
                f"A reply from {model.host} passed the limit of {MOST_REPLY_BYTES >> 20} MB. "
                "Ask for less, or check the server."
            )
        pending += chunk
        if b"\n" not in chunk:
            continue
        # Split as bytes: U+2028 ends a line of text, but may stand inside a JSON string.
        *lines, pending = pending.split(b"\n")
        for line in lines:
            if line.startswith(b"error:"):
                yield {"error": _object(line[6:]) or line[6:].decode(errors="replace")}
            elif not line[:1].isspace() and (event := _object(line.removeprefix(b"data:"))):
                any_read = True
                yield event
            elif not any_read and not line.startswith((b":", b"data:", b"event:")):
                unread += line.strip()
    if unread and not any_read:
        if not (document := _object(unread)):
            raise ModelUnavailable(
                f"{model.host} does not answer as a model server does. "
                f"Check the address {model.base_url}."
            )
        yield document


def _object(text: bytes | bytearray) -> Json:
    with contextlib.suppress(ValueError):
        if isinstance(value := json.loads(text.decode(errors="replace")), dict):
            return value
    return {}


def _refusal(model: Model, body: Json, response: "httpx.Response") -> Exception:
    error = body.get("error", body)
    if not isinstance(error, dict):
        error = {"message": error}
    labels = [error[key] for key in ("type", "code") if isinstance(error.get(key), str)]
    said = str(error.get("message") or error.get("detail") or response.reason_phrase)
    if labels:
        said += f" ({', '.join(labels)})"
    if key := _key(model):
        said = said.replace(key, "[key]")
    status = response.status_code
    if response.is_success:
        code = error.get("code")
        status = code if isinstance(code, int) and code >= 400 else 500
        if "overloaded_error" in labels:
            status = 529
    return refusal(model, status, said, response.headers)
