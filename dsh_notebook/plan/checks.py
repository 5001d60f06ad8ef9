"""The checks that decide whether a step worked."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from dsh_notebook.errors import BadInput
from dsh_notebook.files.formats import (
    chosen_profile,
    count_rows,
    format_of,
    header_of,
    is_text_table,
    open_table,
    read_document,
    split_table,
    why_no_table,
    why_no_text,
)
from dsh_notebook.files.patterns import literal_name, matches
from dsh_notebook.files.search import count_words, holds
from dsh_notebook.files.texts import read_errors, read_json, read_pieces, suffix
from dsh_notebook.harness.plugins import PluginError, Registry
from dsh_notebook.plan.check_syntax import SYNTAXES
from dsh_notebook.plan.model import Check, CheckResult
from dsh_notebook.sandbox.types import Result

Files = Mapping[str, Path]
RunCommand = Callable[[str], Result]
Verdict = tuple[bool, str]

# Counting goes on this far past a minimum, so that the detail usually has the exact figure.
_EXACT_UP_TO = 100_000
_MOST_TRIED = 20  # files of a glob, before approval


class CheckKind(NamedTuple):
    """A built-in check, or a plugin's."""

    name: str
    syntax: str  # a key of SYNTAXES
    run: Callable[[Check, Files, RunCommand], Verdict]  # may raise BadInput to fail
    example: str
    requirement: str  # what a model is told: a template of {target}, {minimum} and {values}
    # Why it can never pass on a file of this name, or nothing. None: it takes no `#` either.
    refusal: Callable[[str], str] | None = None


Checks = Mapping[str, CheckKind]


def parse_check(kind: CheckKind, text: str, line: int) -> list[Check]:
    try:
        checks = SYNTAXES[kind.syntax].parse(kind.name, text, line)
    except BadInput as error:
        raise BadInput(f"{error} Example: `{kind.name}: {kind.example}`.") from error
    return [replace(check, syntax=kind.syntax, requirement=kind.requirement) for check in checks]


def describe(check: Check) -> str:
    """The check as a plan spells it."""
    return f"{check.kind}: {SYNTAXES[check.syntax].format(check)}"


def requirement(check: Check) -> str:
    """The check in a few plain words, for a prompt."""
    return check.requirement.format(
        target=check.target if check.syntax == "command" else _shown(check.target),
        minimum=check.minimum,
        values=", ".join(f'"{value}"' for value in check.values),
    )


def checked_path(check: Check) -> str:
    """The file, folder or glob, without a sheet or table."""
    return check.target if check.syntax == "command" else split_table(check.target)[0]


def why_never_passes(check: Check, files: Files, kinds: Checks) -> str:
    """`files` are inputs that the check will see as they are now."""
    refusal = kinds[check.kind].refusal
    if refusal is None:
        names_table = check.kind in CHECKS and checked_path(check) != check.target
        return f"`{check.kind}` takes no sheet or table. Drop the `#`." if names_table else ""
    if problem := refusal(checked_path(check)):
        return problem
    try:
        for name in _matching(check, files)[:_MOST_TRIED]:
            if problem := refusal(name):
                return problem
            if _part(check, name) or (refusal is why_no_table and not format_of(name).is_text):
                chosen_profile(name, files[name], _part(check, name))
    except BadInput as error:
        return str(error)
    return ""


def run_check(check: Check, files: Files, run_command: RunCommand, kinds: Checks) -> CheckResult:
    """`files` maps each name that the check may see to a regular file with its bytes."""
    try:
        passed, detail = kinds[check.kind].run(check, files, run_command)
    except BadInput as error:
        passed, detail = False, str(error)
    except (Exception, SystemExit) as error:
        if check.kind in CHECKS:
            raise
        passed, detail = False, f"{check.target}: {type(error).__name__}: {error}"
    return CheckResult(describe(check), bool(passed), str(detail))


def _shown(pattern: str) -> str:
    return literal_name(pattern) or pattern


def _listed(names: Iterable[str], most: int = 40) -> str:
    shown = [repr(name[:80]) for name in islice(names, most + 1)]
    return ", ".join(shown[:most]) + (", …" if len(shown) > most else "") or "none"


