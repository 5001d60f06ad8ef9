"""The checks that decide whether a step worked."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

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
    why_no_table,
    why_no_text,
)
from dsh_notebook.files.search import count_words, holds
from dsh_notebook.files.texts import read_errors, read_json, read_pieces, suffix
from dsh_notebook.harness.plugins import PluginError, Registry
from dsh_notebook.plan import value_checks
from dsh_notebook.plan.assertions import run_assert
from dsh_notebook.plan.check_files import (
    Files,
    Finding,
    RunCommand,
    StepContext,
    Verdict,
    checked_path,
    column_places,
    each_file,
    listed,
    matching,
    part_of,
    required,
    shown,
    subject_of,
)
from dsh_notebook.plan.check_syntax import SYNTAXES
from dsh_notebook.plan.model import Check, CheckResult

# Counting goes on this far past a bound, so that the detail usually has the exact figure.
_EXACT_UP_TO = 100_000
_MOST_TRIED = 20  # files of a glob, before approval


class CheckKind(NamedTuple):
    """A built-in check, or a plugin's."""

    name: str
    syntax: str  # a key of SYNTAXES
    run: Callable[[Check, Files, Any], Verdict | Finding]  # may raise BadInput to fail
    example: str
    requirement: str  # what a model is told: a template that `requirement` fills
    # Why it can never pass on a file of this name, or nothing. None: it takes no `#` either.
    refusal: Callable[[str], str] | None = None
    sees_step: bool = False  # `run` gets a StepContext, and not a RunCommand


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


def requirement(check: Check, allows_null: bool = False) -> str:
    """The check in a few plain words, for a prompt."""
    quoted = [f'"{shown(v) if check.syntax == "path :: paths" else v}"' for v in check.values]
    return check.requirement.format(
        target=check.target if check.is_code else shown(check.target),
        minimum=check.minimum,
        amount=_amount(check),
        values=", ".join(quoted),
        first="".join(quoted[:1]),
        rest=", ".join(quoted[1:]),
        nulls="null for a fact that is not stated" if allows_null else "none null or NaN",
    )


def _amount(check: Check) -> str:
    if check.maximum is None:
        return f"at least {check.minimum}"
    return f"{'exactly' if check.minimum == check.maximum else 'at most'} {check.maximum}"


def path_checks(check: Check) -> list[Check]:
    """The check once for each path that it names, with that path as its target."""
    sources = check.values if check.syntax == "path :: paths" else ()
    return [] if check.is_code else [check, *(replace(check, target=path) for path in sources)]


def why_never_passes(check: Check, files: Files, kinds: Checks) -> str:
    """`files` are inputs that the check will see as they are now."""
    refusal = kinds[check.kind].refusal
    if refusal is None:
        names_table = _is_built_in(check, kinds) and checked_path(check) != check.target
        return f"`{check.kind}` takes no sheet or table. Drop the `#`." if names_table else ""
    if problem := refusal(checked_path(check)):
        return problem
    try:
        for name in matching(check, files)[:_MOST_TRIED]:
            if problem := refusal(name):
                return problem
            if part_of(check, name) or (refusal is why_no_table and not format_of(name).is_text):
                chosen_profile(name, files[name], part_of(check, name))
    except BadInput as error:
        return str(error)
    return ""


def run_check(
    check: Check,
    files: Files,
    run_command: RunCommand,
    kinds: Checks,
    step: StepContext | None = None,
) -> CheckResult:
    """`files` maps each name that the check may see to a regular file with its bytes."""
    kind = kinds[check.kind]
    try:
        given = (step or StepContext({})) if kind.sees_step else run_command
        passed, detail, confirms = Finding(*kind.run(check, files, given))
    except BadInput as error:
        passed, detail, confirms = Finding(False, str(error))
    except (Exception, SystemExit) as error:
        if _is_built_in(check, kinds):
            raise
        passed, detail, confirms = Finding(
            False, f"{check.target}: {type(error).__name__}: {error}"
        )
    return CheckResult(describe(check), bool(passed), str(detail), bool(passed and confirms))


def _is_built_in(check: Check, kinds: Checks) -> bool:
    return kinds[check.kind] is CHECKS.get(check.kind)


def _exists(check: Check, files: Files, run_command: RunCommand) -> Verdict:
    size = 0
    for name in required(check, files):
        with read_errors(name), files[name].open("rb"):  # only to see that it can be opened
            size += files[name].stat().st_size
        if part := part_of(check, name):
            chosen_profile(name, files[name], part)
    return size > 0, f"{shown(check.target)} " + (f"has {size:,} bytes." if size else "is empty.")


def _count(check: Check, files: Files, run_command: RunCommand) -> Verdict:
    names = matching(check, files)
    found = f"Files that match {shown(check.target)}: {len(names)}"
    if check.allows(len(names)):
        return True, f"{found}."
    needed = (
        f"{check.minimum} are needed" if check.maximum is None else f"it must be {_amount(check)}"
    )
    return False, f"{found}, but {needed}. Files found: {listed(files, 10)}."


