"""Replaces the start of a long conversation with a summary. The log keeps all of it."""

from collections.abc import Callable

import msgspec

from dsh_notebook.harness.log import HistoryEntry, history, request_from
from dsh_notebook.harness.loop import Agent
from dsh_notebook.harness.plugins import Context
from dsh_notebook.harness.settings import Compaction
from dsh_notebook.harness.transcripts import format_arguments
from dsh_notebook.models.tokens import estimate_tokens, message_tokens, request_tokens
from dsh_notebook.models.types import ContextOverflow, Message, Reply, Request
from dsh_notebook.text import clip

Config = Compaction
SUMMARISER = (
    "You summarise a conversation for the assistant that goes on with it. Keep the user's "
    "wishes, decisions, file names, exact figures and what is left to do."
)
PRUNED_CHARACTERS = 2_000


def apply(ctx: Context, config: Compaction) -> None:
    def make_room(agent: Agent, following: Callable[[Agent], Reply]) -> Reply:
        limit = agent.spec.model.window * config.threshold_ratio
        if request_tokens(request_from(agent.log.events)) > limit:
            _compact(agent, config)
        try:
            return following(agent)
        except ContextOverflow:
            if not _compact(agent, config):
                raise
            return following(agent)

    ctx.on("agent/request", make_room)


def _compact(agent: Agent, config: Compaction) -> bool:
    window, events = agent.spec.model.window, agent.log.events
    old = _older(history(events), window * config.retain_ratio)
    if len(old) < 2:
        return False
    text = "\n\n".join(map(_format_entry, old))
    text = clip(text, int(len(text) * window * 0.7) // estimate_tokens(text))
    reply = agent.ask(
        Request(
            system=SUMMARISER,
            messages=(Message("user", f"{text}\n\nSummarise the conversation above."),),
            max_tokens=min(config.max_tokens, window // 8),
        )
    )
    agent.log.append("compaction/summary", **msgspec.structs.asdict(reply))

    summary = f"Summary of the conversation so far:\n{reply.message.content}"
    start = max(event.seq for event in events if event.type == "turn/start")
    task = next(event for event in events[start:] if event.type == "user/message")
    if task.seq <= old[-1].seq:  # the current task is kept verbatim
        summary += f"\n\nThe task in hand:\n{task.data['message']['content']}"
    if estimate_tokens(summary) >= sum(message_tokens(entry.message) for entry in old):
        return False
    span = {"op": "replace", "start": old[0].seq, "end": old[-1].seq}
    agent.log.append("user/message", message=Message("user", summary), surfaceOp=span)
    return True


def _older(entries: list[HistoryEntry], retained: float) -> list[HistoryEntry]:
    """All but the newest messages. A call and its results stay on one side."""
    cut, tokens = len(entries), 0
    for index in reversed(range(len(entries))):
        tokens += message_tokens(entries[index].message)
        if entries[index].type != "tool/result":
            if tokens > retained and cut < len(entries):
                break
            cut = index
    return entries[:cut]


def _format_entry(entry: HistoryEntry) -> str:
    message = entry.message
    if entry.type == "tool/result":
        return f"[result]\n{clip(message.content, PRUNED_CHARACTERS)}"
    calls = (f"[call {call.name}]\n{format_arguments(call.arguments)}" for call in message.calls)
    pruned = (clip(call, PRUNED_CHARACTERS) for call in calls)
    return "\n".join([f"[{message.role}]", message.content, *pruned])
