"""The session log. Every request is derived from it, so what a model saw is on record."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from dsh_notebook.errors import DshError
from dsh_notebook.models.types import Message, Request

VERSION = 1


class Header(Struct, tag="session", rename="camel"):
    version: int
    id: str
    created_at: int


class Event(Struct, frozen=True):
    type: str
    seq: int
    time: int  # in milliseconds since 1970
    data: dict[str, Any]


class SessionLog:
    def __init__(self, path: Path, on_event: Callable[[Event], None]) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.events: list[Event] = []
        self._on_event = on_event
        self._file = path.open("xb")
        self._write(Header(VERSION, path.stem, _now()))

    def append(self, kind: str, **data: object) -> None:
        event = Event(kind, len(self.events), _now(), msgspec.to_builtins(data))
        self._write(event)
        self.events.append(event)
        self._on_event(event)

    def _write(self, entry: Struct) -> None:
        self._file.write(msgspec.json.encode(entry) + b"\n")
        self._file.flush()


def _now() -> int:
    return time.time_ns() // 1_000_000


def read_events(path: Path) -> list[Event]:
    """A log's events, less a last line that was cut off."""
    lines = path.read_bytes().split(b"\n")[:-1]
    try:
        if lines and msgspec.json.decode(lines[0], type=Header).version > VERSION:
            raise DshError(f"{path} was written by a newer dsh-notebook. Upgrade to read it.")
        return [msgspec.json.decode(line, type=Event) for line in lines[1:]]
    except msgspec.DecodeError as error:
        raise DshError(f"The session log {path} is damaged: {error}.") from error


def request_from(events: Iterable[Event]) -> Request:
    """The request that follows these events."""
    header: dict[str, Any] = {}
    messages: list[Message] = []
    for event in events:
        if event.type == "request/header":
            header = event.data["request"]
        elif event.type in ("user/message", "assistant/message", "tool/result"):
            message = msgspec.convert(event.data["message"], Message)
            # Many chat templates insist that the roles alternate.
            if message.role == "user" and messages and messages[-1].role == "user":
                message = Message("user", f"{messages.pop().content}\n\n{message.content}")
            messages.append(message)
    return msgspec.structs.replace(msgspec.convert(header, Request), messages=tuple(messages))


def transcript(events: Iterable[Event]) -> str:
    """A session as text for people."""
    parts = []
    system = None
    for event in events:
        if event.type == "request/header" and event.data["request"]["system"] != system:
            system = event.data["request"]["system"]
            parts.append(f"[system]\n{system}")
        elif event.type == "tool/call":
            call = event.data["call"]
            arguments = [f"{name}: {value}" for name, value in call["arguments"].items()]
            shown = [] if event.data["fenced"] else arguments
            parts.append("\n".join([f"[call {call['name']}]", *shown]))
        elif content := event.data.get("message", {}).get("content"):
            parts.append(
                f"[{event.type.removesuffix('/message').removeprefix('tool/')}]\n{content}"
            )
        elif event.type == "turn/end":
            parts.append(f"[{event.data['reason']}] {event.data['cause']}".rstrip())
    return "\n\n".join(parts)
