"""The unit of work is a step, or one item of it, with the very files that it will see."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from msgspec import Struct

from dsh_notebook.errors import BadInput
from dsh_notebook.plans.items import fill_step, item_environment
from dsh_notebook.plans.patterns import literal_name
from dsh_notebook.plans.store import digest_of
from dsh_notebook.plans.types import Plan, Step
from dsh_notebook.plans.variables import Variables, staged_name
from dsh_notebook.plans.versions import Version, Versions
from dsh_notebook.text import some

MOST_ITEMS = 100_000
MOST_NAMED_INPUTS = 50


class Unit(Struct, frozen=True):
    key: str
    step: Step  # with the item filled in
    item: str | None
    env: dict[str, str]
    inputs: dict[str, Version]
    missing: tuple[str, ...]  # input patterns that name no file
    summaries: tuple[str, ...]
    basis: dict[str, str]


class Earlier(Struct, frozen=True):
    """What a finished step tells the steps that depend on it."""

    step: Step
    units: frozenset[str]
    summary: str
    skipped: tuple[str, ...]


def expand(
    plan: Plan, step: Step, versions: Versions, variables: Variables, earlier: Sequence[Earlier]
) -> list[Unit]:
    shared = versions.whole() if step.whole_folder else {}
    shared |= variables.files(step.vars)
    named = [e.units for e in earlier if e.step.number in step.after]
    for name, version in versions.made.items() if named else ():
        if version and any(version.maker in units for units in named):
            shared[name] = version
    if not step.for_each:
        return [_unit(plan, step, None, {}, shared, versions, earlier)]

    units = []
    for index, (item, files) in enumerate(_items(step, versions).items(), 1):
        out = _result_file(plan, step, item)
        env = item_environment(item=item, index=index, out=out)
        filled = fill_step(step, item=item, index=index, out=out)
        units.append(_unit(plan, filled, item, env, {**shared, **files}, versions, earlier))
    _refuse_shared_outputs(units)
    return units


def _items(step: Step, versions: Versions) -> dict[str, Mapping[str, Version]]:
    items: dict[str, Mapping[str, Version]] = {}
    for entry in step.for_each:
        value = literal_name(entry)
        if value is not None:
            # A plain value names an input only inside the folder: `/api` is just a value.
            is_name = not os.path.isabs(value) and ".." not in value and len(value) < 200
            is_name = is_name or (os.path.isfile(value) and os.path.isabs(value))
            items[value] = versions.find(entry) if is_name else {}
        elif found := versions.find(entry):
            items.update((name, {name: version}) for name, version in found.items())
        else:
            raise NoItems(f"`for_each: {entry}` matches no file.")
    if len(items) > MOST_ITEMS:
        raise BadInput(f"`for_each` gives {len(items):,} items; the limit is {MOST_ITEMS:,}.")
    return items


class NoItems(BadInput):
    """A glob matches nothing, which an earlier step may yet change."""


def _result_file(plan: Plan, step: Step, item: str) -> str:
    """Named after the item and not its place, so that a new item moves no other's result."""
    label = re.sub(r"\W+", "-", PurePosixPath(item).stem)[:30].strip("-")
    return f".plan-{plan.slug}/outputs/{step.key}/{label}-{digest_of(item)[:8]}.md"


def _refuse_shared_outputs(units: Sequence[Unit]) -> None:
    writers: dict[str, Unit] = {}
    for unit in units:
        for output in unit.step.outputs:
            first = writers.setdefault(output, unit)
            if first is not unit:
                raise BadInput(
                    f"The items {first.item} and {unit.item} would both write {output}. "
                    "Give each its own output, with {{item}}, {{stem}}, {{index}} or {{out}}."
                )


def _unit(
    plan: Plan,
    step: Step,
    item: str | None,
    env: dict[str, str],
    given: Mapping[str, Version],
    versions: Versions,
    earlier: Sequence[Earlier],
) -> Unit:
    found = {pattern: versions.find(pattern) for pattern in step.inputs}
    inputs = dict(given)
    for files in found.values():
        inputs.update(files)
    makers = {version.maker for version in inputs.values()}
    # A step whose items were all skipped made none of the inputs, and must still be told of.
    told = [
        e
        for e in earlier
        if step.whole_folder or e.step.number in step.after or e.skipped or makers & e.units
    ]
    if skipped := [item for e in told for item in e.skipped]:
        env = env | {"DSH_SKIPPED": "\n".join(skipped)[:100_000]}
    summaries = () if step.run else tuple(f"{e.step.title}: {e.summary}" for e in told)

    basis = {"its text": _recipe(step, env), "the objective": digest_of(plan.objective)}
    if summaries or skipped:
        basis["an earlier step's summary"] = digest_of([summaries, skipped])
    spoken = {staged_name(name): name for name in step.vars}
    digests = {
        f"`{spoken.get(n, n)}`": v.digest[:16] for n, v in sorted(inputs.items()) if v.digest
    }
    basis |= digests if len(digests) <= MOST_NAMED_INPUTS else {"an input": digest_of(digests)}
    key = step.key if item is None else f"{step.key}/{item}"
    missing = tuple(pattern for pattern, files in found.items() if not files)
    return Unit(key, step, item, env, inputs, missing, summaries, basis)


def _recipe(step: Step, env: Mapping[str, str]) -> str:
    """Covers what a step says, but not where it stands in the plan."""
    checks = [(check.kind, check.target, check.minimum, check.values) for check in step.checks]
    index = env.get("DSH_INDEX") if "DSH_INDEX" in f"{step.code}{checks}" else None
    files = [step.access, step.inputs, step.outputs]
    work = [step.title, step.instructions, step.run, step.code, step.model, step.chunk]
    return digest_of([files, work, checks, step.important, step.agree, index])


def what_changed(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    changes = [
        f"{name} {'is new' if name not in old else 'is gone' if name not in new else 'changed'}"
        for name in {**new, **old}
        if old.get(name) != new.get(name)
    ]
    return some(changes, 3)
