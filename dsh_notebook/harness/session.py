"""One agent conversation in a process of its own, and both ends of its channel."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from dsh_notebook.errors import DshError
from dsh_notebook.harness.config import BUILT_IN
from dsh_notebook.harness.log import Event, SessionLog
from dsh_notebook.harness.loop import Advice, Agent, Ending, Round
from dsh_notebook.harness.plugins import PluginError, Registry, Row
from dsh_notebook.models import types as model_types
from dsh_notebook.models.types import Model, ModelError
from dsh_notebook.sandbox.channel import Channel
from dsh_notebook.sandbox.sessions import start_session
from dsh_notebook.sandbox.types import Access

PRELOAD = ("dsh_notebook.harness.warm", *(row.name for row in BUILT_IN))
POLL_S = 0.05


class SessionSpec(Struct, frozen=True, kw_only=True):
    model: Model
    rows: tuple[Row, ...]
    log: str
    system: str
    opening: Advice
    max_rounds: int
    access: Access | None = None
    unlisted: tuple[str, ...] = ()
    document: str = ""


class Host:
    """The `host` service: how a session reaches the process that started it."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def ask(self, method: str, **arguments: object) -> Any:
        self._channel.send(["ask", method, arguments])
        return self._channel.receive()

    def tell(self, method: str, **arguments: object) -> None:
        self._channel.send(["tell", method, arguments])


def run_session(
    spec: SessionSpec, handlers: Mapping[str, Callable[..., object]], over: Callable[[], bool]
) -> Ending:
    """Answer a new session until it ends or is `over`. Its model errors are raised here."""
    with start_session(f"{__name__}:serve", PRELOAD) as session:
        try:
            session.channel.send(spec)
            while not over():
                try:
                    kind, method, arguments = session.channel.receive(POLL_S)
                except TimeoutError:
                    continue
                if method == "end":
                    return msgspec.convert(arguments["ending"], Ending)
                if method == "raise":
                    raise getattr(model_types, arguments["kind"], DshError)(arguments["message"])
                answer = handlers[method](**arguments)
                if kind == "ask" and not over():
                    session.channel.send(answer)
        except (EOFError, ConnectionError):
            return Ending("error", cause="The session's process ended unexpectedly.")
    return Ending("aborted")


def serve(channel: Channel) -> None:
    """The session process."""
    spec = msgspec.convert(channel.receive(), SessionSpec)
    host = Host(channel)
    registry = Registry({"host": host})

    def on_event(event: Event) -> None:
        if event.type == "assistant/message":
            host.tell("spent", **event.data["usage"])
        registry.emit("session/event", event)

    def finish(done: Round) -> Advice | None:
        advice = host.ask("finish", done=done)
        return None if advice is None else msgspec.convert(advice, Advice)

    try:
        unload = registry.load(spec.rows)
        try:
            agent = Agent(
                spec.model,
                spec.system,
                spec.access,
                spec.unlisted,
                spec.document,
                registry,
                SessionLog(Path(spec.log), on_event),
                lambda text: host.tell("show", text=text),
            )
            ending = agent.turn(spec.opening, finish, spec.max_rounds)
        finally:
            unload()
        host.tell("end", ending=ending)
    except (ModelError, PluginError) as error:
        host.tell("raise", kind=type(error).__name__, message=str(error))
    except Exception as error:
        host.tell("raise", kind="", message=f"A session failed: {type(error).__name__}: {error}")
