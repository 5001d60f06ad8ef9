"""The agent loop: ask the model, run its calls, and get the next request from `feedback`."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from dsh_notebook.harness.fences import fenced_call
from dsh_notebook.harness.log import SessionLog, request_from
from dsh_notebook.harness.plugins import Context, Registry, Row
from dsh_notebook.harness.settings import Preset
from dsh_notebook.harness.tool import Ask, ToolError, ToolResult, fit
from dsh_notebook.models.client import complete
from dsh_notebook.models.types import Message, Model, Reply, Request, ToolCall
from dsh_notebook.sandbox.channel import Channel
from dsh_notebook.sandbox.types import Access
from dsh_notebook.storage import home


class Round(Struct, frozen=True):
    """The result of one request and its tool calls."""

    text: str
    calls: tuple[ToolCall, ...]
    failed: bool  # whether any call failed
    cut_off: bool


class NextRequest(Struct, frozen=True, kw_only=True):
    """The message and settings for the next round."""

    message: str = ""
    max_tokens: int
    temperature: float | None = None
    fences: bool = False  # whether a fenced block in the reply is run


class Ending(Struct, frozen=True):
    reason: Literal["completed", "aborted", "blocked", "error", "max-tokens"]
    text: str = ""  # the model's last reply
    cause: str = ""


class Blocked(Exception):
    """Raised by a hook to end the turn."""


class SessionSpec(Struct, frozen=True, kw_only=True):
    model: Model
    rows: tuple[Row, ...]
    log: str  # a log that exists is resumed
    system: str
    example: tuple[Message, ...] = ()  # turns that precede the conversation
    opening: NextRequest
    max_rounds: int
    access: Access | None = None  # None: no tools at all
    unlisted_tools: tuple[str, ...] = ()  # callable, but left out of requests to save tokens
    answer_file: str = ""  # the file that a reply of prose is saved as
    role: str = "worker"  # or reviewer, plan, chat, executor
    preset: Preset = Preset()
    parent_preset: Preset = Preset()  # it gets no tool that its parent session lacks
    forward_events: bool = False  # to the host's `event` handler
    home: str = field(default_factory=lambda: str(home()))

    def allows(self, tool: str) -> bool:
        return self.preset.allows(tool) and self.parent_preset.allows(tool)


class Host:
    """The `host` service: how a session calls the kernel or command that started it."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def ask(self, method: str, **arguments: object) -> Any:
        try:
            self._channel.send(["ask", method, arguments])
            return self._channel.receive()
        except EOFError:  # the kernel is gone, which must not be logged as a tool's result
            raise SystemExit(1) from None

    def notify(self, method: str, **arguments: object) -> None:
        self._channel.send(["notify", method, arguments])

    def call(self, method: str, **arguments: object) -> str:
        """For a tool that the host implements. Its handler returns success and the result text."""
        ok, text = self.ask(method, **arguments)
        if not ok:
            raise ToolError(text)
        return str(text)


