"""The host's side of `launcher/watching`: turning the hooks on, and reading what they logged."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from dsh_notebook.sandbox.grants import USER_FONTS
from dsh_notebook.sandbox.imports import TRACING, read_log
from dsh_notebook.sandbox.launcher.watching import FONT_FOLDERS, LOG

LossKind = Literal["gaps", "duplicates", "unmatched", "no_key", "bad_lines", "missing"]
_LOG_NAME = "watch.log"
# As a category of warning. pandas 2 has the name in a FutureWarning, where the change is made.
_CHAINED_ASSIGNMENT = re.compile(r":\d+: ChainedAssignmentError: ")


class Loss(Struct, frozen=True, tag=True):
    """Rows that a call of pandas dropped, or values that it turned missing."""

    kind: LossKind
    call: str
    lost: Annotated[int, Meta(gt=0)]
    of: Annotated[int, Meta(gt=0)]
    column: str  # or the file that was read
    examples: tuple[str, ...]  # of the values, or of the columns that had gaps
    is_asked_for: bool  # the call says just what is to go


class Blank(Struct, frozen=True, tag=True):
    digest: str


class Undrawn(Struct, frozen=True, tag=True):
    characters: str


class Observed(NamedTuple):
    """What was seen in one run of code."""

    losses: tuple[Loss, ...] = ()
    blank_charts: frozenset[str] = frozenset()  # the digests of their files
    undrawn: str = ""  # the characters that no font has
    changed_a_copy: bool = False  # pandas warned that an assignment had no effect


_decoder: msgspec.json.Decoder[Loss | Blank | Undrawn] = msgspec.json.Decoder(
    Loss | Blank | Undrawn
)


def environment(scratch: Path) -> dict[str, str]:
    return {
        LOG: str(scratch / _LOG_NAME),
        FONT_FOLDERS: os.pathsep.join(map(os.path.expanduser, USER_FONTS)),  # its home is private
        **TRACING,
    }


def take_observed(scratch: Path, stderr: str) -> Observed:
    """Call it once the code has ended."""
    events = []
    if logged := read_log(scratch / _LOG_NAME):
        (scratch / _LOG_NAME).unlink(missing_ok=True)
    for line in logged.splitlines():
        with suppress(ValueError, msgspec.DecodeError, RecursionError):
            events.append(_decoder.decode(line))
    return Observed(
        tuple(event for event in events if isinstance(event, Loss)),
        frozenset(event.digest for event in events if isinstance(event, Blank)),
        "".join(event.characters for event in events if isinstance(event, Undrawn)),
        bool(_CHAINED_ASSIGNMENT.search(stderr)),
    )
