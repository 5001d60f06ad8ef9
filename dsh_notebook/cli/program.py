"""`dsh-notebook`: exits 0 when done, 1 when not done, and 2 on bad input."""

import json
import os
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from dsh_notebook.errors import BadInput, DshError
from dsh_notebook.ui.commands import (
    COMMANDS,
    DSH_UTILITIES,
    PLAN_UTILITIES,
    Command,
    Options,
    Utility,
    parse,
)
from dsh_notebook.ui.text import visible

if TYPE_CHECKING:
    from dsh_notebook.api import PlanHandle
    from dsh_notebook.engine.views import PlanView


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
        from dsh_notebook.sandbox.confinement import probe_in_background

        probe_in_background()
        from dsh_notebook.ui.hints import TERMINAL, found_plan

        return perform(plan := found_plan(given, TERMINAL), given)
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
    from dsh_notebook.ui.hints import TERMINAL, hints_for_handle, naming_errors

    with (
        redirect_stdout(sys.stderr if given.json else sys.stdout),
        naming_errors(lambda: hints_for_handle(plan, TERMINAL)),
    ):
        view = _run(plan, given) if COMMANDS[given.command].runs else _act(plan, given)
    if given.json:
        _print_json(view)
    return int(COMMANDS[given.command].runs and view.status != "done")


def _act(plan: "PlanHandle", given: Options) -> "PlanView":
    from dsh_notebook.ui.hints import TERMINAL
    from dsh_notebook.ui.layout import layout, outcome
    from dsh_notebook.ui.tree import as_text

    if given.command == "approve" and not (view := plan.view()).approved:
        print(as_text(layout(view, program=TERMINAL)), end="\n\n")
    said = COMMANDS[given.command].act(plan, given)
    view = plan.view()
    if COMMANDS[given.command].rewrites or given.command == "status":
        _show(view)
    elif said and isinstance(said, str):
        print(visible(said))
    else:
        print(visible(outcome(view, given.command, TERMINAL)))
    return view


def _run(plan: "PlanHandle", given: Options) -> "PlanView":
    from dsh_notebook.cli.progress import progress
    from dsh_notebook.ui.hints import TERMINAL, next_commands
    from dsh_notebook.ui.layout import run_report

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
        hint = "" if view.status == "done" else next_commands(view, TERMINAL)
        print(visible(f"{run_report(view, given.command, TERMINAL)}\n{hint}".rstrip()))
    return view


def _approved(plan: "PlanHandle", given: Options) -> bool:
    from dsh_notebook.cli.consent import consents
    from dsh_notebook.ui.layout import seen

    if given.yes:
        plan.approve(given.unconfined)
    elif not (view := plan.view()).approved:
        if not consents(view, given.unconfined):
            return False
        if seen(plan.view()) != seen(view):
            raise DshError("What the plan would do has changed since it was shown. Run it again.")
        plan.approve(view.needs_unconfined)
    return True


def _show(view: "PlanView") -> None:
    from dsh_notebook.ui.hints import TERMINAL, next_commands
    from dsh_notebook.ui.layout import layout
    from dsh_notebook.ui.tree import as_text, node

    print(as_text(layout(view, node("", next_commands(view, TERMINAL)), program=TERMINAL)))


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
