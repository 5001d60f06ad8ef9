"""Describing a file's tables in a given number of characters."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from dsh_notebook.files.formats import (
    Format,
)
from dsh_notebook.files.tables import Column, Name, Profile, Row, is_summary
from dsh_notebook.text import one_line, quoted, short_list

_LEAST_ROOM = 260  # for one of several tables; those that get none are only named


def describe_tables(row: Format, found: list[Profile], size: int, limit: int) -> str:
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
        is_apart = sheet.is_hidden or is_summary(sheet, sheets)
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
