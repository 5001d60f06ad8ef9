"""The access table, as a model's tools, `run` steps and `command:` checks meet it."""

import socket
import sys

import pytest
from mock_model import call
from planning import REPORT, approved, files, plan, run, statuses, step

from dsh_notebook import DshError, load_plan
from dsh_notebook.sandbox.confinement import probe

pytestmark = pytest.mark.skipif(not probe().enforced, reason="no sandbox works here")


@pytest.fixture
def answers(folder, model):
    """Runs a step at some level, and gives what its calls were answered."""
    (folder / "in.txt").write_text("declared")
    (folder / "private.txt").write_text("SECRET")

    def ask(access, *calls, inputs="in.txt"):
        model.script = [list(calls), REPORT]
        view = run(step("Look", f"inputs: {inputs}", "exists: in.txt", f"access: {access}"))
        assert view.status == "done"
        return [m["content"] for m in model.requests[-1]["messages"] if m["role"] == "tool"]

    return ask


@pytest.mark.parametrize(
    ("access", "allowed"),
    [("read", 3), ("read-shell", 6), ("write", 8), ("full", 8)],
)
def test_each_level_has_its_tools(answers, access, allowed):
    results = answers(
        access,
        call("read", file_path="in.txt"),
        call("glob", pattern="*.txt"),
        call("grep", pattern="decl"),
        call("bash", command="cat in.txt"),
        call("run_python", code="print(open('in.txt').read())"),
        call("run_node", code="console.log(require('fs').readFileSync('in.txt', 'utf8'))"),
        call("write", file_path="new.txt", content="a"),
        call("edit", file_path="new.txt", old_string="a", new_string="b"),
    )
    expected = ["1: declared", "in.txt", "in.txt:1:", *["declared"] * 3, "Wrote", "Edited"]
    assert all(text in result for text, result in zip(expected[:allowed], results, strict=False))
    assert all("access. You may use: " in result for result in results[allowed:])


@pytest.mark.parametrize("access", ["read", "read-shell", "write", "full"])
def test_undeclared_files_stay_unread_at_every_level(answers, folder, home, access):
    (home / "key").write_text("SECRET")
    paths = [folder / "private.txt", home / "key", folder / ".plan-test-plan/journal.jsonl"]
    paths += ["private.txt", "../" * 12 + str(folder / "private.txt")]
    calls = [call("read", file_path=str(path)) for path in paths]
    calls += [call("grep", pattern=".", path=str(folder))]
    calls += [call("bash", command=f"cat {path}") for path in paths]
    calls += [call("bash", command=f"ln -s {paths[0]} link; cat link"), call("read", path="link")]
    results = answers(access, *calls)
    assert not any("SECRET" in result or '"event"' in result for result in results)
    assert "Use the names of its inputs" in results[0]
    assert "The files here are: in.txt" in results[3]


def test_read_shell_writes_nothing(answers, folder):
    tricks = ["echo x 1>in.txt", "env touch new", "sort -o new in.txt", f"echo x >{folder}/new"]
    results = answers("read-shell", *(call("bash", command=trick) for trick in tricks))
    assert all("Permission denied" in result for result in results)
    assert files(folder) == {"in.txt": "declared", "private.txt": "SECRET"}


def test_write_cannot_reach_the_folder_or_the_state(answers, folder):
    state = folder / ".plan-test-plan/state.json"
    results = answers(
        "write",
        call("write", file_path=str(state), content="x"),
        call("write", file_path="../x", content="x"),
        call("bash", command=f"ln -s {folder} away && echo x > away/private.txt"),
        call("write", file_path="away/private.txt", content="x"),
        call("run_python", code=f"open({str(state)!r}, 'w')"),
    )
    assert all("denied" in result.lower() for result in results)
    assert files(folder) == {"in.txt": "declared", "private.txt": "SECRET"}


def test_outside_inputs_are_marked_and_read_only(answers, folder, tmp_path):
    for name in ("absolute", "linked"):
        (tmp_path / name).write_text(f"{name} text")
    (folder / "link").symlink_to(tmp_path / "linked")
    results = answers(
        "write",
        call("read", file_path=str(tmp_path / "absolute")),
        call("bash", command=f"cat link {tmp_path}/absolute"),
        call("bash", command=f"echo x >> link; echo x >> {tmp_path}/absolute"),
        inputs=f"in.txt, link, {tmp_path}/absolute",
    )
    assert "absolute text" in results[0]
    assert "linked textabsolute text" in results[1]
    assert (tmp_path / "linked").read_text() == "linked text"
    assert (tmp_path / "absolute").read_text() == "absolute text"
    marked = load_plan((folder / "PLAN-test-plan.md").read_text()).view().steps[0].outside
    assert marked == (f"{tmp_path}/absolute", f"link → {tmp_path}/linked")


