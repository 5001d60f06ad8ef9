"""What every reader of documents gives."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from dsh_notebook.errors import BadInput

MAX_CHARACTERS = 20_000_000
CELL_BREAK = "\x1f"  # between the cells of a table's row


class Document(NamedTuple):
    pages: Sequence[str]  # one, in a format that has no fixed pages
    has_pages: bool = False
    unread_pages: Sequence[int] = ()  # from 1
    pictures: int = 0  # with charts and formulas, where there are no pages to name

    def marked(self) -> Iterator[str]:
        """The text for a model, with a mark at each page and between cells."""
        for number, page in enumerate(self.pages, 1):
            mark = f"[Page {number}]\n" if self.has_pages else ""
            if number in self.unread_pages:
                mark = f"[Page {number} could not be read{' in full' if page else ''}]\n"
            cells = re.sub(f"{CELL_BREAK}+", lambda run: " |" * len(run[0]) + " ", page)
            yield f"{mark}{cells}".rstrip() + "\n\n"

    def plain(self) -> Iterator[str]:
        """The document's own words and no others, for checks."""
        return (page.replace(CELL_BREAK, " ") + "\n\n" for page in self.pages)


def within_limit(name: str, pages: Iterable[str]) -> list[str]:
    kept, size = [], 0
    for page in pages:
        kept.append(page)
        if (size := size + len(page)) > MAX_CHARACTERS:
            raise BadInput(f"{name} has over {MAX_CHARACTERS:,} characters of text. Divide it.")
    return kept
