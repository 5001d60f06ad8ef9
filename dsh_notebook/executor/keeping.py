"""Finding the one script to keep among all that a model ran."""

import ast
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from dsh_notebook.errors import BadInput
from dsh_notebook.executor import variables
from dsh_notebook.executor.answers import Evidence, find_answer, has_token, string_literals
from dsh_notebook.executor.job import Job, Reuse
from dsh_notebook.files.formats import format_of, is_table, is_text, open_table, profiles
from dsh_notebook.files.patterns import literal_name
from dsh_notebook.files.tables import Profile
from dsh_notebook.files.texts import read_json, suffix
from dsh_notebook.i18n import msg
from dsh_notebook.plan import params
from dsh_notebook.plan.params import ANY_NAME, placeholder_variable
from dsh_notebook.plan.placeholders import fill_command
from dsh_notebook.sandbox.languages import LANGUAGES
from dsh_notebook.sandbox.staging import Stage
from dsh_notebook.state.records import Code
from dsh_notebook.text import quoted, short_list
from dsh_notebook.tools.host import ScriptRun
from dsh_notebook.tools.repairs import with_preamble

VARIABLES_NOTE = "took the names of its files from the item or the parameters"
SEARCHED_ROWS = 100_000
SEARCHED_CHARACTERS = 1_000_000
_OF_ITEMS = ("item", "stem", "index")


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


def why_not_kept(job: Job, code: Code, seen: str, outputs: Mapping[str, Path]) -> str:
    """`seen` is what the model had been shown of the data when it wrote this."""
    has_data = job.inputs or job.env or job.step.access == "full"
    if has_data and (answer := _held_answer(job, code, seen, outputs)):
        return msg(
            "its script holds `{text}`, which the model may have read from the data", text=answer
        )
    return ""


def reads_no_input(job: Job, code: Code, read: frozenset[str] | None) -> bool:
    files = [name for name in job.inputs if not variables.is_staged(name)]
    if read is None or any(map(os.path.isabs, files)) or not read.isdisjoint(files):
        return False
    has_inputs = (files and not job.step.whole_folder) or job.step.vars
    return bool(has_inputs) and not any(has_token(code.source, name) for name in job.step.vars)


def unread_cause(reuse: Reuse, read: frozenset[str] | None) -> str:
    """Why a kept script's result may leave out some of the data."""
    if untraced := [name for name in reuse.new_inputs if read is None or os.path.isabs(name)]:
        return (
            f"It cannot be told here whether the script opens {short_list(untraced)}, which is new."
        )
    names = () if read is None else (*reuse.new_inputs, *reuse.read_before)
    unread = [name for name in names if name not in (read or ())]
    return f"The script does not open {short_list(unread)}." if unread else ""


def _held_answer(job: Job, code: Code, seen: str, outputs: Mapping[str, Path]) -> str:
    names = [*job.inputs, *outputs, *job.env.values()]
    for name, path in job.inputs.items():
        if variables.is_staged(name):
            names += variables.columns(path) if name != variables.LOADER else []
        for profile in _profiles(name, path):
            names += [profile.name, *profile.header, str(profile.call)]
    checks = [f"{check.target} {' '.join(check.values)}" for check in job.step.checks]
    names += [job.rewrite.code.source] if job.rewrite else []
    task = "\n".join([job.objective, job.step.title, job.step.instructions, *checks, *names])
    texts = {
        name: _text(path) for name, path in outputs.items() if is_text(name) or not suffix(name)
    }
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
    names = {}
    for pattern in {*job.step.inputs, *job.step.outputs, *job.inputs} & job.templates.keys():
        template = job.templates[pattern]
        if not re.search(r"[*?\[]", template):
            names[literal_name(pattern) or pattern] = template
        elif "{{" in (folder := re.split(r"[*?\[]", template)[0].rpartition("/")[0]):
            names[ANY_NAME.sub(lambda found: job.env[placeholder_variable(found[1])], folder)] = (
                folder
            )
    return dict(sorted(names.items(), key=lambda pair: -len(pair[0])))


def with_variables(job: Job, code: Code) -> Code:
    """A script that spells out these files' names would fail for another item or value."""
    if not (paths := _paths(job)):
        return code
    names = re.compile(rf"(?<![\w-])(?<!\w/)(?:{'|'.join(map(re.escape, paths))})(?![\w-]|\.\w)")
    if code.language == "sh":
        marked = names.sub(lambda found: _fill(paths[found[0]], "{{{{{}}}}}"), code.source)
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
            text = names.sub(lambda found: _fill(paths[found[0]], "{{{}}}"), text)
            used.update(re.findall(r"(?<!\{)\{(DSH_\w+)\}", text))
            first, last = node.lineno - 1, node.end_lineno or node.lineno
            literal = text[1:-1] if re.fullmatch(r"\{DSH_\w+\}", text) else f"f{quoted(text)}"
            head, tail = lines[first][: node.col_offset], lines[last - 1][node.end_col_offset :]
            lines[first:last] = [head + literal.encode() + tail]
    if not used:
        return code
    preamble = "".join(f'{name} = os.environ["{name}"]\n' for name in sorted(used))
    return Code("python", with_preamble(b"".join(lines).decode(), f"import os\n{preamble}"))


def _fill(template: str, form: str) -> str:
    return ANY_NAME.sub(lambda found: form.format(placeholder_variable(found[1])), template)


def fixed_placeholders(job: Job, original: Code, kept: Code) -> list[str]:
    """The parameters, and `item`, whose present values the script may depend on."""
    step, paths = job.step, _paths(job)
    prose = "\n".join(job.templates.get(text, text) for text in job.prose)
    for template in paths.values():
        prose = prose.replace(template, "")
    named = {placeholder_variable(name) for name in ANY_NAME.findall(prose)}
    literals = "\n".join(string_literals(kept))

    def is_fixed(variable: str, needed: bool) -> bool:
        is_in_a_path = any(variable in _fill(text, "{}") for text in paths.values())
        value = job.env[variable]
        is_spelled = (needed or is_in_a_path) and has_token(literals, value)
        is_number = needed and value.replace(".", "").isdigit() and has_token(kept.source, value)
        return is_spelled or is_number or (needed and variable not in original.source)

    fixed = [n for n in step.params if is_fixed(v := params.variable(n), needed=v in named)]
    if "DSH_ITEM" in job.env:
        item = job.env["DSH_ITEM"]
        has_files = any(item == name or name.startswith(f"{item}/") for name in job.inputs)
        has_files = has_files or any("{{" in job.templates.get(p, "") for p in step.inputs)
        uses_item = any(f"DSH_{name.upper()}" in original.source for name in _OF_ITEMS)
        is_spelled = any(has_token(literals, text) for text in (item, PurePosixPath(item).stem))
        is_needed = not has_files or not named.isdisjoint(map(placeholder_variable, _OF_ITEMS))
        if is_spelled or (is_needed and not uses_item):
            fixed.append("item")
    return fixed
