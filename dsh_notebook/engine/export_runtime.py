"""The start of every exported script. It needs only the standard library of Python 3.9."""

import glob
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import unicodedata

PROGRAMS = {"python": [sys.executable, "-c"]}
BACKUPS = os.path.join(".export-backups", time.strftime("%Y%m%d-%H%M%S-") + os.urandom(3).hex())
HISTORY = os.path.join(".export-backups", "outputs.json")
# For each output of earlier runs: its digest if it was edited in place, and otherwise "".
earlier: dict[str, str] = {}
written: dict[str, str] = {}  # the same for this run


def start(outputs: dict[str, str]) -> None:
    earlier.update(outputs)
    edits = list(outputs.items())
    if os.path.exists(HISTORY):
        with open(HISTORY, encoding="utf-8") as file:
            earlier.update(json.load(file))
    for name, edited in [*edits, *earlier.items()]:
        if os.path.isfile(name) and digest(name) == edited:
            sys.exit(f"{name} has the plan's edit already. Start from your original.")


def digest(path: str) -> str:
    with open(path, "rb") as file:
        hashed = hashlib.sha256()
        while block := file.read(1 << 20):
            hashed.update(block)
    return hashed.hexdigest()[:32]


def whole_folder(folder: str) -> list[str]:
    """Leaves out what is hidden, links and Python environments."""
    paths = []
    for entry in os.scandir(folder):
        if entry.name.startswith((".", "__pycache__")) or entry.is_symlink():
            continue
        if entry.is_file():
            paths.append(entry.path)
        elif not any(os.path.exists(f"{entry.path}/{m}") for m in ("pyvenv.cfg", "conda-meta")):
            paths += whole_folder(entry.path)
    return paths


def files(patterns: list[str], folder: str = ".") -> dict[str, str]:
    """Each file's name, in the Unicode form of its pattern, and its path."""
    found = {}
    for pattern in (pattern for pattern in patterns if not os.path.isabs(pattern)):
        paths = whole_folder(folder) if pattern == "**" else []
        for form in () if pattern == "**" else ("NFC", "NFD"):
            spelled = unicodedata.normalize(form, pattern)
            for each in (spelled, glob.escape(spelled), f"{spelled}/**"):
                paths += glob.glob(os.path.join(glob.escape(folder), each), recursive=True)
        for path in filter(os.path.isfile, paths):
            name = os.path.relpath(path, folder).replace(os.sep, "/")
            is_composed = not pattern.isascii() and unicodedata.is_normalized("NFC", pattern)
            found[unicodedata.normalize("NFC", name) if is_composed else name] = path
    return found


def copy(source: str, target: str) -> None:
    os.makedirs(os.path.dirname(target) or ".", exist_ok=True)
    shutil.copy2(source, target)
    if os.path.exists(f"{source}-wal"):  # an open SQLite database keeps its latest rows there
        shutil.copy2(f"{source}-wal", f"{target}-wal")


def run(
    scripts: list[tuple[str, str]],
    inputs: list[str],
    outputs: list[str],
    folders: tuple[str, ...] = (),
    **environment: str,
) -> None:
    """Run code on a copy of its inputs and take its outputs, keeping what they replace."""
    with tempfile.TemporaryDirectory() as stage:
        given = {n: p for n, p in files(inputs).items() if n in written or earlier.get(n) != ""}
        for name, path in given.items():
            copy(path, os.path.join(stage, name))
        for folder in folders:
            os.makedirs(os.path.join(stage, folder), exist_ok=True)
        before = {name: digest(path) for name, path in files(outputs, stage).items()}
        for language, code in scripts:
            command, env = [*PROGRAMS[language], code], {**os.environ, **environment}
            subprocess.run(command, cwd=stage, env=env, check=True)
        after = {name: digest(path) for name, path in files(outputs, stage).items()}
        changed = [n for n in {**before, **after} if before.get(n) != after.get(n)]
        changed = [name for name in changed if not name.endswith(("-wal", "-shm"))]
        for name in changed:
            if os.path.exists(f"{name}-wal") and os.path.getsize(f"{name}-wal"):
                sys.exit(f"{name} is in use, so it was not replaced. Close it, and run this again.")
        for name in changed:
            path = given.get(name, name)
            if os.path.exists(path):
                if not os.path.exists(os.path.join(BACKUPS, name)):
                    copy(path, os.path.join(BACKUPS, name))
                os.remove(path)
            if name in after:
                copy(os.path.join(stage, name), path)
                is_users = name in given and written.get(name) != ""
                written[name] = after[name] if is_users else ""
    os.makedirs(os.path.dirname(HISTORY), exist_ok=True)
    with open(HISTORY, "w", encoding="utf-8") as file:
        json.dump({**earlier, **written}, file)
