"""Only an executor's report reaches the main model."""

import json

import pytest
from harnessing import offered, results, settings
from mock_model import MockModel, call, status, stream

from dsh_notebook import DshError
from dsh_notebook.agent.conversation import Conversation
from dsh_notebook.agent.turn import TurnCallbacks

DELEGATE = call("delegate_execution", task="Sum the parts.", context="They are in mm.")


def is_main(request):
    return "Jupyter" in request["messages"][0]["content"]


def test_the_main_model_pays_at_most_a_fifth_for_ten_calls(folder, model):
    for number in range(10):
        (folder / f"part{number}.csv").write_text("".join(f"ROW{n},{number}\n" for n in range(20)))
    reads = [call("read", file_path=f"part{number}.csv") for number in range(10)]
    model.script = [*reads, "The sum is 900."]
    direct = Conversation("direct").send("Sum the parts.")
    model.requests.clear()
    model.script = [DELEGATE, *reads, "The sum is 900.", "It is 900."]
    delegated = Conversation("delegated").send("Sum the parts.")

    main = [request for request in model.requests if is_main(request)]
    assert (len(main), delegated.executor_usage.requests) == (2, 11)
    assert "ROW" in json.dumps(model.requests[-2])
    assert not any(sign in json.dumps(main) for sign in ("ROW", "part3"))
    assert results(main[1]) == ["The sum is 900."]
    assert delegated.usage.prompt_tokens * 5 <= direct.usage.prompt_tokens
    assert delegated.kept_out > 1_000


def test_settings_apply_from_the_next_call(model):
    def change_settings(_):
        models = {"small": {"baseUrl": small.url}}
        chosen = {"model": "small", "backend": "fork", "maxTokens": 99, "persona": "Be brief."}
        tools = {"allowedTools": ["r*"], "deniedTools": ["run_node"]}
        settings(plan_runner={"models": models}, delegate=chosen | tools)
        return DELEGATE

    with MockModel(["Forked."]) as small:
        model.script = ["Noted.", DELEGATE, "Fresh.", change_settings, "Done."]
        Conversation().send("Remember the word teal.")
        Conversation().send("Sum.")
    fresh, [forked] = model.requests[2], small.requests
    assert "teal" not in str(fresh)
    assert fresh["messages"][1]["content"] == "They are in mm.\n\nSum the parts."
    assert [m["content"] for m in forked["messages"][1:3]] == ["Remember the word teal.", "Noted."]
    assert len(forked["messages"]) == 4
    assert (forked["max_tokens"], offered(forked)) == (99, ["run_python", "read"])
    assert forked["messages"][0]["content"].startswith("Be brief.")
    assert results(model.requests[-1]) == ["Fresh.", "Forked."]


def test_an_executor_cannot_delegate_ask_or_do_more_than_its_parent(model):
    settings(
        approval={"tools": ["bash"]},
        presets={"chat": {"deniedTools": ["grep"]}},
        delegate={"plannerGuidance": "Delegate all."},
    )
    calls = [DELEGATE, call("bash", command="ls"), call("grep", pattern="a"), call("write")]
    model.script = [DELEGATE, calls, "Refused.", "Done."]
    Conversation(access="read-shell", callbacks=TurnCallbacks(ask=lambda *_: True)).send("Go.")
    reasons = ["does not exist", "unavailable", "not allowed", "needs `write`"]
    assert all(a in b for a, b in zip(reasons, results(model.requests[2]), strict=True))
    assert ["Delegate all." in str(request) for request in model.requests] == [1, 0, 0, 1]


@pytest.mark.parametrize(
    ("reason", "last"), [("max-tokens", stream("Half", finish="length")), ("error", status(401))]
)
def test_any_other_ending_is_an_error_that_keeps_the_partial_output(model, reason, last):
    model.script = [DELEGATE, ["Half", call("glob", pattern="*")], last, "It failed."]
    Conversation().send("Go.")
    [result] = results(model.requests[-1])
    assert f"stopped ({reason})" in result
    assert result.endswith("Half")


def test_depth_zero_forbids_it(model):
    settings(delegate={"maxDepth": 0})
    model.script = ["Hello."]
    Conversation().send("Hi.")
    assert "delegate" not in str(model.requests[0])
    with pytest.raises(DshError, match="maxDepth"):
        Conversation().delegate("Sum.")


def test_an_executor_whose_server_refuses_tools_answers_in_code(folder, model):
    refusal = status(400, "mock does not support tools")
    model.script = [refusal, "```python\nopen('a', 'w').write('x')\n```", "I wrote it."]
    assert Conversation("talk", yes=True).delegate("Write a.").changed == ("a",)
