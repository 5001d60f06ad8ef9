"""A model's change to a step of the user's. Whatever it does not give stays as it is written."""

from typing import Any

from dsh_notebook.errors import BadInput
from dsh_notebook.files.paths import format_paths, split_names, unquote
from dsh_notebook.plan.checks import describe
from dsh_notebook.plan.editing import edit_step
from dsh_notebook.plan.field_reader import FieldReader
from dsh_notebook.plan.fields import FIELDS, LISTS, attribute_of
from dsh_notebook.plan.model import Check, Plan, Step
from dsh_notebook.plan.params import Params
from dsh_notebook.plan.unfilling import unfill
from dsh_notebook.planner.naming import with_file_renamed, with_names
from dsh_notebook.planner.proposal import Proposal, field_of, given_fields, lines_of

NEW = 0  # stands for the line of a field that has none yet


def changed_text(plan: Plan, step: Step, proposal: Proposal) -> str:
    """The plan's text with the change. A value that means what the old one did is no change."""
    fields = _Fields(plan, step)
    given = given_fields(proposal, plan.checks)
    for line in lines_of(proposal.drop):
        fields.drop(*field_of(line, plan.checks))
    for key in dict.fromkeys(key for key, _ in given if key in FIELDS):
        fields.set(key, [text for other, text in given if other == key])
    fields.add_checks([(key, text) for key, text in given if key not in FIELDS])
    instructions = _instructions(step, proposal.instructions, Params(plan.params))
    if step.run and not fields.lines("run") and not (instructions or step.instructions).strip():
        raise BadInput("Without its code the step needs instructions. Give them.")
    title = "" if proposal.new_title.strip() == step.title else proposal.new_title.strip()
    return edit_step(plan, step, fields=fields.edits(), instructions=instructions, title=title)


def _instructions(step: Step, given: str, params: Params) -> str:
    """Nothing if they say the same. A value in the place of its placeholder is turned back."""
    if given.split() == step.instructions.split():
        return ""
    written = step.as_written(step.instructions)
    lost = {*params.named_in(written)} - {*params.named_in(given)}
    given = unfill(given, {name: params.values[name] for name in lost})
    return "" if given.split() == written.split() else given


