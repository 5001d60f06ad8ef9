"""Fetching a page that a model named, from public addresses only."""

import http.client
import ipaddress
import re
import socket
import ssl
import time
from collections.abc import Collection
from contextlib import closing
from html.parser import HTMLParser
from urllib.parse import SplitResult, quote, urljoin, urlsplit

from dsh_notebook.harness.tool import ToolError

MOST_BYTES = 2_000_000
MOST_REDIRECTS = 5
_TRANSLATED = ipaddress.ip_network("64:ff9b::/96")
_BLOCKS = re.compile(r"p|div|br|li|tr|h\d|pre|title|section|article|table")


def is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        if address.ipv4_mapped or address in _TRANSLATED:
            return is_public(str(ipaddress.IPv4Address(address.packed[-4:])))
        if address.sixtofour or address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


def fetch(url: str, allowed: Collection[str], seconds: float) -> str:
    """`allowed` lists hosts, with or without a port, that may be private."""
    deadline = time.monotonic() + seconds
    try:
        for _ in range(MOST_REDIRECTS + 1):
            parts = urlsplit(url.strip())
            with closing(_connect(parts, allowed, seconds)) as connection:
                target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
                headers = {"Host": parts.netloc.encode("idna"), "User-Agent": b"dsh-notebook"}
                connection.request("GET", quote(target, "%/?&=+:@,;~!$'()*"), headers=headers)
                with connection.getresponse() as response:
                    if response.status // 100 != 3 or not response.headers["Location"]:
                        return _text(response, deadline)
                    url = urljoin(url, response.headers["Location"])
    except (OSError, ValueError, LookupError, http.client.HTTPException) as error:
        raise ToolError(f"The page could not be fetched: {error}.") from error
    raise ToolError("The page redirects too often.")


def _connect(
    parts: SplitResult, allowed: Collection[str], seconds: float
) -> http.client.HTTPConnection:
    """Connects to the very address that was vetted, as a second look-up might give another."""
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
        raise ToolError("Give an http:// or https:// address with no password in it.")
    host, port = parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    addresses = [str(entry[4][0]) for entry in found]
    listed = {name.lower() for name in allowed} & {host, f"{host}:{port}", parts.netloc.lower()}
    if not (listed or all(map(is_public, addresses))):
        raise ToolError(
            f"Refused: {host} is a private address. The user can list it in the `web` setting "
            "`allowedHosts`."
        )
    connection = http.client.HTTPConnection(host, port)
    for address in addresses:
        try:
            connection.sock = socket.create_connection((address, port), seconds)
            break
        except OSError:
            if address == addresses[-1]:
                raise
    if parts.scheme == "https":
        secure = ssl.create_default_context()
        connection.sock = secure.wrap_socket(connection.sock, server_hostname=host)
    return connection


def _text(response: http.client.HTTPResponse, deadline: float) -> str:
    kind = response.headers.get_content_type()
    if response.status != 200:
        raise ToolError(f"The server answered {response.status} {response.reason}.")
    if not re.search("^text/|json|xml|javascript", kind):
        raise ToolError(f"That is {kind}, not text. Download it with code.")
    body = b""
    while len(body) < MOST_BYTES and (piece := response.read1(1 << 16)):
        body += piece
        if time.monotonic() > deadline:
            raise TimeoutError("timed out")
    text = body.decode(response.headers.get_content_charset("utf-8"), "replace")
    cut = "\n[The page goes on past 2 MB.]" if len(body) >= MOST_BYTES else ""
    return (_Page(text).text if "html" in kind else text) + cut


class _Page(HTMLParser):
    def __init__(self, html: str) -> None:
        super().__init__()
        self._pieces: list[str] = []
        self._link = ""
        self.feed(html)
        self.close()
        lines = (" ".join(line.split()) for line in "".join(self._pieces).splitlines())
        self.text = "\n".join(filter(None, lines))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if _BLOCKS.fullmatch(tag):
            self._pieces.append("\n")
        elif tag in ("td", "th"):
            self._pieces.append(" | ")
        elif tag == "a":
            self._link = dict(attrs).get("href") or ""

    def handle_endtag(self, tag: str) -> None:
        if tag == "a" and self._link and not self._link.startswith("#"):
            self._pieces.append(f" ({self._link})")
        elif _BLOCKS.fullmatch(tag):
            self._pieces.append("\n")

    def handle_data(self, data: str) -> None:
        if getattr(self, "cdata_elem", None) not in ("script", "style"):
            self._pieces.append(data)
