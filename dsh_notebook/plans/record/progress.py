"""How far one step has come: which of its units are verified, stale, failed or under way."""

from collections import deque
from collections.abc import Mapping, Sequence

from dsh_notebook.errors import BadInput
from dsh_notebook.plans.record.journal import Journal
from dsh_notebook.plans.record.neighbours import is_displaced
from dsh_notebook.plans.record.state import Digest, Record
from dsh_notebook.plans.record.store import digest_of
from dsh_notebook.plans.record.units import Earlier, Unit, expand, what_changed
from dsh_notebook.plans.record.variables import Variables
from dsh_notebook.plans.record.versions import Versions, edits_of
from dsh_notebook.plans.types import Plan, Step
from dsh_notebook.text import some


class Progress:
    def __init__(
        self,
        plan: Plan,
        step: Step,
        journal: Journal,
        sources: Sequence["Progress"],
        variables: Variables,
    ) -> None:
        self.step = step
        self._journal = journal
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
        if changed := what_changed(record.basis, unit.basis):
            return f"Will run again: {changed}."
        edits = edits_of(self._journal, unit.key)
        lost = [name for name, digest in edits.items() if digest is None]
        store = self._journal.store
        lost += [name for name, d in record.outputs.items() if d and not store.path(d).exists()]
        if lost:
            return f"Will run again: {some(lost)} is gone."
        if edits and edits != record.edits:
            self.edited.add(unit.key)
            return f"You edited {some(edits)}: it is kept, and will be checked again."
        return ""

    def _in_folder(self, key: str) -> bool:
        state = self._journal.state
        owned = state.owned.get(key, ())
        return key in state.commits and not any(is_displaced(self._journal, n) for n in owned)

    @property
    def verified(self) -> bool:
        return not (self.problem or self.todo or self.running or self.failed)

    @property
    def done(self) -> bool:
        return self.verified and not (self.uncommitted or self.held)

    def recorded(self) -> list[str]:
        records = self._journal.state.records
        return [u.key for u in self.units if u.key in records and u.key not in self.skipped]

    def tell(self) -> Earlier:
        keys = self.recorded()
        skipped = tuple(unit.item or "" for unit in self.skipped.values())
        if self.step.for_each:
            summary = "Done for each item."
            summary += f" These failed and were skipped: {some(skipped, 30)}." if skipped else ""
        elif keys:
            record = self._journal.state.records[keys[0]]
            summary = record.report.summary or f"Wrote {some(record.outputs) or 'nothing'}."
        else:
            summary = ""
        outputs = tuple(name for key in keys for name in self._journal.state.records[key].outputs)
        return Earlier(self.step, frozenset(keys), outputs, summary, skipped)
