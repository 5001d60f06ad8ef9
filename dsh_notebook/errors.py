"""Errors that are shown to the user as a message, with no traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class DshError(Exception):
    """The message names the cause and the way out."""

    @property
    def message(self) -> str:
        """Unlike `str(error)`, it stays translatable."""
        return self.args[0] if self.args and isinstance(self.args[0], str) else str(self)


class BadInput(DshError):
    """A plan, a setting or an argument is wrong, and nothing was changed."""


def explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}{f': {error.filename}' if error.filename else ''}."
    return error.message if isinstance(error, DshError) else f"{type(error).__name__}: {error}."


@contextmanager
def plain_errors() -> Iterator[None]:
    """A full disk or a read-only folder is no fault of the program's, and needs no traceback."""
    try:
        yield
    except OSError as error:
        raise DshError(explain(error)) from error
