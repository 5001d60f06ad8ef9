"""A plan while a model drafts it. A change is taken only if the plan would then be accepted."""

import json
import re
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from dsh_notebook.engine.validation import OverBudget
from dsh_notebook.errors import BadInput
from dsh_notebook.files.paths import format_paths, split_names
from dsh_notebook.files.patterns import may_overlap
from dsh_notebook.plan.checks import Checks
from dsh_notebook.plan.model import Plan, Step
from dsh_notebook.plan.parser import PlanErrors, parse_plan
from dsh_notebook.plan.rewrite import render_step, replace_step, step_fields
from dsh_notebook.planner.naming import UsersFiles, is_read
from dsh_notebook.text import sections, short_list

Names = str | list[str] | None


class Proposal(Struct, frozen=True):
    """A step as a model proposes it."""

    title: str = ""
    instructions: str = ""
    inputs: Names = None
    outputs: Names = None
    checks: Names = None
    for_each: Names = None
    vars: Names = None
    model: str = ""
    access: str = ""
    stop: bool = False
    important: bool = False


def lines_of(value: Names) -> list[str]:
    if isinstance(value, str) and re.fullmatch(r'\s*\[("[^"\\]*",?\s*)*\]\s*', value):
        value = json.loads(value)  # a list that was sent where a string was asked for
    entries = value.splitlines() if isinstance(value, str) else value or []
    return [line for entry in entries if (line := entry.strip().removeprefix("- "))]


def names_of(value: Names) -> list[str]:
    return [name for line in lines_of(value) for name in split_names(line)]


class PlanBuilder:
    def __init__(
        self,
        users_files: UsersFiles,
        validate: Callable[[Plan], None],
        checks: Checks,
        text: str = "",
    ) -> None:
        self.users_files = users_files
        self._validate = validate
        self._refused_edits: set[str] = set()  # files whose edit in place was refused once
        self._checks = checks
        self._head = ""
        self.plan = parse_plan(text, checks) if text else None

    def begin(self, name: str, objective: str) -> str:
        if self.plan:
            raise BadInput("The plan has begun. Add, replace or remove steps.")
        if not name.strip():
            raise BadInput("Give the plan a name.")
        # Rendered as a step is, so that nothing in it can pass for a heading or a field.
        self._head = render_step(name, objective, fields=[], checks=self._checks).removeprefix("#")
        return "Begun. Now add the steps, in order."

    def add(self, proposal: Proposal) -> str:
        if not (self.plan or self._head):
            raise BadInput("Call plan_begin first.")
        old = self._find_step(proposal.title)
        fields = _fields(proposal, self._checks)
        fields += step_fields(old, lambda spec: spec.users_own) if old else []
        if edited := self._unrequested_edits(self._text_with(proposal, fields, old), old):
            warning = (
                f"This step changes {short_list(edited)} in place, which the goal does not name."
            )
            proposal = replace(proposal, instructions=sections(proposal.instructions, warning))
        try:
            self._accept(self._text_with(proposal, fields, old))
        except OverBudget:
            self._accept(self._text_with(proposal, [*fields, ("chunk", "yes")], old))
        return f"{'Replaced' if old else 'Added'}. Go on, or reply `Done` if the plan is complete."

    def _unrequested_edits(self, text: str, old: Step | None) -> list[str]:
        """The user's files that the new step edits. Any that it would just replace are refused."""
        step = parse_plan(text, self._checks).steps[old.number - 1 if old else -1]
        reads = (*step.inputs, *step.for_each)
        names = [
            name
            for output in step.outputs
            for name in self.users_files.replaced(output, reads, step.for_each)
        ]
        cause = f"It would replace the user's {short_list(names)}, which the goal does not name."
        if not all(is_read(name, reads) for name in names):
            raise BadInput(f"{cause} Write a new file, or into a new folder.")
        if not self._refused_edits.issuperset(names):
            self._refused_edits.update(names)
            raise BadInput(f"{cause} Write a new file. Only if the goal is to edit it, ask again.")
        return names

    def _text_with(
        self, proposal: Proposal, fields: Sequence[tuple[str, str]], old: Step | None
    ) -> str:
        new = render_step(proposal.title, proposal.instructions, fields=fields, checks=self._checks)
        if not self.plan:
            return f"{self._head}\n{new}"
        if old:
            return replace_step(self.plan, old.number, [new])
        return f"{self.plan.text.rstrip()}\n\n{new}"

    def remove(self, title: str) -> str:
        step = self._find_step(title)
        if not (self.plan and step):
            raise BadInput(f"No step has the title {title!r}. plan_show lists them.")
        if any(step.number in other.after for other in self.plan.steps):
            raise BadInput("A later step reads its outputs. Replace or remove that step first.")
        self._accept(replace_step(self.plan, step.number, []))
        return "Removed."

    def show(self) -> str:
        return self.plan.text if self.plan else "There is no step yet."

    def writes(self, name: str) -> bool:
        steps = self.plan.steps if self.plan else ()
        return any(may_overlap(name, output) for step in steps for output in step.outputs)

    def _find_step(self, title: str) -> Step | None:
        steps = self.plan.steps if self.plan else ()
        return next((s for s in steps if s.title.casefold() == title.strip().casefold()), None)

    def _accept(self, text: str) -> None:
        plan = parse_plan(re.sub(r"\n*\Z", "\n", text, count=1), self._checks)
        self._validate(plan)
        self.plan = plan


def check_field(line: str, checks: Checks) -> tuple[str, str]:
    kind, _, text = line.partition(":")
    if kind.strip().lower() not in checks:
        forms = "; ".join(f"{name}: {kind.example}" for name, kind in checks.items())
        raise BadInput(f"{line!r} is no check. Write one of: {forms}")
    return kind.strip(), text


def _fields(proposal: Proposal, checks: Checks) -> list[tuple[str, str]]:
    lists = {
        key: names_of(getattr(proposal, key)) for key in ("for_each", "vars", "inputs", "outputs")
    }
    fields = [(key, format_paths(names)) for key, names in lists.items() if names]
    if not (lists["inputs"] or lists["for_each"] or lists["vars"]):
        fields.insert(0, ("inputs", "none"))
    fields += [check_field(line, checks) for line in lines_of(proposal.checks)]
    # Any lower level follows from the fields, and the least that works is the default.
    if proposal.access == "full":
        fields.append(("access", "full"))
    if proposal.model:
        fields.append(("model", proposal.model))
    return fields + [(key, "yes") for key in ("stop", "important") if getattr(proposal, key)]


def refusal(error: BadInput) -> str:
    """For a model, which sees no line numbers."""
    problems = error.problems if isinstance(error, PlanErrors) else [(0, str(error))]
    return " ".join(message for _, message in problems)
