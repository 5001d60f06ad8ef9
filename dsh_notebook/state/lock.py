"""`lock.json`: what a plan's verified work was made from, so that a clone need not redo it.

It is written from the journal. One that arrives from elsewhere is read into the journal, as far
as the folder's files match it.
"""

import hashlib
import re
from contextlib import suppress
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from dsh_notebook.errors import BadInput
from dsh_notebook.files.folder import is_reserved, obstacle
from dsh_notebook.files.patterns import may_overlap
from dsh_notebook.plan.model import Plan, Step
from dsh_notebook.plan.params import ANY_NAME
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.records import (
    Before,
    Commit,
    Confirmation,
    Entry,
    FileOwner,
    KnownScript,
    Proof,
    Record,
    Report,
    step_of,
)
from dsh_notebook.state.scripts import ScriptLibrary, script_digest
from dsh_notebook.state.store import bytes_digest
from dsh_notebook.storage import save

VERSION = 1
FileDigest = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]
_CONFLICT = re.compile(
    rb"^<{7}[^\n]*\n(.*?)(?:^\|{7}.*?)?^={7}\r?\n(.*?)^>{7}[^\n]*\n", re.MULTILINE | re.DOTALL
)
_UNSAFE_NAME = re.compile(r"^[/~]|^[A-Za-z]:|[\\\0]|(^|/)\.{0,2}(/|$)")


class LockedUnit(Struct, frozen=True, omit_defaults=True):
    inputs: dict[str, str]  # its fingerprint
    outputs: dict[str, FileDigest | None]
    task: str = ""
    params: dict[str, str] = {}
    script: str = ""  # the digest of the kept script that did the work
    originals: dict[str, FileDigest] = {}  # of the files that it edited in place
    edited: tuple[str, ...] = ()  # outputs that hold the user's edit
    used: dict[str, str] = {}
    summary: str = ""  # of a step with no outputs, which later steps depend on
    confirmations: tuple[Confirmation, ...] = ()  # without their code


class _Version(Struct):
    version: int


class Lock(_Version):
    scripts: dict[str, Proof] = {}  # by file
    steps: dict[str, LockedUnit] = {}  # by unit


def _name(journal: Journal) -> str:
    return f"{journal.code_folder}/lock.json"


def has_lock(journal: Journal) -> bool:
    """One with no merge conflict."""
    path = journal.locate(_name(journal))
    return path.is_file() and b"\n<<<<<<<" not in path.read_bytes()


def _identity(journal: Journal) -> str:
    return bytes_digest(journal.locate(_name(journal))) or ""


def _read(journal: Journal) -> Lock:
    """After a merge conflict it has the results of both sides, so no edit in place is forgotten."""
    if not (path := journal.locate(_name(journal))).is_file():
        return Lock(VERSION)
    content = path.read_bytes()
    if b"\n<<<<<<<" not in content:
        return _decode(content, _name(journal))
    ours, theirs = (
        _decode(_CONFLICT.sub(side, content), _name(journal)) for side in (rb"\1", rb"\2")
    )
    steps = theirs.steps | ours.steps
    for unit, locked in theirs.steps.items():
        safe = (pair for pair in locked.outputs.items() if not _is_unsafe(pair[0]))
        if all(journal.digest_in_folder(name) == digest for name, digest in safe):
            steps[unit] = locked
    return Lock(VERSION, theirs.scripts | ours.scripts, steps)


def _decode(content: bytes, name: str) -> Lock:
    try:
        if msgspec.json.decode(content, type=_Version).version > VERSION:
            raise BadInput(f"{name} is from a newer dsh-notebook. Upgrade to use it.")
        return msgspec.json.decode(content, type=Lock)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadInput(
            f"{name} is damaged ({error}). Restore it from Git. If you delete it, the steps that "
            "were not run here run again."
        ) from error


def write_lock(journal: Journal, plan: Plan) -> None:
    """Call it under the plan's lock. A file that would not change is not touched."""
    state, path = journal.state, journal.locate(_name(journal))
    keys = {step.key for step in plan.steps}
    unknown = keys.difference(map(step_of, state.records))
    steps = {
        unit: locked
        for unit, locked in _read(journal).steps.items()
        if plan.is_for_other_values(unit) or step_of(unit) in unknown
    }
    for unit in state.commits:
        if step_of(unit) in keys or (plan.is_for_other_values(unit) and unit not in steps):
            steps[unit] = _locked(journal, state.records[unit])
    scripts = {
        name.partition("/")[2]: known.proof
        for name, known in state.scripts.items()
        if known.proof.digest
    }
    content = msgspec.json.encode(Lock(VERSION, scripts, steps), order="sorted")
    content = msgspec.json.format(content, indent=1) + b"\n"
    old = path.read_bytes().replace(b"\r\n", b"\n") if path.is_file() else b""
    if content != old and (old or steps or scripts):
        if problem := obstacle(journal.folder, _name(journal)):
            raise BadInput(problem)
        save(path, content)
        journal.append(Entry(event="locked", lock=_identity(journal)))


def _locked(journal: Journal, record: Record) -> LockedUnit:
    owners, report = journal.state.owners, record.report
    originals = ((name, owners[name].original) for name in record.in_place if name in owners)
    return LockedUnit(
        inputs=record.fingerprint,
        outputs=record.outputs | record.edits,
        task=record.task,
        params=record.params,
        script=script_digest(report.code[0]) if report.script else "",
        originals={name: digest for name, digest in originals if digest},
        edited=tuple(sorted({*record.adopted, *record.edits})),
        # A skill is known by its path on this machine.
        used={key: digest for key, digest in record.used.items() if not key.startswith("skill ")},
        summary="" if record.outputs else report.summary,
        confirmations=tuple(Confirmation(c.solver, c.files) for c in report.confirmations),
    )


