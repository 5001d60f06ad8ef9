"""Sessions as text for people."""

from collections.abc import Iterable
from typing import Any

from dsh_notebook.harness.log import Event


def transcript(events: Iterable[Event]) -> str:
    parts = []
    system, turns = None, 0
    for event in events:
        if event.type == "request/header" and event.data["request"]["system"] != system:
            system = event.data["request"]["system"]
            parts.append(f"[system]\n{system}")
            example = event.data["request"].get("messages", ())
            parts += [f"[example {turn['role']}]\n{turn['content']}" for turn in example]
        elif event.type == "turn/start":
            turns += 1
            if turns > 1:
                parts.append(f"=== turn {turns} ===")
        elif event.type == "tool/call":
            call = event.data["call"]
            shown = "" if event.data["fenced"] else format_arguments(call["arguments"])
            parts.append(f"[call {call['name']}]\n{shown}".rstrip())
        elif event.type == "tool/repaired":
            repairs = "; ".join(event.data["repairs"])
            parts.append(f"[ran with repairs: {repairs}]\n{event.data['code']}".rstrip())
        elif event.type == "warning":
            parts.append(f"[warning] {event.data['text']}")
        elif event.type == "approval/decided":
            parts.append(f"[approval] {event.data['outcome']}")
        elif event.type == "turn/end":
            parts.append(f"[{event.data['reason']}] {event.data['cause']}".rstrip())
        elif event.type.endswith(("/message", "/result")) and "message" in event.data:
            who = event.type.removesuffix("/message").removeprefix("tool/")
            if content := event.data["message"]["content"]:
                parts.append(f"[{'compacted' if 'surfaceOp' in event.data else who}]\n{content}")
    return "\n\n".join(parts)


def format_arguments(arguments: dict[str, Any]) -> str:
    return "\n".join(f"{name}: {value}" for name, value in arguments.items())
