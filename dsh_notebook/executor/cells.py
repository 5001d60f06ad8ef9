"""Whether two columns of cells hold the same values, apart from notation and rounding."""

import re
from collections.abc import Sequence
from decimal import Decimal

Value = Decimal | str  # a missing value is the empty text

_NUMBER = re.compile(r"[-+]?(?:0|[1-9]\d*)?(?:\.\d*)?(?<=[\d.])(?:[eE][-+]?\d{1,3})?", re.ASCII)
_MIDNIGHT = re.compile(r"(\d{4}-\d\d-\d\d)(?:[ T]00:00(?::00(?:\.0+)?)?)")
_SPELLINGS = {
    **dict.fromkeys(("nan", "NaN", "NaT", "<NA>"), ""),
    **dict.fromkeys(("True", "TRUE"), "true"),
    **dict.fromkeys(("False", "FALSE"), "false"),
}
_FLOAT_ERROR = Decimal("1e-9")  # relative
_NEGLIGIBLE = Decimal("1e-4")  # relative; so 12345 may be 12345.4 rounded, but 3 is not 3.4
# A file drops the zeros of 2.50, so a number is taken as exact to this many places,
USUAL_PLACES = 2
# unless this many different ones all have fewer.
_ENOUGH_TO_TELL = 3


def value_of(cell: str) -> Value:
    """Codes such as 00501 stay text."""
    cell = cell.strip()
    if cell.strip("+-.")[:1].isdigit() and _NUMBER.fullmatch(cell):
        return Decimal(cell)
    if date := _MIDNIGHT.fullmatch(cell):
        return date[1]
    return _SPELLINGS.get(cell, cell)


def places(number: Decimal) -> int:
    """Its decimal places, without trailing zeros."""
    return (
        0 if number == number.to_integral_value() else -int(number.normalize().as_tuple().exponent)
    )


def least_places(column: Sequence[Value]) -> int:
    """The places to which every number of the column can be taken as exact."""
    numbers = {value for value in column if isinstance(value, Decimal) and value}
    if len(numbers) < _ENOUGH_TO_TELL:
        return USUAL_PLACES
    most = 0
    for number in numbers:
        if (most := max(most, places(number))) >= USUAL_PLACES:
            return USUAL_PLACES
    return most


def is_same(a: Value, b: Value, least_a: int = USUAL_PLACES, least_b: int = USUAL_PLACES) -> bool:
    """Whether they are equal, or one is the other rounded."""
    if a == b or isinstance(a, str) or isinstance(b, str):
        return a == b
    if places(a) > places(b):
        a, b, least_a = b, a, least_b
    gap, size = abs(a - b), abs(b)
    if not places(b):  # whole numbers may be IDs
        return False
    if gap <= size * _FLOAT_ERROR and gap < Decimal("0.001"):
        return True
    exact = max(places(a), least_a)
    is_one_place = places(a) == 1 and places(b) > USUAL_PLACES
    if is_one_place or gap <= size * _NEGLIGIBLE:
        exact = places(a)
    return exact < places(b) and gap <= Decimal("0.5").scaleb(-exact) * (1 + _FLOAT_ERROR)
