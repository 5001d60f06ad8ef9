"""Asking for approval in a terminal."""

import sys

from dsh_notebook.engine.views import PlanView
from dsh_notebook.ui.hints import TERMINAL
from dsh_notebook.ui.layout import layout
from dsh_notebook.ui.tree import as_text


def consents(view: PlanView, unconfined: bool) -> bool:
    """Show all that approval allows, and ask. With no terminal to ask on, the answer is no."""
    print(as_text(layout(view, program=TERMINAL)), end="\n\n", flush=True)
    questions = ["Approve and run this plan?"]
    if view.needs_unconfined and not unconfined:
        questions.append("No sandbox works here. Run its code with your own rights?")
    if sys.stdin.isatty() and all(map(_agrees, questions)):
        return True
    flags = "--yes --unconfined" if view.needs_unconfined else "--yes"
    print(f"The plan was not run. To approve it as shown, add {flags}.", file=sys.stderr)
    return False


def _agrees(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
