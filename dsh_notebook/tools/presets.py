"""The row that holds the presets. A session is handed its own when it starts."""

from dsh_notebook.harness.plugins import Context
from dsh_notebook.harness.settings import Preset

Config = dict[str, Preset]


def apply(ctx: Context, config: Config) -> None:
    ctx.provide("presets", config)
