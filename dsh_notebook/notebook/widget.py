"""The channel between a card in the kernel and card.js in the browser."""

from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from anywidget import AnyWidget
from traitlets import Any, Bool, Dict, Int, Unicode

from dsh_notebook.ui.cells import Change
from dsh_notebook.ui.plan_cells import Cell


class CardWidget(AnyWidget):
    _esm = Path(__file__).with_name("card.js").read_text(encoding="utf-8")
    _css = Path(__file__).with_name("card.css").read_text(encoding="utf-8")

    name = Unicode().tag(sync=True)
    covers = Unicode().tag(sync=True)  # the class of the static card that it draws over
    control = Unicode().tag(sync=True)  # our message type on the control channel, if it has one
    in_lab = Bool().tag(sync=True)
    tree = Any().tag(sync=True)
    saved = Dict().tag(sync=True)
    asked = Int().tag(sync=True)  # each new number asks for the notebook's cells


def edit_cells(edits_for: Callable[[list[Cell]], Sequence[Change]]) -> None:
    """Change JupyterLab's cells once, through a widget that is never shown."""
    widget = CardWidget(name="dsh-unseen", in_lab=True, saved={"once": True})

    def answer(_: object, content: dict[str, list[Cell]], buffers: object) -> None:
        if widget.saved.pop("once", False):
            widget.send({"edits": msgspec.to_builtins(edits_for(content["cells"]))})
        else:  # the browser reports again once it has made them
            widget.close()

    widget.on_msg(answer)
