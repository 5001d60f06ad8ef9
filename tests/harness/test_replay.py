"""Recorded replies stand in for a model, in another folder and on another machine."""

import os

import pytest
from mock_model import call
from planning import REPORT, approved, run, step, worker

from dsh_notebook import BadInput, load_plan
from dsh_notebook.agent.conversation import Conversation
from dsh_notebook.cli import harness_commands
from dsh_notebook.cli.commands import Options
from dsh_notebook.cli.layout import totals
from dsh_notebook.models.replay import request_key
from dsh_notebook.models.types import Message, Request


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
    view = run(step("Copy", "outputs: out.txt"))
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


def key(text):
    return request_key(Request(system="", messages=(Message("user", text),), max_tokens=1))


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
        ("Exit code: 0 (3ms)", "Exit code: 1 (3ms)"),
        ("on 01/02/2024", "on 01/03/2024"),
        ("on 1.2.2024", "on 1.3.2024"),
        ("read data/a/x.csv", "read data/b/x.csv"),
    ],
)
def test_matching_heeds_the_data(one, other):
    assert key(one) != key(other)
