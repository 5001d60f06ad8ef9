"""A step is out of date when anything that it used has changed, other than installed packages."""

import os
import subprocess
import sys
import zipfile

import pytest
import yaml
from mock_model import call
from planning import approved, files, plan, run, statuses, step, worker

from dsh_notebook import open_plan


@pytest.fixture
def library(tmp_path, monkeypatch):
    """A folder on PYTHONPATH."""
    path = tmp_path / "library"
    (path / "tax").mkdir(parents=True)
    (path / "tax/__init__.py").write_text(
        "import pathlib\nRATE = int(pathlib.Path(__file__).with_name('rate.txt').read_text())"
    )
    (path / "tax/rate.txt").write_text("1")
    (path / "rates.py").write_text("from tax import RATE")
    (path / "unused.py").write_text("")
    monkeypatch.setenv("PYTHONPATH", str(path))
    return path


SAVE = "open('rate', 'w').write(str(__import__('rat' + 'es').RATE))"


@pytest.mark.parametrize(
    "code",
    [
        {"python": SAVE},
        {"sh": f'python -c "{SAVE}"'},
        {"python": f"import subprocess, sys\nsubprocess.run([sys.executable, '-c', {SAVE!r}])"},
        {},
    ],
    ids=["python", "shell", "subprocess", "model"],
)
def test_a_changed_module_makes_its_step_stale(folder, library, model, code):
    model.script = worker(lambda _: call("run_python", code=SAVE))
    subprocess.run([sys.executable, "-m", "compileall", "-q", library], check=True)
    handle = approved(step("Rate", "inputs: none", "outputs: rate", **code))
    assert handle.run().status == "done"
    (library / "unused.py").write_text("changed = True")
    assert handle.view().status == "done"
    for name, text, rate in [("tax/rate.txt", "2", "2"), ("rates.py", "RATE = 3", "3")]:
        (library / name).write_text(text)
        assert handle.view().steps[0].note == f"Will run again: the module `{name}` changed."
        assert (handle.run().status, files(folder)) == ("done", {"rate": rate})


def test_a_module_that_a_check_imports_counts_too(folder, library):
    check = 'command: python -c "import rates; assert rates.RATE == 1"'
    handle = approved(step("Mark", "inputs: none", "outputs: a", check, sh="touch a"))
    assert handle.run().status == "done"
    (library / "tax/rate.txt").write_text("2")
    assert statuses(handle.run()) == ["failed"]


def test_another_module_of_the_same_name_is_noticed(folder, library, tmp_path, monkeypatch):
    handle = approved(step("Rate", "inputs: none", "outputs: rate", python=SAVE))
    handle.run()
    monkeypatch.setenv("PYTHONPATH", str(archive := tmp_path / "rates.zip"))
    for rate in "45":
        with zipfile.ZipFile(archive, "w") as zipped:
            zipped.writestr("rates.py", f"RATE = {rate}")
        assert (handle.run().status, files(folder)) == ("done", {"rate": rate})


PLUGIN = """
def apply(ctx, config):
    def fine(path, text):
        return {passes}, "looked at"

    def answer() -> str:
        return str({answer})

    ctx.check(fine)
    ctx.tool(answer, "read")
"""


@pytest.fixture(params=["file", "module"])
def plugin(request, home, tmp_path, monkeypatch):
    """Writes a plugin of the user's, with a check and a tool."""
    path = tmp_path / "plugins" / f"own_{os.urandom(4).hex()}.py"
    path.parent.mkdir()
    monkeypatch.syspath_prepend(path.parent)
    row = {"id": "own", "name": str(path) if request.param == "file" else path.stem}
    (home / "cordis.patch.yml").write_text(yaml.safe_dump([{"insert": [row]}]))
    return lambda passes=1, answer=1: path.write_text(PLUGIN.format(passes=passes, answer=answer))


def test_a_changed_check_judges_again(folder, plugin):
    plugin()
    steps = [
        step("Checked", "inputs: none", "outputs: a", "fine: a", sh="touch a"),
        step("Other", "inputs: none", "outputs: b", sh="touch b"),
    ]
    assert run(*steps).status == "done"
    plugin(passes=0)
    view = open_plan().view()
    assert statuses(view) == ["todo", "ok"]
    assert view.steps[0].note == "Will run again: the plugin `own` changed."
    assert statuses(open_plan().run())[0] == "failed"
    plugin()
    assert open_plan().run().status == "done"


def test_a_changed_tool_makes_stale_only_the_steps_that_called_it(folder, plugin, model):
    def reply(request):
        last = request["messages"][-1]["content"]
        if "Task: Alone" in last:
            return call("write", file_path="b", content="b")
        if "Task: Ask" in last:
            return call("answer")
        return call("write", file_path="a", content=last) if last.isdigit() else "Done."

    model.script = reply
    plugin()
    run(step("Ask", "inputs: none", "outputs: a"), step("Alone", "inputs: none", "outputs: b"))
    plugin(answer=2)
    assert statuses(open_plan().view()) == ["todo", "ok"]
    assert (open_plan().run().status, files(folder)["a"]) == ("done", "2")


def test_a_changed_skill_makes_stale_the_step_that_loaded_it(folder, home, model):
    skill = home / "skills" / "style.md"
    skill.parent.mkdir()
    skill.write_text("---\nname: style\ndescription: House style\n---\nBe brief.")
    model.script = [call("skill", name="style"), call("write", file_path="a", content="a"), "Done."]
    assert run(step("Write", "inputs: none", "outputs: a")).status == "done"
    assert open_plan().view().status == "done"
    skill.write_text(skill.read_text() + " Be kind.")
    assert "style.md` changed" in open_plan().view().steps[0].note


def test_an_input_that_is_saved_and_reverted_during_the_items(folder, model, configure):
    saves = ["wrong", "right"]

    def act(text):
        if saves:
            (folder / "rate").write_text(saves.pop(0))
        return call("bash", command='cp rate "out/$DSH_ITEM"; false')  # so it is not kept

    configure(concurrency=1)
    (folder / "rate").write_text("right")
    model.script = worker(act)
    handle = approved(step("Each", "for_each: a, b, c", "inputs: rate", "outputs: out/{{item}}"))
    assert (handle.run().status, files(folder)["out/b"]) == ("ready", "wrong")
    assert handle.run().status == "done"
    assert set(files(folder).values()) == {"right"}


def test_a_whole_folder_step_is_not_done_once_a_file_has_changed(folder, model):
    def act(_):
        (folder / "a").write_text("new")
        return call("bash", command="cp a b")

    (folder / "a").write_text("old")
    model.script = worker(act)
    assert run(step("Copy", "outputs: b")).status == "ready"


def test_the_runs_own_printed_log_is_no_input(folder):
    (folder / "p.md").write_text(plan(step("List", "outputs: seen", sh="echo * > seen")))
    command = f"{sys.executable} -m dsh_notebook run p.md --yes > run.log 2>&1"
    assert subprocess.run(command, shell=True).returncode == 0
    assert "run.log" not in files(folder)["seen"]
