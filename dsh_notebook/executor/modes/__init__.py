"""The interface of a mode: one method of getting a step done by a model.

A mode holds the system prompt, the example, the answer form, the feedback after each round and
the summary. `prompt_builder.choose_mode` picks the mode for a job.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dsh_notebook.executor import verification
from dsh_notebook.executor.job import Job
from dsh_notebook.executor.verification import StageChanges
from dsh_notebook.executor.watching.watch import Watch
from dsh_notebook.harness.loop import NextRequest, Round
from dsh_notebook.models.types import Message, Model
from dsh_notebook.plan.model import CheckResult
from dsh_notebook.tools.host import ToolHost

REPORT_HEADING = re.compile(
    r"(?im)^[\s#>*_\d.-]*(summary|files|decisions|open questions|摘要|总结|文件|决定|待解决问题)"
    r"[*_ ]*(?:[:：][*_]*|$)"
)
REPORT_FIELDS = {
    **dict.fromkeys(("summary", "摘要", "总结"), "summary"),
    **dict.fromkeys(("decisions", "决定"), "decisions"),
    **dict.fromkeys(("open questions", "待解决问题"), "open_questions"),
}


@dataclass
class SessionState:
    """The rounds so far and the stage. Its checks only advise: the attempt verifies afterwards."""

    job: Job
    tool_host: ToolHost
    run_checks: Callable[[Mapping[str, Path]], list[CheckResult]]
    watch: Watch
    rounds: list[Round] = field(default_factory=list)
    checked: StageChanges | None = None  # what the checks last ran on
    _check_failures: str = ""

    def changes(self) -> StageChanges:
        return verification.stage_changes(self.job.step, self.tool_host.stage)

    def outputs(self, changes: StageChanges) -> dict[str, Path]:
        return {name: self.tool_host.stage.locate(name) for name in changes.written}

    def problem(self, changes: StageChanges) -> str:
        """Why these changes would fail verification; empty if they would pass."""
        if changes.unwritten:
            return verification.unwritten_cause(changes)
        if self.checked != changes:
            outputs = self.outputs(changes)
            files = verification.visible_files(self.job, outputs, changes.removed)
            damage = verification.damaged_cause(outputs)
            self._check_failures = damage or verification.failed_cause(self.run_checks(files))
            self.checked = changes
        if not self._check_failures and (failure := self.watch.failure(self.outputs(changes))):
            return f"{failure.cause}\n{failure.lesson}"
        return self._check_failures


class Mode(ABC):
    system: str
    answer_file = ""  # the output that the reply itself is saved as, if any
    unlisted_tools: tuple[str, ...] = ()  # callable, but left out of the request to save tokens

    def __init__(self, job: Job, model: Model, documents: Mapping[str, Path]) -> None:
        self.job = job
        self.model = model
        self.documents = documents  # the inputs that are shown in full, not as previews

    def example(self) -> tuple[Message, ...]:
        """A solved task, which is sent as earlier turns."""
        return ()

    def earlier_summaries(self) -> tuple[str, ...]:
        return self.job.summaries

    def closing(self, requirements: str) -> str:
        """The end of the first message."""
        return requirements

    def handlers(self, tool_host: ToolHost) -> dict[str, Callable[..., object]]:
        """Replacements for the session's default handlers."""
        return {}

    @abstractmethod
    def request(self, message: str, resample: bool) -> NextRequest:
        """With `resample`, the reply should differ from an earlier one to the same task."""

    @abstractmethod
    def feedback(self, state: SessionState) -> NextRequest | None:
        """What to send after a round. None ends the session."""

    @abstractmethod
    def summary(self, reply: str, state: SessionState) -> str:
        """The report in a completed session's last reply. Raises Failure to reject the work."""


def parse_report(text: str) -> dict[str, str]:
    """The summary, decisions and open questions in a model's report."""
    preamble, *rest = REPORT_HEADING.split(text)
    found = {"summary": preamble.strip()}
    for heading, body in zip(rest[::2], rest[1::2], strict=True):
        empty = body.strip(" \n-*.。").lower() in ("", "none", "n/a", "无")
        if not empty and heading.lower() in REPORT_FIELDS:
            found[REPORT_FIELDS[heading.lower()]] = body.strip()
    return found
