"""The `sandbox` service, which runs all code of steps and conversations."""

from dsh_notebook.harness.plugins import Context
from dsh_notebook.sandbox.interpreters import run_code


def apply(ctx: Context, config: object) -> None:
    ctx.provide("sandbox", run_code)
