"""The `assert` check: finding the files that its expression names, and having it evaluated."""

import ast
import json
import re
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cache
from importlib import resources
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from dsh_notebook.errors import BadInput
from dsh_notebook.files.formats import chosen_profile, is_table, read_document, split_table
from dsh_notebook.files.patterns import PLACEHOLDER, literal_name, matches, may_overlap
from dsh_notebook.files.previews import without_calamine
from dsh_notebook.files.texts import read_json, suffix
from dsh_notebook.plan import expressions
from dsh_notebook.plan.check_files import Files, Finding, StepContext, listed
from dsh_notebook.plan.expressions import Read
from dsh_notebook.plan.model import Check
from dsh_notebook.text import clip, short_list

_BEFORE = ".before/"  # in the stage, for the originals of files that the step changed
Source = tuple[str, object]  # how the confined process loads a value, and from what


def run_assert(check: Check, files: Files, step: StepContext) -> Finding:
    tree = expressions.parse(check.target)
    named = expressions.mentions(tree)
    stems = {name: _file_of(name, files, step.variables) for name in named.names}
    staged: dict[str, Path] = {}
    names = {n: _source(Read(file), files, step, staged) for n, file in stems.items() if file}
    reads = {tuple(read): _source(read, files, step, staged) for read in named.reads}
    variables = [name for name in named.names if name in step.variables]
    given = ", ".join(f"{name!a}: {name}" for name in variables)
    # The runtime has a namespace of its own, which no variable's name can disturb.
    code = (
        f"__check = {{}}; __import__('builtins').exec({_runtime()!a}, __check)\n"
        f"__check['main']({check.target!a}, {names!a}, {reads!a}, {{{given}}})\n"
    )
    result = step.run_python(code, staged, variables)
    try:
        passed, detail = json.loads(result.stdout.rstrip().rpartition("\n")[2])
    except (ValueError, TypeError):
        end = "reached its time limit" if result.timed_out else "ended with no result"
        return Finding(False, f"The expression {end}. {clip(result.stderr.strip(), 500)}".strip())
    if passed is True and result.ok:
        ties = any(_ties(claim, stems, files, step) for claim in expressions.claims(tree))
        return Finding(True, detail, confirms=ties)
    used = [*filter(None, stems.values()), *(r.target for r in named.reads if not r.before)]
    return Finding(False, " ".join([detail, *_advice(detail, used, files, step)]))


def _advice(detail: str, used: Sequence[str], files: Files, step: StepContext) -> list[str]:
    advice = []
    for target in dict.fromkeys(used):
        name, part = split_table(target)
        if re.match("It raised (Key|Attribute)Error", detail) and name in files and is_table(name):
            columns = chosen_profile(name, files[name], part).columns
            advice.append(f"The columns of {target} are {listed(c.name for c in columns)}.")
        if name in step.inputs and name in step.outputs:
            advice.append(
                f'Here {name} is as the step left it; `read("{target}", before=True)` is as it was.'
            )
    return advice


@cache
def _runtime() -> str:
    return resources.files("dsh_notebook.plan").joinpath("assert_runtime.py").read_text("utf-8")


def _stem(name: str) -> str:
    """Of a table or a JSON file, as Python spells names. Empty for any other file."""
    is_hidden = any(part.startswith(".") for part in name.split("/")[-2:])
    has_value = (is_table(name) or suffix(name) == "json") and not is_hidden
    return normalize("NFKC", PurePosixPath(name).stem) if has_value else ""


