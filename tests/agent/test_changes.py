"""How a conversation's work reaches the user's files, and what needs their yes."""

import os
import re

import pytest
from harnessing import answers, settings
from mock_model import MockModel, call, status
from planning import files

from dsh_notebook import BadInput, DshError
from dsh_notebook.agent.conversation import Conversation
from dsh_notebook.agent.turn import TurnCallbacks

CHANGE = call("bash", command="echo new > a; echo made > b; rm c; echo x > .hidden; touch same")
BEFORE = {"a": "old\n", "c": "gone\n", "same": "same\n"}


@pytest.fixture(autouse=True)
def own_files(folder, model):
    for name, text in BEFORE.items():
        (folder / name).write_text(text)
    model.script = [CHANGE, "Done.", "Noted."]


def now(folder):
    return {name: text for name, text in files(folder).items() if not name.startswith(".dsh-agent")}


def test_the_diff_is_shown_and_nothing_changes_before_the_yes(folder):
    def ask(question, diff):
        assert now(folder) == BEFORE
        assert question == "Change a, b, c?"
        assert all(line in diff for line in ("-old\n", "+new\n", "+made\n", "-gone\n"))
        return True

    assert Conversation(callbacks=TurnCallbacks(ask=ask)).send("Go.").changed == ("a", "b", "c")
    assert now(folder) == {"a": "new\n", "b": "made\n", "same": "same\n"}
    assert {"old\n", "gone\n"} <= {path.read_text() for path in folder.glob(".dsh-agent/backups/*")}


@pytest.mark.parametrize("who", ["denies", "is absent", "has the policy never"])
def test_without_a_yes_nothing_changes_and_the_model_is_told(folder, model, who):
    settings(approval={"policy": "never" if "never" in who else "ask"})
    talk = Conversation(
        callbacks=TurnCallbacks(ask=None if "absent" in who else lambda *_: who != "denies")
    )
    assert ("--yes" in talk.send("Go.").problem) == ("absent" in who)
    assert now(folder) == BEFORE
    talk.send("And now?")
    assert "a, b, c were not kept" in model.requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize("when", ["it works", "it asks"])
def test_a_file_that_the_user_changed_meanwhile_stays(folder, model, when):
    def edit(moment):
        for name in "abc" * (moment == when):
            (folder / name).write_text("mine")
        return True

    said = []
    model.script = [CHANGE, lambda _: edit("it works") and "Done."]
    callbacks = TurnCallbacks(said.append, ask=lambda *_: edit("it asks"))
    assert Conversation(callbacks=callbacks).send("Go.").changed == ()
    assert now(folder) == {"a": "mine", "b": "mine", "c": "mine", "same": "same\n"}
    kept = next(line for line in said if line.startswith("Left a alone")).split()[-1].rstrip(".")
    assert (folder / kept).read_text() == "new\n"


def test_inputs_limit_what_it_sees_and_replaces(folder, model):
    model.script = [call("bash", command="ls > c; echo new > a"), "Done."]
    assert Conversation(inputs=["c"], yes=True).send("Go.").changed == ("c",)
    assert now(folder) == BEFORE | {"c": "c\n"}
    with pytest.raises(BadInput, match="matches nothing"):
        Conversation(inputs=["nothing.csv"]).send("Go.")


def test_a_turn_that_fails_changes_nothing(folder, model):
    model.script = [CHANGE, status(401)]
    with pytest.raises(DshError):
        Conversation(yes=True).send("Go.")
    settings(plan_runner={"maxRounds": 1})
    model.script = [CHANGE]
    assert "1 rounds" in Conversation(yes=True).send("Go.").problem
    assert now(folder) == BEFORE


def test_access_levels_and_their_names_in_dsh(model):
    write = call("write", file_path="a", content="x")
    assert "needs `write`" in answers(model, write, access="read-only")[0]
    assert answers(model, write, access="workspace-write") == ["Wrote a."]
    with pytest.raises(BadInput, match="read-shell"):
        Conversation(access="all").send("Go.")
    os.environ["DSH_NOTEBOOK_SANDBOX"] = "none"
    with pytest.raises(DshError, match="--unconfined"):
        Conversation().send("Go.")
    assert answers(model, write, unconfined=True) == ["Wrote a."]


