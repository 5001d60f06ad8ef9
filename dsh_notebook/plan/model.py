"""A parsed plan."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import Struct

from dsh_notebook.errors import BadInput
from dsh_notebook.files.patterns import may_overlap
from dsh_notebook.sandbox.types import Access, Language


class Check(Struct, frozen=True):
    kind: str
    target: str  # the path, the glob, the shell command or the expression
    line: int
    minimum: int = 0  # after `>=`
    values: tuple[str, ...] = ()  # after `::`: the text, or the names
    syntax: str = "path"  # a key of SYNTAXES
    requirement: str = ""  # what a model is told, as a template of the above
    maximum: int | None = None  # after `<=`; `==` gives both bounds

    @property
    def is_code(self) -> bool:
        return self.syntax in ("command", "expression")

    def allows(self, number: int) -> bool:
        return self.minimum <= number and (self.maximum is None or number <= self.maximum)


class CheckResult(Struct, frozen=True, omit_defaults=True):
    check: str  # as a plan would spell it
    passed: bool
    detail: str  # what was found, in words that a model can act on
    confirms: bool = False  # it passed, and it ties the step's outputs to its inputs


class Field(NamedTuple):
    """A field or a check as it was written."""

    key: str
    text: str
    line: int


class Step(Struct, frozen=True, kw_only=True):
    number: int  # from 1
    # Unique in its plan, safe as a file name, and the same when other steps move. If the step
    # depends on parameters, `@` and a digest of their values follow.
    key: str
    title: str
    line: int
    text: str  # its source, from the heading to the next one, with comments blanked
    instructions: str
    access: Access
    inputs: tuple[str, ...] = ()  # `step N` adds that step's outputs, unless it has items
    after: tuple[int, ...] = ()  # the steps that `step N` named
    whole_folder: bool = False
    outputs: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    run: Language | None = None
    code: str = ""
    model: str = ""
    for_each: tuple[str, ...] = ()
    vars: tuple[str, ...] = ()
    chunk: bool | None = None
    stop: bool = False
    important: bool = False
    agree: int = 0  # 0 where it is not given: a second solution is tried where one can be
    timeout_s: float | None = None
    secrets: tuple[str, ...] = ()
    refresh_s: float | None = None  # 0 for `always`
    fields: tuple[Field, ...] = ()
    params: dict[str, str] = {}  # the plan's, if the step depends on them
    unfilled: dict[str, str] = {}  # each path or instruction that a parameter changed, as written

    @property
    def name(self) -> str:
        """The key, whatever the parameters' values."""
        return self.key.partition("@")[0]

    def as_written(self, text: str) -> str:
        return self.unfilled.get(text, text)

    def line_of(self, key: str) -> int:
        return next((field.line for field in self.fields if field.key == key), self.line)

    def may_write(self, pattern: str) -> bool:
        return self.access == "full" or any(may_overlap(pattern, name) for name in self.outputs)

    @property
    def uses_model(self) -> bool:
        """To do the work, or to review it."""
        return not self.run or self.important


class Plan(Struct, frozen=True):
    name: str
    slug: str
    objective: str
    steps: tuple[Step, ...]
    text: str  # with LF line ends and no BOM
    checks: Mapping[str, Any] = {}  # the kinds of check that it was parsed with
    params: dict[str, str] = {}  # each one's value
    suffix: str = ""  # of the keys of the steps that depend on them
    written_objective: str = ""  # with the parameters not filled in

    def is_for_other_values(self, unit: str) -> bool:
        """Whether a key is from a run with other values of the parameters."""
        _, mark, digest = unit.partition("/")[0].partition("@")
        return bool(mark) and mark + digest != self.suffix

    def step(self, number: int) -> Step:
        if not 1 <= number <= len(self.steps):
            raise BadInput(f"There is no step {number}: the plan has {len(self.steps)}.")
        return self.steps[number - 1]
