"""`--set NAME=VALUE`: reading it, choosing among the sources of values, and printing it."""

import shlex
from collections.abc import Iterable, Mapping

from dsh_notebook.errors import BadInput


def read_settings(entries: Iterable[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for entry in entries:
        name, equals, value = entry.partition("=")
        if not (equals and name):
            raise BadInput(f"--set takes NAME=VALUE, as in `--set month=2027-02`, not `{entry}`.")
        values = merged(values, {name: value})
    return values


def merged(*sources: Mapping[str, str]) -> dict[str, str]:
    """The last source wins. As in a plan, the case of a name does not count."""
    pairs = {name.lower(): (name, value) for each in sources for name, value in each.items()}
    return dict(pairs.values())


def declared_in(names: Iterable[str], values: Mapping[str, str]) -> dict[str, str]:
    known = {name.lower() for name in names}
    return {name: value for name, value in values.items() if name.lower() in known}


def as_options(values: Mapping[str, str]) -> list[str]:
    """Quoted so that a shell and a magic both read them back as they are."""
    return [f"--set {shlex.quote(f'{name}={value}')}" for name, value in values.items()]


def described(values: Mapping[str, str]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in values.items())
