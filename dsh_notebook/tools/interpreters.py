"""The tools `run_python` and `run_node`."""

from typing import Any

from dsh_notebook.harness.plugins import Context
from dsh_notebook.tools.running import run

inject = ("host", "session")


def apply(ctx: Context, config: dict[str, Any]) -> None:
    def run_python(code: str, cwd: str = "") -> str:
        return run(ctx, "python", code, cwd=cwd)

    def run_node(code: str, cwd: str = "") -> str:
        return run(ctx, "node", code, cwd=cwd)

    python, node = config.get("pythonPath") or "python", config.get("nodePath") or "node"
    ctx.tool(run_python, "execute", f"Run a script in a fresh {python} process.")
    ctx.tool(run_node, "execute", f"Run JavaScript in a fresh {node} process.")
