"""What a model says of a step or of the parameters, read as fields."""

import json
import re
from collections.abc import Mapping

from msgspec import Struct

from dsh_notebook.errors import BadInput
from dsh_notebook.files.paths import format_paths, split_names
from dsh_notebook.plan.checks import Checks
from dsh_notebook.plan.field_reader import FieldReader
from dsh_notebook.plan.params import read_declaration

Names = str | list[str] | None
_LISTS = ("for_each", "vars", "inputs", "outputs", "secrets")


class Proposal(Struct, frozen=True):
    """A step, or a change to one. What is empty or None was not given."""

    title: str = ""
    instructions: str = ""
    inputs: Names = None
    outputs: Names = None
    checks: Names = None
    for_each: Names = None
    vars: Names = None
    secrets: Names = None
    model: str = ""
    access: str = ""
    refresh: str = ""
    stop: bool | None = None
    important: bool | None = None
    fields: Names = None  # any fields and checks, as a plan spells them
    drop: Names = None  # the same, or only their names
    new_title: str = ""
    # What an outline says that the step does. Checks are derived from it.
    does: str = ""  # such as `sum`, `chart` or `text`
    of: str = ""  # the column that is summed or averaged
    by: Names = None  # the columns that make the groups
    only: str = ""  # the condition on the rows that count


def lines_of(value: Names) -> list[str]:
    if isinstance(value, str) and re.fullmatch(r'\s*\[("[^"\\]*",?\s*)*\]\s*', value):
        value = json.loads(value)  # a list that was sent where a string was asked for
    entries = value.splitlines() if isinstance(value, str) else value or []
    return [line for entry in entries if (line := entry.strip().removeprefix("- "))]


def names_of(value: Names) -> list[str]:
    return [name for line in lines_of(value) for name in split_names(line)]


def defaults_of(params: Names | Mapping[str, object]) -> dict[str, str]:
    """From entries such as `month = 2027-01`."""
    if isinstance(params, Mapping):
        params = [f'{name} = "{value}"' for name, value in params.items()]
    lines = (f"- params: {line.removeprefix('params:')}" for line in lines_of(params))
    return dict(entry for line in lines for entry in read_declaration(line) or ())


def field_of(line: str, checks: Checks) -> tuple[str, str]:
    typed, _, text = line.partition(":")
    if not (key := FieldReader(checks).known_key(typed)):
        raise BadInput(f"{line!r} is neither a field nor a check. Spell it as the plan does.")
    return key, text.strip()


def _check_of(line: str, checks: Checks) -> tuple[str, str]:
    if line.partition(":")[0].strip().lower() not in checks:
        forms = "; ".join(f"{name}: {kind.example}" for name, kind in checks.items())
        raise BadInput(f"{line!r} is no check. Write one of: {forms}")
    return field_of(line, checks)


def given_fields(proposal: Proposal, checks: Checks) -> list[tuple[str, str]]:
    values = {key: format_paths(names_of(getattr(proposal, key))) for key in _LISTS}
    fields = [*values.items(), *(_check_of(line, checks) for line in lines_of(proposal.checks))]
    fields += [(key, getattr(proposal, key).strip()) for key in ("access", "model", "refresh")]
    flags = {"stop": proposal.stop, "important": proposal.important}
    fields += [(key, "yes" if on else "no") for key, on in flags.items() if on is not None]
    fields = [(key, text) for key, text in fields if text or key in checks]
    return fields + [field_of(line, checks) for line in lines_of(proposal.fields)]


def new_fields(proposal: Proposal, checks: Checks) -> list[tuple[str, str]]:
    """Those of a new step."""
    fields = [
        (key, text)
        for key, text in given_fields(proposal, checks)
        # Any lower level follows from the fields, and the least that works is the default.
        if (key != "access" or text == "full")
        and (key, text) not in (("stop", "no"), ("important", "no"))
    ]
    reads = any(key in ("inputs", "for_each", "vars") for key, _ in fields)
    return fields if reads else [("inputs", "none"), *fields]
