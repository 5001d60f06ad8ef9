"""What a check is given and what it returns, and finding the files and columns that it names."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dsh_notebook.errors import BadInput
from dsh_notebook.files.formats import format_of, split_table
from dsh_notebook.files.patterns import literal_name, matches
from dsh_notebook.plan.model import Check
from dsh_notebook.sandbox.types import Result

Files = Mapping[str, Path]
RunCommand = Callable[[str], Result]
Verdict = tuple[bool, str]


class Finding(NamedTuple):
    passed: bool
    detail: str
    confirms: bool = False  # it ties the step's outputs to its inputs


def _cannot_run(code: str, files: Files, variables: Sequence[str]) -> Result:
    raise BadInput("This check can run only within a step.")


class StepContext(NamedTuple):
    """What a check may know of its step, beyond the files as the step left them."""

    inputs: Files  # as they were before the step
    outputs: Collection[str] = ()  # the names of the files that it wrote
    task: str = ""  # all that the user wrote for it
    variables: Sequence[str] = ()
    allows_null: bool = False  # a model takes facts from documents, which may lack some
    # Runs code confined, with only these files and these of the variables.
    run_python: Callable[[str, Files, Sequence[str]], Result] = _cannot_run
    has_calamine: Callable[[], bool] = bool


def checked_path(check: Check) -> str:
    """The file, folder or glob, without a sheet or table."""
    return check.target if check.is_code else split_table(check.target)[0]


def shown(pattern: str) -> str:
    return literal_name(pattern) or pattern


def listed(names: Iterable[str], most: int = 40) -> str:
    first = [repr(name[:80]) for name in islice(names, most + 1)]
    return ", ".join(first[:most]) + (", …" if len(first) > most else "") or "none"


def matching(check: Check, files: Files) -> list[str]:
    if (name := shown(check.target)) in files:
        return [name]
    if (name := shown(checked_path(check))) in files:
        return [name]
    return sorted(name for name in files if matches(checked_path(check), name))


def part_of(check: Check, name: str) -> str:
    """The sheet or table that the check names in this file."""
    return shown(split_table(check.target)[1]) if format_of(name).part else ""


def subject_of(check: Check, name: str) -> str:
    return f"{name}#{part_of(check, name)}" if part_of(check, name) else name


def required(check: Check, files: Files) -> list[str]:
    if names := matching(check, files):
        return names
    raise BadInput(
        f"{shown(checked_path(check))} does not exist. Files found: {listed(files, 10)}."
    )


def each_file(
    test: Callable[[Check, str, Path], Verdict],
) -> Callable[[Check, Files, object], Verdict]:
    """Make a check that every file of a glob or a folder must pass."""

    def run(check: Check, files: Files, _: object) -> Verdict:
        names = required(check, files)
        for name in names:
            passed, detail = test(check, name, files[name])
            if not passed or len(names) == 1:
                return passed, detail
        return True, f"All {len(names)} files pass."

    return run


def column_places(subject: str, header: Sequence[str], columns: Sequence[str]) -> list[int]:
    """Letter case and padding matter only where two columns differ in nothing else."""

    def plain(column: str) -> str:
        return " ".join(column.casefold().split())

    present = [plain(column) for column in header]
    if missing := [column for column in columns if plain(column) not in present]:
        raise BadInput(
            f"{subject} lacks the columns {listed(missing)}. Its columns are {listed(header)}."
        )
    return [header.index(c) if c in header else present.index(plain(c)) for c in columns]
