"""Finding the one script to keep among all that a model ran."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from dsh_notebook.errors import BadInput
from dsh_notebook.executor import variables
from dsh_notebook.executor.answers import Evidence, find_answer, has_token, string_literals
from dsh_notebook.executor.job import Job
from dsh_notebook.files.formats import format_of, is_table, is_text, open_table, profiles
from dsh_notebook.files.patterns import literal_name
from dsh_notebook.files.tables import Profile
from dsh_notebook.files.texts import read_json, suffix
from dsh_notebook.plan import params
from dsh_notebook.plan.placeholders import fill_command
from dsh_notebook.sandbox.languages import LANGUAGES
from dsh_notebook.sandbox.staging import Stage
from dsh_notebook.state.records import Code
from dsh_notebook.text import quoted
from dsh_notebook.tools.host import ScriptRun
from dsh_notebook.tools.repairs import with_preamble

SEARCHED_ROWS = 100_000
SEARCHED_CHARACTERS = 1_000_000
_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_OF_ITEMS = ("item", "stem", "index", "out")


class Candidate(NamedTuple):
    code: Code
    run: ScriptRun | None  # if it has already made the outputs, alone and in a fresh stage
    must_match: bool  # it is only a part of the work, so it must give the very same files


def candidates(runs: Sequence[ScriptRun], stage: Stage, wrote_directly: bool) -> list[Candidate]:
    """The likeliest first. Call it while the stage is there."""
    writers = [run for run in runs if run.wrote]
    codes = [_code(run.language, run.code) for run in writers if run.ok]
    if len(writers) == len(codes) == 1 and writers[0].began_fresh and not wrote_directly:
        return [Candidate(codes[0], writers[0], must_match=False)]
    found = [Candidate(code, None, must_match=True) for code in codes[-1:]]
    if len(set(codes)) > 1 or not wrote_directly:
        is_whole = not wrote_directly and writers[-1:] and writers[-1].ok
        found += [Candidate(joined(codes), None, must_match=not is_whole)] if codes else []
    for name in stage.changes()[0] if codes else ():  # a script that it saved and then ran
        for language, row in LANGUAGES.items():
            if name.endswith(row.ending) and any(name in code.source for code in codes):
                source = stage.locate(name).read_text("utf-8", "replace")
                found.append(Candidate(_code(language, source), None, must_match=True))
    return found


def _code(language: str, source: str) -> Code:
    return Code(language, source.replace("\r\n", "\n").strip("\n") + "\n")


def joined(codes: Sequence[Code]) -> Code:
    """Several scripts as one."""
    if len(codes) == 1 or all(code.language == "python" for code in codes):
        return _code(codes[0].language, "\n".join(code.source for code in codes))
    parts = ["import subprocess\n"]
    for code in codes:
        row = LANGUAGES[code.language]
        command = [*row.programs[:1], *row.from_argument, code.source]
        is_python = code.language == "python"
        parts.append(code.source if is_python else f"subprocess.run({command!r}, check=True)\n")
    return _code("python", "\n".join(parts))


def held_answer(job: Job, code: Code, seen: str, outputs: Mapping[str, Path]) -> str:
    names = [*job.inputs, *outputs, *job.env.values()]
    for name, path in job.inputs.items():
        if variables.is_staged(name):
            names += variables.columns(path) if name != variables.LOADER else []
        for profile in _profiles(name, path):
            names += [profile.name, *profile.header, str(profile.call)]
    checks = [f"{check.target} {' '.join(check.values)}" for check in job.step.checks]
    task = "\n".join([job.objective, job.step.title, job.step.instructions, *checks, *names])
    texts = {name: _text(path) for name, path in outputs.items() if is_text(name) or not suffix(name)}
    return find_answer(code, Evidence(task, seen, _cells(job), texts, len(texts) < len(outputs)))


def _profiles(name: str, path: Path) -> list[Profile]:
    with suppress(BadInput):
        return profiles(name, path) if is_table(name, path) else []
    return []


def _text(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(SEARCHED_CHARACTERS)


def _cells(job: Job) -> Iterator[str]:
    """The distinct texts in the inputs' tables, JSON values and variables."""
    found: set[str] = set()
    for name, path in job.inputs.items():
        cells: set[str] = set()
        with suppress(BadInput):
            if variables.is_staged(name) and name != variables.LOADER:
                cells.update(re.split(r"[|\n'\"]", variables.description(path).partition("\n")[2]))
            elif suffix(name) == "json":
                cells.update(_strings(read_json(name, path)))
            for profile in _profiles(name, path):
                cells.update(profile.last)
                with open_table(name, path, profile.name if format_of(name).part else "") as table:
                    cells.update(cell for row in islice(table.rows, SEARCHED_ROWS) for cell in row)
        new = {cell.strip() for cell in cells} - found
        found |= new
        yield from sorted(new)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)
    elif isinstance(value, str):
        yield value


