"""Skills, spilled output, background jobs, goals and forgotten imports."""

import re

import psutil
from harnessing import answers, offered, results, settings
from mock_model import call
from planning import REPORT, plan, run, step

from dsh_notebook import load_plan
from dsh_notebook.agent.conversation import Conversation
from dsh_notebook.agent.turn import TurnCallbacks


def test_a_skill_is_listed_and_loaded_on_demand(home, model):
    skill = home / "skills/style/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_bytes(
        b"\xef\xbb\xbf---\r\nname: style\r\ndescription: Our style.\r\n---\r\nUse mm."
    )
    (skill.parent / "units.md").write_text("mm")
    (home / "skills/bad.md").write_text("No front matter.")
    hidden = "---\nname: own\ndescription: Mine.\ndisable-model-invocation: true\n---\nBody"
    (home / "skills/own.md").write_text(hidden)
    files = ("", "units.md", "../own.md")
    calls = [call("skill", name="style", file=file) for file in files] + [call("skill", name="own")]
    model.script = [[*calls, call("write", file_path="a", content="a")], REPORT]
    assert run(step("Write", "outputs: a")).status == "done"
    assert "style: Our style." in str(model.requests[0])
    assert not re.search("Use mm|Mine", str(model.requests[0]))
    body, file, outside, own, _ = results(model.requests[1])
    assert (body, file) == ("Use mm.", "mm")
    assert "has no file" in outside
    assert "no skill `own`" in own
    said = []
    answers(model, calls[0], callbacks=TurnCallbacks(said.append))
    assert "bad.md is left out" in said[0]


def test_long_output_spills_to_a_file_that_can_be_searched(model):
    def search(request):
        path = re.search(r"All of it is in (\S+)\. ", results(request)[0])[1]
        return call("grep", pattern="^25000$", path=path)

    model.script = [call("bash", command="seq 50000"), search, "Found."]
    outcome = Conversation(access="read-only").send("Count.")
    clipped, found = results(model.requests[-1])
    assert "25000" not in clipped
    assert found.endswith(": 25000")
    assert not outcome.problem


def test_jobs_run_beside_the_model_and_end_with_the_session(model):
    *_, ended, _, killed, listed, unknown, pid = answers(
        model,
        call("job_start", command="echo $$ > $TMPDIR/pid; sleep 600"),
        call("job_start", command="echo quick"),
        call("job_output", job_id=2, wait=True),
        call("job_start", command="sleep 600"),
        call("job_kill", job_id=3),
        call("job_list"),
        call("job_output", job_id=9),
        call("bash", command="until test -s $TMPDIR/pid; do sleep .05; done; cat $TMPDIR/pid"),
    )
    assert "quick" in ended
    assert "Cancelled" in killed
    assert re.findall("running|ended", listed) == ["running", "ended", "ended"]
    assert "no job 9" in unknown
    assert not psutil.pid_exists(int(pid.split()[-1]))


def test_a_goal_goes_on_until_it_is_met_or_at_its_limit(model):
    settings(goal={"maxGoalRounds": 3})
    model.script = [call("create_goal", objective="Tidy up.", max_goal_rounds=99), "1", "2", "3"]
    assert Conversation().send("Keep at it.").text == "3"
    assert "Go on with the goal: Tidy up." in model.requests[-1]["messages"][-1]["content"]
    assert "round limit" in answers(model, call("get_goal"))[0]
    model.script = [
        call("update_goal", action="resume"),
        "4",
        call("update_goal", action="complete"),
        "5",
    ]
    assert Conversation().send("Go on.").text == "5"
    assert "create_goal" in offered(model.requests[0])


def test_waiting_for_a_long_job_is_no_loop(model):
    wait = call("job_output", job_id=1, wait=True, timeout_ms=1)
    model.script = [call("job_start", command="sleep 600"), *[wait] * 4, "Still at it."]
    outcome = Conversation().send("Go.")
    assert (outcome.text, outcome.problem) == ("Still at it.", "")


def test_a_notebook_variable_is_not_taken_for_a_forgotten_import(folder, model):
    code = "json.dump(time.copy(), open('a.json', 'w'))"
    model.script = [call("run_python", code=code), REPORT]
    text = plan(step("Save", "vars: time", "outputs: a.json"))
    handle = load_plan(text, variables={"time": [1, 2]})
    handle.approve()
    assert handle.run().status == "done"
    assert (folder / "a.json").read_text() == "[1, 2]"
