"""Publishing a card's static outputs, which are what a saved notebook keeps."""

import time
from typing import Any

import msgspec
from IPython.display import publish_display_data

from dsh_notebook.notebook.snapshot import as_output, results_markdown
from dsh_notebook.ui.cells import SHOWN_TYPE, ShownPlan, card_notice, results_class
from dsh_notebook.ui.hints import MAGIC, next_commands
from dsh_notebook.ui.layout import layout
from dsh_notebook.ui.text import fenced
from dsh_notebook.ui.tree import optional

_MOST_COPIES = 10


class CardOutputs:
    """`batch` means that `dsh-notebook run` reads them. `widget` is None if no one can click."""

    def __init__(self, name: str, slug: str, widget: Any, batch: bool) -> None:
        self._name, self._slug, self._widget, self._batch = name, slug, widget, batch
        self.attached = False  # card.js has reached the notebook, and updates the outputs itself
        self.displayed = False  # they exist, so they are updated rather than created
        self._copies: list[str] = []  # the names of earlier cards, whose outputs are updated too
        self._saved_at = 0.0

    def adopt(self, earlier: "CardOutputs") -> None:
        """Keep the outputs of a closed card of the same plan up to date."""
        if not (earlier.attached or self.attached):
            self._copies = [*earlier._copies, earlier._name][-_MOST_COPIES:]

    def replace_with_notice(self, why: str) -> None:
        if not self.attached:
            self._publish(card_notice(why), "card")
            self._publish({"text/markdown": "", "text/plain": ""}, "results")

    def report_to_batch(self, shown: ShownPlan) -> None:
        if self._batch:
            self._publish({SHOWN_TYPE: msgspec.to_builtins(shown, enc_hook=str)})

    def update(self, shown: ShownPlan, language: str) -> None:
        view, widget = shown.view, self._widget
        # The browser is slow to sanitize a large card, which the live one covers anyway.
        throttled = self.attached and view.status == "running"
        if throttled and time.monotonic() - self._saved_at < len(view.steps) / 10:
            widget.saved = widget.saved | {"at": time.time()}  # asks for the cells
            return
        self._saved_at = time.monotonic() if throttled else 0
        hint = optional(".muted", next_commands(view, MAGIC))
        classes = filter(None, [widget.covers if widget else "", results_class(view)])
        bundle = as_output(layout(view, hint, language=language, saved=True), " ".join(classes))
        if widget:
            waiting = view.status not in ("running", "done")
            stamp = {"plan": view.slug, "waiting": waiting, "at": time.time()}
            widget.saved = stamp | {"bundle": bundle}
        if self.attached:
            return
        notes = []
        if widget and not widget.in_lab:
            # Without anywidget's extension the card is an error message, and only this shows.
            notes.append(next_commands(view, MAGIC, "`"))
            bundle = widget._repr_mimebundle_()[0] | bundle
        self._publish(bundle, "card")
        if not self._batch:
            notes.append(results_markdown(view))
            if shown.replaces and not (view.approved and widget and widget.in_lab):
                notes += ["Put this in the plan's cell:", fenced(f"%%plan\n{shown.text}")]
            text = "\n\n".join(filter(None, notes))
            self._publish({"text/markdown": text, "text/plain": ""}, "results")
        self.displayed = True

    def _publish(self, bundle: dict[str, Any], part: str = "") -> None:
        for name in (self._name, *(self._copies if part else ())):
            publish_display_data(  # type: ignore[no-untyped-call]
                bundle,
                {"dsh": {"part": part, "plan": self._slug}},
                transient={"display_id": f"{name}-{part}"},
                update=self.displayed or not part or name != self._name,
            )
