"""The loop's `finish` callback: runs the checks early, and tells the model what is left.

Its word is only advice. The verdict is taken after the session has ended.
"""

from collections.abc import Callable, Mapping
from pathlib import Path

from dsh_notebook.harness.loop import Advice, Round
from dsh_notebook.models.client import FRESH_TEMPERATURE
from dsh_notebook.plans.record.store import file_digest
from dsh_notebook.plans.types import CheckResult
from dsh_notebook.plans.work import lessons, prompts, verdict
from dsh_notebook.plans.work.briefing import Briefing, reply_tokens
from dsh_notebook.plans.work.grounding import unstated_numbers
from dsh_notebook.text import some
from dsh_notebook.tools.workbench import Workbench

MOST_SCRIPTS = 2  # without tools, a fresh start does better than a longer string of repairs


class Coach:
    def __init__(
        self,
        briefing: Briefing,
        bench: Workbench,
        check: Callable[[Mapping[str, Path]], list[CheckResult]],
        vary: bool,
    ) -> None:
        self._briefing = briefing
        self._job = briefing.job
        self._bench = bench
        self._stage = bench.stage
        self._check = check
        self._vary = vary
        self._rounds: list[Round] = []
        self._checked: tuple[verdict.Harvest, str] | None = None
        self._passed: object = None

    def advice(self, message: str, fences: bool = True) -> Advice:
        model = self._briefing.model
        if model.temperature is not None or model.tools:
            temperature = model.temperature
        else:
            temperature = FRESH_TEMPERATURE if self._vary or self._rounds else 0.0
        return Advice(
            message=message,
            max_tokens=reply_tokens(model, self._job.config),
            temperature=temperature,
            fences=fences,
        )

    def finish(self, done: Round) -> Advice | None:
        self._rounds.append(done)
        crop = verdict.harvest(self._job.step, self._stage)
        if self._briefing.way == "tools":
            return self._with_tools(done, crop)
        return self._without_tools(done, crop)

    def _with_tools(self, last: Round, crop: verdict.Harvest) -> Advice | None:
        if last.calls:
            if crop.unwritten or not crop.written:
                return self.advice("")
            known = self._checked is not None and self._checked[0] == crop
            problem = self._problem(crop)
            if not (known or problem or last.failed) and self._is_repeat(last, crop):
                return None
            passed = f"The checks pass. If the task is done: {prompts.REPORT_FORM}"
            # Once the checks pass, a block in the reply is a quotation and not an order.
            return self.advice("" if known else problem or passed, fences=bool(problem))
        problem = self._problem(crop)
        if not problem or (len(self._rounds) > 1 and not self._rounds[-2].calls):
            return None
        cut = "Your reply was cut off: work in smaller pieces. " if last.cut_off else ""
        return self.advice(f"{cut}Not done: {problem}\nSaying so changes nothing. Use the tools.")

    def _is_repeat(self, last: Round, crop: verdict.Harvest) -> bool:
        """Whether it wrote what had passed once more, in the same way, instead of reporting."""
        calls = [(call.name, call.arguments) for call in last.calls]
        digests = {name: file_digest(path) for name, path in self._outputs(crop).items()}
        before, self._passed = self._passed, (len(self._rounds), calls, digests)
        return before == (len(self._rounds) - 1, calls, digests)

    def _without_tools(self, last: Round, crop: verdict.Harvest) -> Advice | None:
        # No request is spent on a report: what it says beside its block is its summary.
        # It would only copy a reply that ran away, and invented figures call for code.
        if (last.cut_off and not last.calls) or self.invented():
            return None
        problem = "" if last.failed else self._problem(crop) or self._unchanged()
        if not (problem or last.failed) or len(self._rounds) >= MOST_SCRIPTS:
            return None
        told = (problem, self._hint(), f"Mend that. {self._briefing.form}")
        return self.advice("\n".join(filter(None, told)))

    def _hint(self) -> str:
        error = self._bench.last_error
        if "FileNotFoundError" in error and self._job.inputs:
            return f"Read only {some(self._job.inputs)}."
        known = lessons.known_error(error)
        return known[0] if known else ""

    def invented(self) -> str:
        """What is wrong with facts that hold a number which none of their documents does."""
        name = self._briefing.document
        if self._briefing.way != "facts" or not self._bench.typed:
            return ""
        numbers = unstated_numbers(
            self._stage.locate(name), self._briefing.documents, prompts.task(self._job)
        )
        return f"{name} holds {some(numbers)}, which no input states." if numbers else ""

    def _unchanged(self) -> str:
        name = self._briefing.document
        before = self._job.inputs.get(name)
        same = (
            before and before.read_bytes().split() == self._stage.locate(name).read_bytes().split()
        )
        return f"That is {name} as it was: the task is not done." if same else ""

    def _outputs(self, crop: verdict.Harvest) -> dict[str, Path]:
        return {name: self._stage.locate(name) for name in crop.written}

    def _problem(self, crop: verdict.Harvest) -> str:
        if crop.unwritten:
            return verdict.unwritten_cause(crop)
        if self._checked is None or self._checked[0] != crop:
            files = verdict.visible(self._job, self._outputs(crop), crop.removed)
            self._checked = crop, verdict.failed_cause(self._check(files))
        return self._checked[1]