def _contains(check: Check, name: str, path: Path) -> Verdict:
    text = check.values[0]
    if not text.strip():
        return False, "The text to look for is empty."
    row, subject = format_of(name), subject_of(check, name)
    is_found = holds(_text(check, name, path), text, commas_separate=_commas_separate(name, path))
    # An HTML file holds its markup as well as what it shows.
    if is_found or (row.is_text and row.document and holds(read_pieces(name, path), text)):
        return True, f'{subject} contains "{text}".'
    head = next(_text(check, name, path), "")[:160]
    found = f"It starts: {head!r}" if head else "It is empty."
    return False, f'{subject} does not contain "{text}". {found}'


def _text(check: Check, name: str, path: Path) -> Iterator[str]:
    return read_document(name, path, marks=False, part=part_of(check, name))


def _commas_separate(name: str, path: Path) -> bool:
    if is_text_table(name):
        with suppress(BadInput), open_table(name, path) as table:
            return table.delimiter == ","
    row = format_of(name)
    return (
        row.is_text and row.kind in ("table", "data", "code") and suffix(name) not in ("xml", "log")
    )


def _enough(check: Check, name: str, unit: str, number: int) -> Verdict:
    amount = f"at least {number}" if number >= _limit(check) else str(number)
    found = f"{subject_of(check, name)} has {amount} {unit if number == 1 else f'{unit}s'}"
    if check.allows(number):
        return True, f"{found}."
    return False, f"{found}, but needs {_amount(check)}."


def _limit(check: Check) -> int:
    return (check.maximum or check.minimum) + _EXACT_UP_TO


def _words(check: Check, name: str, path: Path) -> Verdict:
    count = count_words(_text(check, name, path), _limit(check))
    return _enough(check, name, "word", count)


def _rows(check: Check, name: str, path: Path) -> Verdict:
    count, header = count_rows(name, path, part_of(check, name), _limit(check))
    passed, detail = _enough(check, name, "data row", count)
    return passed, detail if passed else f"{detail} Its header is: {listed(header)}."


def _columns(check: Check, name: str, path: Path) -> Verdict:
    header, subject = header_of(name, path, part_of(check, name)), subject_of(check, name)
    column_places(subject, header, check.values)
    return True, f"{subject} has the columns {listed(header)}."


def _why_no_json(name: str) -> str:
    if format_of(name).is_text and not is_text_table(name):
        return ""
    return f"{name} is not JSON. For a table, use `columns`."


def _keys(check: Check, files: Files, step: StepContext) -> Verdict:
    return each_file(partial(_has_keys, allows_null=step.allows_null))(check, files, step)


def _has_keys(check: Check, name: str, path: Path, allows_null: bool) -> Verdict:
    found = read_json(name, path)
    if not isinstance(found, dict):
        held = "a list" if isinstance(found, list) else f"only the value {str(found)[:80]!r}"
        return False, f"{name} holds {held}, not an object with the keys {listed(check.values)}."
    if missing := [key for key in check.values if key not in found]:
        return False, f"{name} lacks the keys {listed(missing)}. Its keys are {listed(found)}."
    nulls = [key for key in check.values if found[key] is None]
    void = [k for k in check.values if found[k] != found[k] or (k in nulls and not allows_null)]
    if void:
        return False, f"{name} has null or NaN for {listed(void)}. Each needs a real value."
    absent = f" The model found no value for {listed(nulls)}." if nulls else ""
    return True, f"{name} has the keys {listed(found)}.{absent}"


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
        "path >= == <= number",
        each_file(_words),
        "report.md >= 60",
        "{target} has {amount} words",
        why_no_text,
    ),
    CheckKind(
        "count",
        "path >= == <= number",
        _count,
        "charts/*.png >= 3",
        "{amount} files match {target}",
    ),
    CheckKind(
        "command", "command", _command, "python -m pytest -q", "this command succeeds: {target}"
    ),
    CheckKind(
        "rows",
        "path >= == <= number",
        each_file(_rows),
        "totals.csv >= 12",
        "{target} has {amount} data rows",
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
        _keys,
        "answer.json :: mean, median",
        "{target} is a JSON object with the keys {values}, {nulls}",
        _why_no_json,
        sees_step=True,
    ),
    CheckKind(
        "unique",
        "path :: names",
        each_file(value_checks.unique),
        "orders.csv :: id",
        "no two rows of {target} have the same {values}",
        why_no_table,
    ),
    CheckKind(
        "values",
        "path :: name in names",
        each_file(value_checks.values),
        "coded.csv :: topic in billing, delivery",
        "the column {first} of {target} holds only {rest}",
        why_no_table,
    ),
    CheckKind(
        "numbers",
        "path :: paths",
        value_checks.numbers,
        "report.md :: totals.csv",
        "each figure in {target} is taken from {values}, and none is worked out anew",
        why_no_text,
        sees_step=True,
    ),
    CheckKind(
        "assert",
        "expression",
        run_assert,
        "totals.amount.sum() == approx(sales.amount.sum())",
        "afterwards this is true, with each file loaded under its stem: {target}",
        sees_step=True,
    ),
)
# Ordinary words, which plans also use in prose, and which a plugin may take for a check of its own.
COMMON_NAMES = ("unique", "values", "numbers", "assert")
CHECKS: Checks = {kind.name: kind for kind in _BUILT_IN}


def available_checks(plugins: Registry) -> Checks:
    """The built-in checks, and those of the plugins."""
    kinds = dict(CHECKS)
    for name, check in plugins.checks.items():
        kind = _from_function(name, check) if callable(check) else check._replace(name=name)
        if name in CHECKS and name not in COMMON_NAMES:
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
