"""Numbers that are written out in English or Chinese."""

import re
from collections.abc import Iterator

SCALES = {
    **dict.fromkeys(("thousand", "k", "千"), 1e3),
    **dict.fromkeys(("万", "萬"), 1e4),
    "lakh": 1e5,
    **dict.fromkeys(("million", "millionen", "mio", "mn", "m", "百万"), 1e6),
    **dict.fromkeys(("crore", "千万"), 1e7),
    **dict.fromkeys(("亿", "億"), 1e8),
    **dict.fromkeys(("billion", "bn", "b", "mrd"), 1e9),
    **dict.fromkeys(("trillion", "tn", "万亿"), 1e12),
}
_COUNTED = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_VALUES: dict[str, float] = {
    **{word: value for value, word in enumerate(_COUNTED.split())},
    **{word: 10 * value for value, word in enumerate(_TENS.split(), 2)},
    **{word: value for value, word in enumerate(_ORDINALS.split(), 1)},
    "none": 0,
    "once": 1,
    "single": 1,
    "twice": 2,
    "both": 2,
    "half": 0.5,
    **{digit: value for value, digit in enumerate("零一二三四五六七八九")},
    **{digit: value for value, digit in enumerate("〇壹贰叁肆伍陆柒捌玖")},
    "两": 2,
    "兩": 2,
    "半": 0.5,
}
_MULTIPLIERS: dict[str, float] = {
    **{word: SCALES[word] for word in ("thousand", "million", "billion", "trillion", *"万萬亿億")},
    "dozen": 12,
    "hundred": 100,
    "十": 10,
    "拾": 10,
    "百": 100,
    "佰": 100,
    "千": 1000,
    "仟": 1000,
}
_ENGLISH = "|".join(word for word in (*_VALUES, *_MULTIPLIERS) if word.isascii())
_CHINESE = "".join(word for word in (*_VALUES, *_MULTIPLIERS) if not word.isascii())
_PHRASE = re.compile(
    rf"\b(?:{_ENGLISH})\b(?:[ -](?:and |a |point )*(?:{_ENGLISH})\b){{0,20}}"
    rf"|[{_CHINESE}][{_CHINESE}点]{{0,30}}"
)


def written_numbers(text: str) -> Iterator[float]:
    for phrase in set(_PHRASE.findall(text.lower())):
        # `and` may join two numbers, or the parts of one.
        for part in {phrase, *phrase.split(" and ")}:
            words = re.findall(r"[a-z]+|[^ -]", part)
            yield _value([word for word in words if word not in ("and", "a")])
            if all(word in _VALUES for word in words) and not part.isascii():
                digits = [_VALUES[word] for word in words]  # a year, or a range such as 三四
                yield from (*digits, float("".join(str(int(digit)) for digit in digits)))


def _value(words: list[str]) -> float:
    groups: list[float] = []  # finished ones, from the largest down
    units, place = 0.0, 1.0
    for word in words:
        if word in ("point", "点"):
            place = 0.1
        elif word in _VALUES:
            units += _VALUES[word] * place
            place = place / 10 if place < 1 else 1
        else:
            while groups and groups[-1] < _MULTIPLIERS[word]:
                units += groups.pop()
            groups.append((units or 1) * _MULTIPLIERS[word])
            units, place = 0, 1
    if words[-1] in _VALUES and words[-2:-1] in (["百"], ["千"], ["万"]):  # 一万五 is 15,000
        units *= _MULTIPLIERS[words[-2]] / 10
    return sum(groups) + units