def _matching(check: Check, files: Files) -> list[str]:
    if (name := _shown(check.target)) in files:
        return [name]
    if (name := _shown(checked_path(check))) in files:
        return [name]
    return sorted(name for name in files if matches(checked_path(check), name))


def _part(check: Check, name: str) -> str:
    """The sheet or table that the check names in this file."""
    return _shown(split_table(check.target)[1]) if format_of(name).part else ""


def _subject(check: Check, name: str) -> str:
    return f"{name}#{_part(check, name)}" if _part(check, name) else name


def _required(check: Check, files: Files) -> list[str]:
    if names := _matching(check, files):
        return names
    raise BadInput(
        f"{_shown(checked_path(check))} does not exist. Files found: {_listed(files, 10)}."
    )


def each_file(
    test: Callable[[Check, str, Path], Verdict],
) -> Callable[[Check, Files, RunCommand], Verdict]:
    """Make a check that every file of a glob or a folder must pass."""

    def run(check: Check, files: Files, run_command: RunCommand) -> Verdict:
        names = _required(check, files)
        for name in names:
            passed, detail = test(check, name, files[name])
            if not passed or len(names) == 1:
                return passed, detail
        return True, f"All {len(names)} files pass."

    return run


def _exists(check: Check, files: Files, run_command: RunCommand) -> Verdict:
    size = 0
    for name in _required(check, files):
        with read_errors(name), files[name].open("rb"):  # only to see that it can be opened
            size += files[name].stat().st_size
        if part := _part(check, name):
            chosen_profile(name, files[name], part)
    return size > 0, f"{_shown(check.target)} " + (f"has {size:,} bytes." if size else "is empty.")


def _count(check: Check, files: Files, run_command: RunCommand) -> Verdict:
    names = _matching(check, files)
    found = f"Files that match {_shown(check.target)}: {len(names)}"
    if len(names) >= check.minimum:
        return True, f"{found}."
    return False, f"{found}, but {check.minimum} are needed. Files found: {_listed(files, 10)}."


def _contains(check: Check, name: str, path: Path) -> Verdict:
    text = check.values[0]
    if not text.strip():
        return False, "The text to look for is empty."
    row, subject = format_of(name), _subject(check, name)
    is_found = holds(_text(check, name, path), text, commas_separate=_commas_separate(name, path))
    # An HTML file holds its markup as well as what it shows.
    if is_found or (row.is_text and row.document and holds(read_pieces(name, path), text)):
        return True, f'{subject} contains "{text}".'
    head = next(_text(check, name, path), "")[:160]
    found = f"It starts: {head!r}" if head else "It is empty."
    return False, f'{subject} does not contain "{text}". {found}'


def _text(check: Check, name: str, path: Path) -> Iterator[str]:
    return read_document(name, path, marks=False, part=_part(check, name))


def _commas_separate(name: str, path: Path) -> bool:
    if is_text_table(name):
        with suppress(BadInput), open_table(name, path) as table:
            return table.delimiter == ","
    row = format_of(name)
    return (
        row.is_text and row.kind in ("table", "data", "code") and suffix(name) not in ("xml", "log")
    )


def _enough(check: Check, name: str, unit: str, number: int) -> Verdict:
    amount = f"at least {number}" if number >= check.minimum + _EXACT_UP_TO else str(number)
    found = f"{_subject(check, name)} has {amount} {unit if number == 1 else f'{unit}s'}"
    if number >= check.minimum:
        return True, f"{found}."
    return False, f"{found}, but needs at least {check.minimum}."


def _words(check: Check, name: str, path: Path) -> Verdict:
    count = count_words(_text(check, name, path), check.minimum + _EXACT_UP_TO)
    return _enough(check, name, "word", count)


def _rows(check: Check, name: str, path: Path) -> Verdict:
    count, header = count_rows(name, path, _part(check, name), check.minimum + _EXACT_UP_TO)
    passed, detail = _enough(check, name, "data row", count)
    return passed, detail if passed else f"{detail} Its header is: {_listed(header)}."


