"""What the folder's other plans have committed. Those bytes are no edit of the user's."""

from collections.abc import Iterable, Iterator

from dsh_notebook.plans.record.journal import Journal
from dsh_notebook.plans.record.state import Digest, Placed, State
from dsh_notebook.plans.record.store import file_digest


def _placed(states: Iterable[State], name: str, digest: Digest) -> Iterator[Placed]:
    everywhere = (state.placed.get(name) for state in states)
    return (placed for placed in everywhere if placed and placed.digest == digest)


def by_another_plan(journal: Journal, name: str, digest: Digest) -> bool:
    return bool(digest) and any(_placed(journal.others(), name, digest))


def is_ours_at_root(journal: Journal, name: str, digest: Digest) -> bool:
    """Whether these are the bytes that this plan left, or other plans' edits of them in place."""
    ours, met = journal.state.placed[name].digest, set()
    while digest != ours and digest not in met:
        met.add(digest)
        edits = (p for p in _placed(journal.others(), name, digest) if p.in_place)
        digest = next((edit.original for edit in edits), digest)
    return digest == ours


def is_displaced(journal: Journal, name: str) -> bool:
    """Whether what this plan left has to be put back, and not kept as the user's edit."""
    placed, now = journal.state.placed[name], file_digest(journal.folder / name)
    return now != placed.digest and (placed.in_place or by_another_plan(journal, name, now))
