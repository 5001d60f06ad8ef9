"""Recorded replies stand in for a model, in another folder and on another machine."""

import json
import os
import shutil
from pathlib import Path

import pytest
from mock_model import call
from planning import REPORT, approved, run, step, worker

from dsh_notebook import BadInput, load_plan
from dsh_notebook.agent.conversation import Conversation
from dsh_notebook.models.replay import request_key
from dsh_notebook.models.types import Message, Request
from dsh_notebook.ui import harness_commands
from dsh_notebook.ui.commands import Options
from dsh_notebook.ui.summaries import totals


def record(*words):
    return harness_commands.record(Options(words=list(words)))


def appending(*fields):
    return [
        step("One", "outputs: log.txt", *fields),
        step("Two", "inputs: log.txt", "outputs: log.txt", "stop: yes", *fields),
        step("Three", "inputs: log.txt", "outputs: log.txt", *fields),
    ]


@pytest.mark.parametrize("how", ["selected", "named in the plan"])
def test_a_resumed_plan_replays_in_a_clean_folder(folder, tmp_path, model, how):
    code = "import os; print(os.path.abspath('log.txt')); print('line', file=open('log.txt', 'a'))"
    model.script = worker(
        lambda _: [call("run_python", code="{}['x']"), call("run_python", code=code)]
    )
    handle = approved(*appending())
    assert handle.run().status == "paused"
    assert load_plan(handle.text).resume().status == "done"
    assert (folder / "log.txt").read_text() == "line\n" * 3
    clean = tmp_path / "clean"
    record(str(clean / "replay.json"))
    assert (clean / "replay.json").stat().st_size < 3_000

    model.stop()
    os.chdir(clean)
    if how == "selected":
        assert "recorded" in harness_commands.replay(Options())
    handle = approved(*appending(*["model: replay"] * (how != "selected")))
    handle.run()
    view = handle.resume()
    assert view.status == "done", view.reason
    assert (clean / "log.txt").read_text() == "line\n" * 3
    assert {each.report.model for each in view.steps} == {"mock (recorded)"}
    assert view.hosts == ("no one (recorded replies)",)
    assert "recorded replies" in totals(view)


def test_what_was_not_recorded_pauses_and_a_live_model_goes_on(folder, model):
    (folder / "in.txt").write_text("one")
    model.script = worker(lambda _: call("bash", command="cp in.txt out.txt"))
    run(step("Copy", "outputs: out.txt"))
    record()
    harness_commands.replay(Options())
    assert approved(step("Copy", "outputs: out.txt")).run(again=True).status == "done"
    (folder / "in.txt").write_text("two")
    view = approved(step("Copy", "outputs: out.txt")).run(again=True)
    assert (view.status, view.steps[0].attempts, len(model.requests)) == ("paused", 0, 2)
    assert "not recorded" in view.reason
    harness_commands.replay(Options(name="off"))
    assert run(step("Copy", "outputs: out.txt")).status == "done"
    assert (folder / "out.txt").read_text() == "two"


def test_a_conversation_replays_with_its_executors(folder, model):
    write = call("write", file_path="a", content="a")
    model.script = [call("delegate_execution", task="Write a."), write, REPORT, "It is written."]
    Conversation(yes=True).send("Write a.")
    record("talk.replay.json", "chat")
    model.stop()
    (folder / "a").unlink()
    outcome = Conversation("again", model="replay:talk.replay.json", yes=True).send("Write a.")
    assert (outcome.text, outcome.changed) == ("It is written.", ("a",))
    assert outcome.model == "mock (recorded)"


def test_recording_replaces_no_other_file(folder, model):
    model.script = ["Hello."]
    Conversation().send("Hi.")
    (folder / "replay.json").write_text("mine")
    with pytest.raises(BadInput, match="not a recording"):
        record()
    assert (folder / "replay.json").read_text() == "mine"


