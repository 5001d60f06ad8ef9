"""Drafting with no tool calls: the model outlines the steps in JSON, and plain code mends them."""

import re
from collections.abc import Collection, Iterator

import msgspec
from msgspec.structs import replace

from dsh_notebook.errors import BadInput
from dsh_notebook.plans.drafting.sketch import Proposal, Sketch, lines_of, names_of, refusal

FILE_NAME = re.compile(r"(?<![\w./*-])[\w*][\w./*-]*\.[A-Za-z][A-Za-z0-9]{1,7}(?![\w(])", re.ASCII)


def take_outline(sketch: Sketch, reply: str, goal: str, files: Collection[str]) -> list[str]:
    """Put a reply's steps into the sketch. Returns what was wrong with it."""
    import json_repair

    found = json_repair.loads(reply)
    outline = found if isinstance(found, dict) else {"steps": found}
    try:
        proposals = msgspec.convert(outline.get("steps", []), list[Proposal], strict=False)
        removals = msgspec.convert(outline.get("remove", []), list[str])
    except msgspec.ValidationError as error:
        return [f"The JSON is not in the form asked for: {error}."]
    if not (proposals or removals):
        return ["It holds no steps."]
    problems = []
    if not sketch.plan:
        sketch.begin(str(outline.get("name") or " ".join(goal.split()[:6])), goal)
    for proposal in _merged(proposals):
        try:
            _add(sketch, _with_named_inputs(proposal, sketch, files))
        except BadInput as error:
            problems.append(f"Step {proposal.title!r}: {refusal(error)}")
    for title in removals:
        try:
            sketch.remove(title)
        except BadInput as error:
            problems.append(refusal(error))
    return problems


def _merged(proposals: list[Proposal]) -> Iterator[Proposal]:
    """A step such as "Load the data" leaves nothing behind, so it becomes part of the next."""
    carried: Proposal | None = None
    for proposal in proposals:
        if carried:
            proposal = replace(
                proposal,
                instructions=f"{carried.instructions}\n{proposal.instructions}",
                inputs=names_of(carried.inputs) + names_of(proposal.inputs),
            )
        carried = None if names_of(proposal.outputs) or proposal is proposals[-1] else proposal
        if not carried:
            yield proposal


def _with_named_inputs(proposal: Proposal, sketch: Sketch, files: Collection[str]) -> Proposal:
    """A file that the instructions name is an input, whether or not it was listed."""
    named = [
        name
        for name in FILE_NAME.findall(proposal.instructions)
        if name in files or sketch.writes(name)
    ]
    outputs = names_of(proposal.outputs)
    inputs = [*names_of(proposal.inputs), *(name for name in named if name not in outputs)]
    return replace(proposal, inputs=list(dict.fromkeys(inputs)))


def _add(sketch: Sketch, proposal: Proposal) -> None:
    """Keep each check that can be kept: asking again costs a small model a minute."""
    kept: list[str] = []
    sketch.add(replace(proposal, checks=[]) if proposal.outputs else proposal)
    for check in lines_of(proposal.checks) if proposal.outputs else ():
        try:
            sketch.add(replace(proposal, checks=[*kept, check]))
            kept.append(check)
        except BadInput:
            continue
