"""Starts every model session: for steps, reviews, notes, splits, the planner and the agent."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from dsh_notebook.executor.job import Cancelled, Failure, JobMonitor
from dsh_notebook.executor.read_tool import file_tool
from dsh_notebook.filenames import from_os
from dsh_notebook.harness.config import Config
from dsh_notebook.harness.loop import Ending, NextRequest, Round, SessionSpec
from dsh_notebook.harness.session import run_session
from dsh_notebook.harness.settings import Preset
from dsh_notebook.models.types import Message, Model, ToolsUnsupported
from dsh_notebook.tools.host import ToolHost

T = TypeVar("T")
LOG_NAMES = {"worker": "work", "reviewer": "review", "plan": "draft"}  # by default, the role


def reply_tokens(model: Model, config: Config) -> int:
    return model.max_tokens or config.runner.output_reserve or min(model.window // 8, 8_192)


def with_tools_fallback(work: Callable[[Model], T], model: Model, monitor: JobMonitor) -> T:
    """If the model's server refuses tool calls, start the work again without them."""
    if model.tools and model not in monitor.without_tools:
        try:
            return work(model)
        except ToolsUnsupported:
            monitor.without_tools.append(model)
    return work(replace(model, tools=False))


@dataclass
class SessionRunner:
    config: Config
    logs: Path  # the folder for new logs
    monitor: JobMonitor
    should_stop: Callable[[], bool]
    mask: Callable[[str], str] = str  # for all that the host sends to the model

    def run(
        self,
        role: str,
        model: Model,
        system: str,
        opening: NextRequest,
        feedback: Callable[[Round], NextRequest | None],
        *,
        tool_host: ToolHost | None = None,
        handlers: Mapping[str, Callable[..., object]] = {},
        example: tuple[Message, ...] = (),
        unlisted_tools: tuple[str, ...] = (),
        answer_file: str = "",
        log: Path | None = None,
        preset: Preset | None = None,
        parent_preset: Preset | None = None,
    ) -> Ending:
        """Run a session until `feedback` returns None. By default it gets a new log."""
        name = f"{time.time_ns() // 1000}-{LOG_NAMES.get(role, role)}-{os.urandom(2).hex()}.jsonl"
        spec = SessionSpec(
            model=model,
            rows=self.config.rows,
            log=from_os(log or self.logs / name),
            system=system,
            example=example,
            opening=self._masked(opening),
            max_rounds=self.config.runner.max_rounds,
            access=tool_host.access if tool_host else None,
            unlisted_tools=unlisted_tools,
            answer_file=answer_file,
            role=role,
            preset=preset or self.config.preset(role),
            parent_preset=parent_preset or Preset(),
            forward_events="event" in handlers,
        )
        defaults: dict[str, Callable[..., object]] = {
            "show": self.monitor.show,
            "usage": self.monitor.add_usage,
            "used": lambda digests: self.monitor.used.update(digests),
            "feedback": lambda last: (request := feedback(last)) and self._masked(request),
        }
        if tool_host:
            defaults |= {"run": tool_host.run, "file": partial(file_tool, tool_host)}
        return run_session(spec, {**defaults, **handlers}, self.should_stop)

    def _masked(self, request: NextRequest) -> NextRequest:
        return replace(request, message=self.mask(request.message))

    def ask(self, role: str, model: Model, system: str, message: str, max_tokens: int) -> Round:
        """One question to a session that has no tools."""
        rounds: list[Round] = []
        opening = NextRequest(message=message, max_tokens=max_tokens)
        ending = self.run(role, model, system, opening, lambda last: rounds.append(last))
        if self.monitor.cancel.is_set():
            raise Cancelled
        if ending.reason != "completed":
            raise Failure(ending.cause or "The time limit was reached.")
        return rounds[-1]
