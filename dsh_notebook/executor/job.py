"""The executor's interface: a job goes in, and a result comes out with its outputs stored."""

import threading
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from dsh_notebook.filenames import to_os
from dsh_notebook.files.patterns import literal_name
from dsh_notebook.harness.config import Config
from dsh_notebook.i18n import msg
from dsh_notebook.models.types import Model, Usage
from dsh_notebook.plan.model import Step
from dsh_notebook.state.records import Assumptions, Code, Disagreement, Solution

LIVE_CHARACTERS = 1_500


class Reuse(Struct, frozen=True):
    """A kept script, to be run in place of a model."""

    code: Code
    name: str  # of its file
    new_inputs: tuple[str, ...] = ()  # it must open these,
    read_before: tuple[str, ...] = ()  # and these, as far as that can be told
    assumptions: Assumptions = {}
    is_new: bool = False  # the user has just written it, so its assumptions are to be found


class SecondScript(Struct, frozen=True):
    """A kept second solution."""

    solver: str
    reuse: Reuse


class Rewrite(Struct, frozen=True):
    """A kept script that no longer serves."""

    code: Code
    reason: str
    is_users: bool = False


class Job(Struct, frozen=True, kw_only=True):
    """One attempt at a unit."""

    step: Step
    objective: str
    inputs: dict[str, Path]  # each name, and where its bytes are; an absolute name is not staged
    summaries: tuple[str, ...] = ()
    env: dict[str, str] = {}
    secrets: tuple[str, ...] = ()  # of the whole plan, which are all masked
    lessons: tuple[str, ...] = ()
    cause: str = ""  # why the attempt before this one failed
    resample: bool = False  # the model's reply should differ from its earlier ones
    edited: dict[str, Path] | None = None  # outputs that need only be checked
    reuse: Reuse | None = None
    rewrite: Rewrite | None = None
    # The paths, instructions and objective that an item or a parameter changed, as written.
    templates: dict[str, str] = {}
    model: Model | None = None
    reviewer: Model | None = None
    second_model: Model | None = None
    second_scripts: tuple[SecondScript, ...] = ()  # to be run beside `reuse`
    in_sql: bool = False  # the model is asked for a query
    notes: tuple[str, ...] = ()  # what only a second solution or a second try is told
    config: Config

    @property
    def limit_s(self) -> float:
        return self.step.timeout_s or self.config.runner.step_timeout_ms / 1000

    @property
    def task(self) -> str:
        """The step as every prompt states it."""
        item = f" (item: {self.env['DSH_ITEM']})" if "DSH_ITEM" in self.env else ""
        return f"Task: {self.step.title}{item}\n{self.step.instructions}"

    @property
    def prose(self) -> tuple[str, str]:
        return self.step.instructions, self.objective

    @property
    def sole_output(self) -> str:
        """The output's name if the step writes exactly one named file, else empty."""
        outputs = self.step.outputs
        return (literal_name(outputs[0]) or "") if len(outputs) == 1 else ""


class ExecutionDirs(Struct, frozen=True):
    """The folders that jobs use."""

    folder: Path
    stages: Path
    store: Path
    logs: Path
    confined: bool

    def logs_of(self, step: Step) -> Path:
        return self.logs / to_os(step.key)


class Failure(Exception):
    """An attempt failed. `lesson` is advice for the next; `general` if it holds for any step."""

    def __init__(self, cause: str, lesson: str = "", general: bool = False) -> None:
        super().__init__(cause)
        self.cause = cause
        self.lesson = lesson
        self.general = general


class ScriptUnfit(Failure):
    """A kept script failed, or left an input out."""


class Cancelled(Exception):
    """The user stopped the run."""


class JobResult(Solution, frozen=True):
    seconds: tuple[Solution, ...] = ()  # that confirm it, and have a script to keep
    disagreement: Disagreement | None = None  # with one, nothing is verified yet

    @property
    def digests(self) -> set[str]:
        """Of the stored files that the user may come to see."""
        solutions = self.disagreement.solutions if self.disagreement else (self,)
        return {digest for each in solutions for digest in each.outputs.values() if digest}


class JobMonitor:
    """Shared by a running job and the scheduler: its progress, its usage and its cancellation."""

    def __init__(
        self, cancel: threading.Event, echo: Callable[[str], object] | None = None
    ) -> None:
        self._echo = echo
        self.cancel = cancel
        self.activity: str = msg("Working…")
        self.solution = ""  # which one is at work, once that is not the first
        self.live = ""
        self.usage = Usage()
        self.used: dict[str, str] = {}
        self.without_tools: list[Model] = []  # the models that refused tool calls

    def show(self, text: str) -> None:
        self.live = (self.live + text)[-LIVE_CHARACTERS:]
        if self._echo:
            self._echo(text)

    def add_usage(self, **usage: int) -> None:
        self.usage += Usage(**usage)
        self.show("\n")
