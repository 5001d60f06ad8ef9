"""Judges of an answer that go by what a run's files hold, whatever their names and formats.

Each file is read as records: the rows of a table, the entries of JSON, or the sentences of a
text. A judge is a function of the run's files, and is content when one of them holds the answer.
Nothing here uses the product's readers.
"""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

Judge = Callable[[list[Path]], bool]
SHORT = 12  # the most records in a file that gives one figure as its answer


def records(path: Path) -> list[str]:
    if path.suffix == ".xlsx":
        import pandas as pd

        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=str).values()
        return [" | ".join(row) for sheet in sheets for row in sheet.fillna("").to_numpy()]
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        return []
    if path.suffix == ".csv":
        return [" | ".join(row) for row in csv.reader(text.splitlines())]
    if path.suffix == ".json":
        return list(_entries(json.loads(text)))
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text)
    return [part for part in re.split(r"\n|[。；;]|\.\s", text) if part.strip()]


def _entries(value: object, label: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _entries(each, f"{label} {key}")
    elif isinstance(value, list):
        for each in value:
            yield f"{label} | {json.dumps(each, ensure_ascii=False)}"
    else:
        yield f"{label} | {value}"


def names(record: str, name: str) -> bool:
    edge = "[A-Za-z0-9]" if name.isascii() else "(?!)"
    return bool(re.search(f"(?<!{edge}){re.escape(name)}(?!{edge})", record, re.IGNORECASE))


def states(record: str, value: float) -> bool:
    """Whether the record has the value, rounded by no more than half a percent."""
    for whole, decimals in re.findall(r"(?<![A-Za-z\d.])(\d+)(?:\.(\d+))?", record):
        error = abs(float(f"{whole}.{decimals or 0}") - abs(value))
        if error <= min(0.5 * 10 ** -len(decimals), 0.005 * abs(value)) + 1e-6:
            return True
    return False


def figure(*forms: float) -> Judge:
    """A short file states the figure in one of its forms, such as a share or a percentage."""
    return lambda files: any(
        len(found) <= SHORT and any(states(record, form) for record in found for form in forms)
        for found in map(records, files)
    )


def pairs(expected: Mapping[str, float], scales: Iterable[float] = (1,)) -> Judge:
    """A file has each name beside its figure, and is not the raw data over again."""

    def holds(found: list[str], scale: float) -> bool:
        return len(found) <= 4 * len(expected) + SHORT and all(
            any(names(record, name) and states(record, value * scale) for record in found)
            for name, value in expected.items()
        )

    return lambda files: any(holds(records(path), scale) for path in files for scale in scales)


def exactly(wanted: Iterable[str], among: Iterable[str]) -> Judge:
    """A file names all that are wanted, and none of the rest."""
    wanted, among = set(wanted), set(among)
    return lambda files: any(
        {name for name in among if names("\n".join(records(path)), name)} == wanted
        for path in files
    )


def winner(scores: Mapping[str, float]) -> Judge:
    """A file names only the one with the highest score, or names it first and with that score."""
    best = max(scores, key=lambda name: scores[name])

    def leads(path: Path) -> bool:
        named = [record for record in records(path) if any(names(record, n) for n in scores)]
        return bool(named) and names(named[0], best) and states(named[0], scores[best])

    return lambda files: exactly([best], scores)(files) or any(map(leads, files))


def chart(files: list[Path]) -> bool:
    """There is a picture with something in colour on it. What it shows is not judged."""
    from PIL import Image

    pictures = [Image.open(path) for path in files if path.suffix in (".png", ".jpg")]
    return any(each.convert("RGB").convert("HSV").getextrema()[1][1] > 80 for each in pictures)


def both(first: Judge, second: Judge) -> Judge:
    return lambda files: first(files) and second(files)