def _file_of(name: str, files: Collection[str], variables: Collection[str]) -> str:
    """The file that a name stands for. Empty for a variable, and for what Python gives."""
    found = sorted(file for file in files if _stem(file) == name)
    if found and name in variables:
        raise BadInput(
            f"`{name}` is both a variable and the stem of {found[0]}. Rename one of them."
        )
    if len(found) > 1:
        raise BadInput(
            f'`{name}` is the stem of {short_list(found)}. Name one, as in `read("{found[0]}")`.'
        )
    if found or name in variables or expressions.is_given(name):
        return found[0] if found else ""
    known = sorted({*variables, *(stem for stem in map(_stem, files) if stem.isidentifier())})
    close = get_close_matches(name, known, n=1)
    advice = (
        f"Did you mean `{close[0]}`?" if close else f"It has {short_list(known, 10) or 'none'}."
    )
    raise BadInput(
        f"`{name}` is no table, JSON file or variable of this step. {advice} "
        'Any of its files can also be named as in `read("a b.csv")`.'
    )


def _files_read(read: Read, files: Collection[str]) -> list[str]:
    name = split_table(read.target)[0].removeprefix("./")
    for exact in (read.target, name):
        if exact in files:
            return [exact]
    if found := sorted(file for file in files if matches(name, file)):
        return found
    role = "an input of this step" if read.before else "among this step's files"
    raise BadInput(f"{name} is not {role}. Files found: {listed(files, 10)}.")


def _source(read: Read, files: Files, step: StepContext, staged: dict[str, Path]) -> Source:
    """Adds the files that it needs to `staged`."""
    files = step.inputs if read.before else files
    names, calls = _files_read(read, files), []
    for name in names:
        path = files[name]
        if not is_table(name, path):
            if len(names) > 1:
                raise BadInput(f"`read` joins only tables, and {name} is none.")
            if suffix(name) == "json":
                return "json", json.dumps(read_json(name, path))
            return "text", "".join(read_document(name, path, marks=False))
        place = _BEFORE + name if read.before and name in step.outputs else name
        part = split_table(read.target)[1] if name != read.target else ""
        call = chosen_profile(place, path, part).call
        calls.append(str(call if step.has_calamine() else without_calamine(call)))
        staged[place] = path
    return "tables", calls


def _ties(claim: ast.expr, stems: dict[str, str], files: Files, step: StepContext) -> bool:
    """Whether it is about an output, and also about something that the step was given."""
    named = expressions.mentions(claim)
    now = {stems[name] for name in named.names if stems.get(name)}
    now.update(name for read in named.reads if not read.before for name in _files_read(read, files))
    is_given = (
        any(name not in step.outputs for name in now)
        or any(name in step.variables for name in named.names)
        or any(read.before for read in named.reads)
    )
    return is_given and any(name in step.outputs for name in now)


def why_assert_fails(
    check: Check, inputs: Files, coming: Sequence[str], variables: Collection[str]
) -> str:
    """Before a run. `coming` are the patterns of the files that are yet to be written."""
    tree = expressions.parse(check.target)
    named = expressions.mentions(tree)
    names = [
        *inputs,
        *(n for n in map(literal_name, coming) if n and suffix(n) and n not in inputs),
    ]
    settled = {n: path for n, path in inputs.items() if not any(matches(p, n) for p in coming)}
    unknown = [pattern for pattern in coming if literal_name(pattern) not in names]
    try:
        for name in named.names:
            if any(_may_have_stem(pattern, name) for pattern in unknown):
                continue
            if (file := _file_of(name, {*names}, variables)) in settled and is_table(file):
                header = [column.name for column in chosen_profile(file, settled[file]).columns]
                if lacking := [c for c in expressions.columns_used(tree, name) if c not in header]:
                    return f"{file} has no column {lacking[0]!r}. It has {listed(header)}."
        for read in named.reads:
            file, part = split_table(read.target)
            if not any(may_overlap(file, pattern) for pattern in coming):
                for name in _files_read(read, names)[:1]:
                    if name in settled and is_table(name, settled[name]):
                        chosen_profile(name, settled[name], part)
    except BadInput as error:
        return str(error)
    return ""


def _may_have_stem(pattern: str, stem: str) -> bool:
    start, dot, _ = PLACEHOLDER.sub("*", pattern).rpartition("/")[2].rpartition(".")
    return not dot or fnmatchcase(stem, start)  # with no ending it may be a folder
