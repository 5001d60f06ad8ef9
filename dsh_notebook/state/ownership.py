"""What the folder's other plans have made of a file. Those bytes are no edit of the user's."""

from typing import Literal

from dsh_notebook.state.journal import Journal
from dsh_notebook.state.records import Digest, FileOwner
from dsh_notebook.state.store import file_digest

# The bytes are ours, perhaps as other plans have edited them in place; or they are another plan's
# own output of the same name; or, as far as anyone can tell, the user has had a hand in them.
Origin = Literal["ours", "another plan", "the user"]


def placed_by_others(journal: Journal, name: str, digest: Digest) -> list[FileOwner]:
    everywhere = (state.placed.get(name) for state in journal.others()) if digest else ()
    return [placed for placed in everywhere if placed and placed.digest == digest]


def lineage(journal: Journal, name: str, digest: Digest) -> list[Digest]:
    """A file's version, then those that other plans edited in place to make it."""
    versions = [digest]
    for version in versions:  # it grows meanwhile
        edits = [p.original for p in placed_by_others(journal, name, version) if p.in_place]
        versions += [original for original in edits if original not in versions][:1]
    return versions


def origin(journal: Journal, name: str, digest: Digest) -> Origin:
    """Of a version of a file that this plan has committed."""
    placed = journal.state.placed[name]
    if digest == placed.digest or placed.digest in (versions := lineage(journal, name, digest)):
        return "ours"
    written_anew = any(not p.in_place for p in placed_by_others(journal, name, versions[-1]))
    return "another plan" if written_anew and not placed.in_place else "the user"


def is_displaced(journal: Journal, name: str) -> bool:
    """Whether what this plan left has to be put back, and not kept as the user's edit."""
    found = origin(journal, name, file_digest(journal.locate(name)))
    return found == ("the user" if journal.state.placed[name].in_place else "another plan")


def is_superseded(journal: Journal, name: str) -> bool:
    """Whether the folder holds the next version of the file that this plan began with."""
    placed = journal.state.placed[name]
    return bool(placed.in_place or placed.original) and is_displaced(journal, name)
