"""Starting the sessions of a job, each with a log of its own."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from dsh_notebook.executor.job import Cancelled, Failure, JobMonitor
from dsh_notebook.filenames import from_os
from dsh_notebook.harness.config import Config
from dsh_notebook.harness.loop import Ending, NextRequest, Round
from dsh_notebook.harness.session import SessionSpec, run_session
from dsh_notebook.models.types import Message, Model
from dsh_notebook.tools.host import ToolHost

PRESETS = {"work": "worker", "review": "reviewer", "draft": "plan"}


@dataclass
class SessionRunner:
    config: Config
    logs: Path
    monitor: JobMonitor
    over: Callable[[], bool]

    def session(
        self,
        role: str,
        model: Model,
        system: str,
        opening: NextRequest,
        *,
        example: tuple[Message, ...] = (),
        finish: Callable[[Round], NextRequest | None] | None = None,
        tool_host: ToolHost | None = None,
        handlers: Mapping[str, Callable[..., object]] = {},
        unlisted: tuple[str, ...] = (),
        document: str = "",
    ) -> Ending:
        def until_no_calls(done: Round) -> NextRequest | None:
            acted = tool_host and done.calls
            return msgspec.structs.replace(opening, message="") if acted else None

        spec = SessionSpec(
            model=model,
            rows=self.config.rows,
            log=from_os(self.logs / f"{time.time_ns() // 1000}-{role}-{os.urandom(2).hex()}.jsonl"),
            system=system,
            example=example,
            opening=opening,
            max_rounds=self.config.runner.max_rounds,
            access=tool_host.access if tool_host else None,
            unlisted=unlisted,
            document=document,
            role=PRESETS.get(role, role),
            preset=self.config.preset(PRESETS.get(role, role)),
        )
        answers: dict[str, Callable[..., object]] = {
            "show": self.monitor.show,
            "spent": self.monitor.spent,
            "used": lambda digests: self.monitor.used.update(digests),
            "finish": finish or until_no_calls,
        }
        if tool_host:
            answers |= {"run": tool_host.run, "file": tool_host.file}
        ending = run_session(spec, {**answers, **handlers}, self.over)
        if self.monitor.cancel.is_set():
            raise Cancelled
        return ending

    def ask(self, role: str, model: Model, system: str, message: str, max_tokens: int) -> Round:
        """One question to a session that has no tools."""
        rounds: list[Round] = []
        opening = NextRequest(message=message, max_tokens=max_tokens)
        ending = self.session(role, model, system, opening, finish=lambda done: rounds.append(done))
        if ending.reason != "completed":
            raise Failure(ending.cause or "The time limit was reached.")
        return rounds[-1]