def test_a_listed_tool_is_approved_call_by_call(model):
    settings(approval={"tools": ["bash"]})
    callbacks = TurnCallbacks(ask=lambda question, command: command == "command: echo one")
    calls = call("bash", command="echo one"), call("bash", command="echo two")
    allowed, denied = answers(model, *calls, callbacks=callbacks)
    assert "one" in allowed
    assert denied.startswith("Not approved (rejected)")


def test_a_model_s_plugin_needs_approval_even_with_yes(model):
    code = "def apply(ctx, config): ctx.tool(lambda: 'pong', 'read', name='ping')"
    propose = call("propose_plugin", name="ping", code=code)
    assert "Not approved" in answers(model, propose, access="full", yes=True)[0]
    assert "does not exist" in answers(model, call("ping"))[0]
    answers(
        model, propose, access="full", callbacks=TurnCallbacks(ask=lambda _, shown: shown == code)
    )
    assert answers(model, call("ping")) == ["pong"]


def test_a_model_without_tools_acts_in_fenced_blocks(folder, model):
    del os.environ["DSH_NOTEBOOK_MODEL"], os.environ["DSH_NOTEBOOK_BASE_URL"]
    settings(plan_runner={"models": {"mock": {"baseUrl": model.url, "tools": False}}})
    model.script = ["```python\nopen('b', 'w').write('made')\n```", "Written."]
    assert Conversation(yes=True).send("Go.").changed == ("b",)
    assert "tools" not in model.requests[0]


def test_a_proposed_plan_is_drafted_by_the_same_model_from_the_same_files(folder, model):
    (folder / "salaries.txt").write_text("confidential")
    with MockModel([call("propose_plan", goal="Tidy up."), "No.", "No.", "Sorry."]) as chosen:
        settings(plan_runner={"models": {"own": {"baseUrl": chosen.url}}})
        Conversation(model="own", inputs=["a"]).send("Plan it.")
    assert model.requests == []
    assert "Goal: Tidy up." in str(chosen.requests[1])
    assert not re.search("salaries|confidential", str(chosen.requests))


def test_a_dot_is_the_whole_folder_without_its_keys(folder, model):
    (folder / "credentials.json").write_text("KEY")
    assert "[a c same]" in answers(model, call("bash", command="echo [$(ls)]"), inputs=["."])[0]


def test_a_restriction_holds_however_it_is_spelled(model):
    settings(presets={"chat": {"deniedTools": ["Bash", "run-python"]}})
    told = answers(model, call("bash", command="true"), call("run_python", code="1"))
    assert all("is not allowed" in each for each in told)


def test_undo_reverts_one_turn_after_another_and_tells_the_model(folder, model):
    model.script = [CHANGE, "Done.", call("bash", command="echo newer > a"), "Done.", "Noted."]
    talk = Conversation(yes=True)
    talk.send("Go.")
    talk.send("Again.")
    with pytest.raises(DshError, match="none can be undone"):
        Conversation("other").undo()
    assert ("Restored a" in talk.undo(), now(folder)["a"]) == (True, "new\n")
    assert ("Removed b" in talk.undo(), now(folder)) == (True, BEFORE)
    with pytest.raises(DshError, match="none can be undone"):
        talk.undo()
    talk.send("And now?")
    assert "reverted your changes" in str(model.requests[-1]["messages"])


def test_undo_keeps_an_edit_unless_forced_and_goes_back_to_one_between_turns(folder, model):
    model.script = [CHANGE, "Done.", call("bash", command="echo more >> a"), "Done."]
    talk = Conversation(yes=True)
    talk.send("Go.")
    (folder / "a").write_text("mine\n")
    assert (talk.send("Again.").changed, now(folder)["a"]) == (("a",), "mine\nmore\n")
    talk.undo()
    with pytest.raises(DshError, match="you have edited a"):
        talk.undo()
    assert now(folder)["a"] == "mine\n"
    talk.undo(force=True)
    assert now(folder) == BEFORE
    assert "mine\n" in {path.read_text() for path in folder.glob(".dsh-agent/backups/*")}