@dataclass
class Agent:
    spec: SessionSpec
    registry: Registry
    log: SessionLog
    host: Host

    def turn(self, request: NextRequest, feedback: Callable[[Round], NextRequest | None]) -> Ending:
        self.log.append("turn/start")
        limit, last_text = self.spec.max_rounds, ""
        ending = Ending("aborted")
        try:
            for _ in range(limit):
                last = self._round(request)
                last_text = last.text or last_text
                if (next_request := feedback(last)) is None:
                    ending = Ending("completed", last.text)
                    break
                request = next_request
            else:
                raise Blocked(f"It did not finish within {limit} rounds.")
        except Blocked as blocked:
            ending = Ending("blocked", last_text, str(blocked))
        except Exception as error:
            ending = Ending("error", cause=str(error))
            raise
        finally:
            self.log.end_turn(ending.reason, ending.cause)
        return ending

    def _round(self, request: NextRequest) -> Round:
        hooks = self.registry.waterfall
        text = request.message and hooks("agent/pre-step", request.message, str)
        self.log.append("step/start")
        if text:
            self.log.append("user/message", message=Message("user", text))
        self._log_header(request)
        reply = hooks("agent/request", self, lambda _: self.ask(request_from(self.log.events)))
        self.log.append("assistant/message", **msgspec.structs.asdict(reply))

        calls = reply.message.calls
        fenced = None
        if not calls and request.fences:
            call_id = f"fence-{len(self.log.events)}"
            fenced = fenced_call(
                reply.message.content, call_id, self.spec.answer_file, reply.cut_off
            )
            calls = (fenced,) if fenced else ()
        results = [self._call(call, fenced is not None) for call in calls]
        self.log.append("step/end")
        failed = any(result.failed for result in results)
        return Round(reply.message.content, calls, failed, reply.cut_off)

    def ask(self, request: Request) -> Reply:
        """Each try is logged before it is sent, as its difference from what the log implies."""

        def record(sent: Request) -> None:
            derived = request_from(self.log.events)
            fields = msgspec.structs.asdict(sent).items()
            changes = {name: value for name, value in fields if value != getattr(derived, name)}
            self.log.append("request/sent", changes=changes)

        def show(text: str) -> None:
            self.host.notify("show", text=text)

        def send(sent: Request) -> Reply:
            return complete(self.spec.model, sent, show, record, self.registry.providers)

        return self.registry.waterfall("llm/stream", request, send)

    def _log_header(self, settings: NextRequest) -> None:
        spec, tools = self.spec, self.registry.tools
        offered = self._allowed() if spec.model.tools else []
        system = "\n\n".join(filter(None, [spec.preset.persona, spec.system]))
        request = Request(
            system=self.registry.waterfall("system-prompt/assemble", system, str),
            messages=spec.example,
            tools=tuple(tools[name].schema for name in offered if name not in spec.unlisted_tools),
            max_tokens=settings.max_tokens,
            temperature=settings.temperature,
        )
        header = msgspec.to_builtins({"model": spec.model, "request": request})
        earlier = (e.data for e in reversed(self.log.events) if e.type == "request/header")
        if msgspec.json.encode(header) != msgspec.json.encode(next(earlier, None)):
            self.log.append("request/header", **header)

    def _allowed(self) -> list[str]:
        access, allows = self.spec.access, self.spec.allows
        tools = self.registry.tools.items()
        return [n for n, tool in tools if access and tool.allowed_at(access) and allows(n)]

    def _call(self, call: ToolCall, fenced: bool) -> ToolResult:
        self.log.append("tool/call", call=call, fenced=fenced)
        hooks = self.registry.waterfall
        try:
            if refusal := self._refusal(call):
                raise ToolError(refusal)
            tool = self.registry.tools[call.name]
            # The hook's value is not passed on: the call that was logged is the one that runs.
            raw = ToolResult(hooks("tools/execute", call, lambda _: tool(call.arguments)))
        except Blocked:
            raise
        except ToolError as error:
            raw = ToolResult(str(error), failed=True)
        except Exception as error:
            raw = ToolResult(f"{type(error).__name__}: {error}", failed=True)
        result: ToolResult = hooks("tools/post-execute", (call, raw), itemgetter(1))

        text = fit(result.text, self.spec.model.window) or "(no output)"
        if fenced:
            message = Message("user", text)
        else:
            message = Message("tool", text, call_id=call.id, tool=call.name)
        self.log.append("tool/result", message=message, failed=result.failed)
        return result

    def _refusal(self, call: ToolCall) -> str:
        allowed = self._allowed()
        if call.name not in allowed:
            known = self.registry.tools.get(call.name)
            why = f"needs `{known.least_access}` access" if known else "does not exist"
            why = why if self.spec.allows(call.name) else "is not allowed here"
            return f"The tool `{call.name}` {why}. You may use: {', '.join(allowed) or 'no tools'}."
        verdict: str | Ask = call.problem or self.registry.waterfall(
            "tools/pre-execute", call, lambda _: ""
        )
        if not isinstance(verdict, Ask):
            return verdict
        self.log.append("approval/asked", call_id=call.id, reason=verdict.reason)
        outcome = "unavailable"
        if self.spec.role == "chat":  # steps and executors cannot ask
            outcome = self.host.ask("approve", reason=verdict.reason, call=call)
        self.log.append("approval/decided", call_id=call.id, outcome=outcome)
        return "" if outcome == "allowed-once" else f"Not approved ({outcome}). {verdict.reason}"


def apply(ctx: Context, config: dict[str, Any]) -> None:
    ctx.provide("loop", Agent)
