"""The kept scripts in `PLAN-<slug>.code/`, and what the journal knows of each."""

import ast
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from dsh_notebook.errors import BadInput
from dsh_notebook.filenames import composed, from_os
from dsh_notebook.files.folder import obstacle
from dsh_notebook.plan.model import Plan, Step
from dsh_notebook.sandbox.languages import LANGUAGES
from dsh_notebook.state.approvals import Approval
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.records import Code, Entry, KnownScript, Proof
from dsh_notebook.state.store import digest_of
from dsh_notebook.storage import read_text, save

LARGEST_SCRIPT_BYTES = 1_000_000
AGAIN = "again"
NEW_TASK = "The instructions or the outputs have changed."
_LANGUAGE_OF = {row.ending: language for language, row in LANGUAGES.items()}
# The items of a step may need several scripts: totals.py, totals.2.py and so on. The second
# solutions of each are totals.second.py, totals.second-2.py and so on.
_SECOND = r"\.second(?:-\d{1,4})?"
_FILE = re.compile(rf"(?P<step>[^.]+)(?:\.(?P<number>\d{{1,4}}))?(?:{_SECOND})?(?P<ending>\.\w+)")
_SECOND_FILE = re.compile(rf"(?P<first>.+){_SECOND}\.\w+")


@lru_cache(maxsize=256)
def script_digest(code: Code) -> str:
    return digest_of([code.language, code.source.strip()])


@lru_cache(maxsize=256)
def syntax_digest(code: Code) -> str:
    if code.language == "python":
        with suppress(SyntaxError, ValueError, RecursionError):
            return digest_of(ast.unparse(ast.parse(code.source)))
    lines = map(str.strip, code.source.splitlines())
    return digest_of([line for line in lines if line and not line.startswith(("#", "//"))])


class KeptScript(NamedTuple):
    name: str  # of its file, from the plan's folder
    code: Code
    known: KnownScript | None  # perhaps of the file before an edit
    is_new: bool = False  # the user's edit, in the run that first runs it

    @property
    def digest(self) -> str:
        return script_digest(self.code)

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[0]

    @property
    def first(self) -> str:
        """Of a second solution, the stem of the script that it confirms."""
        return found["first"] if (found := _SECOND_FILE.fullmatch(self.name)) else ""

    @property
    def proof(self) -> Proof:
        return self.known.proof if self.known else Proof("", "")

    @property
    def is_proven(self) -> bool:
        """Whether it has run as it now is, apart from comments and layout."""
        is_same = self.proof.digest == self.digest or self.proof.syntax == syntax_digest(self.code)
        return is_same and not self.is_new

    @property
    def is_ours(self) -> bool:
        return bool(self.known and self.known.is_ours and self.proof.digest == self.digest)

    @property
    def redo(self) -> str:
        digest, reason = (self.known and self.known.redo) or ("", "")
        return reason if digest == self.digest else ""


def users_scripts(scripts: Iterable[KeptScript]) -> tuple[str, ...]:
    return tuple(script.digest for script in scripts if not script.is_ours)


