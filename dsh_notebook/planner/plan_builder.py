"""A plan while a model drafts it. A change is taken only if the plan would then be accepted."""

import re
from collections.abc import Callable, Collection, Mapping

from msgspec.structs import replace

from dsh_notebook.engine.validation import OverBudget
from dsh_notebook.errors import BadInput
from dsh_notebook.files.patterns import may_overlap
from dsh_notebook.plan.checks import Checks
from dsh_notebook.plan.editing import declaration, edit_params, edit_step
from dsh_notebook.plan.markdown import NUMBER_PREFIX
from dsh_notebook.plan.model import Plan, Step
from dsh_notebook.plan.params import Params, variable
from dsh_notebook.plan.parser import PlanErrors, parse_plan
from dsh_notebook.plan.rewrite import render_step, replace_step, with_remark
from dsh_notebook.planner.naming import UsersFiles, cleaned, for_any_values, is_read, with_names
from dsh_notebook.planner.proposal import Names, Proposal, lines_of, names_of, new_fields
from dsh_notebook.planner.step_change import changed_text
from dsh_notebook.text import short_list

GO_ON = "Go on, or reply `Done` if the plan is complete."


class PlanBuilder:
    """`text` is a plan to revise, and `values` are given in place of its defaults."""

    def __init__(
        self,
        users_files: UsersFiles,
        validate: Callable[[Plan], None],
        checks: Checks,
        text: str = "",
        values: Mapping[str, object] = {},
    ) -> None:
        self.users_files = users_files
        self._validate = validate
        self._refused_edits: set[str] = set()  # files whose edit in place was refused once
        self._checks = checks
        self._values = values
        self._head = ""
        self._defaults: dict[str, str] = {}
        self.plan = self.parse(text) if text else None
        self._is_revision = bool(text)
        # For each step, what the user wrote. None for one that the model added.
        self._originals: list[Step | None] = list(self.steps)
        self.unmended = ""  # what a change to one step has left wrong in others

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.plan.steps if self.plan else ()

    @property
    def params(self) -> Params:
        return Params(self.plan.params if self.plan else self._defaults)

    def parse(self, text: str) -> Plan:
        if not self._values:
            return parse_plan(text, self._checks)
        declared = parse_plan(text, self._checks).params
        values = {name: value for name, value in self._values.items() if name in declared}
        return parse_plan(text, self._checks, values)

    def with_originals(self) -> list[tuple[Step, Step]]:
        return [(step, old) for step, old in zip(self.steps, self._originals, strict=True) if old]

    def begin(self, name: str, objective: str, defaults: Mapping[str, str] = {}) -> str:
        if self.plan:
            raise BadInput("The plan has begun. Add, replace or remove steps.")
        if not name.strip():
            raise BadInput("Give the plan a name.")
        # Rendered as a step is, so that nothing in it can pass for a heading or a field.
        title, _, rest = render_step(name, objective, fields=[], checks=self._checks).partition(
            "\n"
        )
        declarations = "".join(f"{declaration({key: defaults[key]})}\n" for key in defaults)
        self._head = f"{title.removeprefix('#')}\n{declarations}{rest}"
        self._defaults = dict(defaults)
        return "Begun. Now add the steps, in order."

    def set_params(self, defaults: Mapping[str, str], drop: Collection[str] = ()) -> str:
        if not self.plan:
            raise BadInput("Call plan_begin first.")
        text = "\n".join([self.plan.written_objective, *(step.text for step in self.steps)])
        for name in drop:
            if name not in self.plan.params:
                raise BadInput(f"The plan has no parameter `{name}`.")
            if Params({name: ""}).named_in(text) or variable(name) in text:
                raise BadInput(f"The plan still uses the parameter `{name}`. Change that first.")
        self._accept(edit_params(self.plan, {**dict.fromkeys(drop), **defaults}))
        return self._report("Set.")

    def users_step(self, proposal: Proposal, leaving: Collection[str] = ()) -> Step | None:
        """The user's step that this is about: by its title, or as it would redo that step's work.

        The steps with the titles in `leaving` are about to be removed.
        """
        step = self.find(proposal.title)
        if not step and (outputs := self._filled(proposal.outputs)):
            reads = self._filled(proposal.inputs)
            gone = [*map(self.find, leaving)]
            same = [s for s in self.steps if {*s.outputs} == outputs and s not in gone]
            # One that reads them, or has items of its own, makes something else.
            is_other = any(is_read(name, reads) for name in outputs) or "{{out}}" in outputs
            step = same[0] if len(same) == 1 and not is_other else None
        return step if step and self._originals[step.number - 1] else None

    def _filled(self, paths: Names) -> set[str]:
        return {cleaned(self.params.fill(name)) for name in names_of(paths)}

    def _as_written(self, proposal: Proposal) -> Proposal:
        """A model sees this value's files, and may spell out a name that the plan parametrises."""
        paths = {
            (name, step.as_written(name))
            for step in self.steps
            for name in (*step.inputs, *step.outputs, *step.for_each)
        }
        forms = {name: written for name, written in sorted(paths) if (name, name) not in paths}
        lists = {
            key: [with_names(line, forms) for line in lines_of(getattr(proposal, key))]
            for key in ("inputs", "outputs", "for_each", "checks", "fields")
        }
        return replace(proposal, instructions=with_names(proposal.instructions, forms), **lists)

    def change(self, step: Step, proposal: Proposal) -> str:
        assert self.plan
        text = changed_text(self.plan, step, self._as_written(proposal))
        if text == self.plan.text:
            return self._report("That changes nothing. To take a field or check out, `drop` it.")
        self._take(text, step.number)
        return self._report(f"It is now:\n{self.steps[step.number - 1].text}\n")

    def add(self, proposal: Proposal) -> str:
        """A new step, or one in the place of the model's own with that title."""
        if not (self.plan or self._head):
            raise BadInput("Call plan_begin first.")
        old, proposal = self.find(proposal.title), self._as_written(proposal)
        fields = new_fields(proposal, self._checks)
        new = render_step(proposal.title, proposal.instructions, fields=fields, checks=self._checks)
        if self.plan and old:
            self._take(replace_step(self.plan, old.number, [new]), old.number)
        else:
            before = self.plan.text if self.plan else self._head
            gap = "" if before.endswith("\n\n") else "\n" if before.endswith("\n") else "\n\n"
            self._take(before + gap + new, len(self.steps) + 1)
            self._originals.append(None)
        return self._report("Replaced." if old else "Added.")

    def _take(self, text: str, number: int) -> None:
        """A text in which this step is new or changed."""
        plan = self.parse(text)
        if edited := self._unrequested_edits(plan.step(number)):
            warning = (
                f"This step changes {short_list(edited)} in place, which the goal does not name."
            )
            plan = self.parse(with_remark(plan, plan.step(number), warning))
        try:
            self._accept(plan.text, number)
        except OverBudget:
            if (step := plan.step(number)).chunk is not None:
                raise
            self._accept(edit_step(plan, step, fields={0: [("chunk", "yes")]}), number)

    def _unrequested_edits(self, step: Step) -> list[str]:
        """The user's files that the new step edits. Any that it would just replace are refused."""
        items = [for_any_values(step.as_written(name)) for name in step.for_each]
        reads = [*(for_any_values(step.as_written(name)) for name in step.inputs), *items]
        names = [
            name
            for output in step.outputs
            for name in self.users_files.replaced(step.as_written(output), reads, items)
        ]
        varies = any(step.as_written(output) != output for output in step.outputs)
        cause = (
            f"{'With some value of a parameter it' if varies else 'It'} would replace the user's "
            f"{short_list(names)}, which the goal does not name."
        )
        if not all(is_read(name, reads) for name in names):
            raise BadInput(f"{cause} Write a new file, or into a new folder.")
        if not self._refused_edits.issuperset(names):
            self._refused_edits.update(names)
            raise BadInput(f"{cause} Write a new file. Only if the goal is to edit it, ask again.")
        return names

    def remove(self, title: str) -> str:
        step = self.existing(title)
        assert self.plan
        if any(step.number in other.after for other in self.steps):
            raise BadInput("A later step reads its outputs. Replace or remove that step first.")
        self._accept(replace_step(self.plan, step.number, []))
        del self._originals[step.number - 1]
        return self._report("Removed.")

    def show(self) -> str:
        return self.plan.text if self.plan else "There is no step yet."

    def writes(self, name: str) -> bool:
        name = self.params.fill(name)
        return any(may_overlap(name, output) for step in self.steps for output in step.outputs)

    def existing(self, title: str) -> Step:
        if not (step := self.find(title)):
            titles = short_list([repr(step.title) for step in self.steps], 20)
            raise BadInput(f"No step has the title {title!r}. There are {titles}.")
        return step

    def find(self, title: str) -> Step | None:
        """By its title, which may have its number before it as in a heading."""
        title = " ".join(title.split()).casefold()
        found = [step for step in self.steps if step.title.casefold() == title]
        if not found and (prefix := NUMBER_PREFIX.match(title)):
            found = [step for step in self.steps if step.title.casefold() == title[prefix.end() :]]
            found = [step for step in found if step.number == int(prefix["number"])] or found
        if len(found) > 1:
            example = f"{found[-1].number}. {found[-1].title}"
            raise BadInput(f"Several steps have that title. Add the number, as in {example!r}.")
        return found[0] if found else None

    def _accept(self, text: str, number: int | None = None) -> None:
        """A revision may need changes to several steps, so what is wrong in others can wait."""
        plan = self.parse(text if self._is_revision else re.sub(r"\n*\Z", "\n", text, count=1))
        try:
            self._validate(plan)
        except PlanErrors as errors:
            if not self._is_revision or (number and _is_about(errors, plan.step(number))):
                raise
            self.unmended = refusal(errors)
        else:
            self.unmended = ""
        self.plan = plan

    def _report(self, outcome: str) -> str:
        return f"{outcome} {f'Now mend this: {self.unmended}' if self.unmended else GO_ON}"


def _is_about(errors: PlanErrors, step: Step) -> bool:
    return any(0 <= line - step.line <= step.text.count("\n") for line, _ in errors.problems)


def refusal(error: BadInput) -> str:
    """For a model, which sees no line numbers."""
    problems = error.problems if isinstance(error, PlanErrors) else [(0, str(error))]
    return " ".join(message for _, message in problems)
