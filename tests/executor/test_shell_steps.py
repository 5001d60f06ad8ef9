"""A shell script stops at its first failed command."""

import subprocess
import sys

import pytest
from mock_model import call
from planning import approved, files, run, statuses, step, worker


def edit(code):
    return step("Edit", "inputs: d.csv", "outputs: d.csv", sh=code)


@pytest.mark.parametrize(
    "code",
    [
        "nosuchtool d.csv > t; mv t d.csv",
        "set -e\nnosuchtool d.csv | sort > t\nmv t d.csv",
        "sed s/a/b/ d.csv > /dev/full; touch d.csv; echo ok",
        'echo "$(nosuchtool d.csv)" > d.csv',
        "sort <(nosuchtool d.csv) > t; mv t d.csv",
        "clean() { false; : > d.csv; }; clean",
        "seq 999999 | head -1 > t; false; mv t d.csv",
        "false | seq 999999 | head -1 > d.csv",
        "nosuchtool d.csv > t && echo ok\nmv t d.csv",
        "nosuchtool d.csv > t & wait; mv t d.csv",
    ],
)
def test_a_failed_command_fails_the_step(folder, code):
    (folder / "d.csv").write_text("a\n")
    view = run(edit(code))
    assert (statuses(view), files(folder)) == (["failed"], {"d.csv": "a\n"})
    assert "|| true" in view.reason


@pytest.mark.parametrize(
    "code",
    [
        "grep b d.csv || true; echo 1 > d.csv",
        "seq 999999 | head -1 > d.csv",
        "first=$(seq 999999 | head -1); echo $first > d.csv",
        "if grep -q b d.csv; then exit 1; fi; echo 1 > d.csv",
        "set +e; false; echo $? > d.csv",
        r"""printf '%s\n' "$(printf %s '\1' | tr -d '\\')" > d.csv""",
    ],
)
def test_what_is_no_failure_goes_on(folder, code):
    (folder / "d.csv").write_text("a\n")
    assert run(edit(code)).status == "done"
    assert files(folder) == {"d.csv": "1\n"}


def test_the_failed_line_is_named(folder):
    (folder / "d.csv").write_text("a\n")
    assert "Line 3 failed" in run(edit("true\n\ngrep b d.csv > t\nmv t d.csv")).reason


def test_a_check_does_not_pass_for_the_last_command_of_its_pipe(folder):
    view = run(step("Mark", "outputs: a", "command: grep b a | tail -1", sh="echo a > a"))
    assert statuses(view) == ["failed"]


def test_a_models_shell_stops_too(folder, model):
    (folder / "d.csv").write_text("a\n")
    model.script = worker(lambda _: call("bash", command="nosuchtool d.csv > t; mv t d.csv"))
    assert statuses(run(step("Edit", "inputs: d.csv", "outputs: d.csv"))) == ["failed"]
    assert files(folder) == {"d.csv": "a\n"}


def test_an_exported_script_stops_too(folder):
    (folder / "d.csv").write_text("a\n")
    approved(edit("nosuchtool d.csv | sort > t; mv t d.csv")).export("make.py")
    assert subprocess.run([sys.executable, "make.py"], capture_output=True).returncode == 1
    assert files(folder)["d.csv"] == "a\n"
