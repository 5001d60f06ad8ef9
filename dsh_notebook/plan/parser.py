"""Reading a plan from its Markdown text."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from itertools import count, pairwise
from typing import Any, NamedTuple

from msgspec.structs import replace

from dsh_notebook.errors import BadInput
from dsh_notebook.files.formats import kind_of
from dsh_notebook.files.patterns import PLACEHOLDER, may_overlap
from dsh_notebook.plan.check_files import checked_path
from dsh_notebook.plan.checks import CHECKS, Checks, path_checks
from dsh_notebook.plan.field_reader import FieldReader, ParsedField
from dsh_notebook.plan.fields import FIELDS, LISTS, attribute_of, is_default
from dsh_notebook.plan.markdown import (
    NUMBER_PREFIX,
    Section,
    fenced_blocks,
    fenced_lines,
    headings,
    read_comments,
    read_section,
    unix_text,
)
from dsh_notebook.plan.model import Check, Field, Plan, Step
from dsh_notebook.plan.params import PREFIX, Params, read_declaration, with_given
from dsh_notebook.plan.placeholders import uses, validate_command, validate_placeholders
from dsh_notebook.sandbox.languages import SPELLINGS
from dsh_notebook.sandbox.types import ACCESS_LEVELS, Access

MAX_PLAN_CHARACTERS = 1_000_000
MAX_PLAN_LINES = 50_000
MAX_STEPS = 1_000
MAX_PATHS_AND_CHECKS = 1_000  # in one step
_SLUG_BYTES = 96
_PROBLEMS_SHOWN = 50

Problems = list[tuple[int, str]]


class PlanErrors(BadInput):
    """Everything that is wrong with a plan, each with its line."""

    def __init__(self, problems: Iterable[tuple[int, str]], steps: Sequence[Step] = ()) -> None:
        self.steps = steps  # as far as they could be read
        self.problems: Problems = sorted(dict.fromkeys(problems), key=lambda problem: problem[0])
        super().__init__(self.problems)

    def __str__(self) -> str:
        lines = [f"Line {line}: {message}" for line, message in self.problems[:_PROBLEMS_SHOWN]]
        if more := len(self.problems) - len(lines):
            lines.append(f"And {more} more.")
        return "\n".join(lines)


def slugify(name: str) -> str:
    """A short, safe file name that keeps the letters of any script."""
    letters = unicodedata.normalize("NFC", name.lower())
    words = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in letters).split()
    slug = "-".join(word for word in words if any(map(str.isalnum, word)))
    return slug.encode()[:_SLUG_BYTES].decode(errors="ignore").strip("-") or "plan"


def parse_plan(text: str, checks: Checks = CHECKS, params: Mapping[str, object] = {}) -> Plan:
    """Raises PlanErrors. Touches no file, so it cannot tell whether an input exists.

    `params` are values in place of the defaults that the plan declares.
    """
    text = unix_text(text).removeprefix("\ufeff")
    _refuse_unreadable(text)
    comments = read_comments(text)
    if comments.problems:  # which of the other lines count is then unknown
        raise PlanErrors(comments.problems)
    lines, skipped = comments.lines, comments.whole_lines
    found = list(headings(lines))
    titles = {index: title for index, level, title in found if level == 2}
    starts = list(titles)
    if len(starts) > MAX_STEPS:
        limit = f"A plan may have {MAX_STEPS:,} steps. Use `for_each`, or split it into plans."
        raise PlanErrors([(starts[MAX_STEPS] + 1, limit)])

    problems: Problems = [
        (block.start + 1, "This code block is never closed. End it with the same fence.")
        for block in fenced_blocks(lines)
        if block.end is None
    ]
    if not starts and not problems:
        problems.append((1, "The plan has no steps. Start each with a line such as `## Totals`."))
    head = lines[: starts[0]] if starts else lines
    fields, defaults = FieldReader(checks), _read_params(head, problems)
    skipped = skipped | defaults.lines
    name, objective = _read_head(head, found, skipped, fields, problems)
    values = Params(defaults.values if problems else with_given(defaults.values, params))
    steps: list[Step] = []
    for start, end in pairwise([*starts, len(lines)]):
        reader = _StepReader(lines[start:end], start + 1, skipped, fields, values, steps, problems)
        steps.append(reader.read(titles[start], bool(values.named_in(objective))))
    if problems:
        raise PlanErrors(problems, steps)
    return Plan(
        name=name,
        slug=slugify(name),
        objective=values.fill(objective),
        steps=tuple(steps),
        text=text,
        checks=checks,
        params=values.values,
        suffix=values.suffix,
        written_objective=objective,
    )


class _Defaults(NamedTuple):
    values: dict[str, str]
    lines: set[int]


def _read_params(head: list[str], problems: Problems) -> _Defaults:
    defaults, fenced = _Defaults({}, set()), fenced_lines(head)
    for index, line in enumerate(head):
        try:
            for name, value in (index not in fenced and read_declaration(line)) or ():
                defaults.lines.add(index + 1)
                if name.lower() in map(str.lower, defaults.values):
                    raise BadInput(f"The parameter `{name}` is declared twice. Keep one.")
                defaults.values[name] = value
        except BadInput as error:
            defaults.lines.add(index + 1)
            problems.append((index + 1, str(error)))
    return defaults


def _refuse_unreadable(text: str) -> None:
    if len(text) > MAX_PLAN_CHARACTERS or text.count("\n") > MAX_PLAN_LINES:
        limit = (
            f"A plan may have {MAX_PLAN_CHARACTERS:,} characters and {MAX_PLAN_LINES:,} lines. "
            "Move data and long code to files, and name them in `inputs`."
        )
        raise PlanErrors([(1, limit)])
    if found := re.search("[\0\ud800-\udfff]", text):
        line = text.count("\n", 0, found.start()) + 1
        raise PlanErrors([(line, "This is not UTF-8 text. Save the plan as UTF-8.")])


def _read_head(
    lines: list[str],
    found: list[tuple[int, int, str]],
    skipped: set[int],
    reader: FieldReader,
    problems: Problems,
) -> tuple[str, str]:
    """The plan's name and objective."""
    first = next((index for index, line in enumerate(lines) if line.strip()), 0)
    start, level, name = found[0] if found else (0, 0, "")
    if level != 1 or not name:
        problems.append((first + 1, "The plan has no name. Start with a line such as `# Sales`."))
        return "", ""
    if first < start:
        problems.append((first + 1, "This stands above the plan's name. Move it under `# …`."))
    section = read_section(lines[start:], start + 1, reader, is_step=False, skipped=skipped)
    outside = (
        "This field stands outside any step. Put it under a `## …` heading, or start the line "
        "with a backslash if it is prose."
    )
    problems += [(field.line, outside) for field in section.fields]
    return name, section.text()


