"""A fork of a server with libraries loaded must not be told from `python -`."""

import subprocess
import sys

import pytest

from dsh_notebook.sandbox.workers import modules_to_preload

pytestmark = pytest.mark.usefixtures("spawn")
IS_PRELOADED = "print('numpy' in __import__('sys').modules); import numpy"


@pytest.mark.parametrize(
    "code",
    [
        "import sys; print(sys.argv, sys.path, __name__, __file__, sorted(globals()))",
        "import os, signal; print(os.listdir('/dev/fd'), *map(signal.getsignal, (13, 15, 17)))",
        "import sys; print(sys.stdout.name, sys.stdin.read(), sys.stdout.isatty()); exit('why')",
        "import pickle, numpy\nclass A: pass\nprint(type(pickle.loads(pickle.dumps(A()))))",
        "import threading, numpy; threading.Timer(0.05, print, ['late']).start()",
        "import atexit, numpy; atexit.register(print, 'bye')",
        "import os, numpy\nclass A:\n  def __del__(self): print(os.sep)\na = A()",
        "import sys; sys.excepthook = lambda *error: print(error[1]); 1 / 0",
        "def f(x: int): pass\nprint(f.__annotations__)",
    ],
)
def test_same_as_python_dash(run, code):
    expected = subprocess.run([sys.executable, "-"], input=code, capture_output=True, text=True)
    result = run(code)
    assert (result.stdout, result.stderr) == (expected.stdout, expected.stderr)
    assert result.exit_code == expected.returncode


def test_only_a_fork_has_imported_ahead(run, spawn):
    assert run(IS_PRELOADED).stdout == f"{spawn == 'forked' and sys.platform == 'linux'}\n"


def test_random_numbers_differ_and_no_state_is_kept(run):
    code = """
        import numpy.random, random
        print(numpy.random.rand(), random.random(), hasattr(numpy, "mark"))
        numpy.mark = 1
    """
    first, second, marks = zip(*(run(code).stdout.split() for _ in range(3)), strict=True)
    assert len({*first, *second}) == 6
    assert set(marks) == {"False"}


def test_variables_reach_a_library_as_it_loads(run, folder, make_venv, monkeypatch):
    interpreters, packages = make_venv(folder / "env")
    (packages / "numpy.py").write_text("import os; threads = os.getenv('OMP_NUM_THREADS')")
    code = "import numpy; print(numpy.threads, end='')"
    for count in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", count)
        assert run(code, interpreters=interpreters).stdout == count
    own = f"import os; os.environ['OMP_NUM_THREADS'] = '3'\n{code}"
    assert run(own, interpreters=interpreters).stdout == "3"


def test_a_new_installation_is_seen(run, folder, make_venv):
    interpreters, packages = make_venv(folder / "env")
    code = "import numpy; print(numpy.version)"
    assert "No module named 'numpy'" in run(code, interpreters=interpreters).stderr
    for version in ("1", "22"):
        (packages / "numpy.py").write_text(f"version = {version}")
        (packages / f"numpy-{version}.dist-info").mkdir()
        assert run(code, interpreters=interpreters).stdout == f"{version}\n"


def test_a_library_that_fails_to_load_shows_its_own_error(run, folder, make_venv):
    interpreters, packages = make_venv(folder / "env")
    (packages / "numpy.py").write_text("raise RuntimeError('built for another processor')")
    assert "another processor" in run("import numpy", interpreters=interpreters).stderr


@pytest.mark.parametrize("name", ["json", "numpy", "token"])
def test_a_local_module_shadows(run, folder, name):
    run(f"import {name}")
    (folder / f"{name}.py").write_text("print('mine')")
    result = run(f"import {name}\nmissing")
    assert result.stdout == "mine\n"
    assert result.stderr.endswith("NameError: name 'missing' is not defined\n")


def test_unclosed_files_are_written(run, folder):
    code = """
        import numpy
        numpy.kept = open("a", "w"); numpy.kept.write("held by a library")
        plain = open("b", "w"); plain.write("held by the code")
    """
    assert run(code).ok
    assert (folder / "a").read_text() == "held by a library"
    assert (folder / "b").read_text() == "held by the code"


def test_only_known_libraries_are_imported_ahead():
    code = (
        "import os, numpy as np, this\nfrom scipy import stats\nimport numpy.f2py.__main__, numpyx"
    )
    assert modules_to_preload(code) == ("numpy", "scipy.stats")
