"""Making a script serve other items and values, and finding those that are written into it."""

import ast
import calendar
import re
from pathlib import PurePosixPath

from dsh_notebook.executor.answers import figures_in
from dsh_notebook.executor.assumptions import Data
from dsh_notebook.executor.job import Job
from dsh_notebook.executor.literals import (
    Role,
    has_token,
    literals,
    tree_of,
)
from dsh_notebook.files.patterns import literal_name
from dsh_notebook.plan import params
from dsh_notebook.plan.params import ANY_NAME, placeholder_variable
from dsh_notebook.plan.placeholders import fill_command
from dsh_notebook.state.records import Code
from dsh_notebook.text import quoted
from dsh_notebook.tools.repairs import with_preamble

VARIABLES_NOTE = "took the names of its files from the item or the parameters"
_ITEM_VARIABLES = ("DSH_ITEM", "DSH_STEM", "DSH_INDEX")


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
    if not (tree := tree_of(code)):
        return code
    in_f_strings = {p for n in ast.walk(tree) if isinstance(n, ast.JoinedStr) for p in ast.walk(n)}
    lines = code.source.encode().splitlines(keepends=True)  # the parser counts bytes
    constants = (n for n in ast.walk(tree) if isinstance(n, ast.Constant) and n not in in_f_strings)
    for node in sorted(constants, key=lambda node: (node.lineno, node.col_offset), reverse=True):
        if isinstance(node.value, str) and names.search(node.value):
            text = node.value.replace("{", "{{").replace("}", "}}")
            text = names.sub(lambda found: _fill(paths[found[0]], "{{os.environ['{}']}}"), text)
            bare = re.fullmatch(r"\{(os\.environ\['\w+'\])\}", text)
            first, last = node.lineno - 1, node.end_lineno or node.lineno
            head, tail = lines[first][: node.col_offset], lines[last - 1][node.end_col_offset :]
            lines[first:last] = [head + (bare[1] if bare else f"f{quoted(text)}").encode() + tail]
    source = b"".join(lines).decode()
    if source != code.source and not re.search(r"(?m)^import os$", source):
        source = with_preamble(source, "import os\n")
    return Code("python", source)


def _fill(template: str, form: str) -> str:
    return ANY_NAME.sub(lambda found: form.format(placeholder_variable(found[1])), template)


def fixed_placeholders(job: Job, original: Code, kept: Code) -> list[str]:
    """The parameters, and `item`, whose present values the script may depend on."""
    step, paths = job.step, _paths(job)
    prose = "\n".join(job.templates.get(text, text) for text in job.prose)
    for template in paths.values():
        prose = prose.replace(template, "")
    in_prose = set(map(placeholder_variable, ANY_NAME.findall(prose)))
    in_paths = set(map(placeholder_variable, ANY_NAME.findall(" ".join(paths.values()))))
    general = "\n".join([prose, *paths.values(), step.title, *_headers(job)]).casefold()
    fixed = []
    for name, value in step.params.items():
        variable = params.variable(name)
        is_unused = variable in in_prose and variable not in original.source
        if is_unused or (variable in in_prose | in_paths and _spells(kept, value, general)):
            fixed.append(name)
    if (item := job.env.get("DSH_ITEM")) is not None:
        has_files = any(item == name or name.startswith(f"{item}/") for name in job.inputs)
        has_files = has_files or any("{{" in job.templates.get(p, "") for p in step.inputs)
        is_needed = not has_files or not in_prose.isdisjoint(_ITEM_VARIABLES)
        is_unused = is_needed and not any(name in original.source for name in _ITEM_VARIABLES)
        if is_unused or _spells(kept, PurePosixPath(item).stem, general):
            fixed.append("item")
    return fixed


def _headers(job: Job) -> list[str]:
    return [name for _, table in Data(job.inputs).tables for name in table.header]


def _spells(code: Code, value: str, general: str) -> bool:
    """Whether a value, or a part of it in another form, stands in the script.

    `general` has the words that belong to every value's task.
    """
    found = [each for each in literals(code) if each.role is not Role.OPTION]
    text = "\n".join(each.value for each in found if isinstance(each.value, str)).casefold()
    parts = re.findall(r"\d+|[^\W\d_]{2,}", value.casefold())
    numbers = {float(part) for part in parts if part.isdecimal()}
    words = {part for part in parts if not part.isdecimal()}
    for month in numbers & {*range(1, 13)} if len(numbers) > 1 else ():  # as in 2027-01
        words |= {calendar.month_name[int(month)].lower(), calendar.month_abbr[int(month)].lower()}
    if has_token(text, value.casefold()) and not has_token(general, value.casefold()):
        return True
    if any(has_token(text, word) and not has_token(general, word) for word in words):
        return True
    # Digits beside letters, as in `shop1`, are a label and no number to calculate with.
    is_number = not re.search(r"[^\W\d_]\d", value)
    for each in found if is_number else ():
        is_plain = each.role is Role.COMPARED or isinstance(each.value, str)
        if any(is_plain or number > 2 for number in figures_in(each.value) & numbers):
            return True
    return False
