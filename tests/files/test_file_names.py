"""Names with accents work in either Unicode form, and under any locale."""

import os
import subprocess
import sys
from unicodedata import normalize

import pytest
from mock_model import call
from planning import approved, files, plan, step, worker

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
NAME = "été/données.csv"


@pytest.mark.parametrize(("typed", "stored"), [("NFC", "NFD"), ("NFD", "NFC"), ("NFD", "NFD")])
def test_a_name_matches_in_either_form(folder, typed, stored):
    name = normalize(stored, NAME)
    (folder / name).parent.mkdir()
    (folder / name).write_text("1\n")
    steps = [
        step("Add", f"inputs: {NAME}", f"outputs: {NAME}", sh=f"echo 2 >> {NAME}"),
        step("Join", "inputs: ét*/donné*", "outputs: all", sh="cat */* > all"),
        step("Each", "for_each: été/*", "outputs: n", sh='wc -l < "$DSH_ITEM" > n'),
        step("Whole", "outputs: seen", sh="cat */*.csv > seen"),
    ]
    handle = approved(*(normalize(typed, each) for each in steps))
    assert handle.run().status == handle.view().status == "done"
    assert files(folder) == {name: "1\n2\n", "all": "1\n2\n", "n": "2\n", "seen": "1\n2\n"}
    handle.undo(1)
    assert files(folder) == {name: "1\n"}


def test_a_plan_runs_under_an_ascii_locale(folder, model):
    (place := folder / "année").mkdir()
    (place / "données.csv").write_text("é\n")
    model.script = worker(lambda _: call("bash", command="cp résumé/* 结果.txt"))
    code = (
        "import os\nopen('résumé/' + os.getenv('DSH_STEM'), 'w').write(open('données.csv').read())"
    )
    text = plan(
        step("Étape", "for_each: *.csv", "outputs: résumé/{{stem}}", python=code),
        step("复制", "outputs: 结果.txt", "contains: 结果.txt :: é"),
        name="Données",
    )
    (place / "modèle.md").write_text(text)

    def command(*words):
        program = [sys.executable, "-m", "dsh_notebook", *words]
        done = subprocess.run(program, cwd=place, env=os.environ | ASCII, capture_output=True)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
        return done.stdout

    command("run", "modèle.md", "--yes")
    assert files(place)["结果.txt"] == files(place)["résumé/données"] == "é\n"
    assert b'"status": "done"' in command("status", "Données", "--json")
    assert b"done" in command("list")
    assert b"[call bash]" in command("log", "2")
    command("export", "créer.py")
    command("undo", "1")
    assert sorted(files(place)) == ["créer.py", "données.csv", "modèle.md"]
