"""The agent loop: ask the model, run its calls, and ask `finish` how to go on."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec import Struct

from dsh_notebook.harness.fences import fenced_call
from dsh_notebook.harness.log import SessionLog, request_from
from dsh_notebook.harness.plugins import Context, Registry
from dsh_notebook.harness.tool import Ask, ToolError, ToolResult, fit
from dsh_notebook.models.client import complete
from dsh_notebook.models.types import Message, Reply, Request, ToolCall

if TYPE_CHECKING:
    from dsh_notebook.harness.session import Host, SessionSpec


class Round(Struct, frozen=True):
    """What one request and its calls came to."""

    text: str
    calls: tuple[ToolCall, ...]
    failed: bool  # a call did
    cut_off: bool


class NextRequest(Struct, frozen=True, kw_only=True):
    """How the next round is to go."""

    message: str = ""
    max_tokens: int
    temperature: float | None = None
    fences: bool = False  # whether a fenced block in the reply is carried out


class Ending(Struct, frozen=True):
    reason: Literal["completed", "aborted", "blocked", "error", "max-tokens"]
    text: str = ""  # the model's last words
    cause: str = ""


class Blocked(Exception):
    """Raised by a hook to end the turn."""


@dataclass
class Agent:
    spec: "SessionSpec"
    registry: Registry
    log: SessionLog
    host: "Host"

    def turn(self, advice: NextRequest, finish: Callable[[Round], NextRequest | None]) -> Ending:
        self.log.append("turn/start")
        limit, words = self.spec.max_rounds, ""
        ending = Ending("aborted")
        try:
            for _ in range(limit):
                done = self._round(advice)
                words = done.text or words
                following = finish(done)
                if following is None:
                    ending = Ending("completed", done.text)
                    break
                advice = following
            else:
                raise Blocked(f"It did not finish within {limit} rounds.")
        except Blocked as blocked:
            ending = Ending("blocked", words, str(blocked))
        except Exception as error:
            ending = Ending("error", cause=str(error))
            raise
        finally:
            self.log.end_turn(ending.reason, ending.cause)
        return ending

    def _round(self, advice: NextRequest) -> Round:
        hooks = self.registry.waterfall
        text = advice.message and hooks("agent/pre-step", advice.message, str)
        self.log.append("step/start")
        if text:
            self.log.append("user/message", message=Message("user", text))
        self._log_header(advice)
        reply = hooks("agent/request", self, lambda _: self.ask(request_from(self.log.events)))
        self.log.append("assistant/message", **msgspec.structs.asdict(reply))

        calls = reply.message.calls
        fenced = None
        if not calls and advice.fences:
            call_id = f"fence-{len(self.log.events)}"
            fenced = fenced_call(reply.message.content, call_id, self.spec.document, reply.cut_off)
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
            self.host.tell("show", text=text)

        def send(sent: Request) -> Reply:
            return complete(self.spec.model, sent, show, record, self.registry.providers)

        return self.registry.waterfall("llm/stream", request, send)

    def _log_header(self, advice: NextRequest) -> None:
        spec, tools = self.spec, self.registry.tools
        offered = self._allowed() if spec.model.tools else []
        system = "\n\n".join(filter(None, [spec.preset.persona, spec.system]))
        request = Request(
            system=self.registry.waterfall("system-prompt/assemble", system, str),
            messages=spec.example,
            tools=tuple(tools[name].schema for name in offered if name not in spec.unlisted),
            max_tokens=advice.max_tokens,
            temperature=advice.temperature,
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
            ran = ToolResult(hooks("tools/execute", call, lambda _: tool(call.arguments)))
        except Blocked:
            raise
        except ToolError as error:
            ran = ToolResult(str(error), failed=True)
        except Exception as error:
            ran = ToolResult(f"{type(error).__name__}: {error}", failed=True)
        result: ToolResult = hooks("tools/post-execute", (call, ran), itemgetter(1))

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
