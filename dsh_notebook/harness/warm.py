"""Imports that the session launcher preloads, so that a session's first request is fast."""

from dsh_notebook.models.transport import warm_up

warm_up()
