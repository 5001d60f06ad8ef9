"""Drafting with no tool calls: the model outlines the steps in JSON, and plain code mends them."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dsh_notebook.errors import BadInput
from dsh_notebook.plans.drafting.prompts import WRITE_IT_OUT
from dsh_notebook.plans.drafting.recipes import listed_in, row_by_row
from dsh_notebook.plans.drafting.shelves import shelves
from dsh_notebook.plans.drafting.sketch import (
    Proposal,
    Sketch,
    lines_of,
    names_of,
    objective_of,
    refusal,
)
from dsh_notebook.plans.drafting.tidying import on_tidy_tables
from dsh_notebook.plans.files.paths import FILE_NAME
from dsh_notebook.plans.files.patterns import matches
from dsh_notebook.plans.files.previews import kind_of

CLAUSE_END = re.compile(
    r"(?<=[.!?。])\s+(?:Then,? )?|,? (?:and )?then |, and (?=write|save|put|draw)"
)
NAMED_PARTS = re.compile(
    r"(?:with|under) the (column|key)s? (\w+(?:, \w+)*(?:,? and \w+)?)(?=[.,]|$)"
)


def take_outline(sketch: Sketch, reply: str, goal: str, files: Mapping[str, Path]) -> list[str]:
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
    problems, steps = [], list(_merged(proposals, "" if sketch.plan else goal))
    if not sketch.plan:
        made = [name for step in steps for name in names_of(step.outputs)]
        sketch.begin(str(outline.get("name") or " ".join(goal.split()[:6])), objective_of(steps))
        steps = _in_the_users_words(steps, goal)
        with suppress(BadInput):  # which adding the step reports
            steps = on_tidy_tables(steps, files, sketch)
        unmade = [name for name in FILE_NAME.findall(goal) if name not in (*files, *made)]
        problems += [
            f"No step writes {n}." for n in unmade if kind_of(n) != "other" and "*" not in n
        ]
    for step in steps:
        try:
            _add(sketch, _with_named_inputs(step, sketch, files, goal), goal)
        except BadInput as error:
            problems.append(f"Step {step.title!r}: {refusal(error)}")
    for title in removals:
        try:
            sketch.remove(title)
        except BadInput as error:
            problems.append(refusal(error))
    return problems


def _merged(proposals: list[Proposal], goal: str) -> Iterator[Proposal]:
    """A step such as "Load the data" makes nothing that was asked for, so it joins the next."""
    made = [names_of(proposal.outputs) for proposal in proposals]
    wanted = {name for names in made for name in names if name in goal} or {*chain(*made)}
    carried: Proposal | None = None
    for number, proposal in enumerate(proposals):
        if carried:
            inputs = [name for name in names_of(proposal.inputs) if name not in made[number - 1]]
            proposal = replace(
                proposal,
                instructions=f"{carried.instructions}\n{proposal.instructions}",
                inputs=names_of(carried.inputs) + inputs,
            )
        is_final = wanted.intersection(made[number]).difference(*made[number + 1 :])
        carried = None if is_final or number + 1 == len(proposals) else proposal
        if not carried:
            yield proposal


def _in_the_users_words(steps: list[Proposal], goal: str) -> list[Proposal]:
    """A paraphrase loses details, so each step gets the part of the goal that names its output."""
    parts: list[list[str]] = [[] for _ in steps]
    number, unplaced = 0, []
    for clause in CLAUSE_END.split(goal):
        unplaced.append(clause)
        writers = [n for n, s in enumerate(steps) if any(o in clause for o in names_of(s.outputs))]
        if writers:
            number = writers[-1]
            parts[number] += unplaced
            unplaced = []
    parts[number] += unplaced
    if len(steps) == 1:
        return [replace(steps[0], instructions=goal)]
    return [
        replace(step, instructions=" ".join([step.instructions, *map(_sentence, part)]))
        for step, part in zip(steps, parts, strict=True)
    ]


def _sentence(clause: str) -> str:
    first = clause[:1] if FILE_NAME.match(clause) else clause[:1].upper()
    return f"{first}{clause[1:].rstrip('.')}."


def _with_named_inputs(
    proposal: Proposal, sketch: Sketch, files: Collection[str], goal: str
) -> Proposal:
    """A file that the instructions name is an input, whether or not it was listed."""
    named = [
        name
        for name in FILE_NAME.findall(proposal.instructions)
        if name in files or sketch.writes(name)
    ]
    outputs = names_of(proposal.outputs)
    inputs = [*names_of(proposal.inputs), *(name for name in named if name not in outputs)]
    # It was shown one file of many, and may name that, their folder, or a file called like it.
    for pattern, names in shelves(files, goal + sketch.show()).items():
        folder = pattern.rpartition("/")[0]
        for place, name in enumerate(inputs):
            is_made_up = name not in files and not sketch.writes(name)
            is_alike = folder and is_made_up and re.match(rf"{re.escape(folder)}($|[./])", name)
            is_bare = name == pattern.rpartition("/")[2] and not any(
                matches(name, f) for f in files
            )
            if is_alike or is_bare or (name in names and folder):
                inputs[place] = pattern
    return replace(proposal, inputs=list(dict.fromkeys(inputs)))


def _add(sketch: Sketch, proposal: Proposal, goal: str) -> None:
    """Keep each check that can be kept: asking again costs a small model a minute."""
    if not proposal.instructions.strip():
        raise BadInput(WRITE_IT_OUT)
    outputs = names_of(proposal.outputs)
    columns = next((c for c in _checks(proposal, goal) if c.startswith("columns:")), "")
    header = names_of(columns.partition("::")[2]) or listed_in(goal)
    if parts := row_by_row(proposal, header, sketch):
        for part in parts:
            sketch.add(part)
        return
    sketch.add(replace(proposal, checks=[]) if outputs else proposal)
    kept: dict[str, str] = {}  # by kind and target
    for check in _checks(proposal, goal) if outputs else ():
        key = check.partition("::")[0].strip()
        is_implied = key.startswith("exists:") and any(
            other.partition(":")[2] == key.partition(":")[2] for other in kept
        )
        is_idle = key.removeprefix("exists:").strip() in {*names_of(proposal.inputs)} - {*outputs}
        if key in kept or is_implied or is_idle:
            continue
        with suppress(BadInput):
            trial = kept | {key: check}
            sketch.add(replace(proposal, checks=list(trial.values())))
            kept = trial


def _checks(proposal: Proposal, goal: str) -> Iterator[str]:
    outputs = names_of(proposal.outputs)
    for kind, names in NAMED_PARTS.findall(proposal.instructions):
        suffix = ".csv" if kind == "column" else ".json"
        for output in [name for name in outputs if name.endswith(suffix)][-1:]:
            yield f"{kind}s: {output} :: {re.sub(',? and ', ', ', names)}"
    words = set(re.findall(r"\w+", goal.casefold()))
    for check in lines_of(proposal.checks):
        # A value that the goal does not hold is a guess, and a right result might fail it.
        demanded = re.split("::|>=|^command:", check)[1:]
        if set(re.findall(r"\w+", " ".join(demanded).casefold())) <= words:
            yield check
    yield from (f"exists: {name}" for name in outputs if "*" not in name and "{" not in name)
