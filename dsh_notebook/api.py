"""The Python API. The magics, the card and the command line are thin layers over it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from dsh_notebook.engine.cluster import scheduler_of
from dsh_notebook.engine.context import PlanContext
from dsh_notebook.engine.handle import PlanHandle
from dsh_notebook.engine.validation import with_missing_inputs
from dsh_notebook.errors import BadInput, DshError, plain_errors
from dsh_notebook.filenames import from_os
from dsh_notebook.harness.runtime import load_runtime
from dsh_notebook.plan.checks import available_checks
from dsh_notebook.plan.model import Plan
from dsh_notebook.plan.parser import PlanErrors, parse_plan
from dsh_notebook.planner.drafting import draft_plan
from dsh_notebook.state import catalog
from dsh_notebook.state.catalog import list_plans
from dsh_notebook.state.journal import Journal

__all__ = ["PlanHandle", "draft_plan", "list_plans", "load_plan", "open_plan"]

_handles: dict[tuple[Path, str], PlanHandle] = {}


def read_plan(text: str, patches: Sequence[Path]) -> Plan:
    """Parse it, knowing the checks that plugins add."""
    return parse_plan(text, available_checks(load_runtime(patches).plugins))


@plain_errors()
def load_plan(
    text: str,
    folder: str | Path = ".",
    *,
    source: Path | None = None,
    patches: Sequence[Path] = (),
    variables: Mapping[str, object] = {},
    dask: object = None,
) -> PlanHandle:
    """Check a plan and save it as PLAN-<slug>.md. `source` is the file that it came from.

    With `dask`, a `distributed.Client` or a scheduler's address, its steps run on that cluster.
    """
    folder = _folder(folder)
    try:
        plan = read_plan(text, patches)
    except PlanErrors as errors:
        raise with_missing_inputs(errors, folder) from None
    plan = replace(plan, slug=catalog.slug_in(folder, plan))
    name = ""
    if source and (source := Path(source).resolve()) != catalog.plan_file(folder, plan.slug):
        shortest = source.relative_to(folder) if source.is_relative_to(folder) else source
        name = from_os(shortest.as_posix())
    patches = [Path(patch).absolute() for patch in patches]
    context = PlanContext(plan, folder, name, patches, variables, scheduler_of(dask))
    if running := _running(context):
        return running
    context.validate()
    context.save()
    return _handle(context)


@plain_errors()
def open_plan(
    name: str = "",
    folder: str | Path = ".",
    *,
    patches: Sequence[Path] = (),
    variables: Mapping[str, object] = {},
    dask: object = None,
) -> PlanHandle:
    """The folder's plan with this name or slug, or else its latest.

    A plan that is open keeps its cluster unless `dask` names another, or is "" for none.
    """
    scheduler = scheduler_of(dask)
    journal = catalog.find_journal(_folder(folder), name)
    if handle := _handles.get((journal.folder, journal.slug)):
        if handle.busy:
            return handle
        patches = patches or handle.context.patches
        scheduler = handle.context.dask if dask is None else scheduler
        variables = variables or handle.context.variables.namespace
    source = ""
    with suppress(DshError):  # a damaged journal can still be forgotten
        source = journal.refresh().source
    plan = catalog.saved_plan(journal, source, available_checks(load_runtime(patches).plugins))
    patches = [Path(patch).absolute() for patch in patches]
    return _handle(PlanContext(plan, journal.folder, source, patches, variables, scheduler))


def peek_plan(
    folder: Path, slug: str, variables: Mapping[str, object], patches: Sequence[Path] = ()
) -> PlanHandle:
    """A handle of its own for a stored plan. `open_plan` would change it for whoever holds it."""
    journal = Journal(folder, slug)
    source = journal.refresh().source
    plan = catalog.saved_plan(journal, source, available_checks(load_runtime(patches).plugins))
    return PlanHandle(PlanContext(plan, folder, source, patches, variables))


def _folder(folder: str | Path) -> Path:
    if not Path(folder).is_dir():
        raise BadInput(f"There is no folder {folder}.")
    return Path(folder).resolve()


def _running(context: PlanContext) -> PlanHandle | None:
    handle = _handles.get((context.journal.folder, context.plan.slug))
    if not (handle and handle.live):
        return None
    if handle.text != context.plan.text:
        raise DshError("This plan is running. `stop` it, or `wait` for it, before you change it.")
    return handle


def _handle(context: PlanContext) -> PlanHandle:
    handle = _handles.setdefault((context.journal.folder, context.plan.slug), PlanHandle(context))
    handle.move_to(context)
    return handle
