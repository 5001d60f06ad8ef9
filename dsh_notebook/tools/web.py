"""The tools `web_fetch` and `web_search`."""

from urllib.parse import urlencode, urlsplit

import msgspec

from dsh_notebook.harness.plugins import Context
from dsh_notebook.harness.settings import Web
from dsh_notebook.harness.tool import ToolError
from dsh_notebook.text import one_line

Config = Web
inject = ("session",)
MOST_QUERIES, MOST_RESULTS = 5, 8


def apply(ctx: Context, config: Web) -> None:
    session = ctx.get("session")
    if not session or session.access != "full":
        return
    from dsh_notebook.tools.fetching import fetch

    def web_fetch(url: str) -> str:
        """Read a web page as text."""
        return fetch(url, config.allowed_hosts, config.timeout_ms / 1000)

    def search(query: str) -> str:
        root = config.searxng_url.rstrip("/").removesuffix("/search")
        url = f"{root}/search?{urlencode({'q': query, 'format': 'json'})}"
        try:
            page = fetch(url, [urlsplit(root).netloc], config.timeout_ms / 1000)
            results = msgspec.json.decode(page)["results"][:MOST_RESULTS]
        except (ToolError, ValueError, LookupError) as error:
            raise ToolError(
                f"The search failed: {error} `searxngUrl` must name a SearXNG that has `json` "
                "among its search formats."
            ) from error
        found = (
            f"{hit.get('title')}\n{hit.get('url')}\n{one_line(hit.get('content') or '', 300)}"
            for hit in results
        )
        return "\n\n".join(found) or f"Nothing was found for {query}."

    def web_search(queries: list[str] | str) -> str:
        """Search the web."""
        asked = [queries] if isinstance(queries, str) else queries[:MOST_QUERIES]
        return "\n\n".join(map(search, asked))

    ctx.tool(web_fetch, "network")
    if config.searxng_url:
        ctx.tool(web_search, "network")
