"""Deciding whether a unit's recorded result still holds, and if not, why."""

import time
from collections.abc import Collection, Mapping, Sequence
from enum import Enum, auto
from pathlib import Path

from dsh_notebook.engine.inputs import intact_copy
from dsh_notebook.engine.units import Unit
from dsh_notebook.harness.config import Config
from dsh_notebook.harness.modules import files_digest, plugin_digest
from dsh_notebook.i18n import join, msg
from dsh_notebook.plan.model import Step
from dsh_notebook.sandbox.imports import find_module_file
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.ownership import is_in_folder, users_edits
from dsh_notebook.state.records import Record, State, step_of
from dsh_notebook.state.scripts import KeptScript, ScriptLibrary, script_digest, users_scripts
from dsh_notebook.state.store import bytes_digest, digest_of
from dsh_notebook.text import long_duration, short_list

SHOWN_CHANGES = 3
# The keys of a fingerprint that are not the names of files or variables.
_FINGERPRINT_KEYS: dict[str, str] = {
    str(key): key
    for key in (
        msg("its text"),
        msg("the objective"),
        msg("an input"),
        msg("an input of the item"),
        msg("an earlier step's report"),
    )
}
_DEPENDENCY_KINDS = {
    "module": msg("the module"),
    "plugin": msg("the plugin"),
    "skill": msg("the skill"),
}


class UnitState(Enum):
    STALE = auto()  # it has to run
    UNCHECKED = auto()  # its outputs have only to be checked: they or its checks have changed
    RUNNING = auto()
    VERIFIED = auto()  # its outputs are in the store, and not yet in the folder
    HELD = auto()  # verified, but committing it would replace the user's edit
    COMMITTED = auto()
    DISPUTED = auto()  # two solutions differ, and the user has to choose
    FAILED = auto()
    SKIPPED = auto()  # it failed, and the user chose to go on without it


class Dependencies:
    """The user's modules, plugins and skills, each under a key `KIND NAME`.

    Each is looked at once, so make a new object to see a later change.
    """

    def __init__(self, config: Config, folder: Path) -> None:
        self._config = config
        self._folder = folder
        self._digests: dict[str, str] = {}

    def digest(self, key: str) -> str:
        """Empty for one that is gone."""
        if key not in self._digests:
            self._digests[key] = self._look_up(*key.split(" ", 1))
        return self._digests[key]

    def _look_up(self, kind: str, name: str) -> str:
        if kind == "plugin":
            rows = (row for row in self._config.rows if row.id == name and not row.disabled)
            return next((plugin_digest(row.name, row.config) for row in rows), "")
        if kind == "skill":
            return files_digest([Path(name)]) if Path(name).is_file() else ""
        path = find_module_file(name, self._config.interpreters, str(self._folder))
        return (path and bytes_digest(Path(path))) or ""


def assess(
    unit: Unit,
    journal: Journal,
    dependencies: Dependencies,
    library: ScriptLibrary,
    later_steps: Collection[str],
) -> tuple[UnitState, str]:
    """The unit's state before a run, and why it is to run again.

    `later_steps` are the keys of its step and those after it. They may have replaced its outputs.
    """
    state, why = UnitState.STALE, ""
    if record := journal.state.records.get(unit.key):
        is_committed = _is_committed(journal, unit.key, later_steps)
        edits, fingerprint = users_edits(journal, unit.key), _fingerprint(record, unit)
        has_new_checks = fingerprint.get("its text") != unit.fingerprint["its text"]
        if has_new_checks := has_new_checks and record.task == unit.task:
            fingerprint = fingerprint | {"its text": unit.fingerprint["its text"]}
        changes = (
            _changed_inputs(fingerprint, unit.fingerprint)
            or _changed_dependencies(record.used, dependencies)
            or _new_script(record, library.of(unit.written))
            or _expired(unit, record, journal.state)
            or _lost_outputs(journal, unit, record, edits, is_committed)
        )
        if changes:
            why = msg("Will run again: {changes}.", changes=changes)
        elif edits and edits != record.edits:
            state, names = UnitState.UNCHECKED, short_list(edits)
            why = msg("You edited {names}: it is kept, and will be checked again.", names=names)
        elif has_new_checks:
            state, why = UnitState.UNCHECKED, msg("Its checks have changed, and will run again.")
        elif record.unchecked:
            state, why = UnitState.UNCHECKED, msg("Its files match lock.json, and will be checked.")
        else:
            return UnitState.COMMITTED if is_committed else UnitState.VERIFIED, ""
    if state is UnitState.STALE and _is_disputed(unit, journal, dependencies, library):
        return UnitState.DISPUTED, ""
    failure = journal.state.failures.get(unit.key)
    if failure and failure.final and failure.fingerprint == digest_of(unit.fingerprint):
        return UnitState.SKIPPED if failure.skipped else UnitState.FAILED, ""
    return state, why


