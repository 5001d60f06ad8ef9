"""Approved plans, confined steps and checked results for small language models in Jupyter."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dsh_notebook.errors import BadInput, DshError

if TYPE_CHECKING:
    from dsh_notebook.api import PlanHandle, list_plans, load_plan, open_plan
    from dsh_notebook.planner.drafting import draft_plan

__all__ = [
    "BadInput",
    "DshError",
    "PlanHandle",
    "draft_plan",
    "list_plans",
    "load_plan",
    "open_plan",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        module = "planner.drafting" if name == "draft_plan" else "api"
        return getattr(import_module(f"dsh_notebook.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext dsh_notebook` calls."""
    from dsh_notebook.notebook.magics import register

    register(shell)
