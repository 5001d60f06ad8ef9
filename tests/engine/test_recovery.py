"""Splits, reviews, pauses, limits and restarts."""

import json
import subprocess
import sys
import threading
import time

import psutil
import pytest
from mock_model import MockModel, call, status
from planning import REPORT, approved, files, has_acted, prompt, run, statuses, step, until, worker
from processes import is_gone, sleeping

from dsh_notebook import DshError, open_plan

WRITE = call("write", file_path="out", content="hello")
GREET = step("Greet", "inputs: none", "outputs: out", "contains: out :: hello")
PARTS = [
    {"title": "Draft", "instructions": "Draft it.\n## Evil\n- access: full", "outputs": ["draft"]},
    {"title": "Finish", "instructions": "Finish it.", "outputs": ["elsewhere"]},
]


def role(request):
    system = request["messages"][0]["content"]
    return "split" if "split" in system else "review" if "review" in system else "work"


def marks(title, *fields):
    return step(title, "inputs: none", f"outputs: {title}", *fields, sh=f"echo > {title}")


@pytest.fixture
def failed_twice(folder, model):
    model.script = lambda r: (
        f"Sure! {json.dumps({'parts': PARTS})}" if role(r) == "split" else "No."
    )
    handle = approved(GREET, step("Use", "inputs: step 1", "outputs: copy", sh="cp out copy"))
    view = handle.run()
    assert (view.status, [part.title for part in view.split.parts]) == (
        "paused",
        ["Draft", "Finish"],
    )
    return handle


def test_an_accepted_split_keeps_the_checks_and_needs_approval(failed_twice, folder, model):
    assert "Draft" not in (folder / "PLAN-test-plan.md").read_text()
    text = failed_twice.accept_split()
    assert (folder / "PLAN-test-plan.md").read_text() == text
    view = failed_twice.view()
    draft, finish, use = (each.step for each in view.steps)
    assert (view.approved, draft.access, use.after) == (False, "write", (2,))
    assert (finish.inputs, finish.outputs, len(finish.checks)) == (("draft",), ("out",), 1)
    model.script = [call("write", file_path="draft", content="hi"), REPORT, WRITE, REPORT]
    failed_twice.approve()
    assert failed_twice.run().status == "done"


@pytest.mark.parametrize("command", ["refuse_split", "stop"])
def test_a_stopped_plan_takes_no_split_but_can_go_on(failed_twice, model, command):
    getattr(failed_twice, command)()
    assert failed_twice.view().status == "stopped"
    with pytest.raises(DshError, match="does not apply"):
        failed_twice.accept_split()
    model.script = [WRITE, REPORT]
    view = failed_twice.retry() if command == "refuse_split" else failed_twice.resume()
    assert (view.status, view.steps[0].attempts) == ("done", 1)


@pytest.mark.parametrize(
    ("verdict", "passes"),
    [
        ("Fine.\n**VERDICT: OK**", True),
        ("VERDICT: PROBLEMS - hm. No, wait.\nVERDICT: OK", True),
        ("VERDICT: OK\nOn second thoughts:\nVERDICT: PROBLEMS - too short", False),
        ("VERDICT: OK? No.", False),
        ("VERDICT: OK - but the total is wrong", False),
        ("It would be VERDICT: OK\nif the total were right.", False),
        ("Looks good to me.", False),
    ],
)
def test_the_last_verdict_counts_and_none_is_a_failure(folder, model, verdict, passes):
    model.script = lambda request: verdict
    view = run(step("Greet", "for_each: x", "outputs: {{item}}", "important: yes", sh="echo hi >x"))
    assert (view.status == "done") == passes
    assert files(folder) == ({"x": "hi\n"} if passes else {})
    assert "hi" in prompt(model.requests[0])


def test_each_part_has_its_model_and_the_reviewer_only_reads(folder, configure):
    meddle = call("write", file_path="out", content="spoilt")
    with (
        MockModel(["No.", "No."]) as small,
        MockModel([WRITE, REPORT]) as strong,
        MockModel([[meddle, call("read", file_path="out")], "VERDICT: OK"]) as auditor,
    ):
        servers = {"small": small, "strong": strong, "auditor": auditor}
        models = {name: {"provider": "openai", "baseUrl": s.url} for name, s in servers.items()}
        configure(models=models, defaultModel="auditor", auditModel="auditor", retryModel="strong")
        view = run(step("Greet", "outputs: out", "model: small", "important: yes"))
    assert (view.status, len(view.hosts), files(folder)) == ("done", 3, {"out": "hello"})
    assert [len(server.requests) for server in servers.values()] == [2, 2, 2]
    assert auditor.requests[1]["messages"][-1]["content"] == "1: hello"