def disagreement_basis(
    step: Step, fingerprint: Mapping[str, str], scripts: Sequence[KeptScript]
) -> str:
    """A disagreement stands until one of these changes."""
    return digest_of([sorted(fingerprint.items()), step.agree, sorted(s.digest for s in scripts)])


def _is_disputed(
    unit: Unit, journal: Journal, dependencies: Dependencies, library: ScriptLibrary
) -> bool:
    if not (disagreement := journal.state.disagreements.get(unit.key)):
        return False
    basis = disagreement_basis(unit.written, unit.fingerprint, library.files_of(unit.written))
    return disagreement.basis == basis and not any(
        _changed_dependencies(solution.used, dependencies)
        or not all(journal.store.holds(digest) for digest in solution.outputs.values() if digest)
        for solution in disagreement.solutions
    )


def _fingerprint(record: Record, unit: Unit) -> dict[str, str]:
    """The record's, in today's terms: format 1 counted the summary of every earlier step."""
    if not (summaries := record.fingerprint.get("an earlier step's summary")):
        return record.fingerprint
    others = {key: d for key, d in record.fingerprint.items() if key != "an earlier step's summary"}
    is_unchanged = summaries == unit.upstream.summaries_digest
    return others | unit.upstream.fingerprint if is_unchanged else others


def _new_script(record: Record, scripts: Sequence[KeptScript]) -> str:
    """Only the user's change of a script makes earlier results stale, and not a model's."""
    if not scripts or users_scripts(scripts) == record.users_scripts:
        return ""
    codes = record.report.code
    if len(codes) == 1 and script_digest(codes[0]) in (script.digest for script in scripts):
        return ""
    return msg("{what} changed", what=msg("its script"))


def _changed_inputs(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    changed = [key for key in {**new, **old} if old.get(key) != new.get(key)]
    return _listed(
        [_describe_change(_FINGERPRINT_KEYS.get(k, k), k in old, k in new) for k in changed]
    )


def _expired(unit: Unit, record: Record, state: State) -> str:
    if (limit := unit.written.refresh_s) is None:
        return ""
    if not limit:
        return msg("it is refreshed in every run") if record.is_due else ""
    is_of_this_run = state.status.phase == "running" and record.since == state.run_began
    if is_of_this_run or time.time() - record.since / 1000 < limit:
        return ""
    return msg("its result is older than {time}", time=long_duration(limit))


def _changed_dependencies(used: Mapping[str, str], dependencies: Dependencies) -> str:
    changes = []
    for key, digest in used.items():
        if (now := dependencies.digest(key)) != digest:
            kind, name = key.split(" ", 1)
            changes.append(
                _describe_change(join(" ", [_DEPENDENCY_KINDS[kind], f"`{name}`"]), True, now)
            )
    return _listed(changes)


def _describe_change(what: str, existed: object, exists: object) -> str:
    if not existed:
        return msg("{what} is new", what=what)
    return msg("{what} changed", what=what) if exists else msg("{what} is gone", what=what)


def _listed(changes: list[str]) -> str:
    if not changes:
        return ""
    shown, more = join(", ", changes[:SHOWN_CHANGES]), len(changes) - SHOWN_CHANGES
    return msg("{names} and {more:,} more", names=shown, more=more) if more > 0 else shown


def _lost_outputs(
    journal: Journal,
    unit: Unit,
    record: Record,
    edits: Mapping[str, str | None],
    is_committed: bool,
) -> str:
    if deleted := [name for name, digest in edits.items() if digest is None]:
        return msg("{what} is gone", what=short_list(deleted))
    lost = [
        name
        for name, digest in record.outputs.items()
        if digest and name not in edits and not intact_copy(journal, name, digest)
    ]
    # If it cannot be redone, a result that later steps have built on still stands.
    if not lost or (is_committed and any(version.lost for version in unit.inputs.values())):
        return ""
    return msg("the stored copy of {names} is damaged or gone", names=short_list(lost))


def _is_committed(journal: Journal, unit: str, later_steps: Collection[str]) -> bool:
    def is_there(name: str) -> bool:
        owner = journal.state.owners.get(name)
        if owner and owner.unit != unit:
            return step_of(owner.unit) in later_steps
        return is_in_folder(journal, unit, name)

    return unit in journal.state.commits and all(map(is_there, journal.state.records[unit].outputs))
