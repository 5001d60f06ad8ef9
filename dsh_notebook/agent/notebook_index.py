"""The index that says which conversation belongs to which notebook.

File names are not enough, as notebooks are renamed and new ones take old names. A notebook is
identified by its kernel, and in a new kernel by the ids and texts of its `%%agent` cells.
"""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import msgspec
import psutil
from msgspec import Struct, field

from dsh_notebook.agent.sessions import conversation_log, conversations
from dsh_notebook.errors import plain_errors
from dsh_notebook.harness.log import read_events
from dsh_notebook.state.store import digest_of
from dsh_notebook.storage import save

_AGENT_CELL = re.compile(r"\s*%%(?:agent|delegate)\b[^\n]*\n(.*)", re.DOTALL)
_RANDOM_ID = re.compile(r"[0-9a-f-]{8,}")  # an id such as `cell-1` is in many notebooks
_LOCK_WAIT_S = 30


class CallingCell(NamedTuple):
    """What the front end reports of the running cell."""

    message: str  # empty for a command, which leaves the index as it is
    cell_id: str
    kernel: str  # the same after a restart
    path: Path | None  # its notebook when the kernel started
    interactive: bool


class _Entry(Struct):
    """What is known of a conversation's notebook."""

    kernels: set[str] = set()
    cells: set[str] = set()
    messages: set[str] = set()  # digests
    path: str = ""
    inode: int = 0
    used_at: float = field(default=0, name="spoke_at")


class _Notebook(NamedTuple):
    """A saved notebook."""

    path: Path
    inode: int
    cells: set[str]
    messages: dict[str, str]  # the digest of each, and its cell's id

    def has(self, caller: CallingCell) -> bool:
        if self.cells and _RANDOM_ID.fullmatch(caller.cell_id):
            return caller.cell_id in self.cells
        return _digest(caller.message) in self.messages

    def resembles(self, entry: _Entry) -> bool:
        if self.cells and entry.cells:
            return bool(self.cells & entry.cells)
        # With no ids to compare, the messages must do.
        shared = entry.messages & self.messages.keys()
        return bool(shared) and (str(self.path) == entry.path or shared == entry.messages)


@plain_errors()
def conversation_for(folder: Path, caller: CallingCell) -> tuple[str, str]:
    """The conversation's name; and if it is new, that of an older one named like the notebook."""
    index = conversations(folder) / "notebooks.json"
    index.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with filelock.FileLock(f"{index}.lock", timeout=_LOCK_WAIT_S):
        entries: dict[str, _Entry] = {}
        with suppress(FileNotFoundError, msgspec.DecodeError):
            entries = msgspec.json.decode(index.read_bytes(), type=dict[str, _Entry])
        name = next((name for name in entries if caller.kernel in entries[name].kernels), "")
        notebook = _find_notebook(caller, search=not name)
        path = notebook.path if notebook else caller.path
        stem = re.sub(r"[^\w-]+", "-", path.stem)[:60] if path else "chat"
        if not name and notebook:
            known = {stem: _entry_from_log(folder, stem, notebook.path)} | entries
            latest_first = sorted(known, key=lambda name: -known[name].used_at)
            name = next((n for n in latest_first if _belongs_to(known[n], notebook, caller)), "")
        same_name = ""
        if not name:
            name = _free_name(folder, stem, entries)
            if name != stem and conversation_log(folder, stem).exists():
                same_name = stem
        if caller.message:
            _update(entries.setdefault(name, _Entry()), notebook, caller)
            save(index, msgspec.json.encode(entries))
    return name, same_name


def _find_notebook(caller: CallingCell, search: bool) -> _Notebook | None:
    """The caller's notebook. `search` looks in its folder too, in case it was renamed."""
    if not caller.path:
        return None
    named = next(_read([caller.path]), None)
    if named and named.has(caller):
        return named
    if search and _RANDOM_ID.fullmatch(caller.cell_id):
        for other in _read(caller.path.parent.glob("*.ipynb")):
            if caller.cell_id in other.cells:
                return other
    # A cell may be unsaved. But a kernel that a notebook's code starts only inherits its name.
    return named if caller.interactive else None


def _belongs_to(entry: _Entry, notebook: _Notebook, caller: CallingCell) -> bool:
    if not (notebook.resembles(entry) or caller.cell_id in entry.cells):
        return False
    if not notebook.has(caller) and entry.used_at > psutil.Process().create_time():
        return False  # the caller's notebook was renamed, and a newer one has its old name
    # A copy has the same cells. The original is the same file, has the same name, or is older.
    likelihood = {}
    for path in notebook.path.parent.glob("*.ipynb"):
        with suppress(OSError):
            status = path.stat()
            likelihood[path] = (
                status.st_ino == entry.inode,
                str(path) == entry.path,
                -status.st_mtime_ns,
            )
    notebooks = _read(sorted(likelihood, key=likelihood.__getitem__, reverse=True))
    original = next((each for each in notebooks if each.resembles(entry)), notebook)
    return original.path == notebook.path


def _entry_from_log(folder: Path, name: str, path: Path) -> _Entry:
    """A conversation that has a notebook's name, and no entry in the index."""
    log = conversation_log(folder, name)
    events = read_events(log) if log.exists() else []
    sent = (event.data["message"]["content"] for event in events if event.type == "user/message")
    return _Entry(messages=set(map(_digest, sent)), path=str(path))


def _free_name(folder: Path, stem: str, entries: dict[str, _Entry]) -> str:
    names = chain([stem], (f"{stem[:50]}-{number}" for number in count(2)))
    return next(n for n in names if n not in entries and not conversation_log(folder, n).exists())


def _update(entry: _Entry, notebook: _Notebook | None, caller: CallingCell) -> None:
    message, cell_id = _digest(caller.message), caller.cell_id
    if notebook and (notebook.has(caller) or notebook.resembles(entry) or not entry.path):
        entry.path, entry.inode = str(notebook.path), notebook.inode
        cell_id = cell_id or notebook.messages.get(message, "")
    if _RANDOM_ID.fullmatch(cell_id):
        entry.cells.add(cell_id)
    entry.kernels.add(caller.kernel)
    entry.messages.add(message)
    entry.used_at = time.time()


class _Cell(Struct):
    id: str = ""
    source: Any = ""


class _File(Struct):
    cells: list[_Cell]


def _read(paths: Iterable[Path]) -> Iterator[_Notebook]:
    """Files that are not notebooks are skipped."""
    for path in paths:
        try:
            cells = msgspec.json.decode(path.read_bytes(), type=_File).cells
            found = [(_AGENT_CELL.match("".join(cell.source)), cell.id) for cell in cells]
            inode = path.stat().st_ino
        except (OSError, TypeError, ValueError, msgspec.DecodeError):
            continue
        ids = {cell.id for cell in cells if _RANDOM_ID.fullmatch(cell.id)}
        yield _Notebook(path, inode, ids, {_digest(sent[1]): id for sent, id in found if sent})


def _digest(message: str) -> str:
    return digest_of(ascii(message.split()))
