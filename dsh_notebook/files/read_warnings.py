"""What the user is warned of in how a file is read."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from dsh_notebook.errors import BadInput
from dsh_notebook.files.formats import (
    format_of,
    is_table,
    open_document,
    profiles,
    read_document,
)
from dsh_notebook.files.tables import Profile, is_summary
from dsh_notebook.files.texts import UTF8_NAMES, encoding_of, read_errors
from dsh_notebook.i18n import msg, plural
from dsh_notebook.text import quoted, short_list


def read_warnings(name: str, path: Path) -> list[str]:
    """What the user should know of how a table or a document is read. Raises BadInput."""
    row, warnings = format_of(name, path), list[str]()
    if not is_table(name, path) and row.kind != "document":
        return []
    with read_errors(name):
        is_empty = not path.stat().st_size
    if is_empty and not (row.is_text or row.tables == "sqlite"):
        raise BadInput(f"{name} is empty. Save it again.")
    if is_empty:
        return []
    if row.is_text and (encoding := encoding_of(name, path)) not in UTF8_NAMES:
        warnings.append(
            msg(
                "{name} is read as {encoding}. If its letters come out wrong, save it as UTF-8.",
                name=name,
                encoding=encoding,
            )
        )
    if is_table(name, path):
        tables = profiles(name, path)
        if labels := [quoted(label) for p in tables for label in p.left_out]:
            warnings.append(
                msg(
                    "{name} has rows that look like totals, notes or a repeated header: {rows}. "
                    "The model is shown how to read it without them.",
                    name=name,
                    rows=short_list(dict.fromkeys(labels), 3),
                )
            )
        return [*warnings, *_doubts(name, tables)]
    next(read_document(name, path), "")
    return warnings + (_unread(name, path) if row.document else [])


def _doubts(name: str, tables: list[Profile]) -> Iterator[str]:
    """What plain code cannot settle, so that the user's instructions should."""
    if labels := [quoted(label) for table in tables for label in table.doubtful]:
        yield msg(
            "{name} has rows that may be totals: {rows}. "
            "Say in the instructions whether they count.",
            name=name,
            rows=short_list(dict.fromkeys(labels), 3),
        )
    if sheets := [quoted(table.name) for table in tables if is_summary(table, tables)]:
        yield msg(
            "{sheets} in {name} lists the other sheets, and so is not read together with them.",
            name=name,
            sheets=short_list(sheets, 3),
        )
    if title := next((table.doubtful_title for table in tables if table.doubtful_title), ""):
        yield msg(
            "In {name}, {title} is read as a title, and the line under it as the header. "
            "If it is the header, name every column in it.",
            name=name,
            title=quoted(title),
        )
    if any(table.has_long_rows for table in tables):
        yield msg(
            "Some rows of {name} have more cells than its header. Those cells are left out.",
            name=name,
        )
    if any(table.has_doubtful_dots for table in tables):
        yield msg(
            "In {name}, a number such as 1.200 is read as 1.2. "
            "If it means 1200, say so in the instructions.",
            name=name,
        )


def _unread(name: str, path: Path) -> list[str]:
    document = open_document(name, path)
    if document.unread_pages and not document.has_pages:
        return [msg("{name} shows no text unless its scripts run.", name=name)]
    if document.unread_pages:
        warning = plural(
            "Page {pages} of {name} has little or no text that can be read, so the model does "
            "not see it. If it is a scan, run OCR on it.",
            "Pages {pages} of {name} have little or no text that can be read, so the model does "
            "not see them. If they are scans, run OCR on them.",
            len(document.unread_pages),
            name=name,
            pages=_ranges(document.unread_pages),
        )
        return [warning]
    if document.pictures:
        warning = plural(
            "{name} has {n} picture, chart or formula that the model does not see.",
            "{name} has {n} pictures, charts or formulas that the model does not see.",
            document.pictures,
            name=name,
        )
        return [warning]
    return []


def _ranges(numbers: Sequence[int]) -> str:
    runs = groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    return short_list([f"{s[0]}-{s[-1]}" if len(s) > 1 else str(s[0]) for s in spans], 30)
