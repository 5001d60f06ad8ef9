"""Carrying out a command on a plan in a terminal, and asking for approval there."""

import sys
import threading
from contextlib import nullcontext

from dsh_notebook.api import PlanHandle
from dsh_notebook.cli.progress import progress
from dsh_notebook.engine.views import PlanView
from dsh_notebook.errors import DshError
from dsh_notebook.executor.job import JobMonitor
from dsh_notebook.ui.commands import COMMANDS, Options
from dsh_notebook.ui.corrections import UNSEEN_CODE, corrected, step_to_fix
from dsh_notebook.ui.hints import TERMINAL, hints_for, hints_in_errors, next_commands
from dsh_notebook.ui.layout import layout, run_report, view_digest
from dsh_notebook.ui.summaries import outcome
from dsh_notebook.ui.text import printable
from dsh_notebook.ui.tree import as_text, node


def perform(plan: PlanHandle, args: Options) -> PlanView:
    with hints_in_errors(lambda: hints_for(plan, TERMINAL)):
        if args.command == "fix":
            return _fix(plan, args)
        return _run(plan, args) if COMMANDS[args.command].runs else _act(plan, args)


def _fix(plan: PlanHandle, args: Options) -> PlanView:
    step = step_to_fix(plan.view(), args.step)
    args.step = step.number
    if step.run and args.correction.strip():
        args.monitor = JobMonitor(threading.Event(), _echo)
        _echo(f"The model is editing the code of step {step.number}. Ctrl-C cancels.\n")
    COMMANDS["fix"].act(plan, args)
    print(printable(corrected(step)))
    if args.yes and not step.run:
        return _run(plan, Options(command="run", yes=True, unconfined=args.unconfined))
    _print_plan(view := plan.view())
    if args.yes:
        command = hints_for(view, TERMINAL).command("run", "--yes")
        print(printable(f"{UNSEEN_CODE} Read it, then: {command}"), file=sys.stderr)
    return view


def _echo(text: str) -> None:
    print(printable(text), end="", file=sys.stderr, flush=True)


def _act(plan: PlanHandle, args: Options) -> PlanView:
    if args.command == "approve" and not (view := plan.view()).approved:
        print(as_text(layout(view, program=TERMINAL)), end="\n\n")
    output = COMMANDS[args.command].act(plan, args)
    with plan.reusing_graph() if args.command == "status" else nullcontext():
        view = plan.view()
    if COMMANDS[args.command].rewrites or args.command == "status":
        _print_plan(view)
    elif output and isinstance(output, str):
        print(printable(output))
    else:
        print(printable(outcome(view, args.command, TERMINAL)))
    return view


def _run(plan: PlanHandle, args: Options) -> PlanView:
    if args.command == "run" and not args.yes and not _approve(plan, args):
        return plan.view()
    with progress(sys.stdout) as show:
        try:
            with plan.reusing_graph() if args.yes else nullcontext():
                if args.yes:
                    plan.approve(args.unconfined)
                COMMANDS[args.command].act(plan, args)
            while (view := plan.wait(0.1 if plan.busy else 1)).status == "running":
                show(view)
        except KeyboardInterrupt:
            if plan.busy:
                plan.stop()
            view = plan.wait() if plan.busy else plan.view()
        show(view)
    if view.split or view.disagreement:
        _print_plan(view)
    else:
        hint = "" if view.status == "done" else next_commands(view, TERMINAL)
        print(printable(f"{run_report(view, args.command, TERMINAL)}\n{hint}".rstrip()))
    return view


def _approve(plan: PlanHandle, args: Options) -> bool:
    if not (view := plan.view()).approved:
        if not ask_approval(view, args.unconfined):
            return False
        if view_digest(plan.view()) != view_digest(view):
            raise DshError("What the plan would do has changed since it was shown. Run it again.")
        plan.approve(view.needs_unconfined)
    return True


def ask_approval(view: PlanView, unconfined: bool) -> bool:
    """Show all that approval allows, and ask. With no terminal to ask on, the answer is no."""
    print(as_text(layout(view, program=TERMINAL)), end="\n\n", flush=True)
    questions = ["Approve and run this plan?"]
    if view.needs_unconfined and not unconfined:
        questions.append("No sandbox works here. Run its code with your own rights?")
    if sys.stdin.isatty() and all(map(_confirm, questions)):
        return True
    flags = "--yes --unconfined" if view.needs_unconfined else "--yes"
    print(f"The plan was not run. To approve it as shown, add {flags}.", file=sys.stderr)
    return False


def _confirm(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _print_plan(view: PlanView) -> None:
    print(as_text(layout(view, node("", next_commands(view, TERMINAL)), program=TERMINAL)))
