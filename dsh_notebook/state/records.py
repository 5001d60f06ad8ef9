"""What is known of a plan's work. Each journal entry is a change to this state.

`field(name=...)` gives a field's name in the journal, where that differs.
"""

from collections import defaultdict
from typing import Any, Literal, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from dsh_notebook.i18n import from_data
from dsh_notebook.models.types import Usage
from dsh_notebook.plan.model import CheckResult
from dsh_notebook.sandbox.types import Language

T = TypeVar("T")
Digest = str | None  # of a file's content; None where there is no file
MOST_LESSONS = 10

StepStatus = Literal["todo", "running", "ok", "failed"]
PlanStatus = Literal["ready", "running", "paused", "stopped", "done"]
# A phase is a status and why it holds. `waiting` is for the model server or for mains power.
Phase = Literal[PlanStatus, "waiting", "conflict", "disagreement", "split", "items", "failed"]
_STATUSES: dict[Phase, PlanStatus] = {
    **dict.fromkeys(("paused", "waiting", "conflict", "disagreement", "split", "items"), "paused"),
    **dict.fromkeys(("stopped", "failed"), "stopped"),
    "ready": "ready",
    "running": "running",
    "done": "done",
}


class Code(Struct, frozen=True):
    language: Language
    source: str


Assumptions = dict[str, tuple[str, ...]]  # see executor/assumptions.py


class Proof(Struct, frozen=True, omit_defaults=True):
    """What a kept script was proven on. An input is under its name, or the pattern that gave it."""

    digest: str  # of the script
    task: str  # a digest of the instructions and outputs that it was written for
    syntax: str = ""  # a digest of the script without its comments and layout
    shapes: dict[str, tuple[str, ...]] = {}  # digests of each input's sheets, tables and columns
    read: tuple[str, ...] = ()  # the inputs that it opened
    fixed: dict[str, str] = {}  # digests of the parameters and inputs that are written into it
    assumptions: Assumptions = {}
    confirms: str = ""  # of a second solution: the `syntax` of the script that it agreed with
    solver: str = ""  # and who wrote it


class KnownScript(Struct, frozen=True, omit_defaults=True):
    proof: Proof
    is_ours: bool = False  # a model wrote it here, so a model may replace it
    # The user has asked a model to replace the script of this digest: "again", or for one task.
    redo: tuple[str, str] | None = None


class Confirmation(Struct, frozen=True, omit_defaults=True):
    """A really different solution that gave the same result."""

    solver: str
    files: tuple[str, ...]  # the outputs that were compared
    code: tuple[Code, ...] = ()


class Report(Struct, frozen=True, omit_defaults=True):
    """What a verified attempt leaves besides its files."""

    summary: str = ""  # a model's own words, which no check covers
    decisions: str = ""
    open_questions: str = ""
    checks: tuple[CheckResult, ...] = ()
    code: tuple[Code, ...] = ()  # the step's script; or if it has none, all that wrote files
    script: str = ""  # the file that the script is kept in
    reused: bool = False  # a kept script did the work, and no model
    from_lock: bool = False  # the work was done elsewhere, and lock.json vouches for it
    not_kept: Any = ""  # why the step needs the model each time, as `i18n.to_data` gives it
    rewritten: str = ""  # why the model replaced a kept script
    replaced: Code | None = None  # that script
    typed: bool = False  # the model wrote a file itself, and not through code
    printed: str = ""  # the end of what that code printed
    dropped: tuple[str, ...] = ()  # undeclared writes, which never reached the folder
    repairs: tuple[str, ...] = field(default=(), name="mended")  # made to the model's code
    warnings: tuple[Any, ...] = ()  # on its inputs and its run, in the form of `i18n.to_data`
    confirmations: tuple[Confirmation, ...] = ()
    unconfirmed: Any = ""  # why there are none, or fewer than `agree` asks for; as `not_kept`
    model: str = ""
    packages: dict[str, str] = {}  # the version of each installed package that its code imports
    attempts: int = 1
    seconds: float = 0
    usage: Usage = Usage()


