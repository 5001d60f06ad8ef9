import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from dsh_notebook.sandbox.confinement import probe
from dsh_notebook.sandbox.interpreters import run_code
from dsh_notebook.sandbox.types import Interpreters, Policy


@pytest.fixture(params=["forked", "cold"])
def spawn(request, monkeypatch):
    monkeypatch.setenv("DSH_NOTEBOOK_SPAWN", request.param)
    return request.param


@pytest.fixture
def run(folder):
    """Run code with the user's own rights, in the working folder."""

    def run(code, language="python", **options):
        options = {"interpreters": Interpreters(), "cwd": folder} | options
        return run_code(language, textwrap.dedent(code), **options)

    return run


class Step:
    """A stage and a scratch folder in the working folder, and code run confined to them."""

    def __init__(self, folder, run):
        self.folder, self._run = folder, run
        self.stage, self.scratch = folder / ".work" / "stage", folder / ".work" / "scratch"
        self.stage.mkdir(parents=True)
        self.scratch.mkdir()

    def policy(self, access="write", linked=(), **fields):
        return Policy(
            scratch=str(self.scratch),
            read=(str(self.stage), *map(str, linked)),
            write=(str(self.stage),) if access in ("write", "full") else (),
            network=access == "full",
            folder=str(self.folder),
            **fields,
        )

    def run(self, code, language="python", access="write", linked=(), **options):
        options = {"policy": self.policy(access, linked), "cwd": self.stage} | options
        return self._run(code, language, **options)

    def allowed(self, attempts, setup="", **options):
        """The Python statements that ran. Any failure but a denial fails the test."""
        result = self.run(
            f"import os, socket\n{setup}\n"
            f"for attempt in {list(attempts)!r}:\n"
            "    try: exec(attempt); print(attempt)\n"
            "    except PermissionError: pass",
            **options,
        )
        assert result.ok, result
        return result.stdout.splitlines()


@pytest.fixture
def step(folder, run):
    if not probe().enforced:
        pytest.skip(probe().description)
    return Step(folder, run)


@pytest.fixture
def make_venv():
    """Make an empty environment, and give its settings and its site-packages."""

    def make(path, *options):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", *options, path], check=True)
        packages = next(Path(path).glob("lib/*/site-packages"))
        return Interpreters(python_path=str(path / "bin" / "python")), packages

    return make