class ScriptLibrary:
    """The files are read once, so that what was approved is what runs."""

    def __init__(self, plan: Plan, journal: Journal) -> None:
        self._journal = journal
        self._codes: dict[str, dict[str, Code]] = {}  # by step, then by file
        self._new: set[str] = set()
        self._steps = {composed(step.name) for step in plan.steps if not step.run}
        folder = journal.locate(journal.code_folder)
        names = map(from_os, os.listdir(folder)) if folder.is_dir() else ()
        found = filter(None, map(_FILE.fullmatch, names))
        for file in sorted(found, key=lambda file: (int(file["number"] or 1), file[0])):
            if file["ending"] in _LANGUAGE_OF and composed(file["step"]) in self._steps:
                name = f"{journal.code_folder}/{file[0]}"
                self._codes.setdefault(composed(file["step"]), {})[name] = self._read(name)

    def _read(self, name: str) -> Code:
        path = self._journal.locate(name)
        if problem := obstacle(self._journal.folder, name):
            raise BadInput(problem)
        if path.stat().st_size > LARGEST_SCRIPT_BYTES:
            raise BadInput(
                f"{name} is too large: a script may have {LARGEST_SCRIPT_BYTES:,} bytes."
            )
        return Code(_LANGUAGE_OF[path.suffix], read_text(path))

    def files_of(self, step: Step) -> list[KeptScript]:
        """Its scripts and their second solutions."""
        codes, known = self._codes.get(composed(step.name), {}), self._journal.state.scripts
        return [
            KeptScript(name, code, known.get(name), name in self._new)
            for name, code in codes.items()
        ]

    def of(self, step: Step) -> list[KeptScript]:
        return [script for script in self.files_of(step) if not script.first]

    def seconds_of(self, step: Step, first: KeptScript) -> list[KeptScript]:
        """Those that agreed with the script as it now is. The user's edit is not questioned."""
        return [
            script
            for script in self.files_of(step)
            if script.first == first.stem
            and script.proof.confirms in ("", syntax_digest(first.code))
        ]

    def texts(self) -> dict[str, str]:
        return {n: code.source for codes in self._codes.values() for n, code in codes.items()}

    def keep(self, step: Step, code: Code, proof: Proof, second_of: str = "") -> str:
        """Add a model's script, and return its file's name."""
        journal, ending = self._journal, LANGUAGES[code.language].ending
        stem, mark = f"{journal.code_folder}/{step.name}", "."
        if second_of:
            stem, mark = f"{second_of.rpartition('.')[0]}.second", "-"
        names = (f"{stem}{ending}" if n == 1 else f"{stem}{mark}{n}{ending}" for n in count(1))
        name = next(name for name in names if not os.path.lexists(journal.locate(name)))
        if problem := obstacle(journal.folder, name):
            raise BadInput(problem)
        Approval(journal.folder, journal.slug).extend(name, code.source)
        journal.append(Entry(event="kept", text=name, scripts={name: KnownScript(proof, True)}))
        save(journal.locate(name), code.source.encode())
        self._codes.setdefault(composed(step.name), {})[name] = code
        return name

    def record_proof(self, script: KeptScript, proof: Proof) -> None:
        """Of the user's own script, once it has run."""
        self._new.add(script.name)
        if proof == script.proof:
            return
        scripts = {script.name: KnownScript(proof)}
        self._journal.append(Entry(event="kept", text=script.name, scripts={**scripts}))

    def allow_rewrite(self, step: Step, reason: str) -> None:
        """`reason` is AGAIN, or the digest of the corrected task. An empty one withdraws AGAIN."""
        scripts = {
            script.name: replace(
                script.known or KnownScript(script.proof),
                redo=(script.digest, reason) if reason else None,
            )
            for script in self.of(step)
            if reason or script.redo == AGAIN
        }
        if scripts:
            self._journal.append(Entry(event="rewrite", text=step.name, scripts={**scripts}))

    def remove(self, name: str, digest: str) -> None:
        """Remove a script, unless the user has edited it meanwhile. A backup is kept."""
        journal, path = self._journal, self._journal.locate(name)
        if path.is_file() and script_digest(self._read(name)) == digest:
            journal.store.back_up(path, name)
            path.unlink()
        journal.append(Entry(event="unkept", text=name, scripts={name: None}))
        for codes in self._codes.values():
            codes.pop(name, None)

    def remove_unpaired(self, step: Step) -> None:
        """Our second solutions of scripts that have been edited, replaced or removed."""
        paired = {second.name for first in self.of(step) for second in self.seconds_of(step, first)}
        for script in self.files_of(step):
            if script.first and script.is_ours and script.name not in paired:
                self.remove(script.name, script.digest)

    def remove_unused(self) -> None:
        """Ours for steps that have left the plan, or that hold their code themselves now."""
        in_use = self.texts()
        for name, known in list(self._journal.state.scripts.items()):
            if name not in in_use:
                self.remove(name, known.proof.digest if known.is_ours else "")
