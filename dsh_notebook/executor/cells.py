"""Whether two columns of cells hold the same values, apart from notation and rounding."""

import re
from collections.abc import Sequence
from decimal import Decimal

Value = Decimal | str  # a missing value is the empty text

_NUMBER = re.compile(r"[-+]?(?:0|[1-9]\d*)?(?:\.\d*)?(?<=[\d.])(?:[eE][-+]?\d{1,3})?", re.ASCII)
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)(?:\.0+)?")
_SPELLINGS = {
    **dict.fromkeys(("nan", "NaN", "NaT", "<NA>"), ""),
    **dict.fromkeys(("True", "TRUE"), "true"),
    **dict.fromkeys(("False", "FALSE"), "false"),
}
_FLOAT_ERROR = Decimal("1e-9")  # relative
_NEGLIGIBLE = Decimal("1e-4")  # relative; so 12345 may be 12345.4 rounded, but 3 is not 3.4
_NEAR = Decimal("0.01")  # relative; so 33.3 may be 33.333 rounded, but 0.1 is not 0.149
_PLACES_OF_ZERO = 4  # a mistake gives 0 more often than rounding does
# A file drops the zeros of 2.50, so a number is taken as exact to this many places,
USUAL_PLACES = 2
# unless this many different ones all have fewer.
_ENOUGH_TO_TELL = 3


def value_of(cell: str) -> Value:
    """Codes such as 00501 stay text."""
    cell = cell.strip()
    if cell.strip("+-.")[:1].isdigit() and _NUMBER.fullmatch(cell):
        return Decimal(cell)
    if time := _TIME.fullmatch(cell):
        return f"{time[1]} {time[2]}".removesuffix(" 00:00:00")
    return _SPELLINGS.get(cell, cell)


def is_whole(value: Value) -> bool:
    return isinstance(value, Decimal) and value == value.to_integral_value()


def places(number: Decimal) -> int:
    """Its decimal places, without trailing zeros."""
    return 0 if is_whole(number) else -int(number.normalize().as_tuple().exponent)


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
    (places_a, a, least), (places_b, b, _) = sorted(
        [(places(a), a, least_a), (places(b), b, least_b)]
    )
    gap, size = abs(a - b), abs(b)
    if not places_b:  # whole numbers may be IDs
        return False
    if gap <= size * _FLOAT_ERROR and gap < Decimal("0.001"):
        return True
    exact = max(places_a, least)
    if not a and least == USUAL_PLACES:
        exact = _PLACES_OF_ZERO
    elif gap <= size * (_NEAR if places_a == 1 and places_b > USUAL_PLACES else _NEGLIGIBLE):
        exact = places_a
    return exact < places_b and gap <= Decimal("0.5").scaleb(-exact) * (1 + _FLOAT_ERROR)
