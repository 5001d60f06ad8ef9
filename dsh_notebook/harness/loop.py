"""The agent loop: ask the model, run its calls, and ask `finish` how to go on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import msgspec
from msgspec import Struct

from dsh_notebook.harness.fences import fenced_call
from dsh_notebook.harness.log import SessionLog, request_from
from dsh_notebook.harness.plugins import Registry
from dsh_notebook.harness.tool import ToolError, ToolResult
from dsh_notebook.models.client import complete
from dsh_notebook.models.tokens import estimate_tokens
from dsh_notebook.models.types import Message, Model, Reply, Request, ToolCall
from dsh_notebook.sandbox.types import Access
from dsh_notebook.text import clip


class Round(Struct, frozen=True):
    """What one request and its calls came to."""

    text: str
    calls: tuple[ToolCall, ...]
    failed: bool  # a call did
    cut_off: bool


class Advice(Struct, frozen=True, kw_only=True):
    """How the next round is to go."""

    message: str = ""
    max_tokens: int
    temperature: float | None = None
    stop: tuple[str, ...] = ()
    fences: bool = False  # whether a fenced block in the reply is carried out


class Ending(Struct, frozen=True):
    reason: Literal["completed", "aborted", "blocked", "error"]
    text: str = ""  # the model's last words
    cause: str = ""


class Blocked(Exception):
    """Raised by a hook to end the turn."""


@dataclass
class Agent:
    model: Model
    system: str
    access: Access | None  # None: no tools at all
    unlisted: tuple[str, ...]  # tools that it may call, but that are not worth their tokens
    document: str  # the file that a fenced block of prose is written to
    registry: Registry
    log: SessionLog
    on_delta: Callable[[str], None]

    def turn(
        self, advice: Advice, finish: Callable[[Round], Advice | None], max_rounds: int
    ) -> Ending:
        self.log.append("turn/start")
        ending = Ending("blocked", cause=f"It did not finish within {max_rounds} rounds.")
        try:
            for _ in range(max_rounds):
                done = self._round(advice)
                following = finish(done)
                if following is None:
                    ending = Ending("completed", done.text)
                    break
                advice = following
        except Blocked as blocked:
            ending = Ending("blocked", cause=str(blocked))
        except Exception as error:
            ending = Ending("error", cause=str(error))
            raise
        finally:
            self.log.append("turn/end", reason=ending.reason, cause=ending.cause)
        return ending

    def _round(self, advice: Advice) -> Round:
        self.log.append("step/start")
        if advice.message:
            text = self.registry.waterfall("agent/pre-step", advice.message, str)
            self.log.append("user/message", message=Message("user", text))
        self._log_header(advice)
        reply: Reply = self.registry.waterfall(
            "llm/stream",
            request_from(self.log.events),
            lambda request: complete(self.model, request, self.on_delta),
        )
        self.log.append("assistant/message", message=reply.message, usage=reply.usage)

        calls = reply.message.calls
        fenced = None
        if not calls and advice.fences:
            call_id = f"fence-{len(self.log.events)}"
            fenced = fenced_call(reply.message.content, call_id, self.document)
            calls = (fenced,) if fenced else ()
        results = [self._call(call, fenced is not None) for call in calls]
        self.log.append("step/end")
        failed = any(result.failed for result in results)
        return Round(reply.message.content, calls, failed, reply.cut_off)

    def _log_header(self, advice: Advice) -> None:
        offered = self._allowed() if self.model.tools else []
        request = Request(
            system=self.system,
            tools=tuple(self.registry.tools[n].schema for n in offered if n not in self.unlisted),
            max_tokens=advice.max_tokens,
            temperature=advice.temperature,
            stop=advice.stop,
        )
        header = {"model": self.model.id, "request": msgspec.to_builtins(request)}
        earlier = (e.data for e in reversed(self.log.events) if e.type == "request/header")
        if header != next(earlier, None):
            self.log.append("request/header", **header)

    def _allowed(self) -> list[str]:
        tools = self.registry.tools.items()
        return [name for name, tool in tools if self.access and tool.allowed_at(self.access)]

    def _call(self, call: ToolCall, fenced: bool) -> ToolResult:
        self.log.append("tool/call", call=call, fenced=fenced)
        hooks = self.registry.waterfall
        try:
            if refusal := self._refusal(call) or hooks("tools/pre-execute", call, lambda _: ""):
                raise ToolError(refusal)
            tool = self.registry.tools[call.name]
            # The hook's value is not passed on: the call that was logged is the one that runs.
            result = ToolResult(hooks("tools/execute", call, lambda _: tool(call.arguments)))
        except ToolError as error:
            result = ToolResult(str(error), failed=True)
        except Exception as error:
            result = ToolResult(f"{type(error).__name__}: {error}", failed=True)
        ran = result
        result = hooks("tools/post-execute", (call, ran), lambda _: ran)

        text = self._fit(result.text) or "(no output)"
        if fenced:
            message = Message("user", text)
        else:
            message = Message("tool", text, call_id=call.id, tool=call.name)
        self.log.append("tool/result", message=message, failed=result.failed)
        return result

    def _refusal(self, call: ToolCall) -> str:
        allowed = self._allowed()
        if call.name in allowed:
            return call.problem
        known = self.registry.tools.get(call.name)
        why = f"needs `{known.least_access}` access" if known else "does not exist"
        return f"The tool `{call.name}` {why}. You may use: {', '.join(allowed) or 'no tools'}."

    def _fit(self, text: str) -> str:
        """One result may take an eighth of the window."""
        room = min(self.model.window // 8, 12_000)
        return clip(text, len(text) * room // max(estimate_tokens(text), 1))
