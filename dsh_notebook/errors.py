"""Errors that are shown to the user as a message, with no traceback."""


class DshError(Exception):
    """The message names the cause and the way out."""


class BadInput(DshError):
    """A plan, a setting or an argument is wrong, and nothing was changed."""
