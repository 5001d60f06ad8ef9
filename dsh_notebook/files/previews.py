"""What a model and the user are told of a file."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

from dsh_notebook.errors import BadInput
from dsh_notebook.files.formats import (
    Format,
    format_of,
    is_table,
    open_document,
    profiles,
    read_document,
)
from dsh_notebook.files.tables import Call, Column, Name, Profile, Row
from dsh_notebook.files.texts import encoding_of, read_errors, read_json, suffix
from dsh_notebook.i18n import msg, plural
from dsh_notebook.text import one_line, quoted, short_list

_PARSED_JSON_BYTES = 5_000_000
_LEAST_ROOM = 260  # for one of several tables; those that get none are only named
_UTF8 = ("utf-8", "utf-8-sig")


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
    if row.is_text and (encoding := encoding_of(name, path)) not in _UTF8:
        warnings.append(
            msg(
                "{name} is read as {encoding}. If its letters come out wrong, save it as UTF-8.",
                name=name,
                encoding=encoding,
            )
        )
    if is_table(name, path):
        if labels := [quoted(label) for p in profiles(name, path) for label in p.left_out]:
            warnings.append(
                msg(
                    "{name} has rows that look like totals, notes or a repeated header: {rows}. "
                    "The model is shown how to read it without them.",
                    name=name,
                    rows=short_list(dict.fromkeys(labels), 3),
                )
            )
        return [*warnings, *_doubts(name, profiles(name, path))]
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
    if sheets := [quoted(table.name) for table in tables if _is_summary(table, tables)]:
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


def _is_summary(sheet: Profile, sheets: list[Profile]) -> bool:
    """Whether its rows are named after other sheets that have the same columns."""
    others = {p.name.casefold() for p in sheets if p is not sheet and p.header == sheet.header}
    return len(others & {row[0].casefold() for row in sheet.head if row}) > 1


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
            found = [profile._replace(call=_without_calamine(profile.call)) for profile in found]
        return _tables(row, found, size, limit) if found else "Empty file."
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
    return "" if encoding in _UTF8 else f"(Open it with encoding={quoted(encoding)}.)\n"


def _without_calamine(call: Call) -> Call:
    options = {k: v for k, v in call.options.items() if (k, v) != ("engine", "calamine")}
    return call._replace(options=options)


def _tables(row: Format, found: list[Profile], size: int, limit: int) -> str:
    if not row.part:
        extent = _extent(found[0], f"{size / 1e6:,.0f} MB")
        return _fitted(f"{row.title}, {extent}. Read it with {found[0].call}", found[0], limit)
    word = row.part.title()
    title = f"{row.title}, {len(found)} {row.part if len(found) == 1 else f'{row.part}s'}."
    groups = _alike(found) if row.part == "sheet" else [[profile] for profile in found]
    entries = [_entry(word, group) for group in groups]
    room = limit - len(title)
    shown = len(entries)
    while shown > 1 and shown * _LEAST_ROOM + len(_others(groups[shown:], room)) > room:
        shown -= 1
    others = _others(groups[shown:], room)
    room -= len(others)
    # The small ones take what they need, and the rest is shared.
    needs = {n: len(_fitted(*entries[n], room)) for n in range(shown)}
    texts = {}
    for left, number in zip(range(shown, 0, -1), sorted(needs, key=needs.__getitem__), strict=True):
        texts[number] = "\n" + _fitted(*entries[number], room // left - 1)
        room -= len(texts[number])
    return title + "".join(texts[number] for number in range(shown)) + others


def _others(groups: list[list[Profile]], room: int) -> str:
    rest = [profile for group in groups for profile in group]
    for entries in (
        [f"{quoted(p.name)} ({', '.join(c.name for c in p.columns)})" for p in rest],
        [quoted(p.name) for p in rest],
    ):
        if len(text := ", ".join(entries)) <= room // 2:
            return f"\nAlso: {text}" if rest else ""
    return f"\nAlso: {short_list(entries, room // 2 * len(entries) // len(text) - 1)}"


def _extent(profile: Profile, otherwise: str) -> str:
    rows = otherwise if profile.rows is None else f"{profile.rows - len(profile.left_out)} rows"
    return f"{rows}, {len(profile.columns)} columns"


def _alike(sheets: list[Profile]) -> list[list[Profile]]:
    """Sheets with the same columns, such as one for each month, are described as one."""
    groups: dict[object, list[Profile]] = {}
    for sheet in sheets:
        names = tuple(column.name for column in sheet.columns)
        is_apart = sheet.is_hidden or _is_summary(sheet, sheets)
        groups.setdefault(sheet.name if is_apart else names, []).append(sheet)
    return list(groups.values())


def _entry(word: str, group: list[Profile]) -> tuple[str, Profile]:
    """The first line of a table's description, and the profile that gives the rest."""
    first = group[0]
    if len(group) == 1:
        hidden = " (hidden)" if first.is_hidden else ""
        extent = _extent(first, f"over {first.sampled} rows")
        return f"{word} {quoted(first.name)}{hidden}: {extent}. Read it with {first.call}", first
    counts = [f"{quoted(p.name)} ({(p.rows or 0) - len(p.left_out)} rows)" for p in group]
    head = f"{word}s {short_list(counts, 12)} have the same columns. "
    columns = [_merged(same) for same in zip(*(p.columns for p in group), strict=True)]
    notes = Counter(note for sheet in group for note in sheet.notes)
    placed = (
        f"In {short_list([quoted(p.name) for p in group if note in p.notes], 3)}: {note}"
        if count < len(group)
        else f"In each: {note}"
        for note, count in notes.most_common(4)
    )
    merged = first._replace(columns=columns, notes=tuple(placed), last=[])
    return f"{head}Read them as one table with {_concatenation(group)}", merged