def test_a_link_that_is_turned_elsewhere_withdraws_approval(folder, tmp_path):
    for name in ("public", "secret"):
        (tmp_path / name).write_text(name)
    (folder / "link").symlink_to(tmp_path / "public")
    handle = approved(step("Copy", "inputs: link", "outputs: out", sh="cp link out"))
    (folder / "link").unlink()
    (folder / "link").symlink_to(tmp_path / "secret")
    with pytest.raises(DshError, match="approved"):
        handle.run()


def test_a_large_input_is_a_copy_like_any_other(folder):
    (folder / "d").mkdir()
    with (folder / "d/big").open("wb") as file:
        file.truncate(65 << 20)
    code = "{ find d -type f; tar cf - d | wc -c; } > seen; echo spoilt > d/big"
    view = run(step("Pack", "inputs: d", "outputs: seen", sh=code))
    name, size = (folder / "seen").read_text().split()
    assert (view.status, name, int(size) > 65 << 20) == ("done", "d/big", True)
    assert (folder / "d/big").stat().st_size == 65 << 20


@pytest.mark.parametrize("place", ["code", "check"])
@pytest.mark.parametrize("access", ["read-shell", "write", "full"])
def test_only_full_has_the_network_and_no_level_has_keys(folder, monkeypatch, access, place):
    monkeypatch.setenv("DSH_NOTEBOOK_API_KEY", "SECRET")
    (folder / "private.txt").write_text("SECRET")

    def passes(command):
        fields = ["inputs: none", f"access: {access}"]
        fields += [f"command: {command}"] * (place == "check")
        return run(step("Try", *fields, sh=command if place == "code" else "true")).status == "done"

    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f'python -c "import socket; socket.create_connection({listener.getsockname()})"'
        assert passes(connect) == (access == "full")
    assert passes("env | grep -q PATH")
    assert not passes("env | grep -q SECRET")
    assert not passes(f"cat {folder}/private.txt")
    assert not passes(f"touch {folder}/new")
    assert passes("touch new") == (access != "read-shell")


def test_full_commits_every_ordinary_file_that_it_changed(folder):
    (folder / "old").write_text("old")
    code = "rm old; echo a > new; echo > .hidden; echo > n.ipynb; echo > PLAN-x.md"
    view = run(step("Anything", "access: full", sh=code))
    assert files(folder) == {"new": "a\n"}
    assert view.steps[0].report.dropped == (".hidden", "PLAN-x.md", "n.ipynb")


def test_a_tool_that_declares_no_effect_is_offered_only_at_full(
    answers, home, tmp_path, monkeypatch, model
):
    plugin = (
        "def apply(ctx, config):\n    def ping() -> str:\n        return 'pong'\n    ctx.tool(ping)"
    )
    (tmp_path / "ping_plugin.py").write_text(plugin)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    (home / "cordis.patch.yml").write_text("- insert: [{id: ping, name: ping_plugin}]")
    assert "needs `full` access" in answers("write", call("ping"))[0]
    assert "ping" not in str(model.requests[0]["tools"])
    assert answers("full", call("ping")) == ["pong"]


def test_everyday_libraries_work_in_a_write_step(folder):
    (folder / "pyproject.toml").write_text("[project]\nname = 'undeclared'")
    (folder / "test_it.py").write_text("from it import N\ndef test_it(): assert N == 2")
    (folder / "it.py").write_text("N = 1\n")
    code = """
import multiprocessing, sqlite3, subprocess
import pandas as pd
frame = pd.DataFrame({"a": multiprocessing.Pool(2).map(abs, [-1, -2])})
frame.plot().figure.savefig("a.png")
frame.to_sql("t", sqlite3.connect("a.db"))
subprocess.run(["sed", "-i", "s/1/2/", "it.py"], check=True)
"""
    fields = [
        "inputs: it.py, test_it.py",
        "outputs: it.py, a.png, a.db",
        "command: python -m pytest",
    ]
    view = run(step("Work", *fields, python=code))
    assert statuses(view) == ["ok"], view.reason


def test_with_no_sandbox_running_code_takes_a_separate_yes(folder, monkeypatch):
    mark = step("Mark", "outputs: mark", sh="echo > mark")
    approved(mark)
    monkeypatch.setenv("DSH_NOTEBOOK_SANDBOX", "none")
    handle = load_plan(plan(mark))
    assert (handle.view().approved, handle.view().needs_unconfined) == (False, True)
    with pytest.raises(DshError, match="--unconfined"):
        handle.approve()
    handle.approve(unconfined=True)
    assert handle.run().status == "done"
