"""Edits in place outlive `forget`: the files stay edited, and must not be edited twice unasked."""

from contextlib import suppress
from pathlib import Path

import msgspec

from dsh_notebook.state.journal import Journal
from dsh_notebook.state.records import State
from dsh_notebook.storage import save

FILE = "forgotten.json"
Edits = dict[str, str]  # each file's name, and its digest after the edit


def edits_in_place(state: State) -> Edits:
    return {
        name: placed.digest
        for name, placed in state.placed.items()
        if placed.in_place and placed.digest and placed.digest != placed.original
    }


def remember_edits(journal: Journal) -> None:
    if edits := edits_in_place(journal.salvage()):
        path = journal.root / FILE
        save(path, msgspec.json.encode(_read(path) | edits), durable=True)


def forgotten_edits(folder: Path) -> set[tuple[str, str]]:
    """Of all plans in the folder, since a plan may come back under another name."""
    return {edit for path in folder.glob(f".plan-*/{FILE}") for edit in _read(path).items()}


def _read(path: Path) -> Edits:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=Edits)
    return {}
