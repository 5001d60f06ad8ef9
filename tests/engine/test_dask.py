"""Runs on a real scheduler and worker processes. DASK_ITEMS=1000 gives the long version."""

import os
import subprocess
import sys
from pathlib import Path

import nbformat
import psutil
import pytest
from clusters import scheduler, workers
from kernel import running_kernel
from mock_model import MockModel, call, status
from planning import REPORT, files, plan, statuses, step, until
from processes import sleeping

from dsh_notebook import BadInput, DshError, load_plan, open_plan
from dsh_notebook.engine.remote import FileBundle

ITEMS = int(os.environ.get("DASK_ITEMS", 40))
SHOUT = step(
    "Shout",
    "for_each: in/*.txt",
    "inputs: tool.sh",
    "outputs: out/{{stem}}.up",
    "contains: out/{{stem}}.up :: note",
    sh='./tool.sh < "$DSH_ITEM" > "out/$DSH_STEM.up"',
)
MERGE = step("Merge", "inputs: step 1", "outputs: all", "command: test -s all", sh="cat out/* >all")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask") / "worker"
    with scheduler() as client, workers(client, folder, WORKER_KEY="its-own") as (process,):
        yield client, psutil.Process(process.pid)


def on(dask, *steps, folder="."):
    handle = load_plan(plan(*steps), folder, dask=dask)
    handle.approve()
    return handle


