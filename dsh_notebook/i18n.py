"""Messages that can be translated.

A message is written in English with `msg` or `plural`, wherever it arises, and is an ordinary
string to all that use it. Only an interface calls `translate`, with its reader's language.
"""

import gettext
import locale
import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

CATALOGS = Path(__file__).with_name("locale")


class Message(str):
    """English text that remembers its template and the values that were put into it."""

    template: str
    plural: str
    values: dict[str, Any]


def _message(template: str, plural: str, values: dict[str, Any]) -> Message:
    chosen = plural if plural and values["n"] != 1 else template
    message = Message(chosen.format(**values))
    message.template, message.plural, message.values = template, plural, values
    return message


def msg(template: str, /, **values: object) -> Message:
    """`template` is a literal in the form of `str.format`. A value may be a message too."""
    return _message(template, "", values)


def plural(singular: str, plural: str, n: int, /, **values: object) -> Message:
    """The templates get the number as `{n}`."""
    return _message(singular, plural, {**values, "n": n})


def join(separator: str, parts: Iterable[str]) -> Message:
    """Like `str.join`, but the parts stay translatable, and empty ones are left out."""
    values = {f"part{number}": part for number, part in enumerate(filter(None, parts))}
    return _message(separator.join(f"{{{name}}}" for name in values), "", values)


def translate(text: str, language: str) -> str:
    """Text that is no message, such as a user's or a model's, stays as it is."""
    if not isinstance(text, Message) or not text:
        return str(text)
    catalog = _catalog(language)
    if text.plural:
        template = catalog.ngettext(text.template, text.plural, text.values["n"])
    else:
        template = catalog.gettext(text.template)
    values = {
        name: translate(value, language) if isinstance(value, str) else value
        for name, value in text.values.items()
    }
    return template.format(**values)


def language_of(setting: str) -> str:
    """The `language` setting, or where that is empty the locale's."""
    variables = (os.environ.get(name) for name in ("LC_ALL", "LC_MESSAGES", "LANG"))
    name = setting or next(filter(None, variables), None) or locale.getlocale()[0] or ""
    return "zh" if name.lower().startswith(("zh", "chinese")) else "en"


@cache
def _catalog(language: str) -> gettext.NullTranslations:
    return gettext.translation("dsh_notebook", CATALOGS, [language], fallback=True)


def to_data(value: object) -> Any:
    """A message as JSON holds it."""
    if not isinstance(value, Message):
        return value
    return [value.template, value.plural, {name: to_data(v) for name, v in value.values.items()}]


def from_data(data: Any) -> Any:
    if not isinstance(data, list):
        return data
    template, plural, values = data
    return _message(template, plural, {name: from_data(value) for name, value in values.items()})
