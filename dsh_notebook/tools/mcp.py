"""The tools of one MCP server, reached through the official SDK."""

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from dsh_notebook.harness.plugins import Context
from dsh_notebook.harness.settings import McpServer
from dsh_notebook.harness.tool import ToolError

Config = McpServer
inject = ("host", "session")


def apply(ctx: Context, config: McpServer) -> None:
    http = config.transport == "streamable-http" or (not config.transport and config.url)
    if not (config.server_name and (config.url if http else config.command)):
        raise ValueError("it needs `serverName`, and `command` or `url`")
    session = ctx.get("session")
    if not session or session.access != "full":
        return
    try:
        import psutil
        from anyio.from_thread import start_blocking_portal
        from mcp import Client
    except ImportError as error:
        raise ImportError("MCP needs `pip install 'dsh-notebook[mcp]'`") from error

    held = ExitStack()
    ctx.effect(held.close)
    portal = held.enter_context(start_blocking_portal())
    seconds = config.tool_call_timeout_ms / 1000
    before = set(psutil.Process().children())
    try:
        server = _http(config) if http else _stdio(config)
        connecting = Client(server, read_timeout_seconds=max(seconds, 30))
        client = held.enter_context(portal.wrap_async_context_manager(connecting))
        pages = [portal.call(client.list_tools)]
        while cursor := pages[-1].next_cursor:
            pages.append(portal.call(partial(client.list_tools, cursor=cursor)))
    except Exception as error:
        problem = f"the MCP server `{config.server_name}` did not start ({_cause(error)})"
        if config.fail_on_startup_error:
            raise ConnectionError(problem) from error
        ctx.on("turn/start", lambda _: ctx.get("agent").log.append("warning", text=problem))
        ctx.get("host").notify("show", text=f"Warning: {problem}.\n")
        return
    for child in set(psutil.Process().children()) - before:
        ctx.get("host").notify("adopt", pid=child.pid)

    def caller(name: str) -> Callable[..., str]:
        def call(**arguments: object) -> str:
            try:
                result = portal.call(client.call_tool, name, arguments, seconds)
            except Exception as error:
                raise ToolError(f"The MCP server failed: {_cause(error)}.") from error
            parts = (
                getattr(getattr(p, "resource", p), "text", f"[{p.type}]") for p in result.content
            )
            text = "\n".join(parts) or str(result.structured_content or "")
            if result.is_error:
                raise ToolError(text)
            return text

        return call

    for tool in (tool for page in pages for tool in page.tools):
        name = tool_name(config.server_name, tool.name)
        ctx.tool(
            caller(tool.name), None, tool.description or "", name=name, parameters=tool.input_schema
        )


def tool_name(server: str, tool: str) -> str:
    """Model servers take 64 plain characters. A name that is altered ends in its own hash."""
    name = f"mcp__{server}__{tool}"
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]
    return (
        name if plain == name else f"{plain[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    )


def _stdio(config: McpServer) -> Any:
    from mcp import StdioServerParameters

    return StdioServerParameters(
        command=os.path.expanduser(config.command),
        args=[_expand_variables(argument) for argument in config.args],
        env={name: _expand_variables(value) for name, value in config.env.items()},
        cwd=os.path.expanduser(config.cwd),
    )


def _http(config: McpServer) -> Any:
    from mcp.client.streamable_http import streamable_http_client
    from mcp.shared._httpx_utils import create_mcp_http_client

    headers = {name: _expand_variables(value) for name, value in config.headers.items()}
    return streamable_http_client(
        _expand_variables(config.url), http_client=create_mcp_http_client(headers)
    )


def _expand_variables(value: object) -> str:
    """Put environment variables in for `${NAME}`, so that no file need hold a key."""
    return re.sub(r"\$\{(\w+)\}", lambda found: os.environ[found[1]], str(value))


def _cause(error: BaseException) -> str:
    """Other errors' messages may quote an address or a header, with its key."""
    from mcp import MCPError

    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, KeyError):
        return f"the variable {error} is not set"
    return str(error) if isinstance(error, OSError | MCPError) else type(error).__name__