def import_lock(journal: Journal, plan: Plan) -> None:
    """Take in a lock.json from a clone or a pull. Its results are still to be checked."""
    state = journal.state
    if (identity := _identity(journal)) in ("", state.lock):
        return
    lock, library = _read(journal), ScriptLibrary(plan, journal)
    entry, steps = Entry(event="imported", lock=identity), {step.name: step for step in plan.steps}
    for each in plan.steps:
        for script in library.files_of(each):
            proof = lock.scripts.get(script.name.partition("/")[2])
            is_new = not script.known or (proof and proof.digest == script.digest)
            if proof and is_new and not script.is_ours:
                entry.scripts[script.name] = KnownScript(proof)
    units = {
        unit: locked
        for unit, locked in lock.steps.items()
        if (step := steps.get(step_of(unit).partition("@")[0]))
        and not any(map(_is_unsafe, locked.outputs))
        and all(_may_write(step, name) for name in locked.outputs)
    }
    ordered = sorted(units, key=lambda unit: steps[step_of(unit).partition("@")[0]].number)
    names = {name for locked in units.values() for name in locked.outputs}
    found = {name: journal.digest_in_folder(name) for name in names}
    # The last version of each file, for each set of values.
    final = {(_values(u), name): d for u in ordered for name, d in units[u].outputs.items()}
    explained = {name for (_, name), digest in final.items() if found[name] == digest}
    explained |= {
        name for name in names & state.owners.keys() if state.owners[name].digest == found[name]
    }
    for unit in ordered:
        locked, step = units[unit], steps[step_of(unit).partition("@")[0]]
        values = _values(unit) or plan.suffix[1:]
        present = {
            name
            for name in locked.outputs
            if found[name] == final.get((values, name), final[_values(unit), name])
        }
        if unit in state.records and _locked(journal, state.records[unit]) == locked:
            continue
        # An edit in place that is there must be known of, even if another output is not.
        if present == locked.outputs.keys() or not present.isdisjoint(locked.originals):
            _add_unit(entry, journal, unit, locked, _record(locked, step, library))
            continue
        # Any other version may be the user's work on a result, so a run asks before replacing it.
        for name, digest in locked.outputs.items():
            original = locked.originals.get(name)
            is_edit = found[name] not in (None, original) and name not in explained
            if name in present or (is_edit and (original or not _has_crlf(journal, name, digest))):
                entry.owners[name] = FileOwner(digest, unit, original, bool(original))
    journal.apply_in_memory(entry)


def _values(unit: str) -> str:
    return step_of(unit).partition("@")[2]


def _may_write(step: Step, name: str) -> bool:
    """For any values of the parameters."""
    patterns = (
        ANY_NAME.sub("{{item}}", step.unfilled[o]) for o in step.outputs if o in step.unfilled
    )
    return step.may_write(name) or any(may_overlap(name, pattern) for pattern in patterns)


def _has_crlf(journal: Journal, name: str, digest: str | None) -> bool:
    """Whether Git has only changed the file's line ends."""
    hashed = hashlib.sha256()
    with journal.locate(name).open("rb") as file:
        for line in file:
            hashed.update(line[:-2] + b"\n" if line.endswith(b"\r\n") else line)
    return hashed.hexdigest()[:32] == digest


def locked_edits(journal: Journal) -> set[tuple[str, str]]:
    """Each file that was edited in place, here or elsewhere, with its digest afterwards."""
    return {
        (name, digest)
        for locked in _read(journal).steps.values()
        for name, digest in locked.outputs.items()
        if digest and digest != locked.originals.get(name, digest)
    }


def _is_unsafe(name: str) -> bool:
    return bool(_UNSAFE_NAME.search(name)) or is_reserved(name)


def _record(locked: LockedUnit, step: Step, library: ScriptLibrary) -> Record:
    scripts = library.of(step)
    report = Report(summary=locked.summary, from_lock=True, confirmations=locked.confirmations)
    if script := next((each for each in scripts if each.digest == locked.script), None):
        report = msgspec.structs.replace(
            report, code=(script.code,), script=script.name, reused=True
        )
    return Record(
        fingerprint=locked.inputs,
        outputs={**locked.outputs},
        report=report,
        in_place=tuple(locked.originals),
        adopted=locked.edited,
        used={key: v for key, v in locked.used.items() if key.startswith(("module ", "plugin "))},
        task=locked.task,
        params=locked.params,
        users_scripts=() if locked.script else tuple(script.digest for script in scripts),
        unchecked=True,
    )


def _add_unit(
    entry: Entry, journal: Journal, unit: str, locked: LockedUnit, record: Record
) -> None:
    before = {}
    for name, digest in locked.outputs.items():
        original, earlier = locked.originals.get(name), entry.owners.get(name)
        before[name] = Before(earlier.digest, earlier) if earlier else Before(original)
        entry.owners[name] = FileOwner(digest, unit, original, name in locked.originals)
    entry.records[unit], entry.failures[unit] = record, None
    entry.commits[unit] = Commit(journal.state.runs, before)


def remove_code_folder(journal: Journal, plan: Plan) -> None:
    """For `forget`: the lock and our scripts go, with backups. The user's own scripts stay."""
    known, library = journal.salvage().scripts, ScriptLibrary(plan, journal)
    scripts = (script for step in plan.steps for script in library.files_of(step))
    ours = [s.name for s in scripts if s._replace(known=known.get(s.name)).is_ours]
    for name in ours:
        journal.store.back_up(journal.locate(name), name)
    for name in (*ours, _name(journal)):
        journal.locate(name).unlink(missing_ok=True)
    with suppress(OSError):  # it still holds files of the user's
        journal.locate(journal.code_folder).rmdir()
