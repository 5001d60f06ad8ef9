import shutil
import sqlite3
import subprocess
import sys
import unicodedata
from contextlib import closing

import nbformat
import pytest
from mock_model import call
from nbclient import NotebookClient
from planning import REPORT, approved, files, step

from dsh_notebook import BadInput


@pytest.fixture
def finished(folder, model):
    (folder / "a.txt").write_text("it's '''a'''")
    model.script = [
        call("run_python", code="open('out/b', 'w').write(open('a.txt').read() + '\\n')"),
        REPORT,
        call("write", file_path="note.md", content="My own words."),
        REPORT,
    ]
    handle = approved(
        step("Copy", "inputs: a.txt", "outputs: out/b"),
        step("Each", "for_each: x, y z", "outputs: {{item}}", sh="echo '''' > \"$DSH_ITEM\""),
        step("Note", "inputs: out/b", "outputs: note.md"),
    )
    assert handle.run().status == "done"
    return handle


@pytest.mark.parametrize("name", ["again.py", "again.ipynb"])
def test_an_export_makes_the_outputs_and_names_what_it_cannot(finished, folder, tmp_path, name):
    assert "Step 3 (Note) is left out: a model wrote" in finished.export(tmp_path / name)
    (clean := tmp_path / "clean").mkdir()
    (clean / "a.txt").write_text(files(folder)["a.txt"])
    if name.endswith(".py"):
        subprocess.run([sys.executable, "-S", tmp_path / name], cwd=clean, check=True)
    else:
        notebook = nbformat.read(tmp_path / name, 4)
        NotebookClient(notebook, resources={"metadata": {"path": clean}}).execute()
    shutil.rmtree(clean / ".export-backups")
    assert files(clean) | {"note.md": "My own words."} == files(folder)


def test_an_export_sees_only_declared_inputs_and_loses_nothing(folder):
    for name in ("a.csv", "b.csv", "all"):
        (folder / name).write_text(name)
    join = step("Join", "inputs: a.csv", "outputs: all", sh="cat *.csv > all; rm -f *.csv")
    approved(join).export("make.py")
    subprocess.run([sys.executable, "make.py"], check=True)
    assert files(folder).items() >= {"a.csv": "a.csv", "b.csv": "b.csv", "all": "a.csv"}.items()
    assert [path.read_text() for path in folder.glob(".export-backups/*/*")] == ["all"]


def test_an_export_does_not_repeat_the_plans_edit(folder):
    (folder / "log").write_text("mine\n")
    handle = approved(step("Append", "inputs: log", "outputs: log", sh="echo added >> log"))
    handle.run()
    handle.export("make.py")
    done = subprocess.run([sys.executable, "make.py"], capture_output=True)
    assert (b"edit already" in done.stderr, files(folder)["log"]) == (True, "mine\nadded\n")


def test_an_export_replaces_no_other_file(finished, folder):
    (folder / "mine.py").write_text("mine")
    with pytest.raises(BadInput, match="is no export"):
        finished.export("mine.py")
    assert (folder / "mine.py").read_text() == "mine"


def run_export(*steps):
    approved(*steps).export("make.py")
    return run_again()


def run_again():
    return subprocess.run([sys.executable, "make.py"], capture_output=True, text=True)


def test_an_export_does_not_repeat_its_own_edit(folder):
    (folder / "log").write_text("mine\n")
    run_export(step("Append", "inputs: log", "outputs: log", sh="echo added >> log"))
    assert ("edit already" in run_again().stderr, files(folder)["log"]) == (True, "mine\nadded\n")
    (folder / "log").write_text("next\n")
    assert (run_again().returncode, files(folder)["log"]) == (0, "next\nadded\n")


@pytest.mark.parametrize("plan_has_run", [True, False])
def test_an_export_does_not_read_its_own_outputs(folder, plan_has_run):
    (folder / "a.csv").write_text("1\n")
    join = step("Join", "inputs: *.csv", "outputs: all.csv", sh="cat *.csv > t; mv t all.csv")
    if plan_has_run:
        approved(join).run()
    assert (run_export(join).returncode, run_again().returncode) == (0, 0)
    assert files(folder)["all.csv"] == "1\n"


def test_an_export_with_full_access_touches_only_what_changed(folder):
    for name in ("env/pyvenv.cfg", "kept"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("mine")
    (folder / "link").symlink_to("kept")
    before = (folder / "kept").stat().st_ino
    run_export(step("List", "access: full", sh="echo * > seen"))
    assert "env" not in files(folder)["seen"].split()
    assert ((folder / "kept").stat().st_ino, (folder / "link").is_symlink()) == (before, True)
    assert not list(folder.glob(".export-backups/*/*"))


@pytest.mark.parametrize("name", ["sales [final].csv", "café.csv"])
def test_an_export_finds_the_files_that_the_plan_finds(folder, name):
    (folder / unicodedata.normalize("NFD", name)).write_text("1")
    run_export(step("Copy", f"inputs: {name}", "outputs: copy", sh=f"cp '{name}' copy"))
    assert files(folder)["copy"] == "1"


def test_an_export_reads_an_open_database_whole_and_does_not_replace_it(folder):
    count = "n = db.execute('select count(*) from t').fetchone(); print(n, file=open('n', 'w'))"
    connect = "import sqlite3; db = sqlite3.connect('a.db')\n"
    empty = "db.execute('delete from t'); db.commit(); db.close()"
    with closing(sqlite3.connect("a.db")) as database:
        database.executescript("pragma journal_mode=wal; create table t as select 1")
        done = run_export(
            step("Count", "inputs: a.db", "outputs: n", python=connect + count),
            step("Empty", "inputs: a.db", "outputs: a.db", python=connect + empty),
        )
    assert ((folder / "n").read_text(), "a.db is in use" in done.stderr) == ("(1,)\n", True)
