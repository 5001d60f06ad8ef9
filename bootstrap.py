"""Sets up a clone in its own environment, `.venv`, with nothing but Python.

python bootstrap.py demo [--terminal]    run the first notebook on a real model
python bootstrap.py test [PYTEST ARGS]   run the tests

If it finds no model, the demo downloads SmolLM3 (6.2 GB) and SmolLM2 (3.4 GB), or the one that
fits in memory.
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
EXTRAS = {"demo": "demo,local", "test": "test"}


def python(*arguments):
    return subprocess.call([PYTHON, *arguments], cwd=ROOT)


def install(extras):
    installed = ENVIRONMENT / f"installed-{extras}"
    wanted = (ROOT / "pyproject.toml").read_bytes()
    if installed.exists() and installed.read_bytes() == wanted:
        return
    print(f"Installing dsh-notebook[{extras}] into {ENVIRONMENT} ...", flush=True)
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    if python("-m", "pip", "install", "-qq", "--editable", f".[{extras}]"):
        sys.exit("The installation failed. Mend what pip names above, and run this again.")
    installed.write_bytes(wanted)


def main(command="", *arguments):
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("dsh-notebook needs Python 3.11 or later.")
    if command not in EXTRAS:
        sys.exit(__doc__)
    install(EXTRAS[command])
    python("-m", "compileall", "-q", "dsh_notebook")  # as a plain install would
    if command == "demo":
        return python("-m", "dsh_notebook", "demo", *arguments)
    if not shutil.which("chromium"):
        python("-m", "playwright", "install", "chromium")
    return python("-m", "pytest", "-n", "auto", *arguments)


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