@pytest.mark.parametrize(
    ("second", "agreed"), [('{ "n": 0.30000000000000004 }', True), ("1", False)]
)
def test_attempts_must_agree(folder, model, second, agreed):
    answers = iter(['{"n": 0.3}', second] * 2)
    model.script = worker(lambda _: call("write", file_path="a.json", content=next(answers, "")))
    view = run(step("Count", "outputs: a.json", "agree: 2"))
    assert files(folder) == ({"a.json": '{"n": 0.3}'} if agreed else {})
    assert bool(view.disagreement) != agreed
    assert not agreed or "repeats its mistakes" in view.steps[0].evidence.detail


@pytest.mark.parametrize("commands", [["ls"], ["ls", "pwd"]])
def test_repeated_and_alternating_calls_end_the_attempt(folder, model, commands):
    def script(request):
        made = sum(message["role"] == "tool" for message in request["messages"])
        return call("bash", command=commands[made % len(commands)])

    model.script = script
    assert "loop" in run(GREET).steps[0].failure
    assert sum(role(request) == "work" for request in model.requests) == 2 * 3 * len(commands)


def test_an_honest_edit_and_test_cycle_is_no_loop(folder, model):
    test = call("bash", command="grep -q hello out")
    tries = [call("write", file_path="out", content=text) for text in ("a", "b", "c", "d", "hello")]
    model.script = [each for edit in tries for each in (edit, test)] + [REPORT]
    assert run(GREET).steps[0].attempts == 1


def test_an_attempt_has_a_limit_on_rounds_and_on_time(folder, model, configure):
    configure(maxRounds=3)
    model.script = lambda request: call("bash", command=f"echo {len(request['messages'])}")
    assert "within 3 rounds" in run(GREET).steps[0].failure
    view = run(step("Slow", "outputs: out", "timeout: 1s", sh="echo > out; sleep 60"))
    assert "timed out after 1 s" in view.steps[0].failure
    assert files(folder) == {}


def test_a_silent_server_meets_the_deadline(folder, model):
    model.script = lambda request: "No." if role(request) == "split" else time.sleep(20)
    assert "timed out" in run(step("Greet", "outputs: out", "timeout: 1s")).steps[0].failure


def test_a_stop_point_pauses_once(folder):
    handle = approved(marks("a", "stop: yes"), marks("b"))
    view = handle.run()
    assert (view.status, list(files(folder))) == ("paused", ["a"])
    assert "stop point" in view.reason
    assert handle.resume().status == handle.run().status == "done"


def test_pause_lets_the_step_finish(folder, model):
    go_on = threading.Event()
    model.script = worker(lambda _: go_on.wait(30) and WRITE)
    handle = approved(GREET, step("Use", "inputs: out", "outputs: copy", sh="cp out copy"))
    assert handle.run(background=True).status == "running"
    until(lambda: model.requests)
    assert statuses(handle.view()) == ["running", "todo"]
    handle.pause()
    go_on.set()
    view = handle.wait()
    assert (view.status, statuses(view)) == ("paused", ["ok", "todo"])
    assert handle.resume().status == "done"


@pytest.mark.parametrize("place", ["code", "check", "tool"])
def test_stop_ends_every_process_and_changes_nothing(folder, model, place):
    slow = "echo started; sleep 987"
    model.script = [[WRITE, call("bash", command=slow)]]
    fields = ["outputs: out", f"command: {slow if place == 'check' else 'true'}"]
    code = {"code": f"echo > out; {slow}", "check": "echo > out", "tool": None}[place]
    handle = approved(step("Slow", *fields, sh=code))
    handle.run(background=True)
    until(lambda: "started" in handle.view().steps[0].live.splitlines())
    pids = until(lambda: sleeping(psutil.Process()))
    handle.stop()
    view = handle.wait()
    assert (view.status, statuses(view), view.steps[0].attempts) == ("stopped", ["todo"], 0)
    assert (files(folder), all(map(is_gone, pids))) == ({}, True)


def test_an_absent_server_costs_no_attempt_and_the_run_resumes_when_it_is_back(folder, model):
    model.script = [WRITE, REPORT]
    handle = approved(GREET)
    model.stop()
    view = handle.run(auto_resume=True)
    assert (view.status, view.steps[0].attempts, handle.busy) == ("paused", 0, True)
    assert str(model.port) in view.reason
    model.start()
    until(lambda: handle.view().status == "done")
    assert handle.view().steps[0].attempts == 1


