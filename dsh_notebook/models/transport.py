"""HTTP for every provider: requests, streamed replies, and what each failure means."""

import contextlib
import functools
import ipaddress
import itertools
import json
import os
import re
import string
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from dsh_notebook.models.types import (
    ContextOverflow,
    Model,
    ModelAway,
    ModelCrowded,
    ModelError,
    ModelUnavailable,
    ToolsUnsupported,
)

if TYPE_CHECKING:
    import ssl

    import httpx

Json = dict[str, Any]
Headers = Mapping[str, str] | None  # beyond those that a model's settings give
PROBE_SECONDS = 2
CONNECT_SECONDS = 10
MOST_REPLY_BYTES = 100 << 20
# What reading JSON of an unexpected shape raises.
BAD_JSON_SHAPE = (AttributeError, LookupError, TypeError, ValueError)
RECONNECT_WAITS = (0.1, 0.25, 0.5)
BUSY_WAITS = (0.2, 0.6, 1.8)
RESAMPLE_WAITS = (0.0, 0.0)
LONGEST_WAIT = 60

_OVERFLOW = (
    r"exceed_context_size|exceeds the (available )?context|(longer|greater) than the context"
    r"|trying to keep the first|maximum context length|context_length_exceeded|prompt is too long"
)
_NO_TOOLS = r"not support tools|--jinja|enable-auto-tool-choice|endpoints found that support tool"
_BAD_CALL = r"pars(e|ing) tool call|xml syntax error|failed to parse input|tool_use_failed"
_NO_CREDIT = r"insufficient[_ ](quota|balance|credits)|credit balance"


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


def probe(
    model: Model, url: str, body: Json | None = None, headers: Headers = None
) -> tuple[int, Json]:
    """A quick question that never fails: the status (0 for no answer) and the JSON, if any."""
    if url.startswith("http:") and is_loopback(url):
        return _probe_loopback(model, url, body, headers)
    load()
    import httpx

    try:
        with _client(model, PROBE_SECONDS, PROBE_SECONDS, headers) as client:
            response = client.request("POST" if body else "GET", url, json=body)
    except (httpx.HTTPError, ModelUnavailable):
        return 0, {}
    return response.status_code, _object(response.content) if response.is_success else {}


def _probe_loopback(
    model: Model, url: str, body: Json | None, headers: Headers
) -> tuple[int, Json]:
    """It needs no proxy and no certificates, and importing httpx would slow every command."""
    from http.client import HTTPConnection, HTTPException

    parts = urlsplit(url)
    target = quote(parts._replace(scheme="", netloc="").geturl(), safe=string.punctuation)
    content = json.dumps(body).encode() if body else None
    try:
        with contextlib.closing(HTTPConnection(parts.netloc, timeout=PROBE_SECONDS)) as server:
            server.request("POST" if body else "GET", target, content, _headers(model, headers))
            response = server.getresponse()
            is_success = 200 <= response.status < 300
            return response.status, _object(response.read()) if is_success else {}
    except (OSError, HTTPException, ModelUnavailable):
        return 0, {}


def events(model: Model, path: str, body: Json, headers: Headers = None) -> Iterator[Json]:
    """Post a request and yield the objects of its streamed answer. Errors among them are raised."""
    load()
    import httpx

    content = json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
    try:
        # Reading has no limit: a local model may be silent for minutes, and a step has a deadline.
        with (
            _client(model, CONNECT_SECONDS, None, headers) as client,
            client.stream("POST", model.base_url + path, content=content) as response,
        ):
            if not response.is_success:
                error = _object(response.read()) or {"error": response.text}
                raise _error_of(model, error, response)
            for event in _objects(model, response.iter_bytes()):
                if event.get("error") or event.get("object") == "error":
                    raise _error_of(model, event, response)
                yield event
    except httpx.HTTPError as error:
        raise unreachable(model, str(error) or type(error).__name__) from None