class Solution(Struct, frozen=True, omit_defaults=True):
    """Outputs that passed their checks, and what made them."""

    outputs: dict[str, Digest]  # None where the step removed the file
    report: Report
    modules: tuple[str, ...] = ()  # the user's own, which its code imported
    used: dict[str, str] = {}  # the digests of the plugins and skills that it used
    read: frozenset[str] | None = None  # the inputs that its script opened, where that is known
    fixed_params: tuple[str, ...] = ()  # those whose values are written into its script
    assumptions: Assumptions = {}  # of its script
    solver: str = ""  # its model, and the language where that is what sets it apart


class Excerpt(Struct, frozen=True):
    """The first rows of one solution's output that the other solution lacks."""

    title: str
    header: list[str]
    rows: list[list[str]]
    total: int  # rows in the output
    differing: int


class Disagreement(Struct, frozen=True):
    """Two solutions between which the user has to choose. Their outputs are in the store."""

    solutions: tuple[Solution, Solution]
    excerpts: tuple[tuple[Excerpt, Excerpt], ...]  # one pair for each output that differs
    basis: str = ""  # a digest of what they were given


class Record(Struct, frozen=True, omit_defaults=True):
    """A verified unit of work. Its outputs are in the store."""

    fingerprint: dict[str, str] = field(name="basis")  # a digest of each thing it was made from
    outputs: dict[str, Digest]
    report: Report
    in_place: tuple[str, ...] = ()  # outputs that were made from the user's file of that name
    seen: dict[str, Digest] = {}  # the files that it could replace, as they were when it started
    edits: dict[str, Digest] = {}  # the user's edits of its outputs that have passed its checks
    adopted: tuple[str, ...] = ()  # outputs that are the user's edit, which a later step built on
    used: dict[str, str] = {}  # a digest of each module, plugin and skill that it used
    since: int = 0  # when its run began, in milliseconds since 1970
    task: str = ""  # a digest of its text without the checks
    users_scripts: tuple[str, ...] = ()  # digests of the step's scripts that were not ours
    params: dict[str, str] = {}
    unchecked: bool = False  # it is from lock.json, and its checks have not run here
    is_due: bool = False  # it has `refresh: always`, and a new run has begun


class FileOwner(Struct, frozen=True, omit_defaults=True):
    """The unit that last committed a file."""

    digest: Digest  # what it left there
    unit: str = field(name="owner")
    original: Digest = None  # the user's own version
    in_place: bool = False


class Before(Struct, frozen=True, omit_defaults=True):
    """A file as it was before a commit, which is what `undo` restores."""

    digest: Digest = None
    owner: FileOwner | None = field(default=None, name="placed")


class Commit(Struct, frozen=True):
    run: int
    before: dict[str, Before]


class FailureRecord(Struct, frozen=True, omit_defaults=True):
    fingerprint: str = field(name="basis")  # the digest of the unit's
    attempts: int
    cause: str
    final: bool = False  # no further attempt follows unless the user asks
    skipped: bool = False


class Lesson(Struct, frozen=True):
    unit: str  # empty where it holds for every step
    text: str


class Split(Struct, frozen=True):
    step: int
    parts: int
    text: str  # the whole plan as it would be


class RunStatus(Struct, frozen=True, omit_defaults=True):
    """That a run is under way, or how the last one ended."""

    phase: Phase = "ready"
    reason: str = ""
    message: Any = None  # the reason as `i18n.to_data` gives it
    plan: str = ""  # the digest of the text that this is about
    step: str = ""  # whose items failed; or the unit whose solutions differ
    split: Split | None = None
    conflicts: dict[str, str] = {}  # the user's edits that a commit would replace

    @property
    def status(self) -> PlanStatus:
        return _STATUSES[self.phase]

    @property
    def translatable_reason(self) -> str:
        return from_data(self.message) or self.reason


