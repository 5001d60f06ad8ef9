"""The channel between a card in the kernel and card.js in the browser."""

from pathlib import Path

from anywidget import AnyWidget
from traitlets import Any, Bool, Dict, Unicode


class CardWidget(AnyWidget):
    _esm = Path(__file__).with_name("card.js").read_text(encoding="utf-8")
    _css = Path(__file__).with_name("card.css").read_text(encoding="utf-8")

    name = Unicode().tag(sync=True)  # also the class of the static card that it draws over
    control = Unicode().tag(sync=True)  # our message type on the control channel, if it has one
    in_lab = Bool().tag(sync=True)
    tree = Any().tag(sync=True)
    saved = Dict().tag(sync=True)