def _concatenation(sheets: list[Profile]) -> str:
    """Each sheet is read by itself: a small model drops a `concat` around one call for them all."""
    label = "sheet" if all(column.name != "sheet" for column in sheets[0].columns) else "sheet_name"
    calls = [p.call._replace(options=p.call.options | {"sheet_name": Name("s")}) for p in sheets]
    if all(call == calls[0] for call in calls):
        names = ", ".join(quoted(sheet.name) for sheet in sheets)
        frames = f"{calls[0]}.assign({label}=s) for s in [{names}]"
    else:
        frames = ", ".join(f"{p.call}.assign({label}={quoted(p.name)})" for p in sheets)
    return f"pd.concat([{frames}], ignore_index=True)"


def _merged(same: Sequence[Column]) -> Column:
    kinds = list(dict.fromkeys(column.kind for column in same))
    values = {value: None for column in same for value in column.values}
    return Column(
        same[0].name,
        "float" if set(kinds) == {"int", "float"} else " or ".join(kinds[:3]),
        tuple(values) if all(column.values for column in same) and len(values) <= 8 else (),
        sum(column.missing for column in same),
        tuple({note: None for column in same for note in column.notes}),
    )


def _fitted(head: str, profile: Profile, limit: int) -> str:
    """As much as fits: the columns' names first, then their types, some rows, and their values."""
    above = [f"Above the header: {quoted(profile.above)}"] if profile.above else []
    head, columns = "\n".join([head, *above, *profile.notes]), profile.columns
    label = "Columns"
    if profile.sampled:
        label += f" (judged from the first {profile.sampled} rows)"
    rows = list(_row_parts(profile))
    text = f"{head}\n{label}: {_column_list(columns)}"
    if len(text + rows[-1]) > limit:
        text = f"{head}\n{label}: {_column_list(c._replace(values=()) for c in columns)}"
    if len(text) > limit:
        text = f"{head}\nColumns: {', '.join(quoted(column.name) for column in columns)}"
        if len(text) > limit:
            return _cut_names(head, [column.name for column in columns], limit)
        kinds = Counter(column.kind for column in columns).most_common()
        counts = ", ".join(f"{count} {kind}" for kind, count in kinds)
        gaps = sum(bool(column.missing) or column.kind == "empty" for column in columns)
        line = (
            f"\nTypes{' (from a sample)' if profile.sampled else ''}: {counts}; {gaps} have gaps."
        )
        text += line if len(text + line) <= limit else ""
    return text + next(part for part in reversed(rows) if len(text + part) <= limit)


def _column_list(columns: Iterable[Column]) -> str:
    entries = []
    for column in columns:
        kind = f"text: {' | '.join(map(quoted, column.values))}" if column.values else column.kind
        missing = [f"{column.missing} missing"] if column.missing else []
        entries.append(f"{quoted(column.name)} ({', '.join([kind, *column.notes, *missing])})")
    return ", ".join(entries)


def _row_parts(profile: Profile) -> Iterator[str]:
    """No rows, one row, two rows and so on, each as the description's last part."""

    def line(row: Row) -> str:
        return " | ".join(one_line(cell, 40) for cell in row[: len(profile.columns)])

    yield ""
    text = "\nFirst rows:"
    for row in profile.first:
        yield (text := f"{text}\n{line(row)}")
    if profile.last:
        yield f"{text}\nLast row:\n{line(profile.last)}"


def _cut_names(head: str, names: list[str], limit: int) -> str:
    text = f"{head}\nColumns:"
    for shown, name in enumerate(names):
        entry = f" {quoted(name)},"
        if len(text) + len(entry) + 40 > limit:
            return f"{text} and {len(names) - shown} more (print df.columns)"
        text += entry
    return text.removesuffix(",")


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
