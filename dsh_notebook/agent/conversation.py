"""A conversation that lasts across cells and restarts. It works in a copy of the folder."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import filelock
from msgspec import Struct

from dsh_notebook.agent import sessions
from dsh_notebook.agent.turn import Turn, TurnCallbacks
from dsh_notebook.agent.workspace import BACKUPS, Workspace, undo_turn
from dsh_notebook.errors import BadInput, DshError, plain_errors
from dsh_notebook.executor.prompt_builder import previews, token_limit
from dsh_notebook.files.formats import has_reader
from dsh_notebook.files.read_warnings import read_warnings
from dsh_notebook.harness.config import Config
from dsh_notebook.harness.log import SessionLog
from dsh_notebook.harness.loop import Ending
from dsh_notebook.harness.runtime import load_runtime
from dsh_notebook.harness.settings import Preset, Skills
from dsh_notebook.models.tokens import estimate_tokens
from dsh_notebook.models.types import Message, Usage
from dsh_notebook.planner.drafting import draft_plan
from dsh_notebook.planner.naming import named_in
from dsh_notebook.sandbox.confinement import probe
from dsh_notebook.sandbox.packages import has_calamine
from dsh_notebook.sandbox.staging import StageArea
from dsh_notebook.sandbox.types import ACCESS_LEVELS, Access, Result
from dsh_notebook.storage import home
from dsh_notebook.text import sections, short_list
from dsh_notebook.tools.host import Limits, ToolHost
from dsh_notebook.tools.skills import find_skills

LEVELS: dict[str, Access] = {
    **{level: level for level in ACCESS_LEVELS},
    "read-only": "read-shell",
    "workspace-write": "write",
    "danger-full-access": "full",
}
MOST_PREVIEWS = 3


class Outcome(Struct, frozen=True):
    """The result of one message."""

    text: str
    problem: str  # why it did not finish, or why its changes wait; else empty
    changed: tuple[str, ...]
    plan: str  # the text of a plan that the model proposed
    model: str
    usage: Usage  # of the main model
    executor_usage: Usage
    kept_out: int  # tokens of the executors' work, which the main conversation does not carry


@dataclass
class Conversation:
    name: str = "chat"
    folder: str | Path = "."
    model: str = ""
    access: str = "write"
    inputs: Sequence[str] = ()  # by default, the whole folder
    preset: str = "chat"
    yes: bool = False  # change the user's files without asking
    unconfined: bool = False
    patches: Sequence[Path] = ()
    callbacks: TurnCallbacks = field(default_factory=TurnCallbacks)

    def __post_init__(self) -> None:
        self._folder = Path(self.folder).resolve()
        self.log = sessions.conversation_log(self._folder, self.name)

    def send(self, message: str) -> Outcome:
        """Say something to the main model."""
        return self._take_turn(message, Turn.chat)

    def delegate(self, task: str) -> Outcome:
        """Hand a task straight to an executor. The main model hears nothing of it."""
        return self._take_turn(task, Turn.execute)

    def start_afresh(self) -> None:
        """Archive the conversation so far under a name with a time stamp."""
        with self._locked():
            stamp = f"{self.name[:40]}-{time.time_ns() // 1_000_000}"
            for path in sessions.with_executors(self.log):
                path.rename(path.with_name(stamp + path.name.removeprefix(self.name)))

    def undo(self, force: bool = False) -> str:
        """Revert the last turn that changed files. `force` reverts your later edits of them too."""
        with self._locked():
            text = undo_turn(self._folder, self.name, force)
            self._tell_model(f"[The user has reverted your changes. {text}]")
        return text

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with plain_errors():
            self.log.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            try:
                lock = filelock.FileLock(self.log.with_suffix(".lock")).acquire(timeout=0)
            except filelock.Timeout:
                raise DshError(
                    f"The conversation `{self.name}` is busy in another kernel. "
                    "Wait for it, or use another with --session."
                ) from None
            with lock:
                yield

    def _take_turn(self, message: str, work: Callable[[Turn, str], Ending]) -> Outcome:
        runtime = load_runtime(self.patches)
        config, sandbox = runtime.config, runtime.plugins.require("sandbox")
        access, preset, model = self._access(), self._preset(config), runtime.find_model(self.model)
        if not 0 < estimate_tokens(message.strip()) <= token_limit(model):
            raise BadInput(
                f"Write a message of at most {token_limit(model):,} tokens. "
                "A longer text can go in a file."
            )
        _, skill_warnings = find_skills(config.section("skills", Skills), home())
        for warning in (*config.warnings, *skill_warnings):
            self.callbacks.say(f"Warning: {warning}")

        def interruptible(*arguments: object, **options: Any) -> Result:
            result: Result = sandbox(*arguments, **options)
            if result.cancelled:  # the interrupt that ended the code ends the turn too
                options["cancel"].set()
            return result

        limits = Limits.of_turn(self._folder, config, threading.Event(), interruptible)
        with self._locked(), StageArea(self._folder, f"conversation {self.name}") as area:
            space = Workspace(self._folder, area, self.inputs, self.name)
            tool_host = ToolHost(space.stage, access, limits, self.callbacks.stream)
            draft = partial(
                draft_plan,
                folder=self._folder,
                patches=self.patches,
                model=self.model,
                files=space.inputs,
                on_text=self.callbacks.stream,
            )
            turn = Turn(
                config, self.patches, model, preset, self.log, tool_host, self.callbacks, draft
            )
            changed: list[str] = []
            try:
                ending = work(turn, sections(message.strip(), self._previews(message, space, turn)))
                if limits.cancel.is_set():
                    raise KeyboardInterrupt
                changed, problem = self._review_and_commit(space, turn, ending)
            finally:
                dropped = [name for name in space.touched() if name not in changed]
                if dropped and work is Turn.chat:
                    self._tell_model(f"[Your changes to {short_list(dropped, 20)} were not kept.]")
        return Outcome(
            ending.text,
            problem,
            tuple(changed),
            turn.plan,
            model.id,
            turn.usage,
            turn.executor_usage,
            turn.kept_out,
        )

    def _access(self) -> Access:
        if self.access not in LEVELS:
            raise BadInput(f"--access takes {', '.join(LEVELS)}; not `{self.access}`.")
        if LEVELS[self.access] != "read" and not (probe().enforced or self.unconfined):
            raise DshError(f"{probe().description} With --access read, no code is run.")
        return LEVELS[self.access]

    def _preset(self, config: Config) -> Preset:
        if self.preset.lower() not in (known := dict.fromkeys(["chat", *config.presets()])):
            raise BadInput(f"There is no preset `{self.preset}`. There is: {', '.join(known)}.")
        return config.preset(self.preset)

    def _previews(self, message: str, space: Workspace, turn: Turn) -> str:
        """Of the tables and documents that the message names. The user hears how they are read."""
        names = [name for name in named_in(message, space.inputs) if has_reader(name)]
        files = {name: space.stage.locate(name) for name in names[:MOST_PREVIEWS]}
        for name, path in files.items():
            try:
                warnings = read_warnings(name, path)
            except BadInput as error:
                warnings = [error.message]
            for warning in warnings:
                self.callbacks.say(f"Warning: {warning}")
        return previews(files, turn.model, has_calamine(turn.config.interpreters))

    def _review_and_commit(
        self, space: Workspace, turn: Turn, ending: Ending
    ) -> tuple[list[str], str]:
        """The files that were changed, and what went wrong."""
        if ending.reason != "completed":
            return [], f"The model did not finish, so your files are as they were. {ending.cause}"
        space.collect_changes()
        say, changed, problem = self.callbacks.say, [], ""
        if space.changed:
            names = short_list(space.changed, 20)
            outcome = "allowed-once" if self.yes else turn.approve(f"Change {names}?", space.diff())
            if self.yes or outcome == "unavailable":
                say(space.diff().rstrip())
            if outcome == "unavailable":
                problem = f"No one is here to ask, so {names} was not changed. --yes allows it."
            elif outcome != "allowed-once":
                say("Not approved, so your files are as they were.")
            elif committed := space.commit():
                changed = list(committed)
                backups = f" Backups are in {BACKUPS}." if any(committed.values()) else ""
                say(f"Changed {short_list(changed, 20)}.{backups}")
        for name, why in list(space.left.items())[:20]:
            say(f"Left {name} alone: {why}.")
        return changed, problem

    def _tell_model(self, note: str) -> None:
        if self.log.exists():
            SessionLog(self.log).append("user/message", message=Message("user", note))
