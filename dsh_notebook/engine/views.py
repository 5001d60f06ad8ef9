"""What a plan looks like from outside: the card, the terminal and the API all show this."""

from pathlib import Path
from typing import Literal

from msgspec import Struct, to_builtins
from msgspec.structs import asdict

from dsh_notebook.models.types import Usage
from dsh_notebook.plan.model import Step
from dsh_notebook.state.records import Code, Excerpt, PlanStatus, Report, StepStatus


class ItemsView(Struct, frozen=True):
    total: int
    ok: int
    failed: int
    causes: dict[str, str]  # of the first items that failed
    skipped: tuple[str, ...]


class Evidence(Struct, frozen=True):
    level: Literal["confirmed", "checked"]
    detail: str  # what confirms it; or for a model's result, why nothing does


class StepView(Struct, frozen=True, kw_only=True):
    step: Step
    status: StepStatus
    note: str = ""  # why it will run again, or what it is doing now
    needs: tuple[int, ...] = ()  # the earlier steps that it waits for
    outside: tuple[str, ...] = ()  # inputs that lie outside the folder, and are read-only
    model: str = ""
    tokens: int = 0  # what its first request needs
    token_limit: int = 0
    attempts: int = 0
    failure: str | None = None
    live: str = ""  # the end of what it is writing or printing now
    items: ItemsView | None = None
    report: Report | None = None  # once it is ok; with items, that of the first
    evidence: Evidence | None = None  # once it is ok
    second_model: str = ""  # which is to solve it again
    transcripts: tuple[Path, ...] = ()  # the logs of its latest sessions
    outputs: dict[str, Path] = {}  # once it is ok: each output's name, and its verified bytes
    edited: tuple[str, ...] = ()  # outputs that hold the user's edit, not what the step made
    warnings: tuple[str, ...] = ()  # whole sentences, which every interface shows
    input_warnings: tuple[str, ...] = ()  # those of them that are known before it runs
    undeclared: tuple[str, ...] = ()  # files that its model sees although the plan names none
    scripts: dict[str, Code] = {}  # its kept scripts, by file, which an approval covers
    second_scripts: dict[str, Code] = {}  # and their second solutions
    not_kept: str = ""  # why it needs the model each time
    rewritten: str = ""  # why the model replaced its script,
    script_diff: str = ""  # and what changed
    made_at: float | None = None  # when the run of its oldest result began, in seconds since 1970
    result_id: str = ""  # a digest of what it made and from what, which is the same in a clone

    @property
    def is_confirmed(self) -> bool:
        return bool(self.evidence and self.evidence.level == "confirmed")

    @property
    def can_freeze(self) -> bool:
        has_one_script = len(self.scripts) == 1 or not (self.scripts or self.step.for_each)
        return bool(self.report and self.report.code and has_one_script and not self.not_kept)


class SplitView(Struct, frozen=True):
    step: int
    parts: tuple[Step, ...]


class SolutionView(Struct, frozen=True):
    solver: str
    excerpts: tuple[Excerpt, ...]  # of its outputs, where the other's differ
    code: tuple[Code, ...]
    warnings: tuple[str, ...]


class DisagreementView(Struct, frozen=True):
    step: int
    solutions: tuple[SolutionView, ...]  # `choose` counts them from 1


class SecondModelOffer(Struct, frozen=True):
    notice: str
    model: str = ""  # empty where there is none to be had
    label: str = ""  # of the button
    provider: str = ""
    needs_download: bool = False


class PlanView(Struct, frozen=True, kw_only=True):
    slug: str
    name: str
    objective: str
    folder: Path
    status: PlanStatus
    reason: str  # why it is in this status, and what to do next
    commands: dict[str, str]  # what may be done now: command name to button label
    approved: bool
    changes: str  # a unified diff against what was last approved, where that differs
    hosts: tuple[str, ...]  # who gets the data
    confinement: str  # what the operating system enforces here, in plain words
    needs_unconfined: bool  # no sandbox works, so approving takes `unconfined=True`
    notices: tuple[str, ...]  # such as how to get a model
    steps: tuple[StepView, ...]
    split: SplitView | None
    lessons: tuple[str, ...]
    usage: Usage  # of the latest run in this process
    params: dict[str, str] = {}
    disagreement: DisagreementView | None = None
    offer: SecondModelOffer | None = None
    panels: dict[str, str] = {}  # what plugins show on the card, by title

    def summary(self) -> dict[str, object]:
        """The object that `--json` prints."""
        return {
            "plan": self.slug,
            "status": self.status,
            "reason": self.reason,
            **({"params": self.params} if self.params else {}),
            "steps": [
                {
                    "title": view.step.title,
                    "status": view.status,
                    "evidence": view.evidence.level if view.evidence else None,
                    "evidence_detail": view.evidence.detail if view.evidence else None,
                    "attempts": view.attempts,
                    "failure": view.failure,
                    "warnings": list(view.warnings),
                }
                for view in self.steps
            ],
            **(
                {"disagreement": to_builtins(self.disagreement, enc_hook=str)}
                if self.disagreement
                else {}
            ),
            "usage": asdict(self.usage),
        }
