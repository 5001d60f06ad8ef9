"""Approvals. They live in the user's home, so none travels with a folder."""

import difflib
from pathlib import Path

import msgspec
from msgspec import Struct

from dsh_notebook.filenames import from_os
from dsh_notebook.state.store import digest_of
from dsh_notebook.storage import home, save


class Terms(Struct, frozen=True):
    """All that an approval allows."""

    text: str
    hosts: tuple[str, ...]
    confinement: str
    links: tuple[str, ...]  # where inputs lead out of the folder
    undeclared: tuple[str, ...] = ()  # files that a model gets although the plan names none
    scripts: dict[str, str] = {}  # the text of each kept script, by its file

    def covers(self, wanted: "Terms") -> bool:
        return (
            (self.text.strip(), self.confinement) == (wanted.text.strip(), wanted.confinement)
            and set(wanted.hosts) <= set(self.hosts)
            and set(wanted.links) <= set(self.links)
            and set(wanted.undeclared) <= set(self.undeclared)
            and wanted.scripts.items() <= self.scripts.items()
        )

    def changes_to(self, wanted: "Terms") -> str:
        kept = {name: text for name, text in self.scripts.items() if name in wanted.scripts}
        old = msgspec.structs.replace(self, scripts=kept)
        lines = difflib.unified_diff(old._lines(), wanted._lines(), "approved", "now", lineterm="")
        return "\n".join(lines)

    def _lines(self) -> list[str]:
        return [
            *self.text.strip().splitlines(),
            *(f"[data goes to {host}]" for host in self.hosts),
            *(f"[reads {link}]" for link in self.links),
            *(f"[a model sees {name}]" for name in self.undeclared),
            f"[confinement: {self.confinement}]",
            *(
                line
                for name, text in sorted(self.scripts.items())
                for line in (f"[{name}]", *text.splitlines())
            ),
        ]


class Approval:
    def __init__(self, folder: Path, slug: str) -> None:
        self._name = f"{digest_of([from_os(folder), slug])}.json"

    @property
    def _path(self) -> Path:
        return home() / "approvals" / self._name

    def terms(self) -> Terms | None:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=Terms)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def give(self, terms: Terms) -> None:
        save(self._path, msgspec.json.encode(terms))

    def extend(self, name: str, script: str) -> None:
        """A script that a model wrote for an approved step is approved with it."""
        if terms := self.terms():
            self.give(msgspec.structs.replace(terms, scripts=terms.scripts | {name: script}))

    def withdraw(self) -> None:
        self._path.unlink(missing_ok=True)
