"""The Python API. The magics, the card and the command line are thin layers over it.

What only some commands need is imported by them, so that `status` starts quickly.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from dsh_notebook.engine.context import PlanContext
from dsh_notebook.engine.handle import PlanHandle
from dsh_notebook.errors import BadInput, DshError, plain_errors
from dsh_notebook.filenames import from_os
from dsh_notebook.harness.runtime import load_runtime
from dsh_notebook.plan.checks import available_checks
from dsh_notebook.plan.model import Plan
from dsh_notebook.plan.parser import PlanErrors, parse_plan
from dsh_notebook.state import catalog
from dsh_notebook.state.catalog import list_plans
from dsh_notebook.state.journal import Journal

if TYPE_CHECKING:
    from dsh_notebook.engine.cluster import DaskScheduler

__all__ = ["PlanHandle", "list_plans", "load_plan", "open_plan"]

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
    params: Mapping[str, object] = {},
) -> PlanHandle:
    """Check a plan and save it as PLAN-<slug>.md. `source` is the file that it came from.

    With `dask`, a `distributed.Client` or a scheduler's address, its steps run on that cluster.
    `params` are values in place of the defaults that the plan declares.
    """
    from dsh_notebook.engine.validation import UnsetSecrets, with_missing_inputs

    folder, patches = _folder(folder), [Path(patch).absolute() for patch in patches]
    runtime = load_runtime(patches)
    try:
        plan = parse_plan(text, available_checks(runtime.plugins), params)
    except PlanErrors as errors:
        raise with_missing_inputs(errors, folder) from None
    plan = replace(plan, slug=catalog.slug_in(folder, plan))
    name = ""
    if source and (source := Path(source).resolve()) != catalog.plan_file(folder, plan.slug):
        shortest = source.relative_to(folder) if source.is_relative_to(folder) else source
        name = from_os(shortest.as_posix())
    journal = Journal(folder, plan.slug)
    context = PlanContext(plan, journal, name, patches, runtime, variables, _scheduler(dask))
    context.params = _given(plan, params)
    if (handle := _handles.get((folder, plan.slug))) and handle.live:
        if (handle.text, handle.params) != (plan.text, plan.params):
            raise DshError(
                "This plan is running. `stop` it, or `wait` for it, before you change it."
            )
        return handle
    try:
        context.validate()
    except UnsetSecrets:
        context.save()  # so that it can be opened and revised meanwhile
        raise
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
    params: Mapping[str, object] = {},
) -> PlanHandle:
    """The folder's plan with this name or slug, or else its latest.

    A plan that is open keeps its cluster unless `dask` names another, or is "" for none. Its
    parameters have the values that they last had, unless `params` gives any.
    """
    scheduler = _scheduler(dask)
    journal = catalog.find_journal(_folder(folder), name)
    if handle := _handles.get((journal.folder, journal.slug)):
        if handle.busy:
            if handle.params | _given(handle.context.plan, params) != handle.params:
                raise DshError(
                    "This plan is running with other values. `stop` it, or `wait` for it."
                )
            return handle
        patches = patches or handle.context.patches
        scheduler = handle.context.dask if dask is None else scheduler
        variables = variables or handle.context.namespace
    context = _stored_context(journal, patches, variables, scheduler)
    if params:
        context.params = _given(parse_plan(context.plan.text, context.plan.checks, params), params)
        context.plan = replace(context.parse(context.plan.text), name=context.plan.name)
        context.save()
    return _handle(context)


def peek_plan(
    folder: Path, slug: str, variables: Mapping[str, object], patches: Sequence[Path] = ()
) -> PlanHandle:
    """A handle of its own for a stored plan. `open_plan` would change it for whoever holds it."""
    return PlanHandle(_stored_context(Journal(folder, slug), patches, variables, None))


def _stored_context(
    journal: Journal,
    patches: Sequence[Path],
    variables: Mapping[str, object],
    dask: "DaskScheduler | None",
) -> PlanContext:
    source, patches = "", [Path(patch).absolute() for patch in patches]
    with suppress(DshError):  # a damaged journal can still be forgotten
        source = journal.refresh().source
    runtime = load_runtime(patches)
    plan = catalog.saved_plan(journal, source, available_checks(runtime.plugins))
    context = PlanContext(plan, journal, source, patches, runtime, variables, dask)
    if journal.state.params:
        context.params = journal.state.params
        context.plan = replace(context.parse(plan.text), name=plan.name)
    return context


def _given(plan: Plan, params: Mapping[str, object]) -> dict[str, str]:
    """As text, and under the names that the plan declares."""
    names = {name.lower(): name for name in plan.params}
    return {names.get(name.lower(), name): str(value) for name, value in params.items()}


def _folder(folder: str | Path) -> Path:
    if not Path(folder).is_dir():
        raise BadInput(f"There is no folder {folder}.")
    return Path(folder).resolve()


def _scheduler(dask: object) -> "DaskScheduler | None":
    if dask is None or (isinstance(dask, str) and not dask):
        return None
    from dsh_notebook.engine.cluster import DaskScheduler

    return DaskScheduler(dask)


def _handle(context: PlanContext) -> PlanHandle:
    handle = _handles.setdefault((context.journal.folder, context.plan.slug), PlanHandle(context))
    handle.replace_context(context)
    return handle
