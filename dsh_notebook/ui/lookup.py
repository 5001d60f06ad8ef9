"""Finding the plan that a command line names."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from dsh_notebook.api import PlanHandle, load_plan, open_plan, read_plan
from dsh_notebook.errors import DshError
from dsh_notebook.state.catalog import find_journal, slug_in
from dsh_notebook.state.journal import Journal
from dsh_notebook.storage import read_text
from dsh_notebook.ui.commands import Options
from dsh_notebook.ui.hints import Hints, hints_in_errors, plan_argument
from dsh_notebook.ui.params import declared_in, merged


def find_plan(args: Options, program: str) -> PlanHandle:
    """The plan in a Markdown file, the named one, or the latest."""

    def hints() -> Hints:
        if (path := Path(args.name).expanduser()).is_file():
            return hints_for_text(read_text(path), program, args.params)
        journal = find_journal(Path().resolve(), args.name)
        return Hints(
            program, plan_argument(journal.folder, journal.slug, journal.name()), args.params
        )

    with hints_in_errors(hints):
        return _open(args)


def plan_from_option(args: Options) -> PlanHandle:
    """The plan that `--plan` names, for a command whose own words mean something else."""
    return _open(
        Options(name=args.plan, patch=args.patch, variables=args.variables, params=args.params)
    )


def _open(args: Options) -> PlanHandle:
    dask = cluster_of(args)
    common: dict[str, Any] = {"patches": args.patch, "variables": args.variables, "dask": dask}
    path = Path(args.name).expanduser()
    if path.suffix.lower() not in (".md", ".markdown", ".txt"):
        plan = open_plan(args.name, params=args.params, **common)
        values = _values(args, plan.params) if args.command == "run" else args.params
        return plan if values == args.params else open_plan(args.name, params=values, **common)
    text = read_text(path)
    if not isinstance(args.again, bool):  # refuse a wrong STEP before anything is saved
        read_plan(text, args.patch).step(args.again)
    return load_plan(text, source=path, params=values_for(text, args), **common)


def values_for(text: str, args: Options) -> Mapping[str, str]:
    """`run` starts from a text's defaults. Other commands follow up on the run before them."""
    follows_up = args.command != "run" and not args.params
    if follows_up or args.papermill_params or args.batch_params:
        with suppress(DshError):  # loading it reports this better
            plan = read_plan(text, args.patch)
            if follows_up and plan.params:
                journal = Journal(Path().resolve(), slug_in(Path(), plan))
                if journal.name():
                    return declared_in(plan.params, journal.refresh().params)
            return _values(args, plan.params)
    return args.params


def _values(args: Options, names: Iterable[str]) -> dict[str, str]:
    weakest, strongest = args.papermill_params, args.batch_params
    return merged(declared_in(names, weakest), args.params, declared_in(names, strongest))


def cluster_of(args: Options) -> object:
    """Without --dask, `run` uses no cluster, and other commands keep that of an open plan."""
    if not args.dask:
        return "" if args.command == "run" else None
    named = args.variables.get(args.dask)
    return args.dask if named is None else named


def hints_for_text(text: str, program: str, params: Mapping[str, str] = {}) -> Hints:
    plan = read_plan(text, ())
    return Hints(program, plan_argument(Path(), slug_in(Path(), plan), plan.name), params)
