"""New text for a `%%plan` cell: a draft, a revision, or a substitute for a missing model."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any

from IPython.display import publish_display_data

from dsh_notebook.errors import BadInput, DshError
from dsh_notebook.harness.config import Config
from dsh_notebook.harness.runtime import Runtime, load_runtime
from dsh_notebook.notebook.card import Card
from dsh_notebook.notebook.kernel import Caller, add_cell
from dsh_notebook.notebook.snapshot import as_output
from dsh_notebook.plan.checks import available_checks
from dsh_notebook.plan.parser import parse_plan
from dsh_notebook.ui import drafts
from dsh_notebook.ui.cells import rewritten
from dsh_notebook.ui.commands import Options
from dsh_notebook.ui.hints import MAGIC, hints_for, hints_in_errors
from dsh_notebook.ui.layout import diff
from dsh_notebook.ui.lookup import plan_from_option
from dsh_notebook.ui.tree import Node, node, optional

LIVE_CHARACTERS, LIVE_LINES = 1_500, 10
_DATA_LIBRARIES = ("builtins", "datetime", "decimal", "collections", "numpy", "pandas")


def _can_edit_cells(caller: Caller, config: Config) -> bool:
    return caller.in_lab and config.runner.insert_cells


def draft(shell: Any, caller: Caller, args: Options) -> None:
    with _progress(caller) as (echo, show):
        plan, needs = drafts.draft(args, _user_variables(shell), echo)
        notice = f"{needs}Drafted PLAN-{plan.slug}.md. Nothing runs until you approve it."
        if caller.interactive and caller.in_kernel:
            show(node(".prose", f"{notice} Read and edit the cell below, then run it."))
        else:
            show(node("", node(".prose", notice), node("pre.code", plan.text)))
    add_cell(shell, f"%%plan\n{plan.text.rstrip()}")


def revise(shell: Any, caller: Caller, args: Options, cards: dict[Any, Card]) -> None:
    plan = plan_from_option(args)
    with hints_in_errors(lambda: hints_for(plan, MAGIC)), _progress(caller) as (echo, show):
        old, new = plan.text, drafts.revise(plan, args, _user_variables(shell), echo)
        notice = f"Revised PLAN-{plan.slug}.md. Read the change, then run the plan's cell."
        show(node("", node(".prose", notice), diff(drafts.unified_diff(old, new))))
    plan.rewrite(new)
    can_edit = _can_edit_cells(caller, plan.config)
    if (card := cards.get(plan)) and (card.batch or can_edit):
        card.rewrite_cell(old)
    elif can_edit:
        _rewrite_cell(caller, old, new)
    else:
        add_cell(shell, f"%%plan\n{new.rstrip()}")


def _user_variables(shell: Any) -> dict[str, object]:
    """The variables that the user made and that a step could be given."""
    return {
        name: value
        for name, value in list(shell.user_ns.items())
        if not name.startswith("_")
        and value is not shell.user_ns_hidden.get(name)
        and type(value).__module__.partition(".")[0] in _DATA_LIBRARIES
        and not (callable(value) or isinstance(value, ModuleType))
    }


def offer_substitute(caller: Caller, text: str) -> None:
    """Where a plan names models that this user lacks, offer it with one that they have."""
    with suppress(DshError):
        runtime, lines = load_runtime(), text.split("\n")
        steps = parse_plan(text, available_checks(runtime.plugins)).steps
        named = [step for step in steps if step.model]
        missing = {name for name in {step.model for step in named} if _lacks(runtime, name)}
        if not missing:
            return
        try:
            model, line = runtime.find_model().id, ""  # a step that names none gets the default
        except DshError:
            model = next(iter(runtime.config.runner.models), "")
            line = f"- model: {model}"
        for step in reversed([step for step in named if step.model in missing]):
            for field in reversed(step.fields):
                if field.key == "model":
                    lines[field.line - 1 : field.line] = [line] if line else []
        if model:
            offer = f"Use {model} instead of {', '.join(sorted(missing))}"
            _show_offer(caller, runtime.config, offer, text, "\n".join(lines))


def _lacks(runtime: Runtime, name: str) -> bool:
    try:
        runtime.find_model(name)
    except DshError as error:
        return isinstance(error, BadInput)
    return False


def _show_offer(caller: Caller, config: Config, offer: str, old: str, new: str) -> None:
    notice = node(".prose", f"{offer}: put this in the plan's cell.")
    bundle = as_output(node("", notice, node("pre.code", f"%%plan\n{new}")))
    if _can_edit_cells(caller, config):
        from ipywidgets import Button  # type: ignore[import-untyped]

        def accept(button: Any) -> None:
            button.disabled, button.description = True, "Now run the cell again"
            _rewrite_cell(caller, old, new)

        button = Button(description=offer, button_style="primary", layout={"width": "auto"})
        button.on_click(accept)
        bundle = button._repr_mimebundle_() | bundle
    publish_display_data(bundle)  # type: ignore[no-untyped-call]


def _rewrite_cell(caller: Caller, old: str, new: str) -> None:
    from dsh_notebook.notebook.widget import edit_cells

    edit_cells(lambda cells: [rewritten(cells, new, [old], caller.cell_id)])


@contextmanager
def _progress(caller: Caller) -> Iterator[tuple[drafts.Echo, Callable[[Node], None]]]:
    """One output, which shows the end of what the planner is writing, and then the outcome."""
    place = {"display_id": f"dsh-{os.urandom(8).hex()}"}
    live, shown_at = "", 0.0

    def show(tree: Node) -> None:
        nonlocal shown_at
        publish_display_data(  # type: ignore[no-untyped-call]
            as_output(tree), transient=place, update=bool(shown_at)
        )
        shown_at = time.monotonic()

    def echo(text: str) -> None:
        nonlocal live
        live = (live + text)[-LIVE_CHARACTERS:]
        if caller.in_kernel and time.monotonic() - shown_at > 0.1:
            notice = node(".muted", "The planner is working. Interrupt the kernel to cancel.")
            tail = "\n".join(live.strip().splitlines()[-LIVE_LINES:])
            show(node("", notice, optional("pre.code", tail)))

    echo("")
    try:
        yield echo, show
    except BaseException as error:
        show(node(".muted", "No plan was written or changed."))
        if isinstance(error, KeyboardInterrupt):
            raise KeyboardInterrupt("Cancelled.") from None
        raise
