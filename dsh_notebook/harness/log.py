"""The session log. Every request is derived from it, so what a model saw is on record."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from dsh_notebook.errors import DshError
from dsh_notebook.harness.plugins import Context
from dsh_notebook.models.types import Message, Request

VERSION = 1
NOT_STARTED = "TOOL_NOT_STARTED: the session was cut off before this call ran."
OUTCOME_UNKNOWN = "TOOL_OUTCOME_UNKNOWN: the session was cut off while this call ran."


class Header(Struct, tag="session", rename="camel", omit_defaults=True):
    version: int
    id: str
    created_at: int
    agent_preset: str = ""
    parent_session: str = ""
    seed_length: int = 0
    delegation_depth: int = 0


class Event(Struct, frozen=True):
    type: str
    seq: int
    time: int  # in milliseconds since 1970
    data: dict[str, Any]


class SessionLog:
    """Opens a log to continue it, or starts one with the events of `seed`."""

    def __init__(
        self,
        path: Path,
        on_event: Callable[[Event], None] = lambda event: None,
        seed: Sequence[Event] = (),
        **header: Any,
    ) -> None:
        self.path = path
        self._on_event = on_event
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.events = read_events(path) if path.exists() else []
        with path.open("a+b") as file:
            file.seek(0)
            size = file.truncate(file.read().rfind(b"\n") + 1)
        if not size:
            self._write(Header(VERSION, path.stem, _now(), seed_length=len(seed), **header), *seed)
            self.events = list(seed)
        self.end_turn("interrupted")

    def append(self, kind: str, **data: object) -> None:
        event = Event(kind, len(self.events), _now(), msgspec.to_builtins(data))
        self._write(event)
        self.events.append(event)
        self._on_event(event)

    def end_turn(self, reason: str, cause: str = "") -> None:
        """Close the turn if one is open. Servers reject a history with an unanswered call."""
        marks = [event for event in self.events if event.type in ("turn/start", "turn/end")]
        if not marks or marks[-1].type == "turn/end":
            return
        waiting: dict[str, tuple[str, str]] = {}
        for event in self.events[marks[-1].seq :]:
            if event.type == "assistant/message":
                calls = event.data["message"].get("calls", ())
                waiting = {call["id"]: (call["name"], NOT_STARTED) for call in calls}
            elif event.type == "tool/call" and not event.data["fenced"]:
                waiting[event.data["call"]["id"]] = (event.data["call"]["name"], OUTCOME_UNKNOWN)
            elif event.type == "tool/result":
                waiting.pop(event.data["message"].get("call_id"), None)
        for call_id, (tool, text) in waiting.items():
            answer = Message("tool", text, call_id=call_id, tool=tool)
            self.append("tool/result", message=answer, failed=True)
        self.append("turn/end", reason=reason, cause=cause)

    def _write(self, *entries: Struct) -> None:
        with self.path.open("ab") as file:
            file.write(msgspec.json.Encoder().encode_lines(entries))


def apply(ctx: Context, config: dict[str, Any]) -> None:
    ctx.provide("log", SessionLog)


def _now() -> int:
    return time.time_ns() // 1_000_000


def read_events(path: Path) -> list[Event]:
    """A log's events, less a last line that was cut off."""
    lines = path.read_bytes().split(b"\n")[:-1]
    try:
        if lines and msgspec.json.decode(lines[0], type=Header).version > VERSION:
            raise DshError(f"{path} was written by a newer dsh-notebook. Upgrade to read it.")
        events = [msgspec.json.decode(line, type=Event) for line in lines[1:]]
        if any(event.seq != number for number, event in enumerate(events)):
            raise ValueError("events are missing")
    except ValueError as error:
        raise DshError(f"The session log {path} is damaged: {error}.") from error
    return events


class HistoryEntry(NamedTuple):
    """A message of the history, and the event that put it there."""

    seq: int
    type: str
    message: Message


def history(events: Sequence[Event]) -> list[HistoryEntry]:
    entries: list[HistoryEntry] = []
    turn_start = 0
    for event in events:
        if event.type in ("user/message", "assistant/message", "tool/result"):
            entry = HistoryEntry(
                event.seq, event.type, msgspec.convert(event.data["message"], Message)
            )
            if replaced := event.data.get("surfaceOp"):  # a summary of all up to `end`
                kept = [each for each in entries if each.seq > replaced["end"]]
                entries = [entry._replace(seq=replaced["start"]), *kept]
            else:
                entries.append(entry)
        elif event.type == "turn/start":
            turn_start = event.seq
        elif event.type == "turn/end":
            # A turn that got no reply will be asked again, and must not appear twice.
            answered = any(each.type != "user/message" for each in entries if each.seq > turn_start)
            entries = entries if answered else [each for each in entries if each.seq < turn_start]
    return entries


def request_from(events: Sequence[Event]) -> Request:
    """The request that follows these events."""
    header = next(e.data["request"] for e in reversed(events) if e.type == "request/header")
    request = msgspec.convert(header, Request)
    messages = list(request.messages)
    for _, _, message in history(events):
        # Many chat templates insist that the roles alternate.
        if message.role == "user" and messages and messages[-1].role == "user":
            message = Message("user", f"{messages.pop().content}\n\n{message.content}")
        messages.append(message)
    return msgspec.structs.replace(request, messages=tuple(messages))


def sent_requests(events: Sequence[Event]) -> Iterator[tuple[Event, Request]]:
    """Every request that was sent, each retry too, rebuilt from the log."""
    for event in events:
        if event.type == "request/sent":
            derived = msgspec.to_builtins(request_from(events[: event.seq]))
            yield event, msgspec.convert(derived | event.data["changes"], Request)
