"""Modes in which the reply is the content of the step's one output: prose, facts or source.

They extend the script mode, because a model may reply with a script all the same.
"""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from dsh_notebook.executor.job import Failure, Job
from dsh_notebook.executor.modes import SessionState
from dsh_notebook.executor.modes.copying import copied_words, sources
from dsh_notebook.executor.modes.script import ScriptMode, solved_task
from dsh_notebook.files.figures import unsourced_figures
from dsh_notebook.harness.loop import NextRequest
from dsh_notebook.models.types import Message, Model
from dsh_notebook.text import sections, short_list

# A small model omits the fence around prose but keeps to JSON, which marks where the text is.
JSON_SYSTEM = "You do each task using only the facts in its files. Answer in JSON only."
MEMO = """File memo.txt:
The lift in block C is out of order until Friday. Please use the 42 stairs by the east door."""
# What only the memo would bring into an answer.
MEMO_DETAILS = ("lift", "c", "friday", "42", "stair", "east")
COPIED = "The answer was not about this task's files."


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
    details_of_a_copy = 2  # one may be chance

    def example(self) -> tuple[Message, ...]:
        if COPIED in self.job.cause:
            return ()
        return solved_task(
            f"{MEMO}\n\nTask: Say in one sentence what staff must do.",
            '{"answer": "Staff must take the east stairs until the lift is mended on Friday."}',
        )

    def summary(self, reply: str, state: SessionState) -> str:
        super().summary(reply, state)  # rejects a failed script
        if failure := self._rejection(state):
            raise failure
        return ""

    def feedback(self, state: SessionState) -> NextRequest | None:
        # This ends the session: the next attempt has no example to copy, or computes with a script.
        return None if self._rejection(state) else super().feedback(state)

    def _rejection(self, state: SessionState) -> Failure | None:
        answer = self._answer(state) if self.example() else ""
        if len(copied_words(answer, MEMO_DETAILS, self.job)) >= self.details_of_a_copy:
            return Failure(COPIED, "Use only what this task and its files say.")
        return None

    def _answer(self, state: SessionState) -> str:
        """What the model gave as the output. Empty if a script wrote that."""
        path = state.tool_host.stage.locate(self.answer_file)
        is_given = state.tool_host.wrote_directly and path.is_file()
        return path.read_text("utf-8", "replace") if is_given else ""


class FactsMode(ProseMode):
    """The reply is a JSON object of values that the documents state."""

    details_of_a_copy = 1  # each value stands alone

    def __init__(self, job: Job, model: Model, documents: Mapping[str, Path]) -> None:
        super().__init__(job, model, documents)
        keys = ", ".join(f'"{key}"' for key in required_keys(job))
        self.answer_form = (
            f"Answer as a JSON object with the keys {keys}. Give null for what is not stated."
        )

    def example(self) -> tuple[Message, ...]:
        return solved_task(
            f"{MEMO}\n\nTask: Note where the fault is, how long it lasts, and the number of stairs."
            '\n\nAnswer as a JSON object with the keys "block", "until", "stairs".',
            '{"block": "C", "until": "Friday", "stairs": 42}',
        )

    def closing(self, requirements: str) -> str:
        return self.answer_form

    def _rejection(self, state: SessionState) -> Failure | None:
        if numbers := self._invented_numbers(state):
            cause = f"{self.answer_file} holds {short_list(numbers)}, which no input states."
            return Failure(cause, "Work each figure out with code.")
        return super()._rejection(state)

    def _invented_numbers(self, state: SessionState) -> list[str]:
        """The numbers in the answer that neither the documents nor the task contain."""
        try:
            answer = json.loads(self._answer(state))
        except ValueError:
            return []  # the step's `keys` check reports this
        # With so many decimals, no number counts as rounded.
        exact = {f"{abs(float(number)):.9f}": number for number in _numbers(answer)}
        return [exact[figure] for figure in unsourced_figures("\n".join(exact), sources(self.job))]


def required_keys(job: Job) -> list[str]:
    return [key for check in job.step.checks if check.kind == "keys" for key in check.values]


def _numbers(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _numbers(each)
    elif re.fullmatch(r"-?\d+(\.\d+)?", str(value)):
        yield str(value)
