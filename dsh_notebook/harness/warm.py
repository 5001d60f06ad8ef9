"""Imported by the session launcher alone, so that each session starts ready to ask."""

from dsh_notebook.models.transport import warm_up

warm_up()