class Move(Struct, frozen=True, array_like=True):
    name: str
    old: Digest
    new: Digest


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One line of the journal. In its tables, None removes a key."""

    event: str
    time: int = 0
    text: str = ""  # for people
    version: int = 0
    name: str = ""
    source: str = ""
    params: dict[str, str] = {}
    status: RunStatus | None = field(default=None, name="standing")
    records: dict[str, Record | None] = {}
    commits: dict[str, Commit | None] = {}
    owners: dict[str, FileOwner | None] = field(default={}, name="placed")
    failures: dict[str, FailureRecord | None] = field(default={}, name="troubles")
    disagreements: dict[str, Disagreement | None] = {}
    scripts: dict[str, KnownScript | None] = {}
    lock: str = ""
    lesson: Lesson | None = None
    moves: tuple[Move, ...] = ()  # about to be made; a `landed` entry follows
    originals: tuple[str, ...] = ()  # these three add to the state's
    results: tuple[str, ...] = ()
    runs: int = 0


def step_of(unit: str) -> str:
    """A unit's key is its step's, then `/` and its item if it has one."""
    return unit.partition("/")[0]


class State:
    def __init__(self) -> None:
        self.name = ""
        self.source = ""  # the plan's own file, where that is not PLAN-<slug>.md
        self.params: dict[str, str] = {}  # the values that were last given in place of defaults
        self.entries = self.runs = self.run_began = 0
        self.status = RunStatus()
        self.records: dict[str, Record] = {}  # these four are by unit
        self.commits: dict[str, Commit] = {}
        self.failures: dict[str, FailureRecord] = {}
        self.disagreements: dict[str, Disagreement] = {}
        self.owners: dict[str, FileOwner] = {}  # by file
        self.owned: defaultdict[str, set[str]] = defaultdict(set)  # the files of each unit
        self.scripts: dict[str, KnownScript] = {}  # by file
        self.lock = ""  # which lock.json was last read or written
        self.lessons: list[Lesson] = []
        self.unfinished: tuple[Move, ...] = ()
        # Digests, for pruning. What is both the user's and a result counts as the user's.
        self.originals: set[str] = set()
        self.results: set[str] = set()
        self.replaced_in_run: set[Digest] = set()

    def apply(self, entry: Entry) -> None:
        if entry.event == "plan":
            self.name, self.source, self.params = entry.name, entry.source, entry.params
        elif entry.event == "running":
            self.runs, self.run_began, self.replaced_in_run = self.runs + 1, entry.time, set()
        self.runs += entry.runs
        self.entries += 1
        self._classify_digests(entry)
        if entry.moves or entry.event == "landed":
            self.unfinished = entry.moves
        self.status = entry.status or self.status
        for name, owner in entry.owners.items():
            if name in self.owners:
                self.owned[self.owners[name].unit].discard(name)
            if owner:
                self.owned[owner.unit].add(name)
        _update(self.owners, entry.owners)
        _update(self.records, entry.records)
        for unit, record in entry.records.items() if entry.event == "verified" else ():
            if record and not record.since:  # as in format 1
                self.records[unit] = replace(record, since=self.run_began)
        _update(self.commits, entry.commits)
        _update(self.failures, entry.failures)
        _update(self.disagreements, entry.disagreements)
        _update(self.scripts, entry.scripts)
        self.lock = entry.lock or self.lock
        if entry.lesson:
            others = [lesson for lesson in self.lessons if lesson != entry.lesson]
            self.lessons = [*others, entry.lesson][-MOST_LESSONS:]

    def _classify_digests(self, entry: Entry) -> None:
        self.originals.update(entry.originals)
        self.results.update(entry.results)
        for move in entry.moves:
            owner = self.owners.get(move.name)
            self.replaced_in_run.add(move.old)
            if move.old and not (owner and owner.digest == move.old):
                self.originals.add(move.old)
        self.originals.update(o.original for o in entry.owners.values() if o and o.original)
        if entry.event == "verified":
            for record in filter(None, entry.records.values()):
                self.results.update(filter(None, record.outputs.values()))


def _update(table: dict[str, T], changes: dict[str, T | None]) -> None:
    for key, value in changes.items():
        if value is None:
            table.pop(key, None)
        else:
            table[key] = value