NOTE = step("Note", "for_each: *.txt", "outputs: {{stem}}.out")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Lap: 41.20 s", "Lap: 41.75 s"),
        ("The disk holds 20 GB", "The disk holds 80 GB"),
        ("Due on 1.2.27", "Due on 9.2.27"),
        ("ValueError: too wet", "ValueError: too dry"),
        ("if a:\n    b\n    c", "if a:\n    b\nc"),
    ],
)
def test_an_edited_document_gets_no_old_answer(folder, model, before, after):
    (folder / "a.txt").write_text(before)
    model.script = worker(lambda _: call("write", file_path="a.out", content=before))
    run(NOTE)
    record()
    harness_commands.replay(Options())
    (folder / "a.txt").write_text(after)
    view = run(NOTE)
    assert (view.status, "not recorded" in view.reason) == ("paused", True)


def test_a_failed_attempt_replays_in_another_folder(folder, tmp_path, model):
    fail = call("run_python", code="import os; open(os.path.abspath('nothing'))")
    wrong, right = (call("write", file_path="a", content=text) for text in ("no", "yes"))
    model.script = [wrong, fail, "Done.", "Done.", right, REPORT]
    write = step("Write", "inputs: none", "outputs: a", "command: pwd; grep yes a")
    assert run(write).steps[0].attempts == 2
    record(str(tmp_path / "clean/replay.json"))
    os.chdir(tmp_path / "clean")
    harness_commands.replay(Options())
    assert run(write).status == "done"


def test_a_recording_of_version_1_replays_and_can_be_added_to(folder, model):
    shutil.copy(Path(__file__).with_name("version-1.replay.json"), folder / "replay.json")
    (folder / "a.txt").write_text("Lap: 41.20 s")
    model.script = ["Hello."]
    Conversation().send("Hi.")
    for version in (1, 2):
        assert json.loads((folder / "replay.json").read_text())["version"] == version
        harness_commands.replay(Options())
        assert approved(NOTE).run(again=True).status == "done"
        assert (folder / "a.out").read_text() == "Lap: 41.20 s"
        record("replay.json", "chat")


def key(text, role="user"):
    text = text if role == "tool" or text.startswith("Exit") else f"Exit code: 0 (1ms)\n{text}"
    return request_key(Request(system="", messages=(Message(role, text),), max_tokens=1))


def test_a_file_that_was_read_is_matched_to_the_letter():
    assert key("1: in 1.20s, v1.2.3", "tool") != key("1: in 1.30s, v1.2.4", "tool")


@pytest.mark.parametrize(
    ("here", "there"),
    [
        (
            "Exit code: 0 (31ms)\nstdout:\n1 passed in 0.02s",
            "Exit code: 0 (9ms)\r\nstdout:\r\n1 passed in 1.30s",
        ),
        ("at /tmp/.dsh-stage-1-x/tmpa/work/a.csv", r"at C:\Temp\.dsh-stage-2\tmpb\work\a.csv"),
        ("stdout:\n3\nstderr:\n/x/a.py:3: FutureWarning: old\n  f()", "stdout:\n3"),
        (
            'It failed:\n  File "/a/pandas-2.2.1/f.py", line 9, in f\n    g()\nKeyError: "a"\nTask',
            'It failed:\n  File "/b/f.py", line 12, in h\n    ^^^\n    h()\nKeyError: ["a"]\nTask',
        ),
    ],
)
def test_matching_overlooks_what_differs_between_machines(here, there):
    assert key(here) == key(there)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("mean 3.5", "mean 3.6"),
        ("best 41.20 s", "best 41.75 s"),
        ("Exit code: 0 (3ms)", "Exit code: 1 (3ms)"),
        ("on 01/02/2024", "on 01/03/2024"),
        ("on 1.2.2024", "on 1.3.2024"),
        ("read data/a/x.csv", "read data/b/x.csv"),
    ],
)
def test_matching_heeds_the_data(one, other):
    assert key(one) != key(other)