def _headers(model: Model, more: Headers) -> dict[str, str]:
    headers = {"content-type": "application/json", **(more or {})}
    key = _key(model)
    if model.provider == "anthropic":
        headers |= {"x-api-key": key, "anthropic-version": "2023-06-01"}
    elif key:
        headers["authorization"] = f"Bearer {key}"
    return headers


def _client(model: Model, connect: float, read: float | None, headers: Headers) -> "httpx.Client":
    import httpx

    try:
        return httpx.Client(
            headers=_headers(model, headers),
            timeout=httpx.Timeout(read, connect=connect),
            # Plain http has no certificate to verify, and loading the authorities is slow.
            verify=model.base_url.startswith("https:") and _authorities(),
            trust_env=not is_loopback(model.base_url),  # local data never goes to a proxy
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


def _error_of(model: Model, body: Json, response: "httpx.Response") -> Exception:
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


class Transient(Exception):
    """Ask again after each of `waits` seconds; when none is left, `error` stands."""

    def __init__(self, error: ModelError, waits: tuple[float, ...]) -> None:
        self.error = error
        self.waits = waits


def unreachable(model: Model, cause: str) -> Transient:
    advice = "Start the server, or check its address."
    error = ModelAway(f"The model server at {model.host} does not answer ({cause}). {advice}")
    return Transient(error, RECONNECT_WAITS)


def refusal(model: Model, status: int, said: str, headers: Mapping[str, str]) -> Exception:
    """The exception for an error with this status and text."""

    def says(pattern: str) -> bool:
        return bool(re.search(pattern, said, re.IGNORECASE))

    def explain(advice: str) -> str:
        cause = " ".join(said.split())[:400].rstrip(".")
        return f"{model.id} at {model.host} answered {status}: {cause}. {advice}"

    if says("context size has been exceeded"):
        return ModelCrowded(explain("Run fewer steps at once, or enlarge the server's window."))
    if says(_OVERFLOW):
        return ContextOverflow(explain("Give the step less to read, or use a larger window."))
    if says(_NO_TOOLS):
        return ToolsUnsupported(explain("Set `tools: false` for this model."))
    if says(_BAD_CALL):
        error = ToolsUnsupported(explain("Its tool calls are malformed: set `tools: false`."))
        return Transient(error, RESAMPLE_WAITS)
    if status == 402 or says(_NO_CREDIT):
        return ModelUnavailable(explain("Add credit to the account, or choose another model."))
    if status in (401, 403):
        variable = model.api_key_env or "DSH_NOTEBOOK_API_KEY, or the model's `apiKeyEnv`"
        return ModelUnavailable(explain(f"Check the key in {variable}."))
    if status in (404, 405) or status < 400:
        advice = f"Check the model's name and the address {model.base_url}."
        if model.provider == "ollama":
            advice = f"Get the model with `ollama pull {model.model}`."
        elif model.provider == "embedded":
            advice = f"Check the files in {model.model}, or choose another model."
        return ModelUnavailable(explain(advice))
    if status < 500 and status not in (408, 409, 429):
        return ModelError(explain("Check the model's settings."))
    # A 500 that repeats comes from a server that is up, so waiting for it to return is no use.
    kind = ModelUnavailable if status == 500 else ModelAway
    return Transient(kind(explain("Try again later, or see the server's log.")), _waits(headers))


def _waits(headers: Mapping[str, str]) -> tuple[float, ...]:
    asked = 0.0
    with contextlib.suppress(ValueError):
        if milliseconds := headers.get("retry-after-ms"):
            asked = float(milliseconds) / 1000
        elif (after := headers.get("retry-after", "0"))[:1].isalpha():
            from email.utils import parsedate_to_datetime

            asked = parsedate_to_datetime(after).timestamp() - time.time()
        else:
            asked = float(after)
    if asked > LONGEST_WAIT or headers.get("x-should-retry") == "false":
        return ()
    return tuple(max(wait, asked) for wait in BUSY_WAITS)
