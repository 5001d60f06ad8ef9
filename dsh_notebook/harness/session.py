"""One agent conversation in a process of its own, and both ends of its channel."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from dsh_notebook.errors import DshError
from dsh_notebook.harness.bundle import BUILT_IN
from dsh_notebook.harness.log import Event
from dsh_notebook.harness.loop import Ending, Host, NextRequest, Round, SessionSpec
from dsh_notebook.harness.plugins import Registry
from dsh_notebook.models import types as model_types
from dsh_notebook.sandbox.channel import Channel
from dsh_notebook.sandbox.sessions import SessionProcess

PRELOAD = ("dsh_notebook.harness.warm", *(row.name for row in BUILT_IN if not row.roles))
POLL_S = 0.05


def run_session(
    spec: SessionSpec,
    handlers: Mapping[str, Callable[..., object]],
    should_stop: Callable[[], bool],
) -> Ending:
    """Start a session and handle its messages until it ends. Its model errors are raised here."""
    with SessionProcess(f"{__name__}:serve", PRELOAD) as session, ExitStack() as adopted:
        handlers = {"adopt": lambda pid: _adopt(pid, adopted), **handlers}
        ended = False
        try:
            session.channel.send(spec)
            while not should_stop():
                try:
                    kind, method, arguments = session.channel.receive(POLL_S)
                except TimeoutError:
                    continue
                if ended := method == "end":
                    return msgspec.convert(arguments["ending"], Ending)
                if method == "raise":
                    raise getattr(model_types, arguments["kind"], DshError)(arguments["message"])
                if method == "feedback":
                    arguments = {"last": msgspec.convert(arguments["last"], Round)}
                answer = handlers[method](**arguments)
                if kind == "ask" and not should_stop():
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
    """The entry point of the session process."""
    spec = msgspec.convert(channel.receive(), SessionSpec)
    host = Host(channel)
    registry = Registry({"host": host, "session": spec})
    try:
        unload = registry.load(row for row in spec.rows if spec.role in (row.roles or [spec.role]))
        try:
            ending = _run_turns(spec, registry, host)
        finally:
            unload()
        host.notify("used", digests=registry.usage.of_session())
        host.notify("end", ending=ending)
    except DshError as error:
        host.notify("raise", kind=type(error).__name__, message=str(error))
    except Exception as error:
        host.notify("raise", kind="", message=f"A session failed: {type(error).__name__}: {error}")


def _run_turns(spec: SessionSpec, registry: Registry, host: Host) -> Ending:
    def on_event(event: Event) -> None:
        if "usage" in event.data:
            host.notify("usage", **event.data["usage"])
        if spec.forward_events:
            host.notify("event", event=event)
        registry.emit("session/event", event)
        if event.type.startswith(("turn/", "step/")):
            registry.emit(event.type, event)

    def feedback(last: Round) -> NextRequest | None:
        request = host.ask("feedback", last=last)
        return None if request is None else msgspec.convert(request, NextRequest)

    log = registry.require("log")(Path(spec.log), on_event, agent_preset=spec.role)
    agent = registry.services["agent"] = registry.require("loop")(spec, registry, log, host)
    ending: Ending = agent.turn(spec.opening, feedback)
    while message := registry.waterfall("agent/turn-stopping", ending, lambda _: ""):
        ending = agent.turn(msgspec.structs.replace(spec.opening, message=message), feedback)
    return ending
