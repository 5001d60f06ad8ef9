"""One agent conversation in a process of its own, and both ends of its channel."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from dsh_notebook.errors import DshError
from dsh_notebook.harness.bundle import BUILT_IN
from dsh_notebook.harness.log import Event
from dsh_notebook.harness.loop import Ending, NextRequest, Round
from dsh_notebook.harness.options import Preset
from dsh_notebook.harness.plugins import Registry, Row
from dsh_notebook.models import types as model_types
from dsh_notebook.models.types import Message, Model
from dsh_notebook.sandbox.channel import Channel
from dsh_notebook.sandbox.sessions import SessionProcess
from dsh_notebook.sandbox.types import Access
from dsh_notebook.storage import home

PRELOAD = ("dsh_notebook.harness.warm", *(row.name for row in BUILT_IN if not row.roles))
POLL_S = 0.05


class SessionSpec(Struct, frozen=True, kw_only=True):
    model: Model
    rows: tuple[Row, ...]
    log: str  # a log that exists is resumed
    system: str
    example: tuple[Message, ...] = ()  # turns that stand before the conversation
    opening: NextRequest
    max_rounds: int
    access: Access | None = None  # None: no tools at all
    unlisted: tuple[str, ...] = ()  # tools that it may call, but that are not worth their tokens
    document: str = ""  # the file that a fenced block of prose is written to
    role: str = "worker"  # or reviewer, plan, chat, executor
    preset: Preset = Preset()
    parent_preset: Preset = Preset()  # it gets no tool that the session above it lacks
    followed: bool = False  # whether the host's `event` handler gets every event
    home: str = field(default_factory=lambda: str(home()))

    def allows(self, tool: str) -> bool:
        return self.preset.allows(tool) and self.parent_preset.allows(tool)


class Host:
    """The `host` service: how a session reaches the process that started it."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def ask(self, method: str, **arguments: object) -> Any:
        try:
            self._channel.send(["ask", method, arguments])
            return self._channel.receive()
        except EOFError:  # the kernel is gone, which must not be logged as a tool's result
            raise SystemExit(1) from None

    def tell(self, method: str, **arguments: object) -> None:
        self._channel.send(["tell", method, arguments])


def run_session(
    spec: SessionSpec, handlers: Mapping[str, Callable[..., object]], over: Callable[[], bool]
) -> Ending:
    """Answer a new session until it ends or is `over`. Its model errors are raised here."""
    with SessionProcess(f"{__name__}:serve", PRELOAD) as session, ExitStack() as adopted:
        own = {"used": lambda digests: None, "adopt": lambda pid: _adopt(pid, adopted)}
        handlers = {**own, **handlers}
        ended = False
        try:
            session.channel.send(spec)
            while not over():
                try:
                    kind, method, arguments = session.channel.receive(POLL_S)
                except TimeoutError:
                    continue
                if ended := method == "end":
                    return msgspec.convert(arguments["ending"], Ending)
                if method == "raise":
                    raise getattr(model_types, arguments["kind"], DshError)(arguments["message"])
                if method == "finish":
                    arguments = {"done": msgspec.convert(arguments["done"], Round)}
                answer = handlers[method](**arguments)
                if kind == "ask" and not over():
                    session.channel.send(answer)
        except (EOFError, ConnectionError):
            return Ending("error", cause="The session's process ended unexpectedly.")
        finally:
            if not ended:  # a server that is still starting has not been adopted yet
                _adopt(session.pid, adopted)
    return Ending("aborted")


def _adopt(pid: int, cleanup: ExitStack) -> None:
    """End a process and its descendants with the session, which may be killed before it can."""
    import psutil

    def end(process: psutil.Process) -> None:
        with suppress(psutil.Error):
            for each in [process, *process.children(recursive=True)]:
                with suppress(psutil.Error):
                    each.kill()

    with suppress(psutil.Error):
        cleanup.callback(end, psutil.Process(pid))


def serve(channel: Channel) -> None:
    """The session process."""
    spec = msgspec.convert(channel.receive(), SessionSpec)
    host = Host(channel)
    registry = Registry({"host": host, "session": spec})
    try:
        unload = registry.load(row for row in spec.rows if spec.role in (row.roles or [spec.role]))
        try:
            ending = _converse(spec, registry, host)
        finally:
            unload()
        host.tell("used", digests=registry.usage.of_session())
        host.tell("end", ending=ending)
    except DshError as error:
        host.tell("raise", kind=type(error).__name__, message=str(error))
    except Exception as error:
        host.tell("raise", kind="", message=f"A session failed: {type(error).__name__}: {error}")


def _converse(spec: SessionSpec, registry: Registry, host: Host) -> Ending:
    def on_event(event: Event) -> None:
        if "usage" in event.data:
            host.tell("spent", **event.data["usage"])
        if spec.followed:
            host.tell("event", event=event)
        registry.emit("session/event", event)
        if event.type.startswith(("turn/", "step/")):
            registry.emit(event.type, event)

    def finish(done: Round) -> NextRequest | None:
        advice = host.ask("finish", done=done)
        return None if advice is None else msgspec.convert(advice, NextRequest)

    log = registry.require("log")(Path(spec.log), on_event, agent_preset=spec.role)
    agent = registry.services["agent"] = registry.require("loop")(spec, registry, log, host)
    ending: Ending = agent.turn(spec.opening, finish)
    while message := registry.waterfall("agent/turn-stopping", ending, lambda _: ""):
        ending = agent.turn(msgspec.structs.replace(spec.opening, message=message), finish)
    return ending
