"""All that a model saw is in the logs: across retry, compaction, fork and resume."""

import json
import os

import msgspec
import pytest
from harnessing import plugin, results, settings
from mock_model import call, status, stream
from planning import REPORT, run, step

from dsh_notebook import DshError
from dsh_notebook.agent import sessions
from dsh_notebook.agent.conversation import Conversation
from dsh_notebook.harness.log import read_events, sent_requests
from dsh_notebook.models import chat
from dsh_notebook.models.types import Model


def rebuilt(folder):
    """The bodies that were sent, from nothing but the logs."""
    found = []
    for path in sessions.all_logs(folder):
        events = read_events(path)
        own_from = json.loads(path.read_text().split("\n")[0]).get("seedLength", 0)
        for event, request in sent_requests(events):
            header = [e for e in events[: event.seq] if e.type == "request/header"][-1]
            body = chat._body(msgspec.convert(header.data["model"], Model), request)
            found += [(event.time, event.seq, json.dumps(body))] * (event.seq >= own_from)
    return [json.loads(body) for *_, body in sorted(found)]


def summarises(request):
    return request["messages"][0]["content"].startswith("You summarise")


def test_every_request_is_rebuilt_from_the_logs(folder, model):
    model.pages["/props"]["default_generation_settings"]["n_ctx"] = 6000
    settings(delegate={"backend": "fork"})
    plugin("""
        from msgspec.structs import replace
        def apply(ctx, config):
            ctx.on("llm/stream", lambda request, next: next(replace(request, temperature=0.25)))
    """)
    long = "word " * 1500
    replies = [
        *(
            status(429, headers={"Retry-After": "0"}),
            stream({"reasoning_content": "hm"}, finish="length"),
        ),
        *(call("bash", command="echo hi"), long, long, long, "Fourth."),
        *(call("delegate_execution", task="Count."), "Two.", "Forked."),
        *("I did it.", "Really.", call("write", file_path="a", content="a"), REPORT),
    ]
    model.script = lambda request: "So far, words." if summarises(request) else replies.pop(0)
    for message in ("One.", "Two.", "Three.", "Four."):
        assert not Conversation().send(message).problem
    sessions.fork(Conversation().log, Conversation("other").log, 1)
    assert Conversation("other").send("Another way.").text == "Forked."
    assert run(step("Write", "outputs: a")).steps[0].attempts == 2

    assert not replies
    assert any(map(summarises, model.requests))
    assert rebuilt(folder) == model.requests
    assert "Three." not in str(model.requests[-5])


def test_compaction_keeps_the_task_and_each_call_with_its_result(model):
    model.pages["/props"]["default_generation_settings"]["n_ctx"] = 4096
    replies = [*(call("bash", command=f"seq {n} 200") for n in range(9)), "Done."]
    model.script = lambda request: "Counted." if summarises(request) else replies.pop(0)
    assert Conversation().send("Count up nine times.").text == "Done."
    asked = [request for request in model.requests if not summarises(request)]
    assert len(asked) < len(model.requests)
    for request in asked:
        assert "Count up nine times." in request["messages"][1]["content"]
        calls = [c["id"] for m in request["messages"] for c in m.get("tool_calls", ())]
        assert calls == [m["tool_call_id"] for m in request["messages"] if m["role"] == "tool"]
    assert "seq 0 200" not in str(asked[-1])
    assert "seq 0 200" in Conversation().log.read_text()


def test_a_torn_tail_is_dropped_and_open_calls_are_answered(model):
    model.script = [[call("glob", pattern="a"), call("glob", pattern="b")], "One.", "Two."]
    (talk := Conversation()).send("Go.")
    text = talk.log.read_text()
    talk.log.write_text(text[: text.index('"tool/result"')])
    talk.send("Go on.")
    unknown, not_started = results(model.requests[-1])
    assert unknown.startswith("TOOL_OUTCOME_UNKNOWN")
    assert not_started.startswith("TOOL_NOT_STARTED")
    ends = [e.data["reason"] for e in read_events(talk.log) if e.type == "turn/end"]
    assert ends == ["interrupted", "completed"]

    lines = talk.log.read_text().splitlines(True)
    talk.log.write_text("".join(lines[:3] + lines[4:]))
    with pytest.raises(DshError, match="damaged"):
        talk.send("Again.")


def test_a_message_that_got_no_reply_is_not_sent_twice(model):
    model.script = [status(401), "Hello."]
    with pytest.raises(DshError):
        Conversation().send("Hi.")
    Conversation().send("Hi.")
    assert model.requests[1] == model.requests[0]


def test_no_key_is_logged(folder, model):
    os.environ["DSH_NOTEBOOK_API_KEY"] = "sk-HUSH"
    model.script = [call("bash", command="env"), "Done."]
    Conversation().send("Go.")
    assert model.headers[0]["authorization"] == "Bearer sk-HUSH"
    assert "HUSH" not in Conversation().log.read_text()
