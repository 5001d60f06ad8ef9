"""What is known of a plan's work. Each journal entry is a change to this state."""

from collections import defaultdict
from itertools import islice
from typing import Any, TypeVar

from msgspec import Struct, field

from dsh_notebook.models.types import Usage
from dsh_notebook.plan.model import CheckResult
from dsh_notebook.sandbox.types import Language
from dsh_notebook.state.phases import Phase

T = TypeVar("T")
Digest = str | None  # of a file's content; None where there is no file
MOST_LESSONS = 10
MOST_FAILURES_SHOWN = 50


class Code(Struct, frozen=True):
    language: Language
    source: str


class Report(Struct, frozen=True, omit_defaults=True):
    """What a verified attempt leaves besides its files."""

    summary: str = ""  # a model's own words, which no check covers
    decisions: str = ""
    open_questions: str = ""
    checks: tuple[CheckResult, ...] = ()
    code: tuple[Code, ...] = ()  # what ran without an error, in order
    typed: bool = False  # the model wrote a file itself, and not through code
    printed: str = ""  # the end of what that code printed
    dropped: tuple[str, ...] = ()  # undeclared writes, which never reached the folder
    repairs: tuple[str, ...] = field(default=(), name="mended")  # made to the model's code
    model: str = ""
    packages: dict[str, str] = {}  # the version of each installed package that its code imports
    attempts: int = 1
    seconds: float = 0
    usage: Usage = Usage()


class Record(Struct, frozen=True, omit_defaults=True):
    """A verified unit of work. Its outputs are in the store."""

    basis: dict[str, str]  # all that it was made from; while that holds, it stays verified
    outputs: dict[str, Digest]
    report: Report
    in_place: tuple[str, ...] = ()  # outputs that were made from the user's file of that name
    seen: dict[str, Digest] = {}  # the files that it could replace, as they were when it started
    edits: dict[str, Digest] = {}  # the user's edits of its outputs that have passed its checks
    adopted: tuple[str, ...] = ()  # outputs that are the user's edit, which a later step built on
    used: dict[str, str] = {}  # digests of the modules and plugins that it used, by `dependencies`
    since: int = 0  # when its run began, in milliseconds since 1970


class FileOwner(Struct, frozen=True, omit_defaults=True):
    """What the runner last left under a file name."""

    digest: Digest
    owner: str  # the unit
    original: Digest = None  # the user's own version
    in_place: bool = False


class Before(Struct, frozen=True, omit_defaults=True):
    digest: Digest = None
    placed: FileOwner | None = None


class Commit(Struct, frozen=True):
    """That a record's outputs reached the folder, and what was there before."""

    run: int
    before: dict[str, Before]


class FailureRecord(Struct, frozen=True, omit_defaults=True):
    basis: str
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
    phase: Phase = "ready"
    reason: str = ""
    plan: str = ""  # the digest of the text that this is about
    step: str = ""  # whose items failed
    split: Split | None = None
    conflicts: dict[str, str] = {}  # the user's edits that a commit would replace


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
    standing: RunStatus | None = None
    records: dict[str, Record | None] = {}
    commits: dict[str, Commit | None] = {}
    placed: dict[str, FileOwner | None] = {}
    troubles: dict[str, FailureRecord | None] = {}
    lesson: Lesson | None = None
    moves: tuple[Move, ...] = ()  # about to be made; a `landed` entry follows
    # What the state held that other entries would give, in a journal that starts anew.
    originals: tuple[str, ...] = ()
    results: tuple[str, ...] = ()
    runs: int = 0


def step_of(unit: str) -> str:
    """A unit's key is its step's, then `/` and its item if it has one."""
    return unit.partition("/")[0]


class State:
    def __init__(self) -> None:
        self.name = ""
        self.source = ""  # the plan's own file, where that is not PLAN-<slug>.md
        self.runs = 0
        self.standing = RunStatus()
        self.records: dict[str, Record] = {}
        self.commits: dict[str, Commit] = {}
        self.placed: dict[str, FileOwner] = {}
        self.owned: defaultdict[str, set[str]] = defaultdict(set)  # `placed`, by owner
        self.troubles: dict[str, FailureRecord] = {}
        self.lessons: list[Lesson] = []
        self.unfinished: tuple[Move, ...] = ()
        self.run_began = 0
        self.entries = 0
        # Digests, by who made the content. Some are both, and then count as the user's.
        self.originals: set[str] = set()
        self.results: set[str] = set()

    def apply(self, entry: Entry) -> None:
        if entry.event == "plan":
            self.name, self.source = entry.name, entry.source
        elif entry.event == "running":
            self.runs, self.run_began = self.runs + 1, entry.time
        self.runs += entry.runs
        self.entries += 1
        self._note_authors(entry)
        if entry.moves or entry.event == "landed":
            self.unfinished = entry.moves
        self.standing = entry.standing or self.standing
        for name, placed in entry.placed.items():
            if name in self.placed:
                self.owned[self.placed[name].owner].discard(name)
            if placed:
                self.owned[placed.owner].add(name)
        _update(self.placed, entry.placed)
        _update(self.records, entry.records)
        _update(self.commits, entry.commits)
        _update(self.troubles, entry.troubles)
        if entry.lesson:
            others = [lesson for lesson in self.lessons if lesson != entry.lesson]
            self.lessons = [*others, entry.lesson][-MOST_LESSONS:]

    def _note_authors(self, entry: Entry) -> None:
        self.originals.update(entry.originals)
        self.results.update(entry.results)
        for move in entry.moves:
            placed = self.placed.get(move.name)
            if move.old and not (placed and placed.digest == move.old):
                self.originals.add(move.old)
        self.originals.update(p.original for p in entry.placed.values() if p and p.original)
        for record in entry.records.values() if entry.event == "verified" else ():
            self.results.update(filter(None, record.outputs.values()) if record else ())

    def needed(self) -> set[str]:
        """The digests that running again or `undo` may read from the store."""
        befores = [before for commit in self.commits.values() for before in commit.before.values()]
        placed = [*self.placed.values(), *(before.placed for before in befores if before.placed)]
        digests = {digest for record in self.records.values() for digest in record.outputs.values()}
        digests.update(before.digest for before in befores)
        digests.update(digest for each in placed for digest in (each.digest, each.original))
        digests.update(digest for move in self.unfinished for digest in (move.old, move.new))
        return set(filter(None, digests))

    def snapshot(self) -> dict[str, Any]:
        """What `state.json` tells people."""
        steps: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        for key, record in self.records.items():
            step = steps[step_of(key)]
            if "/" in key:
                step["verified items"] = step.get("verified items", 0) + 1
            else:
                step.update(committed=key in self.commits, outputs=list(record.outputs))
        for key, trouble in islice(self.troubles.items(), MOST_FAILURES_SHOWN):
            steps[key] = {"attempts": trouble.attempts, "failure": trouble.cause}
        return {
            "reason": self.standing.reason,
            "steps": steps,
            "lessons": [lesson.text for lesson in self.lessons],
        }


def _update(table: dict[str, T], changes: dict[str, T | None]) -> None:
    for key, value in changes.items():
        if value is None:
            table.pop(key, None)
        else:
            table[key] = value
