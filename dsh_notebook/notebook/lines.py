"""What all magics share: reading their line, and showing errors without a traceback."""

import keyword
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dsh_notebook.errors import BadInput, DshError
from dsh_notebook.ui.text import printable


@contextmanager
def hide_traceback() -> Iterator[None]:
    """Show an expected error as its message, with no traceback."""
    try:
        yield
    except (DshError, KeyboardInterrupt) as error:
        lines = [printable(str(error)) or "Interrupted. What was verified is kept."]
        # A front end sees only the name of the error's class.
        shown: Any = BadInput(str(error)) if isinstance(error, BadInput) else error
        shown._render_traceback_ = lambda: lines
        raise shown from None
    except SystemExit:  # --help has been printed
        return


def words_of(line: str) -> list[str]:
    try:
        return shlex.split(line, comments=True)
    except ValueError as error:
        raise BadInput(f"{error} in: {line}") from error


def is_variable_name(word: str) -> bool:
    return word.isidentifier() and not keyword.iskeyword(word)