def _paths(job: Job) -> dict[str, str]:
    """The names that an item or a parameter gave, each with its template, the longest first."""
    patterns = [*job.step.inputs, *job.step.outputs, *job.inputs]
    names = {literal_name(p) or p: job.templates[p] for p in patterns if p in job.templates}
    plain = {name: text for name, text in names.items() if not re.search(r"[*?\[]", text)}
    return dict(sorted(plain.items(), key=lambda pair: -len(pair[0])))


def _variable(placeholder: str) -> str:
    is_of_items = placeholder.lower() in _OF_ITEMS
    return f"DSH_{placeholder.upper()}" if is_of_items else params.variable(placeholder)


def with_variable_names(job: Job, code: Code) -> Code:
    """With another item or value, a script that spells out these files' names would not find them."""
    if not (paths := _paths(job)):
        return code
    names = re.compile(rf"(?<![\w-])(?<!\w/)(?:{'|'.join(map(re.escape, paths))})(?![\w-]|\.\w)")
    if code.language == "sh":
        marked = names.sub(lambda found: _with_variables(paths[found[0]], "{{{{{}}}}}"), code.source)
        return Code("sh", fill_command(marked, re.compile(r"\{\{(DSH_\w+)\}\}"), ""))
    if code.language != "python":
        return code
    try:
        tree = ast.parse(code.source)
    except (SyntaxError, ValueError):
        return code
    in_f_strings = {p for n in ast.walk(tree) if isinstance(n, ast.JoinedStr) for p in ast.walk(n)}
    lines, used = code.source.encode().splitlines(keepends=True), set()  # the parser counts bytes
    constants = (n for n in ast.walk(tree) if isinstance(n, ast.Constant) and n not in in_f_strings)
    for node in sorted(constants, key=lambda node: (node.lineno, node.col_offset), reverse=True):
        if isinstance(node.value, str) and names.search(node.value):
            text = node.value.replace("{", "{{").replace("}", "}}")
            text = names.sub(lambda found: _with_variables(paths[found[0]], "{{{}}}"), text)
            used.update(re.findall(r"(?<!\{)\{(DSH_\w+)\}", text))
            first, last = node.lineno - 1, node.end_lineno or node.lineno
            literal = text[1:-1] if re.fullmatch(r"\{DSH_\w+\}", text) else f"f{quoted(text)}"
            head, tail = lines[first][: node.col_offset], lines[last - 1][node.end_col_offset :]
            lines[first:last] = [head + literal.encode() + tail]
    if not used:
        return code
    preamble = "".join(f'{name} = os.environ["{name}"]\n' for name in sorted(used))
    return Code("python", with_preamble(b"".join(lines).decode(), f"import os\n{preamble}"))


def _with_variables(template: str, form: str) -> str:
    return _PLACEHOLDER.sub(lambda found: form.format(_variable(found[1])), template)


def fixed_placeholders(job: Job, original: Code, kept: Code) -> list[str]:
    """The parameters, and `item`, whose present values the script may depend on."""
    step, paths = job.step, _paths(job)
    prose = "\n".join(job.templates.get(text, text) for text in (step.instructions, job.objective))
    for template in paths.values():
        prose = prose.replace(template, "")
    named = {_variable(name) for name in _PLACEHOLDER.findall(prose)}
    literals = "\n".join(string_literals(kept))

    def is_fixed(variable: str, needed: bool) -> bool:
        is_in_a_path = any(variable in _with_variables(text, "{}") for text in paths.values())
        value = job.env[variable]
        is_spelled = (needed or is_in_a_path) and has_token(literals, value)
        is_number = needed and value.replace(".", "").isdigit() and has_token(kept.source, value)
        return is_spelled or is_number or (needed and variable not in original.source)

    fixed = [n for n in step.params if is_fixed(v := params.variable(n), needed=v in named)]
    if "DSH_ITEM" in job.env:
        item = job.env["DSH_ITEM"]
        has_files = any(item == name or name.startswith(f"{item}/") for name in job.inputs)
        has_files = has_files or any("{{" in job.templates.get(p, "") for p in step.inputs)
        uses_item = any(f"DSH_{name.upper()}" in original.source for name in _OF_ITEMS[:3])
        is_spelled = any(has_token(literals, text) for text in (item, PurePosixPath(item).stem))
        is_needed = not has_files or not named.isdisjoint(map(_variable, _OF_ITEMS[:3]))
        if is_spelled or (is_needed and not uses_item):
            fixed.append("item")
    return fixed
