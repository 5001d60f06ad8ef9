"""Whether the numbers that a model says it read are really in its documents."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from dsh_notebook.files.formats import read_document

NUMBER = re.compile(r"\d+(?:[.,' \xa0\u202f]\d+)*")


def unstated_numbers(facts: Path, documents: Mapping[str, Path], task: str) -> list[str]:
    """The numbers among a JSON file's values that were counted, worked out or made up."""
    try:
        found = json.loads(facts.read_bytes())
    except (OSError, ValueError):
        return []  # which the step's `keys` check reports
    text = "\n".join("".join(read_document(*document)) for document in documents.items())
    stated = {value for each in NUMBER.findall(f"{text}\n{task}") for value in _readings(each)}
    return [number for number in _numbers(found) if abs(float(number)) not in stated]


def _readings(spelling: str) -> Iterator[float]:
    """`1,250` may be a thousand and more, one and a quarter, or two numbers."""
    for part in {spelling, *spelling.split(), *re.findall(r"\d+", spelling)}:
        for point in ".,":
            with suppress(ValueError):
                yield float(re.sub(rf"[^\d{point}]", "", part).replace(",", "."))


def _numbers(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _numbers(each)
    elif re.fullmatch(r"-?\d+(\.\d+)?", str(value)):
        yield str(value)