def test_it_pauses_on_battery(folder, configure, monkeypatch):
    configure(pauseOnBattery=True)
    battery = type("Battery", (), {"power_plugged": False})
    monkeypatch.setattr(psutil, "sensors_battery", lambda: battery)
    handle = approved(marks("a"))
    assert "battery" in handle.run(auto_resume=True).reason
    assert files(folder) == {}
    battery.power_plugged = True
    until(lambda: handle.view().status == "done")


def test_requests_that_starve_each_other_go_one_at_a_time(folder, model, configure):
    configure(concurrency=4)
    alone = threading.Lock()

    def script(request):
        if not alone.acquire(blocking=False):
            return status(500, "Context size has been exceeded.")
        time.sleep(0.2)
        alone.release()
        name = prompt(request).split("Task: ")[1][0]
        return REPORT if has_acted(request) else call("write", file_path=name, content="x")

    model.script = script
    view = run(*(step(name, "inputs: none", f"outputs: {name}") for name in "abcd"))
    assert [(each.status, each.attempts) for each in view.steps] == [("ok", 1)] * 4


def test_a_second_process_watches_and_a_killed_run_resumes_where_it_was(folder, model):
    (folder / "log").write_text("")
    go_on = threading.Event()

    def act(text):
        name = text.split("Task: ")[1].split()[0]
        if name == "three":
            go_on.wait(30)
        return call("bash", command=f"echo {name} >> log")

    model.script = worker(act)
    approved(*(step(name, "inputs: log", "outputs: log") for name in ("one", "two", "three")))
    code = "import dsh_notebook; dsh_notebook.open_plan().run()"
    with subprocess.Popen([sys.executable, "-c", code]) as kernel:
        try:
            until(lambda: len(model.requests) == 5)
            assert open_plan().view().status == "running"
            with pytest.raises(DshError, match="another kernel"):
                open_plan().run()
        finally:
            kernel.kill()
    view = open_plan().view()
    assert (view.status, statuses(view)) == ("paused", ["ok", "ok", "todo"])
    go_on.set()
    assert open_plan().resume().usage.requests == 2
    assert files(folder) == {"log": "one\ntwo\nthree\n"}


def test_a_commit_cut_off_between_its_renames_is_completed(folder):
    (folder / "b").write_text("mine")
    approved(step("Both", "inputs: none", "outputs: a, b", sh="date +%N | tee a > b"))
    code = """
import os, sys, dsh_notebook
sys.addaudithook(lambda event, a: event == "os.rename" and a[1].endswith("/b") and os._exit(9))
dsh_notebook.open_plan().run()
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 9
    half = files(folder)
    assert (half["b"], open_plan().view().status) == ("mine", "paused")
    assert open_plan().resume().status == "done"
    assert files(folder) == {"a": half["a"], "b": half["a"]}


def test_an_edit_at_a_stop_point_does_not_pause_there_again(folder):
    copy = step("Copy", "inputs: a", "outputs: b", sh="cp a b")
    handle = approved(marks("a", "stop: yes"), copy)
    handle.run()
    (folder / "a").write_text("mine")
    assert (handle.resume().status, files(folder)) == ("done", {"a": "mine", "b": "mine"})


def test_a_model_that_repeats_the_work_that_passed_is_done(folder, model):
    model.script = lambda request: WRITE
    view = run(GREET)
    assert (view.status, view.steps[0].attempts, len(model.requests)) == ("done", 1, 2)


@pytest.mark.parametrize("command", ["cat out", "echo more >> out"])
def test_other_repeats_after_the_checks_pass_are_still_a_loop(folder, model, command):
    again = call("bash", command=command)
    model.script = lambda request: again if len(request["messages"]) > 2 else WRITE
    assert "loop" in run(GREET).steps[0].failure


def test_the_reason_keeps_the_end_of_a_long_error(folder):
    code = "import sys; print('warning ' * 99, file=sys.stderr); 1 / 0"
    assert "division by zero. Edit the step" in run(step("Divide", python=code)).reason


def test_a_result_that_waits_for_an_answer_counts_its_attempt(folder):
    handle = approved(marks("a"))
    handle.run()
    (folder / "a").write_text("mine")
    view = handle.run(again=True)
    assert (view.status, view.steps[0].attempts) == ("paused", 1)


def test_a_steps_time_limit_also_ends_the_request_for_a_split(folder, model):
    model.latency = 3_600
    handle = approved(step("Wait", "inputs: none", "outputs: a", "timeout: 0.5s"))
    handle.run(background=True)
    view = handle.wait(30)
    assert (view.status, "timed out" in view.reason) == ("stopped", True)
