"""What the user should know of a step, although it does not fail it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from dsh_notebook.engine.inputs import edits_of
from dsh_notebook.engine.model_roles import ModelRoles
from dsh_notebook.engine.step_state import StepState
from dsh_notebook.errors import DshError
from dsh_notebook.sandbox.packages import installed_version
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.records import Record
from dsh_notebook.text import short_list

MOST_NAMES = 20


def edited_outputs(journal: Journal, units: Sequence[str]) -> tuple[str, ...]:
    """Of verified units. An edit that has been reverted since it was checked is none."""
    records = journal.state.records
    names = [name for unit in units for name in records[unit].adopted]
    names += [name for unit in units if records[unit].edits for name in edits_of(journal, unit)]
    return tuple(dict.fromkeys(names))


def step_warnings(
    progress: StepState, records: Sequence[Record], edited: Sequence[str], roles: ModelRoles
) -> tuple[str, ...]:
    """`records` are those of its units, once the step is done."""
    reports = [record.report for record in records]
    lists = {
        "Edited by you, so not as the step made it": edited,
        "Left out, as likely to hold keys (name a file in `inputs` to use it)": sorted(
            progress.versions.withheld.difference(*(unit.inputs for unit in progress.units[:1]))
        ),
        "Deleted from the folder (backups are kept)": [
            name for record in records for name, digest in record.outputs.items() if not digest
        ],
        "Dropped, as they were not declared outputs": [n for r in reports for n in r.dropped],
        "Repairs to the model's code": [repair for r in reports for repair in r.repairs],
        "Skipped items": [unit.item or "" for unit in progress.skipped.values()],
    }
    listed = [
        f"{what}: {short_list(dict.fromkeys(n), MOST_NAMES)}." for what, n in lists.items() if n
    ]
    return (*listed, *_changed_versions(progress, records, roles))


def _changed_versions(
    progress: StepState, records: Sequence[Record], roles: ModelRoles
) -> Iterator[str]:
    step = progress.step
    again = f"`run --again {step.number}` redoes it."
    with suppress(DshError):  # with no model there is nothing to compare
        now = [m.id for retry in (False, True) if records and (m := roles.worker(step, retry))]
        if others := {record.report.model for record in records}.difference(now, [""]):
            yield f"Made by {short_list(sorted(others))}; the step's model is now {now[0]}. {again}"
    packages = {package for record in records for package in record.report.packages.items()}
    changes = [
        f"{name} {version} (now {installed or 'not installed'})"
        for name, version in sorted(packages)
        if (installed := installed_version(name, roles.config.interpreters)) != version
    ]
    if changes:
        yield f"Made with {short_list(changes)}. {again}"
