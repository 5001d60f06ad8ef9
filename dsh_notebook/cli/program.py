"""`dsh-notebook`: exits 0 when done, 1 when not done, and 2 on bad input."""

import json
import os
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from dsh_notebook.cli.commands import (
    COMMANDS,
    DSH_UTILITIES,
    PLAN_UTILITIES,
    Command,
    Options,
    Utility,
    find_plan,
    parse,
)
from dsh_notebook.cli.text import visible
from dsh_notebook.errors import BadInput, DshError

if TYPE_CHECKING:
    from dsh_notebook.plans.api import PlanHandle
    from dsh_notebook.plans.views import PlanView


def _demo(given: Options) -> str:
    from dsh_notebook.cli.demo import demo

    return demo(given)


UTILITIES = {
    **PLAN_UTILITIES,
    **DSH_UTILITIES,
    "demo": Utility(
        "Copy the examples to FOLDER and open the first",
        _demo,
        "FOLDER",
        ("--terminal", "--unconfined"),
    ),
}
TABLE: dict[str, Command | Utility] = {**COMMANDS, **UTILITIES}
_LAYERS = ("--patch", "--profile")


def main() -> int:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        code = _main(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`; Python would flush once more as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return code


def _main(words: list[str]) -> int:
    plan = None
    try:
        given = parse("dsh-notebook", words, TABLE, _extra_options)
        if given.profile:
            from dsh_notebook.harness.config import PROFILE

            os.environ[PROFILE] = given.profile
        if given.command in UTILITIES:
            print(visible(UTILITIES[given.command].act(given)))
            return 0
        if given.command == "run" and given.name.lower().endswith(".ipynb"):
            from dsh_notebook.cli.batch import run_notebook

            with redirect_stdout(sys.stderr if given.json else sys.stdout):
                view, trouble = run_notebook(Path(given.name).expanduser(), given)
            if given.json:
                _print_json(view, trouble if not view or view.status == "done" else "")
            return int(bool(trouble))
        return perform(plan := find_plan(given), given)
    except (DshError, KeyboardInterrupt) as error:
        cause, view = str(error) or "Interrupted.", None
        print(visible(cause), file=sys.stderr)
        if "--json" in words:
            with suppress(DshError):
                view = plan.view() if plan else None
            _print_json(view, cause)
        return 2 if isinstance(error, BadInput) else 1


def perform(plan: "PlanHandle", given: Options) -> int:
    """Carry out a command on a plan, and return the exit code."""
    with redirect_stdout(sys.stderr if given.json else sys.stdout):
        view = _run(plan, given) if COMMANDS[given.command].runs else _act(plan, given)
    if given.json:
        _print_json(view)
    return int(COMMANDS[given.command].runs and view.status != "done")


def _act(plan: "PlanHandle", given: Options) -> "PlanView":
    from dsh_notebook.cli.layout import layout, outcome
    from dsh_notebook.cli.tree import as_text

    if given.command == "approve" and not (view := plan.view()).approved:
        print(as_text(layout(view)), end="\n\n")
    said = COMMANDS[given.command].act(plan, given)
    view = plan.view()
    if COMMANDS[given.command].rewrites or given.command == "status":
        _show(view)
    else:
        print(visible(said if said and isinstance(said, str) else outcome(view, given.command)))
    return view


def _run(plan: "PlanHandle", given: Options) -> "PlanView":
    from dsh_notebook.cli.layout import next_commands, outcome
    from dsh_notebook.cli.progress import progress

    if given.command == "run" and not _approved(plan, given):
        return plan.view()
    with progress(sys.stdout) as show:
        try:
            COMMANDS[given.command].act(plan, given)
            while (view := plan.wait(0.1 if plan.busy else 1)).status == "running":
                show(view)
        except KeyboardInterrupt:
            if plan.busy:
                plan.stop()
            view = plan.wait() if plan.busy else plan.view()
        show(view)
    if view.split:
        _show(view)
    else:
        hint = "" if view.status == "done" else next_commands(view, "dsh-notebook")
        print(visible(f"{outcome(view, given.command)}\n{hint}".rstrip()))
    return view


def _approved(plan: "PlanHandle", given: Options) -> bool:
    from dsh_notebook.cli.consent import consents

    if given.yes:
        plan.approve(given.unconfined)
    elif not (view := plan.view()).approved:
        if not consents(view, given.unconfined):
            return False
        plan.approve(view.needs_unconfined)
    return True


def _show(view: "PlanView") -> None:
    from dsh_notebook.cli.layout import layout, next_commands
    from dsh_notebook.cli.tree import as_text, node

    print(as_text(layout(view, node("", next_commands(view, "dsh-notebook")))))


def _print_json(view: "PlanView | None", trouble: str = "") -> None:
    no_plan: dict[str, object] = {
        "plan": None,
        "status": "stopped" if trouble else "done",
        "reason": "The notebook ran no plan.",
        "steps": [],
        "usage": {"requests": 0, "prompt_tokens": 0, "completion_tokens": 0},
    }
    summary = view.summary() if view else no_plan
    print(json.dumps(summary | {"reason": trouble or summary["reason"]}))


def _extra_options(name: str) -> tuple[str, ...]:
    if name == "run":
        return ("--yes", "--unconfined", "--json", *_LAYERS)
    if name in COMMANDS:
        return ("--json", *_LAYERS)
    return _LAYERS if name in ("config", "plugins", "doctor", "draft", "revise", "export") else ()
