"""What a model and the user are told of a file."""

import json
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dsh_notebook.errors import BadInput
from dsh_notebook.files.formats import (
    format_of,
    is_table,
    profiles,
    read_document,
)
from dsh_notebook.files.table_previews import describe_tables
from dsh_notebook.files.tables import Call, Profile, Row
from dsh_notebook.files.texts import UTF8_NAMES, encoding_of, read_errors, read_json, suffix
from dsh_notebook.text import quoted

_PARSED_JSON_BYTES = 5_000_000


def preview(name: str, path: Path, limit: int = 1200, *, has_calamine: bool = True) -> str:
    """Describe a file in at most `limit` characters. What cannot be read is said, not raised.

    `has_calamine` is whether the Python that will run the reading call has that library.
    """
    try:
        with read_errors(name):
            text = _describe(name, path, limit, has_calamine)
    except BadInput as error:
        text = str(error)
    return text if len(text) <= limit else f"{text[: max(limit - 1, 0)]}…"


class TableHead(NamedTuple):
    name: str  # of the sheet or table
    header: Row
    rows: list[Row]  # at the header's width
    has_more: bool


def table_heads(name: str, path: Path, rows: int) -> list[TableHead]:
    """The start of each table, as it is written. Raises BadInput."""
    return [_head(profile, rows) for profile in profiles(name, path)]


def preview_text(name: str, path: Path, limit: int) -> str:
    """The start of a file's own text. Raises BadInput."""
    text = ""
    for piece in read_document(name, path):
        if len(text := text + piece) > limit:
            return f"{text[:limit]} …"
    return text


def _head(profile: Profile, rows: int) -> TableHead:
    first = profile.head[:rows]
    # Cells past the header are shown too, unless they are empty.
    used = (i + 1 for row in first for i, cell in enumerate(row) if cell.strip())
    width = max(len(profile.header), max(used, default=0))
    header, *body = (
        [cell.strip() for cell in row[:width]] + [""] * (width - len(row))
        for row in [profile.header, *first]
    )
    return TableHead(profile.name, header, body, len(profile.head) > rows)


def _describe(name: str, path: Path, limit: int, has_calamine: bool) -> str:
    row, size = format_of(name, path), path.stat().st_size
    if is_table(name, path) and (size or row.part):
        found = profiles(name, path) if size or row.part == "table" else []
        if not has_calamine:
            found = [profile._replace(call=without_calamine(profile.call)) for profile in found]
        return describe_tables(row, found, size, limit) if found else "Empty file."
    if not size:
        return "Empty file."
    if row.pandas_reader:
        return f"Table, {size:,} bytes. Read it with pd.{row.pandas_reader}({quoted(name)})"
    if row.kind == "picture":
        return f"Picture, {size:,} bytes."
    if suffix(name) in ("json", "geojson") and size <= _PARSED_JSON_BYTES:
        return _encoding_line(name, path) + _json_preview(read_json(name, path), limit)
    if row.kind not in ("document", "code") and not (row.is_text and _is_text(name, path)):
        return f"Binary file, {size:,} bytes."
    head = _encoding_line(name, path) if row.is_text else ""
    for piece in read_document(name, path):
        head += piece
        if len(head) > limit:
            note = f"\n… (the start of {size:,} bytes)"
            return head[: max(limit - len(note), 0)] + note
    return head.rstrip()


def _is_text(name: str, path: Path) -> bool:
    with path.open("rb") as file:
        return b"\0" not in file.read(8192) or encoding_of(name, path).startswith(
            ("utf-16", "utf-32")
        )


def _encoding_line(name: str, path: Path) -> str:
    encoding = encoding_of(name, path)
    return "" if encoding in UTF8_NAMES else f"(Open it with encoding={quoted(encoding)}.)\n"


def without_calamine(call: Call) -> Call:
    options = {k: v for k, v in call.options.items() if (k, v) != ("engine", "calamine")}
    return call._replace(options=options)


def _json_preview(value: object, limit: int) -> str:
    for depth in (4, 3, 2, 1):
        if len(text := f"JSON: {_outline(value, depth)}") <= limit:
            break
    return text


def _outline(value: object, depth: int) -> str:
    """The value, with each list cut to its first entry and each long text to its start."""
    if isinstance(value, dict) and value:
        if not depth:
            return f"{{… {len(value)} keys}}"
        pairs = [
            f"{_outline(key, 0)}: {_outline(entry, depth - 1)}"
            for key, entry in islice(value.items(), 40 if len(value) <= 40 else 5)
        ]
        more = f", … {len(value)} keys" if len(value) > len(pairs) else ""
        return f"{{{', '.join(pairs)}{more}}}"
    if isinstance(value, list) and value:
        if not depth:
            return f"[… {len(value)} items]"
        more = f", … {len(value)} items" if len(value) > 1 else ""
        return f"[{_outline(value[0], depth - 1)}{more}]"
    if isinstance(value, str) and len(value) > 60:
        value = f"{value[:59]}…"
    return json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()
