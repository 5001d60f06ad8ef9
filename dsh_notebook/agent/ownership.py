"""Which conversation is a notebook's own.

A name cannot tell: notebooks are renamed, and new ones take old names. So a notebook is known by
its kernel, and in a new kernel by the cells that have spoken.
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
from msgspec import Struct

from dsh_notebook.agent.sessions import conversation_log, conversations
from dsh_notebook.errors import plain_errors
from dsh_notebook.harness.log import read_events
from dsh_notebook.state.store import digest_of
from dsh_notebook.storage import save

_AGENT_CELL = re.compile(r"\s*%%(?:agent|delegate)\b[^\n]*\n(.*)", re.DOTALL)
_RANDOM_ID = re.compile(r"[0-9a-f-]{8,}")  # an id such as `cell-1` is in many notebooks
_LOCK_WAIT_S = 30


class Speaker(NamedTuple):
    """The cell that is running, as far as its front end tells."""

    message: str
    cell_id: str
    kernel: str  # the same after a restart
    path: Path | None  # its notebook when the kernel started
    interactive: bool


class _Owner(Struct):
    """What is known of a conversation's notebook."""

    kernels: set[str] = set()
    cells: set[str] = set()
    messages: set[str] = set()  # digests
    path: str = ""
    inode: int = 0
    spoke_at: float = 0


class _Notebook(NamedTuple):
    """A saved notebook."""

    path: Path
    inode: int
    cells: set[str]
    messages: dict[str, str]  # the digest of each, and its cell's id

    def has(self, speaker: Speaker) -> bool:
        if self.cells and _RANDOM_ID.fullmatch(speaker.cell_id):
            return speaker.cell_id in self.cells
        return _digest(speaker.message) in self.messages

    def resembles(self, owner: _Owner) -> bool:
        if self.cells and owner.cells:
            return bool(self.cells & owner.cells)
        # With no ids to compare, the messages must do.
        shared = owner.messages & self.messages.keys()
        return bool(shared) and (str(self.path) == owner.path or shared == owner.messages)


@plain_errors()
def own_conversation(folder: Path, speaker: Speaker) -> tuple[str, str]:
    """Its name, and that of a conversation which a new one could be mistaken for."""
    index = conversations(folder) / "notebooks.json"
    index.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with filelock.FileLock(f"{index}.lock", timeout=_LOCK_WAIT_S):
        owners: dict[str, _Owner] = {}
        with suppress(FileNotFoundError, msgspec.DecodeError):
            owners = msgspec.json.decode(index.read_bytes(), type=dict[str, _Owner])
        name = next((name for name in owners if speaker.kernel in owners[name].kernels), "")
        notebook = _saved(speaker, search=not name)
        path = notebook.path if notebook else speaker.path
        stem = re.sub(r"[^\w-]+", "-", path.stem)[:60] if path else "chat"
        if not name and notebook:
            known = {stem: _unlisted(folder, stem, notebook.path)} | owners
            latest_first = sorted(known, key=lambda name: -known[name].spoke_at)
            name = next((n for n in latest_first if _is_own(known[n], notebook, speaker)), "")
        namesake = ""
        if not name:
            name = _free_name(folder, stem, owners)
            if name != stem and conversation_log(folder, stem).exists():
                namesake = stem
        _note(owners.setdefault(name, _Owner()), notebook, speaker)
        save(index, msgspec.json.encode(owners))
    return name, namesake


def _saved(speaker: Speaker, search: bool) -> _Notebook | None:
    """The speaker's notebook. `search` looks among its neighbours, in case it was renamed."""
    if not speaker.path:
        return None
    named = next(_read([speaker.path]), None)
    if named and named.has(speaker):
        return named
    if search and _RANDOM_ID.fullmatch(speaker.cell_id):
        for other in _read(speaker.path.parent.glob("*.ipynb")):
            if speaker.cell_id in other.cells:
                return other
    # A cell may be unsaved. But a kernel that a notebook's code starts only inherits its name.
    return named if speaker.interactive else None


def _is_own(owner: _Owner, notebook: _Notebook, speaker: Speaker) -> bool:
    if not (notebook.resembles(owner) or speaker.cell_id in owner.cells):
        return False
    if not notebook.has(speaker) and owner.spoke_at > psutil.Process().create_time():
        return False  # the speaker was renamed, and a newer notebook has its old name
    # A copy has the same cells. The original is the same file, has the same name, or is older.
    likelihood = {}
    for path in notebook.path.parent.glob("*.ipynb"):
        with suppress(OSError):
            status = path.stat()
            likelihood[path] = (
                status.st_ino == owner.inode,
                str(path) == owner.path,
                -status.st_mtime_ns,
            )
    neighbours = _read(sorted(likelihood, key=likelihood.__getitem__, reverse=True))
    original = next((each for each in neighbours if each.resembles(owner)), notebook)
    return original.path == notebook.path


def _unlisted(folder: Path, name: str, path: Path) -> _Owner:
    """A conversation that has a notebook's name, and no entry in the index."""
    log = conversation_log(folder, name)
    events = read_events(log) if log.exists() else []
    said = (event.data["message"]["content"] for event in events if event.type == "user/message")
    return _Owner(messages=set(map(_digest, said)), path=str(path))


def _free_name(folder: Path, stem: str, owners: dict[str, _Owner]) -> str:
    names = chain([stem], (f"{stem[:50]}-{number}" for number in count(2)))
    return next(n for n in names if n not in owners and not conversation_log(folder, n).exists())


def _note(owner: _Owner, notebook: _Notebook | None, speaker: Speaker) -> None:
    message, cell_id = _digest(speaker.message), speaker.cell_id
    if notebook and (notebook.has(speaker) or notebook.resembles(owner) or not owner.path):
        owner.path, owner.inode = str(notebook.path), notebook.inode
        cell_id = cell_id or notebook.messages.get(message, "")
    if _RANDOM_ID.fullmatch(cell_id):
        owner.cells.add(cell_id)
    owner.kernels.add(speaker.kernel)
    owner.messages.add(message)
    owner.spoke_at = time.time()


class _Cell(Struct):
    id: str = ""
    source: Any = ""


class _File(Struct):
    cells: list[_Cell]


def _read(paths: Iterable[Path]) -> Iterator[_Notebook]:
    """Those that are notebooks."""
    for path in paths:
        try:
            cells = msgspec.json.decode(path.read_bytes(), type=_File).cells
            found = [(_AGENT_CELL.match("".join(cell.source)), cell.id) for cell in cells]
            inode = path.stat().st_ino
        except (OSError, TypeError, ValueError, msgspec.DecodeError):
            continue
        ids = {cell.id for cell in cells if _RANDOM_ID.fullmatch(cell.id)}
        yield _Notebook(path, inode, ids, {_digest(said[1]): id for said, id in found if said})


def _digest(message: str) -> str:
    return digest_of(ascii(message.split()))
