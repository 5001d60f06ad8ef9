"""Talking to the front end: the running request, rewriting its cell, and the control channel."""

import re
from collections.abc import Callable
from textwrap import dedent
from typing import Any, NamedTuple

from IPython.core.inputtransformer2 import EscapedCommand

_CONTROL_MESSAGE = "dsh_card"


class FreeText(EscapedCommand):
    """Lets a goal end in a question mark, which IPython would take for a call for help."""

    priority = 1

    @classmethod
    def find(cls, tokens_by_line: list[Any]) -> Any:
        pattern = re.compile(r"\s*%plan\s+(draft|revise|fix)\s+\S")
        ours = [line for line in tokens_by_line if line and pattern.match(line[0].line)]
        return super().find(ours)  # type: ignore[no-untyped-call]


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


def current_caller(shell: Any) -> Caller:
    if not hasattr(shell, "kernel"):
        return Caller("", "", in_kernel=False, interactive=True)
    request = shell.kernel.get_parent("shell")
    content = request.get("content", {})
    cell_id = request.get("metadata", {}).get("cellId", "")
    return Caller(content.get("code", ""), cell_id, True, content.get("allow_stdin", False))


def as_typed(shell: Any, magic: str, body: str) -> str:
    """IPython strips `>>> ` from the body that it hands to a cell magic."""
    found = re.match(
        rf"\s*%%{magic}\b[^\n]*\n(.*)", dedent(current_caller(shell).source), re.DOTALL
    )
    if not (found and set(body.split()) <= set(found[1].split())):  # a thread called the magic
        return body
    return found[1].removesuffix("\n") + "\n"


def add_cell(shell: Any, source: str) -> None:
    """Put a code cell below the running one, once that ends."""
    if hasattr(shell, "kernel"):
        _payload(shell, source, replace=False)
    else:
        shell.set_next_input(source)


def replace_cell(shell: Any, caller: Caller, source: str) -> None:
    """Rewrite the running cell. `set_next_input` would drop a cell that `add_cell` has added."""
    _payload(shell, source, replace=True)
    # JupyterLab acts on the first payload only.
    if caller.in_lab and len(payloads := shell.payload_manager.read_payload()) > 1:
        from dsh_notebook.notebook.widget import edit_cells
        from dsh_notebook.ui.cells import Edit

        def change(cells: object) -> list[Edit]:
            """Called once the cell has ended, when a later command may have rewritten it too."""
            cell = {"source": _replacement(payloads), "metadata": {}}
            return [Edit(caller.cell_id, caller.source, cell)]

        edit_cells(change)


def comment_out(shell: Any, magic: str, line: str) -> None:
    """Comment out the running line magic in its cell, so that Run All does not repeat it."""
    caller = current_caller(shell)
    source = _replacement(shell.payload_manager.read_payload()) or caller.source
    commented = re.sub(
        rf"^([ \t]*)(%?{magic}\s+{re.escape(line.strip())})[^\S\n]*$",
        lambda found: f"{found[1]}{'pass  ' if found[1] else ''}# {found[2]}",
        source,
        count=1,
        flags=re.MULTILINE,
    )
    if commented != source:
        replace_cell(shell, caller, commented)


def replace_despite_error(shell: Any, caller: Caller) -> None:
    """JupyterLab ignores the new source of a cell that ends in an error."""
    if caller.in_lab and (source := _replacement(shell.payload_manager.read_payload())):
        from dsh_notebook.notebook.widget import edit_cells
        from dsh_notebook.ui.cells import Edit

        edit_cells(
            lambda _: [Edit(caller.cell_id, caller.source, {"source": source, "metadata": {}})]
        )


def _replacement(payloads: list[dict[str, Any]]) -> str:
    """The source that the running cell is already due to get, if any."""
    return next((each["text"] for each in payloads if each.get("replace")), "")


def _payload(shell: Any, text: str, replace: bool) -> None:
    payloads = shell.payload_manager.read_payload()
    payloads[:] = [each for each in payloads if not (replace and each.get("replace"))]
    payloads.append({"source": "set_next_input", "text": text, "replace": replace})


def send_busy(shell: Any) -> None:
    """A control message ends with "idle", which JupyterLab shows even while a cell runs."""
    kernel = shell.kernel
    state = {"execution_state": "busy"}
    kernel.session.send(kernel.iopub_socket, "status", state, kernel.get_parent("shell"))


def listen(shell: Any, callback: Callable[[dict[str, Any]], None]) -> str:
    """Receive on the control channel, which no cell blocks. Returns the message type, or ""."""
    handlers = getattr(shell.kernel, "control_handlers", None)
    if handlers is None:
        return ""
    handlers[_CONTROL_MESSAGE] = lambda stream, identity, message: callback(message["content"])
    return _CONTROL_MESSAGE
