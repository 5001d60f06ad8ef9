"""The unit of work is a step, or one item of it, with the very files that it will see."""

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from msgspec import Struct
from msgspec.structs import replace

from dsh_notebook.engine.inputs import Versions
from dsh_notebook.errors import BadInput
from dsh_notebook.executor.variables import Variables, staged_name
from dsh_notebook.filenames import to_os
from dsh_notebook.files.databases import duckdb_log
from dsh_notebook.files.patterns import PLACEHOLDER, literal_name
from dsh_notebook.plan import params
from dsh_notebook.plan.fields import hashed_parts
from dsh_notebook.plan.model import Plan, Step
from dsh_notebook.plan.placeholders import fill_step, item_environment
from dsh_notebook.state.store import Version, digest_of

MOST_ITEMS = 100_000
MOST_NAMED_INPUTS = 50
MOST_NAMED_BY_ITEMS = 3  # each item repeats these in the journal


class UpstreamContext(Struct, frozen=True):
    """What a unit is told about earlier steps."""

    summaries: tuple[str, ...]
    env: dict[str, str]
    fingerprint: dict[str, str]
    summaries_digest: str  # which format 1 had in its fingerprints


class Unit(Struct, frozen=True):
    """A step may have many, so what they have in common is held once."""

    key: str
    written: Step  # with the item's placeholders not yet filled
    item: str | None
    index: int
    out: str  # the item's result file, `{{out}}`
    own: Mapping[str, Version]  # the inputs that only this item has
    shared: Mapping[str, Version]  # the inputs that every item of the step has
    missing: tuple[str, ...]  # input patterns that name no file
    upstream: UpstreamContext
    fingerprint: dict[str, str]  # a digest of each thing that its result depends on

    @property
    def step(self) -> Step:
        """With the item filled in."""
        if self.item is None:
            return self.written
        return fill_step(self.written, item=self.item, index=self.index, out=self.out)

    @property
    def task(self) -> str:
        """A digest of its text without the checks."""
        return digest_of(hashed_parts(replace(self.step, checks=()), self.index))

    @property
    def env(self) -> dict[str, str]:
        env = params.environment(self.written.params) | self.upstream.env
        if self.item is None:
            return env
        return env | item_environment(item=self.item, index=self.index, out=self.out)

    @property
    def inputs(self) -> dict[str, Version]:
        return {**self.shared, **self.own}


class UpstreamResult(Struct, frozen=True):
    """What a finished step passes on to the steps that depend on it."""

    step: Step
    units: frozenset[str]
    outputs: tuple[str, ...]
    summary: str
    skipped: tuple[str, ...]


def expand(
    plan: Plan,
    step: Step,
    versions: Versions,
    variables: Variables,
    earlier: Sequence[UpstreamResult],
) -> list[Unit]:
    """The step's units: one, or one for each item."""
    shared = versions.whole(step.uses_model) if step.whole_folder else {}
    shared |= variables.files(step.vars)
    for name in (name for e in earlier if e.step.number in step.after for name in e.outputs):
        if version := versions.made.get(name):
            shared[name] = version
    factory = _UnitFactory(plan, step, shared, versions, earlier)
    if not step.for_each:
        return [factory.unit(None, 0, {})]
    items = _items(step, versions).items()
    return [factory.unit(item, index, files) for index, (item, files) in enumerate(items, 1)]


def _find(
    step: Step, versions: Versions, pattern: str, most: float = math.inf
) -> dict[str, Version]:
    found = versions.find(pattern, most)
    return versions.without_credentials(pattern, found) if step.uses_model else found


def _with_database_logs(files: Mapping[str, Version], versions: Versions) -> dict[str, Version]:
    logs = filter(None, (duckdb_log(name) for name, version in files.items() if not version.maker))
    return {**files, **{log: version for log in logs if (version := versions.get(log))}}


def _items(step: Step, versions: Versions) -> dict[str, Mapping[str, Version]]:
    items: dict[str, Mapping[str, Version]] = {}
    for entry in step.for_each:
        value = literal_name(entry)
        if value is not None:
            # A plain value names an input only inside the folder: `/api` is just a value.
            is_name = not os.path.isabs(value) and ".." not in value and len(value) < 200
            is_name = is_name or (os.path.isabs(value) and os.path.isfile(to_os(value)))
            items[value] = _find(step, versions, entry) if is_name else {}
        elif found := _find(step, versions, entry, MOST_ITEMS):
            items.update((name, {name: version}) for name, version in found.items())
        else:
            raise NoItems(f"`for_each: {entry}` matches no file.")
    kinds = {PurePosixPath(item).suffix for item, files in items.items() if item in files} - {""}
    for item, files in items.items():
        if not files and PurePosixPath(item).suffix in kinds:
            raise NoItems(f"`for_each` names files, and {item} is missing.")
    if len(items) > MOST_ITEMS:
        raise BadInput(f"`for_each` gives {len(items):,} items; the limit is {MOST_ITEMS:,}.")
    return items


