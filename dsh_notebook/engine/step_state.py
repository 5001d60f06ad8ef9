"""How far one step has come: which of its units are verified, stale, failed or under way."""

from collections import deque
from collections.abc import Mapping, Sequence
from functools import cached_property

from dsh_notebook.engine.dependencies import Dependencies
from dsh_notebook.engine.inputs import Versions, edits_of, intact_copy
from dsh_notebook.engine.units import Unit, UpstreamResult, expand, what_changed
from dsh_notebook.errors import BadInput
from dsh_notebook.executor.variables import Variables
from dsh_notebook.plan.model import Plan, Step
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.ownership import is_displaced
from dsh_notebook.state.records import Digest, Record, step_of
from dsh_notebook.state.store import digest_of
from dsh_notebook.text import short_list


class StepState:
    def __init__(
        self,
        plan: Plan,
        step: Step,
        journal: Journal,
        sources: Sequence["StepState"],
        variables: Variables,
        dependencies: Dependencies,
    ) -> None:
        self.step = step
        self._journal = journal
        self._dependencies = dependencies
        self._plan = plan
        self.sources = sources
        self.problem: BadInput | None = None  # why it has no units
        self.units: list[Unit] = []
        self.todo: deque[Unit] = deque()
        self.running: dict[str, Unit] = {}
        self.uncommitted: deque[Unit] = deque()
        self.held: list[Unit] = []  # verified, but a commit would replace the user's edit
        self.failed: dict[str, Unit] = {}
        self.skipped: dict[str, Unit] = {}
        self.edited: set[str] = set()  # of `todo`, those that need only be checked again
        self.note = ""  # why it will run again
        self._writers: dict[str, tuple[Unit, Digest]] = {}  # of the verified items' outputs

        earlier_units = (key for source in sources for key in source.recorded())
        self.versions = Versions(plan, journal, earlier_units)
        try:
            self.units = expand(
                plan, step, self.versions, variables, [source.tell() for source in sources]
            )
        except BadInput as problem:
            self.problem = problem
        except OSError as error:
            self.problem = BadInput(f"Cannot read {error.filename}: {error.strerror}.")
        except UnicodeEncodeError as error:
            self.problem = BadInput(
                f"The file name {error.object!a} is not UTF-8. Rename the file."
            )
        for unit in self.units:
            self._sort(unit)

    def _sort(self, unit: Unit) -> None:
        state = self._journal.state
        record = state.records.get(unit.key)
        why = self._why_stale(unit, record) if record else ""
        if record and (not why or unit.key in self.edited):
            self.claim(unit, record.outputs)
        if record and not why:
            if not self._in_folder(unit.key):
                self.uncommitted.append(unit)
            return
        trouble = state.troubles.get(unit.key)
        if trouble and trouble.final and trouble.basis == digest_of(unit.basis):
            (self.skipped if trouble.skipped else self.failed)[unit.key] = unit
        else:
            self.todo.append(unit)
            self.note = self.note or why

    def claim(self, unit: Unit, outputs: Mapping[str, Digest]) -> str:
        """Note an item's outputs, or say why not. Globs and `full` access clash only now."""
        if unit.item is None:
            return ""
        for name, digest in outputs.items():
            other, theirs = self._writers.get(name, (unit, digest))
            if theirs != digest and other is not unit:
                return (
                    f"The items {other.item} and {unit.item} both wrote {name}. "
                    "Give each its own file, and join them in a later step."
                )
        self._writers.update((name, (unit, digest)) for name, digest in outputs.items())
        return ""

    def _why_stale(self, unit: Unit, record: Record) -> str:
        changed = what_changed(record.basis, unit.basis) or self._dependencies.changes(record.used)
        if changed:
            return f"Will run again: {changed}."
        edits = edits_of(self._journal, unit.key)
        if gone := [name for name, digest in edits.items() if digest is None]:
            return f"Will run again: {short_list(gone)} is gone."
        outputs = record.outputs.items()
        lost = [n for n, d in outputs if d and n not in edits and not self._has_copy(n, d)]
        # If it cannot be redone, a result that later steps have built on still stands.
        can_redo = lost and not any(version.lost for version in unit.inputs.values())
        if lost and (can_redo or not self._in_folder(unit.key)):
            return f"Will run again: the stored copy of {short_list(lost)} is damaged or gone."
        if edits and edits != record.edits:
            self.edited.add(unit.key)
            return f"You edited {short_list(edits)}: it is kept, and will be checked again."
        return ""

    def _has_copy(self, name: str, digest: str) -> bool:
        return intact_copy(self._journal, name, digest) is not None

    def _in_folder(self, key: str) -> bool:
        state = self._journal.state
        if key not in state.commits:
            return False
        for name, digest in state.records[key].outputs.items():
            placed = state.placed.get(name)
            if placed and placed.owner == key:
                if placed.digest != digest or is_displaced(self._journal, name):
                    return False
            elif not (placed and step_of(placed.owner) in self._this_and_later_steps):
                return False
        return True

    @cached_property
    def _this_and_later_steps(self) -> set[str]:
        """Their version of an output may rightly stand in the folder."""
        return {step.key for step in self._plan.steps[self.step.number - 1 :]}

    @property
    def verified(self) -> bool:
        return not (self.problem or self.todo or self.running or self.failed)

    @property
    def done(self) -> bool:
        return self.verified and not (self.uncommitted or self.held)

    def recorded(self) -> list[str]:
        records = self._journal.state.records
        return [u.key for u in self.units if u.key in records and u.key not in self.skipped]

    def tell(self) -> UpstreamResult:
        keys = self.recorded()
        skipped = tuple(unit.item or "" for unit in self.skipped.values())
        if self.step.for_each:
            summary = "Done for each item."
            summary += (
                f" These failed and were skipped: {short_list(skipped, 30)}." if skipped else ""
            )
        elif keys:
            record = self._journal.state.records[keys[0]]
            summary = record.report.summary or f"Wrote {short_list(record.outputs) or 'nothing'}."
        else:
            summary = ""
        outputs = tuple(name for key in keys for name in self._journal.state.records[key].outputs)
        return UpstreamResult(self.step, frozenset(keys), outputs, summary, skipped)