class _Fields:
    """A step's fields and checks while they are changed."""

    def __init__(self, plan: Plan, step: Step) -> None:
        self._step, self._checks = step, plan.checks
        self._reader, self._params = FieldReader(plan.checks), Params(plan.params)
        self._kept = {field.line: (field.key, field.text) for field in step.fields}
        self._new: list[tuple[str, str]] = []

    def edits(self) -> dict[int, list[tuple[str, str]]]:
        return {NEW: self._new} | {
            field.line: [self._kept[field.line]] if field.line in self._kept else []
            for field in self._step.fields
            if self._kept.get(field.line) != (field.key, field.text)
        }

    def lines(self, key: str) -> dict[int, str]:
        return {line: text for line, (other, text) in self._kept.items() if other == key}

    def _read(self, key: str, text: str) -> Any:
        field = self._reader.read(key, text, NEW)
        if field.problem:  # a placeholder may stand for a number
            field = self._reader.read(key, self._params.fill(text), NEW)
        if field.problem:
            raise BadInput(field.problem)
        return field.value

    def _meaning(self, key: str, text: str) -> Any:
        """The value, with the parameters filled in. Lists and checks give a list."""
        self._read(key, text)
        filled = self._reader.read(key, self._params.fill(text), NEW)
        return self._read(key, text) if filled.problem else filled.value

    def _entries(self, key: str, text: str) -> list[str]:
        """Each name or check on a line, as a line's value."""
        if key in LISTS:
            return [format_paths([name]) for name in split_names(text)]
        if key in FIELDS or len(checks := self._read(key, text)) == 1:
            return [text]
        return [describe(check).partition(": ")[2] for check in checks]

    def drop(self, key: str, text: str) -> None:
        """All of a kind, or with a text only those names or checks."""
        before = dict(self._kept)
        unwanted = self._meaning(key, text) if text and key in (*LISTS, *self._checks) else []
        for line, old in self.lines(key).items():
            entries = self._entries(key, old)
            rest = [
                entry
                for entry in (entries if unwanted else ())
                if not any(value in unwanted for value in self._meaning(key, entry))
            ]
            if not rest:
                del self._kept[line]
            elif rest != entries:
                self._kept[line] = key, ", ".join(rest)
        if self._kept == before and unwanted:
            raise BadInput(f"The step has no `{key}: {text}`. Spell it as the plan does.")
        # With none of these fields, a step would see the whole folder.
        sources = ("inputs", "for_each", "vars")
        if key in sources and self._kept != before and not any(map(self.lines, sources)):
            self._kept[min(before.keys() - self._kept.keys())] = "inputs", "none"

    def set(self, key: str, texts: list[str]) -> None:
        old = self.lines(key)
        if key in LISTS:
            text = self._list(key, texts, list(old.values()))
        elif self._meaning(key, texts[-1]) == getattr(self._step, attribute_of(key)):
            return
        elif key == "run":
            raise BadInput("`run` cannot be given. Change the instructions, or drop `run`.")
        else:
            text = texts[-1]
        if not text:
            return
        for line in old:
            del self._kept[line]
        if old:
            self._kept[min(old)] = key, text
        else:
            self._new.append((key, text))

    def _list(self, key: str, texts: list[str], old_texts: list[str]) -> str:
        """The new value, or nothing if it names the same. Names keep their placeholders."""

        def by_meaning(values: list[str]) -> dict[object, str]:
            entries = (entry for text in values for entry in self._entries(key, text))
            return {value: entry for entry in entries for value in self._meaning(key, entry)}

        old, new = by_meaning(old_texts), by_meaning(texts)
        new = {value: self._spelling(old.get(value, entry), entry) for value, entry in new.items()}
        # `step 1` and that step's outputs are the same inputs.
        is_resolved = key == "inputs" and self._step.after and new.keys() == {*self._step.inputs}
        if old_texts and (new == old or (is_resolved and new.keys() != old.keys())):
            return ""
        gone = [entry for value, entry in old.items() if new.get(value) != entry]
        come = [entry for value, entry in new.items() if old.get(value) != entry]
        if key == "outputs" and len(gone) == len(come) == 1:
            self._move_checks(split_names(gone[0])[0], split_names(come[0])[0])
        return ", ".join(new.values()) or "none"

    def _spelling(self, old: str, new: str) -> str:
        """Of two that mean the same, the user's, unless the new one brings in a parameter."""
        return new if {*self._params.named_in(new)} - {*self._params.named_in(old)} else old

    def _move_checks(self, old: str, new: str) -> None:
        """An output's checks follow it to its new name."""
        for line, (key, text) in self._kept.items():
            if key in self._checks:
                target, mark, rest = text.partition("::")
                syntax = self._checks[key].syntax
                if syntax == "expression":
                    self._kept[line] = key, with_file_renamed(unquote(text), old, new)
                    continue
                rest = with_names(rest, {old: new}) if syntax == "path :: paths" else rest
                self._kept[line] = key, with_names(target, {old: new}) + mark + rest

    def add_checks(self, given: list[tuple[str, str]]) -> None:
        meant = [check for key, text in given for check in self._meaning(key, text)]
        replaced = set()
        for key, text in dict.fromkeys(given):
            old = {line: self._meaning(key, each) for line, each in self.lines(key).items()}
            for entry in self._entries(key, text):
                [check] = self._meaning(key, entry)
                same = [line for line, checks in old.items() if check in checks]
                versions = [
                    line
                    for line, checks in old.items()
                    if checks[0] not in meant and _is_version(check, checks[0])
                ]
                if same and len(old[same[0]]) > 1:
                    continue
                if same:
                    self._kept[same[0]] = key, self._spelling(self._kept[same[0]][1], entry)
                    continue
                if line := next((n for n in versions if n not in replaced), NEW):
                    self._kept[line] = key, entry
                    replaced.add(line)
                else:
                    self._new.append((key, entry))


def _is_version(new: Check, old: Check) -> bool:
    """Whether it gives the old check another number, or a list with some of its names."""
    if new.target != old.target:
        return False
    if (new.minimum, new.maximum) != (old.minimum, old.maximum):
        # A lower and an upper bound may stand together.
        is_exact = any(check.minimum == check.maximum for check in (new, old))
        return is_exact or (new.maximum is None) == (old.maximum is None)
    if new.syntax == "path :: name in names":
        return new.values[0] == old.values[0]
    return bool({*new.values} & {*old.values})
