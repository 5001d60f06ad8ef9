"""`dsh-notebook`: exits 0 when done, 1 when not done, and 2 on bad input.

A command's code is imported only when that command is used.
"""

import gc
import os
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from dsh_notebook.errors import BadInput, DshError
from dsh_notebook.ui.commands import COMMANDS, Command, Options, Utility, parse
from dsh_notebook.ui.text import printable
from dsh_notebook.ui.utilities import DSH_UTILITIES, PLAN_UTILITIES

if TYPE_CHECKING:
    from dsh_notebook.api import PlanHandle
    from dsh_notebook.engine.views import PlanView


def _demo(args: Options) -> str:
    from dsh_notebook.cli.demo import demo

    return demo(args)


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
    plan = view = None
    try:
        args = parse("dsh-notebook", words, TABLE, _extra_options)
        if args.profile:  # in the environment, so that a notebook's kernel has it too
            from dsh_notebook.harness.config import PROFILE

            os.environ[PROFILE] = args.profile
        if args.command in UTILITIES:
            print(printable(UTILITIES[args.command].act(args)))
            return 0
        with redirect_stdout(sys.stderr if args.json else sys.stdout):
            if args.command == "run" and args.name.lower().endswith(".ipynb"):
                from dsh_notebook.cli.batch import run_notebook

                view, problem = run_notebook(Path(args.name).expanduser(), args)
                failed, reason = bool(problem), problem if not view or view.status == "done" else ""
            else:
                plan = _open_plan(args)
                from dsh_notebook.cli.plan_commands import perform

                view = perform(plan, args)
                runs = COMMANDS[args.command].runs or args.yes  # as `fix --yes` does
                failed, reason = runs and not (view.approved and view.status == "done"), ""
        if args.json:
            _print_json(view, reason)
        return int(failed)
    except (DshError, KeyboardInterrupt) as error:
        cause = str(error) or "Interrupted."
        print(printable(cause), file=sys.stderr)
        if "--json" in words:
            with suppress(DshError):
                view = plan.view() if plan else None
            _print_json(view, cause)
        return 2 if isinstance(error, BadInput) else 1


def _open_plan(args: Options) -> "PlanHandle":
    """Most of a short command's time goes on these imports and on probing the sandbox."""
    gc.disable()  # imports make many objects and little garbage
    try:
        from dsh_notebook.sandbox.confinement import probe_in_background

        probe_in_background()
        from dsh_notebook.ui.hints import TERMINAL
        from dsh_notebook.ui.lookup import find_plan

        return find_plan(args, TERMINAL)
    finally:
        gc.freeze()  # so that no later collection walks them, not even the one at exit
        gc.enable()


def _print_json(view: "PlanView | None", problem: str) -> None:
    import json

    no_plan: dict[str, object] = {
        "plan": None,
        "status": "stopped" if problem else "done",
        "reason": "The notebook ran no plan.",
        "steps": [],
        "usage": {"requests": 0, "prompt_tokens": 0, "completion_tokens": 0},
    }
    summary = view.summary() if view else no_plan
    print(json.dumps(summary | {"reason": problem or summary["reason"]}))


def _extra_options(name: str) -> tuple[str, ...]:
    if name == "run":
        return ("--yes", "--unconfined", "--json", *_LAYERS)
    if name in COMMANDS:
        return ("--json", *_LAYERS)
    return _LAYERS if name in ("config", "plugins", "doctor", "draft", "revise", "export") else ()
