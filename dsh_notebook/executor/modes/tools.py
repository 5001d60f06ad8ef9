"""The mode for a model with tool calls: it works until the checks pass, then reports."""

from collections.abc import Mapping
from pathlib import Path

from dsh_notebook.executor.job import Job
from dsh_notebook.executor.modes import Mode, SessionState
from dsh_notebook.executor.sessions import reply_tokens
from dsh_notebook.executor.verification import StageChanges
from dsh_notebook.files.patterns import matches
from dsh_notebook.harness.loop import NextRequest
from dsh_notebook.models.types import Model
from dsh_notebook.state.store import file_digest

CHECKS_PASS = (
    "The checks pass. If the task is done: "
    "Reply with the report: Summary, Files, Decisions, Open questions."
)


class ToolsMode(Mode):
    system = (
        "You do one step of a plan, in the current folder. Act with the tools. Ask nothing and "
        "invent nothing. End with a short report: Summary, Files, Decisions, Open questions."
    )

    def __init__(self, job: Job, model: Model, documents: Mapping[str, Path]) -> None:
        super().__init__(job, model, documents)
        self._last_pass: object = None
        step = job.step
        edits_input = any(matches(output, name) for output in step.outputs for name in job.inputs)
        if step.access != "full" and not edits_input:
            self.unlisted_tools += ("edit",)
        if step.access != "read" and len(job.inputs) <= 3:
            self.unlisted_tools += ("glob", "grep")

    def request(self, message: str, resample: bool = False, fences: bool = True) -> NextRequest:
        return NextRequest(
            message=message,
            max_tokens=reply_tokens(self.model, self.job.config),
            temperature=self.model.temperature,
            fences=fences,
        )

    def feedback(self, state: SessionState) -> NextRequest | None:
        last, changes = state.rounds[-1], state.changes()
        if last.calls:
            return self._after_calls(state, changes)
        problem = state.problem(changes)
        already_reminded = len(state.rounds) > 1 and not state.rounds[-2].calls
        if not problem or already_reminded:
            return None
        cut = "Your reply was cut off: work in smaller pieces. " if last.cut_off else ""
        return self.request(f"{cut}Not done: {problem}\nSaying so changes nothing. Use the tools.")

    def _after_calls(self, state: SessionState, changes: StageChanges) -> NextRequest | None:
        if changes.unwritten or not changes.written:
            return self.request("")
        is_new = state.checked != changes
        if problem := state.problem(changes):
            return self.request(problem if is_new else "")
        if is_new and not state.rounds[-1].failed and self._is_repeat(state, changes):
            return None
        # Once the checks pass, a fenced block in the reply is a quotation and is not run.
        return self.request(CHECKS_PASS if is_new else "", fences=False)

    def _is_repeat(self, state: SessionState, changes: StageChanges) -> bool:
        """Whether the model repeated the calls that had just passed, instead of reporting."""
        calls = [(call.name, call.arguments) for call in state.rounds[-1].calls]
        digests = {name: file_digest(path) for name, path in state.outputs(changes).items()}
        previous, self._last_pass = self._last_pass, (len(state.rounds), calls, digests)
        return previous == (len(state.rounds) - 1, calls, digests)

    def summary(self, reply: str, state: SessionState) -> str:
        return reply
