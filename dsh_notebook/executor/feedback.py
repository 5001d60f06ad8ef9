"""The loop's `finish` callback: runs the checks early, and tells the model what is left.

Its word is only advice. The verdict is taken after the session has ended.
"""

from collections.abc import Callable, Mapping
from pathlib import Path

from dsh_notebook.executor import lessons, prompts, verification
from dsh_notebook.executor.grounding import unstated_numbers
from dsh_notebook.executor.prompt_builder import PromptBuilder, reply_tokens
from dsh_notebook.harness.loop import NextRequest, Round
from dsh_notebook.models.client import FRESH_TEMPERATURE
from dsh_notebook.plan.model import CheckResult
from dsh_notebook.state.store import file_digest
from dsh_notebook.text import short_list
from dsh_notebook.tools.host import ToolHost

MOST_SCRIPTS = 2  # without tools, a fresh start does better than a longer string of repairs


class FeedbackPolicy:
    def __init__(
        self,
        briefing: PromptBuilder,
        tool_host: ToolHost,
        check: Callable[[Mapping[str, Path]], list[CheckResult]],
        vary: bool,
    ) -> None:
        self._briefing = briefing
        self._job = briefing.job
        self._tool_host = tool_host
        self._stage = tool_host.stage
        self._check = check
        self._vary = vary
        self._rounds: list[Round] = []
        self._checked: tuple[verification.StageChanges, str] | None = None
        self._passed: object = None

    def advice(self, message: str, fences: bool = True) -> NextRequest:
        model = self._briefing.model
        if model.temperature is not None or model.tools:
            temperature = model.temperature
        else:
            temperature = FRESH_TEMPERATURE if self._vary or self._rounds else 0.0
        return NextRequest(
            message=message,
            max_tokens=reply_tokens(model, self._job.config),
            temperature=temperature,
            fences=fences,
        )

    def finish(self, done: Round) -> NextRequest | None:
        self._rounds.append(done)
        changes = verification.stage_changes(self._job.step, self._stage)
        if self._briefing.way == "tools":
            return self._with_tools(done, changes)
        return self._without_tools(done, changes)

    def _with_tools(self, last: Round, changes: verification.StageChanges) -> NextRequest | None:
        if last.calls:
            if changes.unwritten or not changes.written:
                return self.advice("")
            known = self._checked is not None and self._checked[0] == changes
            problem = self._problem(changes)
            if not (known or problem or last.failed) and self._is_repeat(last, changes):
                return None
            passed = f"The checks pass. If the task is done: {prompts.REPORT_FORM}"
            # Once the checks pass, a block in the reply is a quotation and not an order.
            return self.advice("" if known else problem or passed, fences=bool(problem))
        problem = self._problem(changes)
        if not problem or (len(self._rounds) > 1 and not self._rounds[-2].calls):
            return None
        cut = "Your reply was cut off: work in smaller pieces. " if last.cut_off else ""
        return self.advice(f"{cut}Not done: {problem}\nSaying so changes nothing. Use the tools.")

    def _is_repeat(self, last: Round, changes: verification.StageChanges) -> bool:
        """Whether it wrote what had passed once more, in the same way, instead of reporting."""
        calls = [(call.name, call.arguments) for call in last.calls]
        digests = {name: file_digest(path) for name, path in self._outputs(changes).items()}
        before, self._passed = self._passed, (len(self._rounds), calls, digests)
        return before == (len(self._rounds) - 1, calls, digests)

    def _without_tools(self, last: Round, changes: verification.StageChanges) -> NextRequest | None:
        # No request is spent on a report: what it says beside its block is its summary.
        # It would only copy a reply that ran away, and invented figures call for code.
        if (last.cut_off and not last.calls) or self.invented():
            return None
        problem = "" if last.failed else self._problem(changes) or self._unchanged()
        if not (problem or last.failed) or len(self._rounds) >= MOST_SCRIPTS:
            return None
        told = (problem, self._hint(), f"Mend that. {self._briefing.form}")
        return self.advice("\n".join(filter(None, told)))

    def _hint(self) -> str:
        error = self._tool_host.last_error
        if "FileNotFoundError" in error and self._job.inputs:
            return f"Read only {short_list(self._job.inputs)}."
        known = lessons.known_error(error)
        return known[0] if known else ""

    def invented(self) -> str:
        """What is wrong with facts that hold a number which none of their documents does."""
        name = self._briefing.document
        if self._briefing.way != "facts" or not self._tool_host.typed:
            return ""
        numbers = unstated_numbers(
            self._stage.locate(name), self._briefing.documents, prompts.task(self._job)
        )
        return f"{name} holds {short_list(numbers)}, which no input states." if numbers else ""

    def _unchanged(self) -> str:
        name = self._briefing.document
        before = self._job.inputs.get(name)
        same = (
            before and before.read_bytes().split() == self._stage.locate(name).read_bytes().split()
        )
        return f"That is {name} as it was: the task is not done." if same else ""

    def _outputs(self, changes: verification.StageChanges) -> dict[str, Path]:
        return {name: self._stage.locate(name) for name in changes.written}

    def _problem(self, changes: verification.StageChanges) -> str:
        if changes.unwritten:
            return verification.unwritten_cause(changes)
        if self._checked is None or self._checked[0] != changes:
            files = verification.visible(self._job, self._outputs(changes), changes.removed)
            self._checked = changes, verification.failed_cause(self._check(files))
        return self._checked[1]
