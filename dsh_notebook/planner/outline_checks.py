"""Which of the checks in a model's outline go into the draft."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from dsh_notebook.errors import BadInput
from dsh_notebook.files.formats import kind_of
from dsh_notebook.files.paths import format_paths
from dsh_notebook.plan.checks import COMMON_NAMES
from dsh_notebook.plan.params import Params
from dsh_notebook.planner.naming import (
    whole_name,
)
from dsh_notebook.planner.plan_builder import PlanBuilder
from dsh_notebook.planner.prompts import WRITE_IT_OUT
from dsh_notebook.planner.proposal import Proposal, lines_of, names_of


def without_guessed_checks(step: Proposal, goal: str) -> Proposal:
    """Unless the goal spells it out, a small model's check on values is a guess.

    So is its command, where the step has no code to test.
    """
    names = (*names_of(step.inputs), *names_of(step.outputs))
    has_code = any(kind_of(name) == "code" for name in names)

    def is_guess(check: str) -> bool:
        kind, _, text = (part.strip() for part in check.partition(":"))
        is_of_values = kind.lower() in COMMON_NAMES or re.match("(?i)(rows|count):.*[=<]=", check)
        is_made_up = kind.lower() == "command" and not has_code
        return bool(is_of_values or is_made_up) and text not in goal

    return replace(step, checks=[c for c in lines_of(step.checks) if not is_guess(c)])


def add_with_checks(
    builder: PlanBuilder, proposal: Proposal, goal: str, derived: Sequence[str] = ()
) -> None:
    """Keep each check that can be kept: asking again costs a small model a minute."""
    if not proposal.instructions.strip():
        raise BadInput(WRITE_IT_OUT)
    outputs = names_of(proposal.outputs)
    builder.add(replace(proposal, checks=[]) if outputs else proposal)
    kept: dict[str, str] = {}  # by kind and target
    for check in _supported_checks(proposal, goal, builder.params, derived) if outputs else ():
        key = check.partition("::")[0].strip()
        is_implied = key.startswith("exists:") and any(
            other.partition(":")[2] == key.partition(":")[2] for other in kept
        )
        target = key.removeprefix("exists:").strip()
        checks_an_input = target in names_of(proposal.inputs) and target not in outputs
        if key in kept or is_implied or checks_an_input:
            continue
        with suppress(BadInput):
            trial = kept | {key: check}
            builder.add(replace(proposal, checks=list(trial.values())))
            kept = trial


def is_stated(check: str, goal: str) -> bool:
    """A value that the goal does not hold is a guess, and a right result might fail it."""
    values = " ".join(re.split("::|[<=>]=", check)[1:])
    values = values.replace(" in ", " ", 1) if check.startswith("values:") else values
    demanded = set(re.findall(r"\w+", values.casefold()))
    return check.startswith(("command:", "assert:", "numbers:")) or all(
        whole_name(word).search(goal.casefold()) for word in demanded
    )


def _supported_checks(
    proposal: Proposal, goal: str, params: Params, derived: Sequence[str]
) -> Iterator[str]:
    for check in lines_of(proposal.checks):
        if is_stated(params.fill(check), goal):
            yield check
    yield from derived
    for name in names_of(proposal.outputs):
        if not re.search("[*{]", params.fill(name)):
            yield f"exists: {format_paths([name])}"
