"""Turning session logs into a recording that `replay` answers from."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from dsh_notebook.errors import BadInput
from dsh_notebook.harness.log import read_events, sent_requests
from dsh_notebook.models import replay
from dsh_notebook.models.replay import Recorded, Recording, Traits
from dsh_notebook.models.types import Model, ModelUnavailable, Reply
from dsh_notebook.storage import save


def record(logs: Iterable[Path], target: Path) -> int:
    """Add the logs' replies to a recording, and count them. A later reply replaces an earlier."""
    try:
        earlier = replay.load(str(target)) if target.exists() else Recording(0, {}, {})
    except ModelUnavailable as error:
        raise BadInput(f"{error} Choose another file name.") from error
    models, old_replies, replies = dict(earlier.models), dict(earlier.old_replies), {}
    sessions = filter(None, map(read_events, logs))
    for events in sorted(sessions, key=lambda events: events[0].time):
        keys = {}
        for event, request in sent_requests(events):
            keys[event.seq] = replay.request_key(request)
            if old_replies:  # otherwise the old reply would still answer similar requests
                old_replies.pop(replay.old_request_key(request), None)
        key = ""
        for event in events:
            key = keys.get(event.seq, key)
            if event.type == "request/header" and keys:
                model = msgspec.convert(event.data["model"], Model)
                traits = Traits(model.window, model.tools, model.max_tokens)
                models[replay.recorded_name(model)] = traits
            elif key and event.type in ("assistant/message", "compaction/summary"):
                replies[key], key = _recorded(msgspec.convert(event.data, Reply)), ""
    if not replies:
        raise BadInput("No model has replied there yet, so there is nothing to record.")
    recording = Recording(replay.VERSION, models, earlier.replies | replies, old_replies)
    save(target, msgspec.json.format(msgspec.json.encode(recording), indent=1) + b"\n")
    return len(replies)


def _recorded(reply: Reply) -> Recorded:
    calls = tuple((c.name, None if c.problem else c.arguments) for c in reply.message.calls)
    tokens = reply.usage.prompt_tokens, reply.usage.completion_tokens
    return Recorded(reply.message.content, calls, reply.cut_off, tokens)
