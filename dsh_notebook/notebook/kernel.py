"""What the running cell tells us about the front end, and the channel that works while it runs."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

CONTROL_MESSAGE = "dsh_card"


class Caller(NamedTuple):
    """The request that is running now."""

    source: str
    cell_id: str
    in_kernel: bool  # False in a terminal's IPython, which cannot update what it has shown
    interactive: bool  # False under nbclient and papermill, where no one can click

    @property
    def in_lab(self) -> bool:
        """JupyterLab and Notebook 7 send the cell's own id; VS Code sends a URI, Colab none."""
        return self.interactive and bool(re.fullmatch(r"[\w-]+", self.cell_id))


def caller(shell: Any) -> Caller:
    if not hasattr(shell, "kernel"):
        return Caller("", "", in_kernel=False, interactive=True)
    request = shell.kernel.get_parent("shell")
    content = request.get("content", {})
    cell_id = request.get("metadata", {}).get("cellId", "")
    return Caller(content.get("code", ""), cell_id, True, content.get("allow_stdin", False))


def listen(shell: Any, callback: Callable[[dict[str, Any]], None]) -> bool:
    """Take the cards' messages from the control channel, which a running cell does not block."""
    handlers = getattr(shell.kernel, "control_handlers", None)
    if handlers is not None:
        handlers[CONTROL_MESSAGE] = lambda stream, identity, message: callback(message["content"])
    return handlers is not None
