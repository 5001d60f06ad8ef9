"""`draft` and `revise`, for a notebook and a terminal alike. Neither approves anything."""

import difflib
import sys
from collections.abc import Callable
from itertools import count
from pathlib import Path

from dsh_notebook.api import PlanHandle, load_plan, open_plan, read_plan
from dsh_notebook.engine.validation import UnsetSecrets
from dsh_notebook.errors import DshError
from dsh_notebook.plan.markdown import headings
from dsh_notebook.plan.parser import parse_plan
from dsh_notebook.planner.drafting import draft_plan
from dsh_notebook.state import catalog
from dsh_notebook.ui.commands import Options
from dsh_notebook.ui.hints import TERMINAL, hints_for, hints_in_errors
from dsh_notebook.ui.lookup import plan_from_option
from dsh_notebook.ui.text import printable

Echo = Callable[[str], None]


def draft(args: Options, offered: dict[str, object], echo: Echo) -> tuple[PlanHandle, str]:
    """Draft a plan, and save it as the latest. Also says which secrets it still needs."""
    text = draft_plan(args.name, variables=offered, patches=args.patch, on_text=echo)
    text = _with_free_name(text, args)
    try:
        return load_plan(text, patches=args.patch, variables=args.variables), ""
    except UnsetSecrets as unset:
        slug = catalog.slug_in(Path(), read_plan(text, args.patch))
        plan = open_plan(slug, patches=args.patch, variables=args.variables)
        return plan, "".join(f"{problem}\n" for _, problem in unset.problems)


def revise(plan: PlanHandle, args: Options, offered: dict[str, object], echo: Echo) -> str:
    """The plan's new text. Nothing is changed yet."""
    if plan.view().status == "running":
        raise DshError("The plan is running. `stop` it, or `wait` for it, before you revise it.")
    old = plan.text
    new = draft_plan(
        args.name,
        revise=old,
        params=plan.params,
        variables=offered,
        patches=args.patch,
        on_text=echo,
    )
    if plan_from_option(args).text != old:
        raise DshError("The plan was edited meanwhile, so it is left alone. Revise it again.")
    return new


def unified_diff(old: str, new: str) -> str:
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="")
    return "\n".join(list(lines)[2:])


def draft_file(args: Options) -> str:
    plan, needs = draft(args, {}, _echo)
    name = catalog.plan_file(Path(), plan.slug)
    return f"{plan.text}\n{needs}Saved as {name}. Read it, then: dsh-notebook run {name}"


def revise_file(args: Options) -> str:
    plan = plan_from_option(args)
    with hints_in_errors(lambda: hints_for(plan, TERMINAL)):
        old, new = plan.text, revise(plan, args, {}, _echo)
        print(printable(unified_diff(old, new)), end="\n\n")
        plan.rewrite(new)
    return f"Revised, and not approved. The earlier text is in .plan-{plan.slug}/backups."


def _echo(text: str) -> None:
    print(printable(text), end="", file=sys.stderr, flush=True)


def _with_free_name(text: str, args: Options) -> str:
    """A draft with another plan's name would take over its file and its state."""
    plan, lines = read_plan(text, args.patch), text.split("\n")
    title = next(index for index, level, _ in headings(lines) if level == 1)
    numbers = count(2)
    while True:
        path = catalog.plan_file(Path(), catalog.slug_in(Path(), parse_plan(text, plan.checks)))
        if not path.exists() or path.read_bytes() == text.encode():
            return text
        lines[title] = f"# {plan.name} {next(numbers)}"
        text = "\n".join(lines)
