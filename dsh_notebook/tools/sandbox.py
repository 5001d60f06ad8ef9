"""The `sandbox` service, which runs all code of steps and conversations."""

from typing import Any

from dsh_notebook.harness.plugins import Context
from dsh_notebook.sandbox.interpreters import run_code


def apply(ctx: Context, config: dict[str, Any]) -> None:
    ctx.provide("sandbox", run_code)
