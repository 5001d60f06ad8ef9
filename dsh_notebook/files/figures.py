"""Finding the figures in a text that its sources do not hold, however rounded or formatted."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from dsh_notebook.errors import BadInput
from dsh_notebook.files.formats import is_text_table, open_table, read_document
from dsh_notebook.files.number_words import SCALES, written_numbers
from dsh_notebook.files.texts import read_json, suffix

_BATCH_CHARACTERS = 2_000_000
_SPELLINGS = str.maketrans("−－＋％．’\xa0\u202f\u2009", "--+%.'   ")
_GROUP_MARKS = str.maketrans("", "", ".,' ")
_SCALE = "|".join(sorted(SCALES, key=len, reverse=True))
_WORD_END = r"(?:(?<=[a-z]{4})s)?(?![A-Za-zÀ-ɏ\d²³])"
_MAY_BE_UNIT = re.compile(r"(?:\d ?[m千]| [A-Za-z])$").search  # as in 5m, 5千克 and 4 K
_NUMBER = re.compile(
    rf"""(?:(?<![A-Za-z\d%)+/-])(?P<sign>[-+])|(?P<bracket>\())?(?:[$€£¥￥₹]\ ?)?
    (?:(?<![A-Za-z\d])(?<![A-Za-z\d]_)(?<!\d\.)|(?<=\b[A-Z]{{3}}))  # not Q3, but USD300
    (?P<digits>\d{{1,3}}(?:[ ']\d{{3}}(?!\d))+(?:[.,]\d+)?|\d+(?:[.,]\d+)*|(?<![\w.])\.\d+)
    (?:[eE](?P<exponent>[-+]?\d{{1,2}})(?![A-Za-z\d]))?
    (?:\ ?(?:(?P<percent>%|(?i:per\ ?cent))
    |(?P<scale>(?i:{_SCALE}))(?:(?<![A-Za-z])|{_WORD_END})))?""",
    re.VERBOSE,
)
_SCALE_ALONE = re.compile(rf"(?<![a-z\d'])(?<!\d )({_SCALE})(?:(?<![a-z])|{_WORD_END})")
_PLAIN = re.compile(r"-?\d+(?:\.(?:\d{1,2}|\d{4,}))?")  # can be read in only one way
# With each decimal mark, the ways to write a number. India groups by two above the thousands.
_FORMS = {
    ".": re.compile(r"(?:\d*|(?!0)\d{1,3}(?:,\d\d)*(?:[, ']\d{3})+)(?:\.\d+)?"),
    ",": re.compile(r"(?:\d+|(?!0)\d{1,3}(?:[. ']\d{3})+)(?:,\d+)?"),
}
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = [name[:3] for name in _MONTH_NAMES.split()]
_MONTH = rf"\b(?:{'|'.join([*_MONTH_NAMES.split(), *_MONTHS, 'sept'])})\b\.?"
_DATE = re.compile(
    r"(?<![\d.])(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{4}"
    r"|\d{4} ?年 ?\d\d? ?月 ?\d\d? ?[日号]"
    rf"|(?:\d\d?(?:st|nd|rd|th)? {_MONTH}|{_MONTH} \d\d?(?:st|nd|rd|th)?),? \d{{4}})(?!\d)",
    re.IGNORECASE,
)
_NO_FIGURES = re.compile(
    r"""\]\([^()\n]*\)|^\[[^\]\n]+\]:\ \S+|\b(?:https?://|www\.)[!-~]+  # where links lead
    |</?[A-Za-z][^<>\n]*>|&\#\d+;|\[\^\w+\]  # markup and footnotes
    |(?<![\w./-])[\w./-]+\.[a-z][a-z\d]{1,7}\b  # the names of files
    |^[ \t>*#-]*(?:\d{1,3}(?:[.)](?!\d)|、)|[(（]\d{1,3}[)）])|^\#+\ \d\d?(?:\.\d\d?)+\.?(?=\ [A-Z])
    |\b\d+(?:st|nd|rd|th)\b|第\ ?\d+""",
    re.VERBOSE | re.MULTILINE | re.ASCII,
)
_FIRST_CELL = re.compile(r"^ *\| *(\d+) *(?=\|)", re.MULTILINE)


class _Held(NamedTuple):
    """What some sources hold."""

    numbers: list[float]  # sorted
    dates: set[tuple[int, ...]]
    scales: set[float]  # those named on their own, as in a heading "in millions"

    def has(self, value: float, margin: float) -> bool:
        margin += min(abs(value), 1e300) * 2e-15
        position = bisect_left(self.numbers, value - margin)
        return position < len(self.numbers) and self.numbers[position] <= value + margin


def figures(text: str) -> list[str]:
    """Each figure of a text once, as it is written."""
    return unsourced_figures(text, ())


def unsourced_figures(text: str, sources: Iterable[str]) -> list[str]:
    """The figures in the text that no source holds, each once and as it is written.

    A source is prose, a cell, or cells with tabs between them: see `file_texts`. Sources are read
    only as far as needed. A figure without a sign matches either sign, as in "fell by 5".
    """
    text = _without_row_numbers(_normalized(text))
    dates = {found[0]: _date(found[0]) for found in _DATE.finditer(_without_names(text))}
    numbers = {_shown(n): n for n in _NUMBER.finditer(_NO_FIGURES.sub(" ", _DATE.sub(" ", text)))}
    points = _decimal_marks(number["digits"] for number in numbers.values())
    for held in map(_held, _batches(sources)) if dates or numbers else ():
        dates = {shown: date for shown, date in dates.items() if date not in held.dates}
        numbers = {shown: n for shown, n in numbers.items() if not _is_held(n, points, held)}
        if not (dates or numbers):
            break
    return [*numbers, *dates]


def file_texts(name: str, path: Path, part: str = "") -> Iterator[str]:
    """A file as sources, in which no comma between two values looks like part of a number."""
    if is_text_table(name):
        with open_table(name, path) as table:
            yield from map("\t".join, chain(table.skipped, [table.header], table.rows))
        return
    if suffix(name) in ("json", "geojson"):
        with suppress(BadInput):
            yield json.dumps(read_json(name, path), ensure_ascii=False, indent=0).replace(
                "\\n", " "
            )
            return
    rest = ""  # a piece may end within a number
    for piece in read_document(name, path, marks=False, part=part):
        lines, _, rest = (rest + piece).rpartition("\n")
        yield lines
    yield rest


def _normalized(text: str) -> str:
    if text.isascii():
        return text
    text = re.sub(r"(?<![\d.])(\d+)亿(\d{1,4})万", lambda n: f"{n[1]}{n[2]:0>4}万", text)
    return re.sub(r"百分之(\d[\d.]*)", r"\1%", text.translate(_SPELLINGS))


def _without_names(text: str) -> str:
    """Ordinals stay, since a date may have one."""
    return _NO_FIGURES.sub(lambda n: n[0] if re.fullmatch(r"\d+\w\w", n[0]) else " ", text)


def _without_row_numbers(text: str) -> str:
    """A Markdown table's first column may only count its rows."""
    blocks = text.split("\n\n")
    for index, block in enumerate(blocks):
        cells = _FIRST_CELL.findall(block)
        counts = ([str(n + start) for n in range(len(cells))] for start in (0, 1))
        if len(cells) > 1 and cells in counts:
            blocks[index] = _FIRST_CELL.sub("|", block)
    return "\n\n".join(blocks)


def _shown(number: re.Match[str]) -> str:
    return re.sub(r"^\(?([-+]?)(?:[$€£¥￥₹] ?)?", r"\1", number[0])


def _date(text: str) -> tuple[int, ...]:
    """Its parts in order of size, since the day may stand before the month or after it."""
    months = [_MONTHS.index(name[:3].lower()) + 1 for name in re.findall(f"(?i){_MONTH}", text)]
    return tuple(sorted([*months, *map(int, re.findall(r"\d+", text))]))


def _decimal_marks(numbers: Iterable[str]) -> str:
    """`1,250` has two readings, unless the numbers around it show that the mark is a point."""
    fitting = {
        "".join(point for point, form in _FORMS.items() if form.fullmatch(digits))
        for digits in numbers
    }
    return "." if "." in fitting and "," not in fitting else ".,"


def _readings(digits: str, points: str) -> list[tuple[float, float]]:
    """Each value that the digits may stand for, with half of its last place."""
    found = []
    for point in points:
        if digits and _FORMS[point].fullmatch(digits):
            whole, _, decimals = digits.partition(point)
            whole = whole.translate(_GROUP_MARKS)
            found.append((float(f"{whole}.{decimals}0"), 0.5 * 10.0 ** -len(decimals)))
    return found


def _parts(digits: str, points: str) -> list[str]:
    """The numbers of what may be a list, such as `4,5,6` or `12 345`."""
    if " " in digits:
        return digits.split()
    if _readings(digits, points):
        return []
    return digits.split("," if "," in digits else "." if "." in digits else "'")


def _is_held(number: re.Match[str], points: str, held: _Held) -> bool:
    digits, scale = number["digits"], (number["scale"] or "").lower()
    factors = [10.0 ** int(number["exponent"] or 0) * SCALES.get(scale, 1)]
    if number["percent"]:
        factors.append(0.01)
    elif _MAY_BE_UNIT(number[0]) or SCALES.get(scale) in held.scales:
        factors.append(1)
    signs = {"-": (-1,), "+": (1,)}.get(number["sign"], (1, -1))

    def has(digits: str) -> bool:
        return any(
            held.has(sign * value * factor, _margin(digits, value, half) * factor)
            for value, half in _readings(digits, points)
            for factor in factors
            for sign in signs
        )

    parts = _parts(digits, points)
    return has(digits) or (bool(parts) and all(map(has, parts)))


def _margin(digits: str, value: float, half: float) -> float:
    """12,000 may be rounded to thousands, but not 120 or the year 2000, and two digits count."""
    if half < 0.5 or not 1_000 <= value < 1e18 or value % 100 or digits in ("1900", "2000"):
        return half
    whole = str(int(value))
    return 0.5 * 10.0 ** (len(whole) - max(len(whole.rstrip("0")), 2))


def _batches(sources: Iterable[str]) -> Iterator[str]:
    batch, size = [], 0
    for source in sources:
        batch.append(source)
        if (size := size + len(source) + 1) > _BATCH_CHARACTERS:
            yield "\n".join(batch)
            batch, size = [], 0
    yield "\n".join(batch)


def _held(text: str) -> _Held:
    cells = set(_normalized(text).replace("\t", "\n").split("\n"))
    plain = set(filter(_PLAIN.fullmatch, cells))
    text = "\n".join(cells - plain)
    words = text.lower()
    values = [*map(float, plain), *written_numbers(words)]
    if re.search("per ?cent|百分之", words):
        values += [value / 100 for value in written_numbers(words.replace("百分之", " "))]
    numbers = {found[0]: found for found in _NUMBER.finditer(text)}.values()
    with_point = next((cell.lstrip("-") for cell in plain if "." in cell), "0")
    points = _decimal_marks([with_point, *(number["digits"] for number in numbers)])
    for number in numbers:
        values += _values(number, points)
    dates = {_date(date) for date in {found[0] for found in _DATE.finditer(text)}}
    values += chain.from_iterable(dates)
    scales = {SCALES[word] for word in _SCALE_ALONE.findall(words) if word not in "bkm"}
    return _Held(sorted(values), dates, scales)


def _values(number: re.Match[str], points: str) -> Iterator[float]:
    """All that a source's number may be quoted as."""
    power = 10.0 ** int(number["exponent"] or 0)
    factors = {1, 0.01 if number["percent"] else SCALES.get((number["scale"] or "").lower(), 1)}
    signs = (-1,) if number["sign"] == "-" else (1, -1) if number["bracket"] else (1,)
    for digits in (number["digits"], *_parts(number["digits"], points)):
        for value, _ in _readings(digits, points):
            yield from (sign * value * power * factor for sign in signs for factor in factors)
