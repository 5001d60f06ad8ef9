"""Modes in which the reply is the content of the step's one output: prose, facts or source.

They extend the script mode, because a model may reply with a script all the same.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from dsh_notebook.executor.job import Failure, Job
from dsh_notebook.executor.modes import SessionState
from dsh_notebook.executor.modes.script import ScriptMode, solved_task
from dsh_notebook.files.formats import read_document
from dsh_notebook.harness.loop import NextRequest
from dsh_notebook.models.types import Message, Model
from dsh_notebook.text import sections, short_list

# A small model omits the fence around prose but keeps to JSON, which marks where the text is.
JSON_SYSTEM = "You do each task using only the facts in its files. Answer in JSON only."
MEMO = """File memo.txt:
The lift in block C is out of order until Friday. Please use the 42 stairs by the east door."""
NUMBER = re.compile(r"\d+(?:[.,' \xa0\u202f]\d+)*")


class DocumentMode(ScriptMode):
    """The base of these modes: the reply is saved as `answer_file`."""

    def __init__(self, job: Job, model: Model, documents: Mapping[str, Path]) -> None:
        super().__init__(job, model, documents)
        self.answer_file = job.sole_output

    def closing(self, requirements: str) -> str:
        return sections(requirements, self.answer_form)


class SourceMode(DocumentMode):
    """The reply is a whole Python file."""

    system = "You write one Python file, whole and with nothing left out, and no explanation."

    def __init__(self, job: Job, model: Model, documents: Mapping[str, Path]) -> None:
        shown = {*documents, job.sole_output}  # a file that is rewritten must be read in full
        super().__init__(job, model, {n: path for n, path in job.inputs.items() if n in shown})
        self.answer_form = f"Give the whole file {self.answer_file} in a ```python block."

    def example(self) -> tuple[Message, ...]:
        return ()

    def problem(self, state: SessionState) -> str:
        if problem := super().problem(state):
            return problem
        before = self.job.inputs.get(self.answer_file)
        after = state.tool_host.stage.locate(self.answer_file)
        if before and before.read_bytes().split() == after.read_bytes().split():
            return f"That is {self.answer_file} as it was: the task is not done."
        return ""


class ProseMode(DocumentMode):
    """The reply is a text, wrapped in JSON."""

    system = JSON_SYSTEM
    answer_form = 'Do the task, and answer as {"answer": "..."}.'

    def example(self) -> tuple[Message, ...]:
        return solved_task(
            f"{MEMO}\n\nTask: Say in one sentence what staff must do.",
            '{"answer": "Staff must take the east stairs until the lift is mended on Friday."}',
        )

    def summary(self, reply: str, state: SessionState) -> str:
        super().summary(reply, state)  # rejects a failed script
        return ""


class FactsMode(ProseMode):
    """The reply is a JSON object of values that the documents state."""

    def __init__(self, job: Job, model: Model, documents: Mapping[str, Path]) -> None:
        super().__init__(job, model, documents)
        keys = ", ".join(f'"{key}"' for key in required_keys(job))
        self.answer_form = f"Answer as a JSON object with the keys {keys}."

    def example(self) -> tuple[Message, ...]:
        return solved_task(
            f"{MEMO}\n\nTask: Note where the fault is, how long it lasts, and the number of stairs."
            '\n\nAnswer as a JSON object with the keys "block", "until", "stairs".',
            '{"block": "C", "until": "Friday", "stairs": 42}',
        )

    def closing(self, requirements: str) -> str:
        return self.answer_form

    def feedback(self, state: SessionState) -> NextRequest | None:
        # Invented numbers end the session, so that the next attempt computes them with a script.
        return None if self._invented_numbers(state) else super().feedback(state)

    def summary(self, reply: str, state: SessionState) -> str:
        summary = super().summary(reply, state)
        if numbers := self._invented_numbers(state):
            cause = f"{self.answer_file} holds {short_list(numbers)}, which no input states."
            raise Failure(cause, "Work each figure out with code.")
        return summary

    def _invented_numbers(self, state: SessionState) -> list[str]:
        """The numbers in the answer that neither the documents nor the task contain."""
        if not state.tool_host.wrote_directly:
            return []
        try:
            answer = json.loads(state.tool_host.stage.locate(self.answer_file).read_bytes())
        except (OSError, ValueError):
            return []  # the step's `keys` check reports this
        texts = ["".join(read_document(n, path, marks=False)) for n, path in self.documents.items()]
        found = NUMBER.findall("\n".join([*texts, self.job.task]))
        stated = {value for number in found for value in _possible_values(number)}
        return [number for number in _numbers(answer) if abs(float(number)) not in stated]


def required_keys(job: Job) -> list[str]:
    return [key for check in job.step.checks if check.kind == "keys" for key in check.values]


def _possible_values(number: str) -> Iterator[float]:
    """`1,250` may be a thousand and more, one and a quarter, or two numbers."""
    for part in {number, *number.split(), *re.findall(r"\d+", number)}:
        for point in ".,":
            with suppress(ValueError):
                yield float(re.sub(rf"[^\d{point}]", "", part).replace(",", "."))


def _numbers(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _numbers(each)
    elif re.fullmatch(r"-?\d+(\.\d+)?", str(value)):
        yield str(value)
