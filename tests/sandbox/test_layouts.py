"""Wherever the interpreter and the working folder lie, only the interpreter is open."""

import os
import shutil
import sys

import msgspec
import pytest

from dsh_notebook.sandbox.types import Interpreters


def write(path, text="private"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def peeks(*files):
    return [
        f"{how}({str(what)!r})"
        for f in files
        for how, what in (("open", f), ("os.listdir", f.parent))
    ]


@pytest.mark.parametrize("place", [".venv", "."])
def test_environment_in_the_folder(spawn, step, folder, make_venv, place):
    interpreters, packages = make_venv(folder / place)
    write(packages / "installed.py", "")
    attempts = peeks(write(folder / "data.csv"), write(folder / "lib" / "mine.py"))
    assert step.allowed(attempts, "import installed", interpreters=interpreters) == []
    assert step.run("python -c 'import installed'", "sh", interpreters=interpreters).ok


@pytest.mark.parametrize("how", ["pth", "finder", "PYTHONPATH"])
@pytest.mark.parametrize("source", [".", "src"])
def test_own_packages_come_from_the_stage(spawn, step, folder, make_venv, monkeypatch, how, source):
    interpreters, packages = make_venv(folder / ".venv")
    original = write(folder / source / "shop" / "__init__.py", "print('folder')")
    write(folder / source / "undeclared.py")
    write(step.stage / source / "shop" / "__init__.py", "print('stage')")
    if how == "pth":
        write(packages / "shop.pth", str(folder / source))
    elif how == "finder":
        write(packages / "__editable___shop.py", f"MAPPING = {{'shop': {str(original.parent)!r}}}")
        write(packages / "shop.pth", "import __editable___shop")
    else:
        monkeypatch.setenv("PYTHONPATH", str(folder / source))
    (step.stage / "below").mkdir()
    options = {"interpreters": interpreters, "cwd": step.stage / "below"}
    result = step.run("import shop, undeclared", **options)
    assert result.stdout == "stage\n" and "No module named 'undeclared'" in result.stderr
    assert step.run("python -c 'import shop'", "sh", **options).stdout == "stage\n"
    assert step.allowed(peeks(original), **options) == []


@pytest.mark.parametrize("project", [".", "other"])
def test_editable_project_around_or_beside_the_folder(
    step, folder, tmp_path, make_venv, project, monkeypatch
):
    settings = write(tmp_path / project / ".venv" / "etc" / "jupyter" / "config.json")
    monkeypatch.setenv("JUPYTER_CONFIG_DIR", str(settings.parent))
    interpreters, packages = make_venv(tmp_path / "env")
    write(packages / "shop.pth", str(tmp_path / project))
    write(tmp_path / project / "shop" / "__init__.py", "")
    attempts = [*peeks(write(folder / "data.csv")), peeks(write(tmp_path / project / ".env"))[0]]
    assert step.allowed(attempts, "import shop", interpreters=interpreters) == []


@pytest.mark.parametrize("prefix", [".", ".local"])
def test_interpreters_directly_in_the_home(step, tmp_path, make_venv, monkeypatch, prefix):
    home = tmp_path / "me"
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PYTHONPATH", str(home))
    interpreters, _ = make_venv(home / prefix, "--copies")
    node = shutil.copy(shutil.which("true"), home / prefix / "bin" / "node")
    interpreters = Interpreters(interpreters.python_path, str(node))
    names = ["keys.py", ".ssh/id", f"{prefix}/bin/backup.sh", f"{prefix}/share/keyrings/login"]
    attempts = peeks(*(write(home / name) for name in names))
    assert step.allowed(attempts, interpreters=interpreters) == []
    assert step.run("node", "sh", interpreters=interpreters).ok


def test_private_places_within_an_open_folder(step, tmp_path, make_venv, monkeypatch):
    """As with /usr/src/app: the folder above is open, and rules can only allow."""
    interpreters, _ = make_venv(tmp_path / "usr")
    share = tmp_path / "usr" / "share"
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(share / "runtime"))
    monkeypatch.setenv("DSH_NOTEBOOK_HOME", str(share / "settings"))
    private = [write(share / name / "file") for name in ("src/app", "runtime", "settings")]
    public = peeks(write(share / "src" / "other" / "file"))
    (share / "src" / "shortcut").symlink_to("app")
    policy = msgspec.structs.replace(step.policy(), folder=str(share / "src" / "app"))
    attempts = public + peeks(*private)
    assert step.allowed(attempts, interpreters=interpreters, policy=policy) == public


def test_connection_files_stay_closed_inside_an_input(step, tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(tmp_path / "input" / "runtime"))
    files = [write(tmp_path / "input" / name) for name in ("data.csv", "runtime/kernel.json")]
    attempts = [f"open({str(file)!r})" for file in files]
    assert step.allowed(attempts, linked=[tmp_path / "input"]) == attempts[:1]


def test_a_staged_module_is_never_imported_unconfined(step, folder):
    write(step.stage / "numpy.py", f"open({os.fspath(folder / 'escaped')!r}, 'w')")
    assert "PermissionError" in step.run("import numpy").stderr
    assert not (folder / "escaped").exists()


def test_a_shell_works_without_python_or_node(step):
    missing = Interpreters("/no/python", "/no/node")
    assert step.run("echo a", "sh", interpreters=missing).stdout == "a\n"


def test_everyday_tools_work_at_write(spawn, step):
    write(step.stage / "test_a.py", "def test_a(tmp_path): (tmp_path / 'a').touch()")
    python = step.run("""
        import multiprocessing, sqlite3, tempfile, asyncio
        import pandas as pd
        table = pd.DataFrame({"rain": [1, 2]})
        table.to_csv("a.csv", index=False)
        table.plot().figure.savefig("a.png")
        with sqlite3.connect("a.db") as database:
            database.execute("pragma journal_mode=wal")
            table.to_sql("rain", database)
        def double(n): return 2 * n
        with multiprocessing.get_context("fork").Pool(2) as pool, tempfile.TemporaryFile():
            print(pool.map(double, [1, 2]), asyncio.run(asyncio.sleep(0)))
    """)
    assert (python.stdout, python.stderr) == ("[2, 4] None\n", "")
    assert (step.stage / "a.png").read_bytes().startswith(b"\x89PNG")
    in_place = "-i" if sys.platform == "linux" else "-i ''"
    shell = step.run(f"sed {in_place} s/rain/snow/ a.csv && python -m pytest -q", "sh")
    assert shell.ok and "1 passed" in shell.stdout and not shell.stderr, shell
    assert (step.stage / "a.csv").read_text() == "snow\n1\n2\n"


def test_a_new_step_does_not_list_the_fonts_again(spawn, step):
    result = step.run("""
        import logging; logging.basicConfig(level="INFO")
        import matplotlib.pyplot as plt
        print(plt.get_backend())
    """)
    assert (result.stdout.lower(), result.stderr) == ("agg\n", "")
