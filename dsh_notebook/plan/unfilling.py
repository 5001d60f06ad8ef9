"""Putting placeholders back where a text spells out a parameter's value."""

import re
from collections.abc import Mapping

# Letters that continue a name. Chinese, Japanese, Korean and Thai put no space around one.
_LETTER = r"0-9A-Za-z\xc0-\u052f"


def unfill(text: str, values: Mapping[str, str], paths: Mapping[str, str] = {}) -> str:
    """With these values, the result is filled to the same text again.

    `paths` gives the written form of whole names, within which no value is looked for.
    """
    forms = {value: f"{{{{{name}}}}}" for name, value in values.items() if value} | dict(paths)
    known = "|".join(map(re.escape, sorted(forms, key=len, reverse=True))) or "(?!)"
    whole = rf"(?<![{_LETTER}])(?<!\d[.,])(?:{known})(?![{_LETTER}]|[.,]\d)"
    return re.sub(
        rf"(\{{\{{[^{{}}]*\}}\}})|{whole}", lambda found: found[1] or forms[found[0]], text
    )
