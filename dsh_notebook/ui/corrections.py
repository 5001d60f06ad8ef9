"""`fix`, for a notebook and a terminal alike."""

from typing import TYPE_CHECKING

from dsh_notebook.errors import BadInput

if TYPE_CHECKING:
    from dsh_notebook.engine.views import PlanView
    from dsh_notebook.plan.model import Step

UNSEEN_CODE = "A model wrote this step's new code, so --yes does not approve it."


def step_to_fix(view: "PlanView", number: int | None) -> "Step":
    """Known beforehand, since a `run` step means a wait for the model, and code to be read."""
    if number is None and view.disagreement:
        number = view.disagreement.step
    if number is None:
        return next((each for each in view.steps if each.status == "failed"), view.steps[-1]).step
    if not 1 <= number <= len(view.steps):
        raise BadInput(
            f"There is no step {number}: the plan has {len(view.steps)}. "
            "If your words begin with a number, put the step's number before them."
        )
    return view.steps[number - 1].step


def corrected(step: "Step") -> str:
    return f"Corrected step {step.number} ({step.title})."
