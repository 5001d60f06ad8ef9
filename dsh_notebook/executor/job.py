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
from dsh_notebook.state.records import Assumptions, Code, Report

LIVE_CHARACTERS = 1_500


class Reuse(Struct, frozen=True):
    """A kept script, to be run in place of a model."""

    code: Code
    new_inputs: tuple[str, ...] = ()  # it must open these,
    read_before: tuple[str, ...] = ()  # and these, as far as that can be told
    assumptions: Assumptions = {}
    is_new: bool = False  # the user has just written it, so its assumptions are to be found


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


class JobResult(Struct, frozen=True):
    outputs: dict[str, str | None]  # each name's digest, or None where the step removed it
    report: Report
    modules: tuple[str, ...] = ()  # the user's own, which its code imported
    used: dict[str, str] = {}  # the digests of the plugins and skills that it used
    read: frozenset[str] | None = None  # the inputs that its script opened, where that is known
    fixed_params: tuple[str, ...] = ()  # those whose values are written into its script
    assumptions: Assumptions = {}  # of its script


class JobMonitor:
    """Shared by a running job and the scheduler: its progress, its usage and its cancellation."""

    def __init__(
        self, cancel: threading.Event, echo: Callable[[str], object] | None = None
    ) -> None:
        self._echo = echo
        self.cancel = cancel
        self.activity: str = msg("Working…")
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