def _columns(check: Check, name: str, path: Path) -> Verdict:
    def plain(column: str) -> str:
        return " ".join(column.casefold().split())

    header, subject = header_of(name, path, _part(check, name)), _subject(check, name)
    present = set(map(plain, header))
    if missing := [column for column in check.values if plain(column) not in present]:
        return False, (
            f"{subject} lacks the columns {_listed(missing)}. Its columns are {_listed(header)}."
        )
    return True, f"{subject} has the columns {_listed(header)}."


def _why_no_json(name: str) -> str:
    if format_of(name).is_text and not is_text_table(name):
        return ""
    return f"{name} is not JSON. For a table, use `columns`."


def _keys(check: Check, name: str, path: Path) -> Verdict:
    found = read_json(name, path)
    if not isinstance(found, dict):
        held = "a list" if isinstance(found, list) else f"only the value {str(found)[:80]!r}"
        return False, f"{name} holds {held}, not an object with the keys {_listed(check.values)}."
    if missing := [key for key in check.values if key not in found]:
        return False, f"{name} lacks the keys {_listed(missing)}. Its keys are {_listed(found)}."
    if void := [key for key in check.values if found[key] is None or found[key] != found[key]]:
        return False, f"{name} has null or NaN for {_listed(void)}. Each needs a real value."
    return True, f"{name} has the keys {_listed(found)}."


def _command(check: Check, files: Files, run_command: RunCommand) -> Verdict:
    result = run_command(check.target)
    if result.timed_out or result.cancelled:
        end = "reached its time limit" if result.timed_out else "was cancelled"
    elif result.ok:
        return True, "The command exited with 0."
    else:
        end = f"exited with {result.exit_code}"
    streams = (text.rstrip()[-800:].splitlines()[-12:] for text in (result.stdout, result.stderr))
    return False, "\n".join([f"The command {end}.", *(line for lines in streams for line in lines)])


_BUILT_IN = (
    CheckKind(
        "exists", "path", _exists, "report.md", "{target} exists and is not empty", lambda _: ""
    ),
    CheckKind(
        "contains",
        "path :: text",
        each_file(_contains),
        "report.md :: wettest month",
        "{target} contains {values}",
        why_no_text,
    ),
    CheckKind(
        "words",
        "path >= number",
        each_file(_words),
        "report.md >= 60",
        "{target} has at least {minimum} words",
        why_no_text,
    ),
    CheckKind(
        "count",
        "path >= number",
        _count,
        "charts/*.png >= 3",
        "at least {minimum} files match {target}",
    ),
    CheckKind(
        "command", "command", _command, "python -m pytest -q", "this command succeeds: {target}"
    ),
    CheckKind(
        "rows",
        "path >= number",
        each_file(_rows),
        "totals.csv >= 12",
        "{target} has at least {minimum} data rows",
        why_no_table,
    ),
    CheckKind(
        "columns",
        "path :: names",
        each_file(_columns),
        "totals.csv :: month, rain",
        "{target} has the columns {values}",
        why_no_table,
    ),
    CheckKind(
        "keys",
        "path :: names",
        each_file(_keys),
        "answer.json :: mean, median",
        "{target} is a JSON object with the keys {values}, none null or NaN",
        _why_no_json,
    ),
)
CHECKS: Checks = {kind.name: kind for kind in _BUILT_IN}


def available_checks(plugins: Registry) -> Checks:
    """The built-in checks, and those of the plugins."""
    kinds = dict(CHECKS)
    for name, check in plugins.checks.items():
        kind = _from_function(name, check) if callable(check) else check._replace(name=name)
        if name in CHECKS:
            raise PluginError(f"A plugin adds `{name}`, which is built in. Give it another name.")
        if kind.syntax not in SYNTAXES:
            raise PluginError(f"The syntax of `{name}` must be one of: {', '.join(SYNTAXES)}.")
        kinds[name] = kind
    return kinds


def _from_function(name: str, function: Callable[[Path, str], Verdict]) -> CheckKind:
    def test(check: Check, file: str, path: Path) -> Verdict:
        passed, detail = function(path, "".join(check.values))
        return passed, f"{file}: {detail}"

    meaning = (function.__doc__ or "").strip() or f"passes the check `{name}`"
    told = "{target}: " + re.sub("([{}])", r"\1\1", meaning) + " {values}"
    return CheckKind(name, "path [:: text]", each_file(test), "FILE :: text", told)