class _StepReader:
    """Builds one step, noting each problem and going on."""

    def __init__(
        self,
        lines: list[str],
        line: int,
        skipped: set[int],
        reader: FieldReader,
        params: Params,
        earlier: list[Step],
        problems: Problems,
    ) -> None:
        self.lines, self.line, self.earlier, self.problems = lines, line, earlier, problems
        self.section: Section = read_section(lines, line, reader, skipped=skipped)
        self.kinds, self.params = reader.checks, params
        self.unfilled: dict[str, str] = {}
        self.section.fields = [self.fill(field, reader) for field in self.section.fields]
        self.fields = [field for field in self.section.fields if not field.problem]
        # With a field unread, rules that span fields would report errors that are not there.
        self.complete = len(self.fields) == len(self.section.fields)
        self.first: dict[str, ParsedField] = {}
        problems += [(field.line, field.problem) for field in self.section.fields if field.problem]
        for field in self.fields:
            first = self.first.setdefault(field.key, field)
            if first.value != field.value and field.key not in (*LISTS, *self.kinds):
                self.refuse(field.line, f"`{field.key}` is also on line {first.line}. Keep one.")

    def refuse(self, line: int, problem: str) -> None:
        self.problems.append((line, problem))

    def fill(self, field: ParsedField, reader: FieldReader) -> ParsedField:
        """With the parameters' values. Its text stays as written."""
        if not self.params.named_in(field.text):
            return field
        # A number must be there for the check to be read.
        if field.key in self.kinds and self.kinds[field.key].syntax != "expression":
            text = re.sub(r"[>=≥≤]\s*\{\{[^{}]*\}\}\s*$", self.fill_number, field.text)
            field = reader.read(field.key, text, field.line)._replace(text=field.text)
        try:
            if field.key in self.kinds and not field.problem:
                return field._replace(value=[*map(self.params.fill_check, field.value)])
            if field.key in ("inputs", "outputs", "for_each") and not field.problem:
                return field._replace(value=[self.fill_entry(field.key, e) for e in field.value])
        except BadInput as error:
            return field._replace(problem=str(error))
        return field

    def fill_number(self, found: re.Match[str]) -> str:
        filled = self.params.fill(found[0])
        return filled if re.fullmatch(r".\s*\d+\s*", filled) else found[0]

    def fill_entry(self, key: str, entry: str | int) -> str | int:
        if isinstance(entry, int):
            return entry
        filled = self.params.fill_path(entry, "output" if key == "outputs" else "input")
        if filled != entry:
            self.unfilled[filled] = entry
        return filled

    def value(self, key: str, default: Any = None) -> Any:
        return self.first[key].value if key in self.first else default

    def entries(self, *keys: str) -> list[tuple[int, Any]]:
        return [(f.line, entry) for f in self.fields if f.key in keys for entry in f.value]

    def names(self, key: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for _, name in self.entries(key)))

    def read(self, title: str, objective_has_params: bool) -> Step:
        if prefix := NUMBER_PREFIX.match(title):
            title = title[prefix.end() :]
        if not title:
            self.refuse(self.line, "This step has no title. Write one after `##`.")
        checks: tuple[Check, ...] = tuple(check for _, check in self.entries(*self.kinds))
        code = self.take_code()
        inputs, after = self.inputs()
        outputs = self.names("outputs") or self.default_outputs(code, checks)
        values: dict[str, Any] = {
            attribute_of(key): self.names(key) if FIELDS[key].repeats else field.value
            for key, field in self.first.items()
            if key in FIELDS
        }
        values |= {
            "access": self.access(outputs),
            "inputs": tuple(path for path in inputs if path != "."),
            "outputs": outputs,
        }
        written = self.section.text()
        if (instructions := self.params.fill(written)) != written:
            self.unfilled[instructions] = written
        step = Step(
            number=len(self.earlier) + 1,
            key=self.key(title),
            title=title,
            line=self.line,
            text="\n".join(self.lines).rstrip(),
            instructions=instructions,
            after=after,
            whole_folder="." in inputs or not {"inputs", "for_each", "vars"} & self.first.keys(),
            checks=checks,
            code=code,
            fields=tuple(Field(field.key, field.text, field.line) for field in self.fields),
            **values,
        )
        if self.params.values and (objective_has_params or self.depends_on_params(step)):
            key = step.key + self.params.suffix
            step = replace(step, key=key, params=self.params.values, unfilled=self.unfilled)
        self.validate_headings()
        if len(inputs) + len(outputs) + len(checks) > MAX_PATHS_AND_CHECKS:
            limit = f"A step may have {MAX_PATHS_AND_CHECKS:,} paths and checks. Use globs."
            self.refuse(self.line, limit)
        elif self.validate_placeholders(step) and self.complete:
            self.validate_verifiable(step)
        return step

    def depends_on_params(self, step: Step) -> bool:
        """Only such a step is given them."""
        if self.params.named_in(step.text) or PREFIX in step.text:
            return True
        reads = (*step.inputs, *step.for_each)
        if step.whole_folder or any(kind_of(name) == "code" for name in reads):
            return True  # a file's code may read them
        return any(
            other.params and (other.number in step.after or any(map(other.may_write, reads)))
            for other in self.earlier
        )

    def key(self, title: str) -> str:
        slug, taken = slugify(title), {step.name for step in self.earlier}
        keys = (f"{slug}-{number}" if number > 1 else slug for number in count(1))
        return next(key for key in keys if key not in taken)

    def take_code(self) -> str:
        """A `run` step's code, which is then no longer part of its instructions."""
        if not (language := self.value("run")):
            return ""
        for key, field in self.first.items():
            if key in FIELDS and FIELDS[key].needs_model and not is_default(key, field.value):
                problem = f"A `run` step uses no model, so `{key}` has no effect. Drop one of them."
                self.refuse(field.line, problem)
        blocks = [b for b in self.section.blocks if SPELLINGS.get(b.language) == language]
        blocks = blocks or [block for block in self.section.blocks if not block.language]
        if len(blocks) > 1:
            problem = "A `run` step has one code block. Join this one to the first."
            self.refuse(self.line + blocks[1].start, problem)
        if not blocks or not blocks[0].code.strip():
            problem = f"`run: {language}` needs its code, in a block that starts with ```{language}"
            self.refuse(self.first["run"].line, f"{problem} and ends with ```.")
            return ""
        for index in range(blocks[0].start, (blocks[0].end or 0) + 1):
            del self.section.prose[self.line + index]
        return blocks[0].code

    def inputs(self) -> tuple[tuple[str, ...], tuple[int, ...]]:
        paths: dict[str, None] = {}
        after: dict[int, None] = {}
        for line, entry in self.entries("inputs"):
            if isinstance(entry, str):
                paths[entry] = None
            elif not 1 <= entry <= len(self.earlier):
                self.complete = False
                self.refuse(
                    line,
                    f"`step {entry}` is not an earlier step: this is step {len(self.earlier) + 1}. "
                    "Correct the number, or move that step up.",
                )
            elif entry not in after:
                after[entry] = None
                if not (source := self.earlier[entry - 1]).for_each:
                    paths.update(dict.fromkeys(source.outputs))
                    self.unfilled |= {n: w for n, w in source.unfilled.items() if n in paths}
        return tuple(paths), tuple(after)

    def default_outputs(self, code: str, checks: tuple[Check, ...]) -> tuple[str, ...]:
        wanted = (
            "run" not in self.first
            or "DSH_OUT" in code
            or any(uses("out", check.target) or "DSH_OUT" in check.target for check in checks)
        )
        return (
            ("{{out}}",)
            if wanted and "for_each" in self.first and "outputs" not in self.first
            else ()
        )

    def access(self, outputs: tuple[str, ...]) -> Access:
        least: Access = "read"
        reason = ""
        if outputs:
            least, reason = "write", f"write `{outputs[0]}`"
        elif "run" in self.first or any(check.is_code for _, check in self.entries(*self.kinds)):
            least, reason = "read-shell", "run code" if "run" in self.first else "run its check"
        access: Access = self.value("access", least)
        if ACCESS_LEVELS.index(access) < ACCESS_LEVELS.index(least):
            self.refuse(
                self.first["access"].line,
                f"With `access: {access}` the step cannot {reason}. Write `access: {least}`, "
                "or drop the line.",
            )
        return access

    def validate_headings(self) -> None:
        """Fields under a later `#` belong to what the author took for a new step."""
        field_lines = {field.line for field in self.section.fields}
        for index, level, _ in headings(self.lines):
            below = (i for i in range(index + 1, len(self.lines)) if self.lines[i].strip())
            if level == 1 and self.line + next(below, 0) in field_lines:
                self.refuse(self.line + index, "A plan has one `#` name. Start a step with `##`.")

    def validate_placeholders(self, step: Step) -> bool:
        has_items = any(field.key == "for_each" for field in self.section.fields)
        before = len(self.problems)
        texts = [(line, path, True) for line, path in self.entries("inputs", "outputs")]
        for check in step.checks:
            texts.append((check.line, check.target, not check.is_code))
            texts += [(check.line, value, False) for value in check.values]
        commands = {check.line for check in step.checks if check.syntax == "command"}
        for line, text, is_path in texts:
            try:
                validate_placeholders(str(text), has_items=has_items, is_path=is_path)
                if line in commands:
                    validate_command(text)
            except BadInput as error:
                self.refuse(line, str(error))
        for line, item in self.entries("for_each"):
            if found := PLACEHOLDER.search(item):
                self.refuse(line, f"`for_each` gives the items, so it cannot use `{found[0]}`.")
        return len(self.problems) == before

    def validate_verifiable(self, step: Step) -> None:
        if not (step.run or step.outputs or step.checks):
            self.refuse(
                self.line,
                "Nothing could verify this step. Give it an output or a check, such as "
                "`- outputs: notes.md`.",
            )
        sources = [self.earlier[number - 1] for number in step.after]
        if any(source.access == "full" for source in (step, *sources)):
            return
        visible = [*step.outputs, *step.inputs, *step.for_each]
        visible += [path for source in sources for path in source.outputs]
        for check in (each for whole in step.checks for each in path_checks(whole)):
            target = checked_path(check)
            if target in visible or check.target in visible:
                continue
            if uses("out", check.target):
                if any(uses("out", path) for path in step.outputs):
                    continue
            elif step.whole_folder or any(may_overlap(target, path) for path in visible):
                continue
            close = get_close_matches(target, visible[:20], n=1)
            self.refuse(
                check.line,
                f"This check can never pass: `{target}` is neither an input nor an output of "
                "its step. " + (f"Did you mean `{close[0]}`?" if close else "Add it to `outputs`."),
            )
