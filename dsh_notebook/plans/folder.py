"""Finding the user's files on disk."""

import os
from collections.abc import Iterator
from pathlib import Path

from dsh_notebook.errors import BadInput
from dsh_notebook.plans.paths import is_plan_file
from dsh_notebook.plans.patterns import literal_base, literal_name, matches

WHOLE_FOLDER_FILES = 5_000
WHOLE_FOLDER_BYTES = 1 << 30


def is_reserved(name: str) -> bool:
    """A plan's text, or its state apart from the items' results."""
    in_state = name.startswith(".plan-") and name.split("/")[1:2] != ["outputs"]
    return in_state or is_plan_file(name)


def is_ordinary(name: str) -> bool:
    """Whether a file counts among "the whole folder"."""
    hidden = any(part.startswith(".") or part == "__pycache__" for part in name.split("/"))
    return not (hidden or name.endswith(".ipynb") or is_reserved(name))


def find(folder: Path, pattern: str) -> list[str]:
    """The files that a relative pattern names."""
    name = literal_name(pattern)
    if (folder / (name or pattern)).is_file():
        return [name or pattern]
    base = name or literal_base(pattern)
    with_hidden = "/." in f"/{pattern}"[len(base) :]
    found = _walk(folder, f"{base}/" if base else "", with_hidden)
    return [name for name in found if matches(pattern, name) and not is_reserved(name)]


def find_whole(folder: Path) -> list[str]:
    names, size = [], 0
    for name in _walk(folder, "", with_hidden=False):
        if is_ordinary(name) and not leads_out(folder, name):
            names.append(name)
            size += (folder / name).stat().st_size
        if len(names) > WHOLE_FOLDER_FILES or size > WHOLE_FOLDER_BYTES:
            raise BadInput(
                f"With no `inputs`, it would see the whole folder, which holds over "
                f"{WHOLE_FOLDER_FILES:,} files or {WHOLE_FOLDER_BYTES >> 30} GB: declare inputs."
            )
    return names


def _walk(folder: Path, prefix: str, with_hidden: bool) -> Iterator[str]:
    try:
        entries = list(os.scandir(folder / prefix))
    except (FileNotFoundError, NotADirectoryError):
        return
    for entry in entries:
        if entry.name.startswith(".") and not with_hidden:
            continue
        if entry.is_dir(follow_symlinks=False):
            if not _is_environment(entry.path):
                yield from _walk(folder, f"{prefix}{entry.name}/", with_hidden)
        elif entry.is_file():
            yield prefix + entry.name


def _is_environment(path: str) -> bool:
    marks = ("pyvenv.cfg", "conda-meta")
    return path.endswith("node_modules") or any(os.path.exists(f"{path}/{m}") for m in marks)


def leads_out(folder: Path, name: str) -> str:
    """Where a name leads, if a link takes it out of the folder or into a hidden part of it."""
    real = Path(os.path.realpath(folder / name))
    if real == folder / name:
        return ""
    inside = real.is_relative_to(folder) and is_ordinary(real.relative_to(folder).as_posix())
    return "" if inside else str(real)


def obstacle(folder: Path, name: str) -> str:
    """Why no file can be committed under this name."""
    path = folder / name
    if Path(os.path.realpath(path)) != path:
        return f"{name} is reached through a link, which is read-only. Write to another name."
    if path.is_dir():
        return f"{name} is a folder here. Move it, or write to another name."
    if blocking := next((p for p in Path(name).parents if (folder / p).is_file()), None):
        return f"{blocking} is a file here, so {name} cannot be written. Move it."
    return ""