def test_a_killed_worker_costs_no_attempt_and_the_results_equal_a_local_run(cluster, tmp_path):
    client, _ = cluster
    here, there = tmp_path / "here", tmp_path / "there"
    for folder in (here, there):
        (folder / "in").mkdir(parents=True)
        (folder / "tool.sh").write_text("tr a-z A-Z; sleep 0.03")
        (folder / "tool.sh").chmod(0o755)
        for number in range(ITEMS):
            (folder / f"in/{number}.txt").write_text(f"note {number}\n")
    with workers(client, tmp_path / "second") as (doomed,):
        handle = on(client.scheduler.address, SHOUT, MERGE, folder=there)
        handle.run(background=True)
        until(lambda: handle.view().steps[0].items.ok >= ITEMS // 3, 200)
        until(lambda: all(client.processing().values()))
        doomed.kill()
        view = handle.wait()
    assert (view.status, [each.attempts for each in view.steps]) == ("done", [1, 1])
    assert on(None, SHOUT, MERGE, folder=here).run().status == "done"
    assert files(there) == files(here)
    assert (there / ".plan-test-plan/journal.jsonl").read_text().count('"verified"') == ITEMS + 1


def test_the_scheduler_needs_approval_and_gets_nothing_before(cluster, folder):
    client, _ = cluster
    on(None, step("Where", "inputs: none", "outputs: out", sh="pwd > out"))
    handle = open_plan(dask=client)
    view = handle.view()
    assert not view.approved
    assert client.scheduler.address in view.hosts[0]
    assert client.scheduler.address in view.changes
    with pytest.raises(DshError, match="approved"):
        handle.run()
    open_plan().approve()
    assert handle.run().status == "done"
    assert "/worker/" in files(folder)["out"]
    (folder / "out").write_text("my edit")
    assert (handle.run().status, files(folder)) == ("done", {"out": "my edit"})


def test_the_magics_and_the_command_line_take_a_cluster(cluster, folder):
    address = cluster[0].scheduler.address
    text = plan(step("Where", "inputs: none", "outputs: out", sh="pwd > out"))

    def ran_on_a_worker():
        return "/worker/" in files(folder)["out"]

    with running_kernel(folder) as kernel:
        kernel.run(f"import distributed; client = distributed.Client({address!r})")
        assert kernel.run(f"%%plan --yes\n{text}").ok and not ran_on_a_worker()
        assert "approved" in kernel.run("%plan run --again --dask client").error
        kernel.until(lambda: address in str(kernel.card["tree"]))
        assert kernel.run("%plan approve").ok
        assert kernel.run("%plan run --again --dask client").ok and ran_on_a_worker()
        assert kernel.run("%plan run --again").ok and not ran_on_a_worker()
    notebook = nbformat.v4.new_notebook()
    notebook.cells += map(nbformat.v4.new_code_cell, ["%load_ext dsh_notebook", f"%%plan\n{text}"])
    nbformat.write(notebook, folder / "work.ipynb")
    program = Path(sys.executable).with_name("dsh-notebook")
    for name in ("PLAN-test-plan.md", "work.ipynb"):
        (folder / "out").unlink()
        subprocess.run([program, "run", name, "--yes", "--dask", address], check=True)
        assert ran_on_a_worker()


def test_a_worker_uses_its_own_key_and_sends_the_log_home(cluster, folder, configure):
    script = ["No.", "No.", call("bash", command="echo hi $WORKER_KEY > out"), REPORT]
    with MockModel(script, window=8192) as server:
        model = {"provider": "openai", "baseUrl": server.url, "apiKeyEnv": "WORKER_KEY"}
        configure(models={"mock": model}, defaultModel="mock")
        handle = on(cluster[0], step("Greet", "inputs: none", "outputs: out"))
        view = handle.run()
    assert (view.status, view.steps[0].attempts, view.usage.requests) == ("done", 2, 4)
    assert "Bearer its-own" in dict(server.headers[-1]).values()
    assert files(folder) == {"out": "hi\n"}
    assert "No." in handle.log(1)


def test_a_refusal_of_tools_on_a_worker_reaches_the_runner(cluster, folder, configure):
    writes = [f"```python\nopen('{name}', 'w').write('hi')\n```" for name in "ab"]
    with MockModel([status(400, "mock does not support tools"), *writes], window=8192) as server:
        configure(
            models={"mock": {"provider": "openai", "baseUrl": server.url}}, defaultModel="mock"
        )
        steps = step("A", "inputs: none", "outputs: a"), step("B", "inputs: a", "outputs: b")
        view = on(cluster[0], *steps).run()
    assert (view.status, [each.attempts for each in view.steps]) == ("done", [1, 1])
    assert ["tools" in request for request in server.requests] == [True, False, False]


def test_a_worker_confines_and_checks(cluster, folder):
    (folder / "private").write_text("mine")
    peek = step("Peek", "inputs: none", "outputs: a", sh=f"cat {folder}/private > a")
    assert "Permission denied" in on(cluster[0], peek).run().steps[0].failure
    short = step("Short", "inputs: none", "outputs: a", "words: a >= 9", sh="echo one > a")
    assert "has 1 word" in on(cluster[0], short).run().steps[0].failure
    assert files(folder) == {"private": "mine"}


def test_an_outside_input_is_read_where_it_lies_and_too_much_is_refused(cluster, folder, tmp_path):
    (outside := tmp_path / "outside").write_text("there")
    copy = step("Copy", f"inputs: {outside}", "outputs: a", sh=f"cp {outside} a")
    assert (on(cluster[0], copy).run().status, files(folder)) == ("done", {"a": "there"})
    with (folder / "huge").open("w") as huge:
        huge.truncate((1 << 30) + 1)
    with pytest.raises(DshError, match="limit is 1 GB"):
        FileBundle({"huge": folder / "huge"})


def test_a_worker_without_a_sandbox_runs_nothing(folder, tmp_path):
    with scheduler() as client, workers(client, tmp_path / "open", DSH_NOTEBOOK_SANDBOX="none"):
        view = on(client, step("Mark", "outputs: a", sh=f"touch a {folder}/escaped")).run()
    assert (view.status, view.steps[0].attempts, files(folder)) == ("paused", 0, {})
    assert "no working sandbox" in view.reason


def test_stop_and_a_killed_runner_end_the_work(cluster, folder):
    client, worker = cluster
    handle = on(client, step("Slow", "outputs: out", sh="echo > out; sleep 987"))
    handle.run(background=True)
    until(lambda: sleeping(worker))
    handle.stop()
    assert (handle.wait().status, statuses(handle.view())) == ("stopped", ["todo"])
    until(lambda: not sleeping(worker))
    code = f"import dsh_notebook; dsh_notebook.open_plan(dask={client.scheduler.address!r}).run()"
    with subprocess.Popen([sys.executable, "-c", code]) as runner:
        try:
            until(lambda: sleeping(worker), 60)
        finally:
            runner.kill()
    until(lambda: not sleeping(worker))
    assert files(folder) == {}


def test_a_lost_scheduler_pauses_the_run(folder):
    with scheduler() as client:
        handle = on(client, step("Mark", "outputs: a", sh="touch a"))
        handle.run(background=True)
        until(lambda: client.cluster.scheduler.tasks)
    view = handle.wait(60)
    assert (view.status, view.steps[0].attempts) == ("paused", 0)
    assert "was lost" in view.reason
    assert open_plan(dask="").resume().status == "done"


@pytest.mark.parametrize("given", ["client", "tcp://", 8786])
def test_what_is_no_client_and_no_address_is_refused(folder, given):
    with pytest.raises(BadInput, match="is neither"):
        on(given, MERGE.replace("step 1", "none"))


def test_inputs_keep_their_dates(cluster, folder):
    (folder / "old").write_text("1")
    os.utime(folder / "old", (1e9, 1e9))
    code = "import os; open('date', 'w').write(str(os.path.getmtime('old')))"
    on(cluster[0], step("Date", "inputs: old", "outputs: date", python=code)).run()
    assert float(files(folder)["date"]) == 1e9


def test_checks_on_values_run_on_a_worker(cluster, folder):
    (folder / "a.csv").write_text("n\n3\n4\n")
    fields = ["inputs: a.csv", "outputs: b.csv", "assert: b.n.sum() == a.n.sum()"]
    copy = step("Copy", *fields, "numbers: b.csv :: a.csv", sh="cp a.csv b.csv")
    [done] = on(cluster[0], copy).run().steps
    assert [result.confirms for result in done.report.checks] == [True, True]
