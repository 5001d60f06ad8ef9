import subprocess
import sys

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
