import os
import shutil

import psutil
import pytest
from kernel import running_kernel

from dsh_notebook.sandbox.confinement import probe


@pytest.fixture
def kernel(folder):
    with running_kernel(folder) as kernel:
        yield kernel


def test_code_runs_as_typed_in_a_fresh_process(kernel, folder):
    kernel.run("x = 'notebook'")
    assert kernel.run("%run_python print('{x} $x --out', 'x' in dir())").printed == (
        "{x} $x --out False\n"
    )
    (folder / "my data").mkdir()
    cell = kernel.run(
        '%%run_python --cwd "my data" --out=r\nimport os\nprint(os.getcwd())\nexit(3)'
    )
    assert cell.ok and cell.printed == f"{folder / 'my data'}\n"
    assert kernel.run("print(r.ok, r.exit_code, r.timed_out)").printed == "False 3 False\n"
    assert "--timeout" in kernel.run("%run_node?").reply["payload"][0]["data"]["text/plain"]


@pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed")
def test_node(kernel):
    assert kernel.run("%run_node console.log(`${1 + 1}`)").printed == "2\n"
    assert kernel.run("%%run_node\nconst x = '数'\nconsole.log(x)").printed == "数\n"
    kernel.run("%run_node --out r console.log(6 * 7)")
    assert kernel.run("print(repr(r.stdout))").printed == "'42\\n'\n"


def test_failures_stop_run_all_with_one_line(kernel, home):
    cell = kernel.run("%%run_python\ntotal = 1 / 0")
    assert not cell.ok and "total = 1 / 0" in cell.printed
    assert cell.error == "The code ended with exit code 1."
    assert "time limit" in kernel.run("%run_python --timeout 200ms while True: pass").error
    (home / "cordis.patch.yml").write_text("- {id: interpreters, config: {pythonPath: /no/python}}")
    assert "/no/python" in kernel.run("%run_python 1").printed


def test_bad_options_run_nothing(kernel, folder):
    for options, cause in [
        ("--timout 3", "--timout"),
        ("--timeout soon", "soon"),
        ("--timeout 0", "above zero"),
        ("--out", "needs a value"),
        ("--out 1x", "variable name"),
        ("--access all", "read-shell"),
        ("--cwd absent", "absent"),
        ("print(1)", "below the first line"),
    ]:
        cell = kernel.run(f"%%run_python {options}\nopen('ran', 'w')")
        assert not cell.ok and cause in cell.printed + cell.error
    assert os.listdir(folder) == []


def test_output_is_live_and_an_interrupt_cancels(kernel):
    cell = kernel.start("%%run_python --out r\nimport os, time; print(os.getpid()); time.sleep(99)")
    pid = int(kernel.until(lambda: cell.printed))
    kernel.manager.interrupt_kernel()
    assert kernel.finish(cell).error == "Interrupted."
    assert not psutil.pid_exists(pid)
    assert kernel.run("print(r.cancelled)\n%run_python print(2)").printed == "True\n2\n"


@pytest.mark.parametrize("options", ["", "--access read"])
def test_figures_show_in_the_cell(kernel, options):
    if options and not probe().enforced:
        pytest.skip(probe().description)
    plots = "import matplotlib.pyplot as plt\nplt.plot([1, 2]); plt.show()\nplt.bar([1], [2])"
    cell = kernel.run(f"%%run_python {options}\n{plots}")
    assert cell.printed == ""
    assert len({display["data"]["image/png"] for display in cell.displays}) == 2
    assert kernel.run("%run_python pass").displays == []


def test_a_figure_gets_a_font_for_its_characters(kernel):
    # matplotlib's default font lacks this letter, and another that comes with it has it.
    cell = kernel.run("%%run_python\nimport matplotlib.pyplot as plt\nplt.title('\u24b6')")
    assert (cell.printed, len(cell.displays)) == ("", 1)


@pytest.mark.parametrize("end", ["", "plt.show()"])
def test_a_figure_that_cannot_be_drawn_fails_the_cell_and_spares_the_others(kernel, folder, end):
    code = rf"""import matplotlib.pyplot as plt
left_open = open("log.txt", "w"); left_open.write("kept")
plt.plot([1]); plt.figure(); plt.title(r"$\nosuch$"); plt.figure(); plt.bar([1], [2])
{end}"""
    cell = kernel.run(f"%%run_python\n{code}")
    assert (cell.ok, len(cell.displays)) == (False, 2)
    assert "nosuch" in cell.printed
    assert (folder / "log.txt").read_text() == "kept"
    assert kernel.run(f"%%run_python --out r\n{code}").ok
    assert kernel.run("print(r.ok, r.exit_code)").printed == "False 1\n"
    assert kernel.run("%run_python pass").ok


def test_access_confines_to_the_folder(kernel, folder, tmp_path):
    if not probe().enforced:
        pytest.skip(probe().description)
    (folder / "data").write_text("rain")
    (tmp_path / "private").touch()
    assert kernel.run("%run_python --access read print(open('data').read())").printed == "rain\n"
    assert "PermissionError" in kernel.run("%run_python --access read open('a', 'w')").printed
    assert kernel.run("%run_python --access write open('a', 'w')").ok
    assert "PermissionError" in kernel.run("%run_python --access full open('../private')").printed


def test_what_looks_like_a_prompt_stays_in_the_code(kernel):
    assert (
        kernel.run('%%run_python\nprint("""\n>>> seq1\n... on""")').printed
        == "\n>>> seq1\n... on\n"
    )