class NoItems(BadInput):
    """A glob matches nothing, which an earlier step may yet change."""


def _result_file(plan: Plan, step: Step, item: str) -> str:
    """Named after the item and not its place, so that a new item moves no other's result."""
    label = re.sub(r"\W+", "-", PurePosixPath(item).stem)[:30].strip("-")
    return f".plan-{plan.slug}/outputs/{step.key}/{label}-{digest_of(item)[:8]}.md"


class _UnitFactory:
    """Makes the units of one step, working out only once what is the same for all."""

    def __init__(
        self,
        plan: Plan,
        step: Step,
        given: Mapping[str, Version],
        versions: Versions,
        earlier: Sequence[UpstreamResult],
    ) -> None:
        self._plan = plan
        self._step = step
        self._versions = versions
        self._earlier = earlier
        self._fixed = {pattern for pattern in step.inputs if not PLACEHOLDER.search(pattern)}
        self._shared, self._missing = self._find(p for p in step.inputs if p in self._fixed)
        self._shared = _with_database_logs({**given, **self._shared}, versions)
        makers = {version.maker for version in self._shared.values()}
        self._fingerprint = {"the objective": digest_of(plan.objective)}
        most = MOST_NAMED_BY_ITEMS if step.for_each else MOST_NAMED_INPUTS
        self._fingerprint |= self._digests(self._shared, most, "an input")
        # A step whose items were all skipped made none of the inputs, and must still be mentioned.
        self._mentioned = {
            e.step.number
            for e in earlier
            if step.whole_folder or e.step.number in step.after or e.skipped or makers & e.units
        }
        self._contexts: dict[frozenset[int], UpstreamContext] = {}
        self._writers: dict[str, str | None] = {}

    def unit(self, item: str | None, index: int, files: Mapping[str, Version]) -> Unit:
        step, key, out = self._step, self._step.key, ""
        if item is not None:
            key, out = f"{key}/{item}", _result_file(self._plan, step, item)
            step = fill_step(step, item=item, index=index, out=out)
        for output in step.outputs:
            if (first := self._writers.setdefault(output, item)) != item:
                raise BadInput(
                    f"The items {first} and {item} would both write {output}. "
                    "Give each its own output, with {{item}}, {{stem}}, {{index}} or {{out}}."
                )
        own, missing = self._find(p for p in step.inputs if p not in self._fixed)
        own = _with_database_logs({**files, **own}, self._versions)
        upstream = self._upstream({version.maker for version in own.values()})
        fingerprint = {
            "its text": digest_of(hashed_parts(step, index)),
            **self._fingerprint,
            **upstream.fingerprint,
        }
        fingerprint |= self._digests(own, MOST_NAMED_BY_ITEMS, "an input of the item")
        missing = self._missing + missing
        return Unit(
            key, self._step, item, index, out, own, self._shared, missing, upstream, fingerprint
        )

    def _find(self, patterns: Iterable[str]) -> tuple[dict[str, Version], tuple[str, ...]]:
        found = {pattern: _find(self._step, self._versions, pattern) for pattern in patterns}
        files = {name: version for each in found.values() for name, version in each.items()}
        return files, tuple(pattern for pattern, each in found.items() if not each)

    def _digests(self, files: Mapping[str, Version], most: int, together: str) -> dict[str, str]:
        variables = {staged_name(name): name for name in self._step.vars}
        digests = {
            f"`{variables.get(n, n)}`": v.digest[:16] for n, v in sorted(files.items()) if v.digest
        }
        return digests if len(digests) <= most else {together: digest_of(digests)}

    def _upstream(self, makers: set[str]) -> UpstreamContext:
        numbers = frozenset(
            self._mentioned | {e.step.number for e in self._earlier if makers & e.units}
        )
        if numbers not in self._contexts:
            mentioned = [e for e in self._earlier if e.step.number in numbers]
            skipped = [item for e in mentioned for item in e.skipped]
            summaries = tuple(
                f"{e.step.title}: {e.summary}" for e in mentioned if not self._step.run
            )
            # A step depends on bytes. Only where there are none does a summary stand for them.
            reports = [e.summary for e in mentioned if not (e.outputs or self._step.run)]
            fingerprint = {"an earlier step's report": digest_of([reports, skipped])}
            env = {"DSH_SKIPPED": "\n".join(skipped)[:100_000]} if skipped else {}
            self._contexts[numbers] = UpstreamContext(
                summaries,
                env,
                fingerprint if reports or skipped else {},
                digest_of([summaries, skipped]),
            )
        return self._contexts[numbers]
