"""Drafting with no tool calls: the model outlines the steps in JSON, which is then repaired."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dsh_notebook.errors import BadInput
from dsh_notebook.files.formats import kind_of
from dsh_notebook.files.paths import FILE_NAME, clean_path, format_paths
from dsh_notebook.files.patterns import matches
from dsh_notebook.planner.naming import (
    UsersFiles,
    free_name,
    group_by_glob,
    is_read,
    named_in,
    whole_name,
)
from dsh_notebook.planner.plan_builder import PlanBuilder, Proposal, lines_of, names_of, refusal
from dsh_notebook.planner.prompts import WRITE_IT_OUT
from dsh_notebook.text import one_line, short_list


def apply_outline(
    builder: PlanBuilder, reply: str, goal: str, files: Mapping[str, Path]
) -> list[str]:
    """Add a reply's steps to the draft. Returns the problems found."""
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
    try:
        steps = _rename_clashing_outputs(list(_merge_steps(proposals, goal)), builder.users_files)
        if not builder.plan:
            problems += [f"No step writes {name}." for name in _unwritten_files(steps, goal, files)]
            name = str(outline.get("name") or one_line(goal, 50))
            steps = _begin(builder, name, _with_goal_inputs(steps, goal, files), goal)
    except BadInput as error:
        return [refusal(error)]
    for step in steps:
        try:
            _add(builder, _with_named_inputs(step, builder, files, goal), goal)
        except BadInput as error:
            problems.append(f"Step {step.title!r}: {refusal(error)}")
    for title in removals:
        try:
            builder.remove(title)
        except BadInput as error:
            problems.append(refusal(error))
    return problems


def _begin(builder: PlanBuilder, name: str, steps: list[Proposal], goal: str) -> list[Proposal]:
    """A paraphrase loses details, so each step gets the goal in the user's own words."""
    if len(steps) > 1:
        builder.begin(name, goal)
        return [_with_starting_point(steps[:number], step) for number, step in enumerate(steps)]
    outputs = names_of(steps[0].outputs)
    builder.begin(name, f"Make {short_list(outputs)}." if outputs else "")
    return [replace(step, instructions=goal) for step in steps]


def _with_starting_point(earlier: list[Proposal], step: Proposal) -> Proposal:
    """Given the whole goal, a small worker would do the earlier steps' part of it again."""
    made = [name for other in earlier for name in names_of(other.outputs)]
    results = [name for name in names_of(step.inputs) if name in made]
    if results and step.instructions.strip():
        start = f"The earlier steps are done: start from {short_list(results)}."
        return replace(step, instructions=f"{start} {step.instructions}")
    return step


def _merge_steps(proposals: list[Proposal], goal: str) -> Iterator[Proposal]:
    """A step such as "Load the data" leaves no file of its own, so it joins the next."""
    made = [names_of(proposal.outputs) for proposal in proposals]
    carried: Proposal | None = None
    for number, proposal in enumerate(proposals):
        if carried:
            inputs = [name for name in names_of(proposal.inputs) if name not in made[number - 1]]
            proposal = replace(
                proposal,
                instructions=f"{carried.instructions}\n{proposal.instructions}",
                inputs=names_of(carried.inputs) + inputs,
            )
        lasting = set(made[number]).difference(*made[number + 1 :])
        is_final = named_in(goal, lasting) or any(re.search("[./{]", name) for name in lasting)
        carried = None if is_final or number + 1 == len(proposals) else proposal
        if not carried:
            yield proposal


def _rename_clashing_outputs(steps: list[Proposal], users_files: UsersFiles) -> list[Proposal]:
    """An output that would replace a file of the user's gets another name, with no request."""
    taken = {name for step in steps for name in names_of(step.outputs)}
    renamed: dict[str, str] = {}
    result = []
    for step in steps:
        inputs = [renamed.get(_path(name), name) for name in names_of(step.inputs)]
        outputs = [_path(name) for name in names_of(step.outputs)]
        instructions, checks = step.instructions, lines_of(step.checks)
        for name in outputs:
            if name not in renamed and users_files.replaced(name, inputs, ()) == [name]:
                renamed[name] = free_name(users_files.folder, name, {*taken, *renamed.values()})
        for old, new in renamed.items():
            checks = [new.join(whole_name(old).split(check)) for check in checks]
            if not is_read(old, inputs):
                instructions = new.join(whole_name(old).split(instructions))
        step = replace(
            step,
            instructions=instructions,
            inputs=format_paths(inputs),
            outputs=format_paths(renamed.get(name, name) for name in outputs),
            checks=checks,
        )
        result.append(step)
    return result


def _path(name: str) -> str:
    with suppress(BadInput):  # which adding the step reports
        return clean_path(name, "output")
    return name


def _unwritten_files(steps: list[Proposal], goal: str, files: Collection[str]) -> list[str]:
    """The files in the goal that neither exist nor are written."""
    outputs = [name for step in steps for name in names_of(step.outputs)]
    known = "\n".join([*files, *outputs])
    return [
        name
        for name in dict.fromkeys(FILE_NAME.findall(goal))
        if kind_of(name) != "other"
        and "*" not in name
        # What was found may be only the end of a name with a folder, a space or other letters.
        and not re.search(rf"(?am)(?<![\w.-]){re.escape(name)}$", known)
    ]


def _with_goal_inputs(steps: list[Proposal], goal: str, files: Collection[str]) -> list[Proposal]:
    """Each file that the goal names is read: by the step that edits it, or else by the first."""
    named = named_in(goal, files)
    used = [name for s in steps for name in names_of(s.inputs) + names_of(s.for_each)]
    unused = [name for name in named if not is_read(name, used)]
    made = [name for step in steps for name in names_of(step.outputs)]
    result: list[Proposal] = []
    for step in steps:
        inputs = names_of(step.inputs)
        # Beside other inputs, a table or a report that exists is probably an earlier result.
        edited = [
            name
            for name in unused
            if name in names_of(step.outputs) and (not inputs or kind_of(name) == "code")
        ]
        others = [] if result else [name for name in unused if not is_read(name, made)]
        result.append(replace(step, inputs=format_paths([*inputs, *edited, *others])))
    return result


def _with_named_inputs(
    proposal: Proposal, builder: PlanBuilder, files: Collection[str], goal: str
) -> Proposal:
    """A file that the instructions or a command name is an input, even if it was not listed."""
    commands = [check for check in lines_of(proposal.checks) if check.startswith("command:")]
    text = "\n".join([proposal.instructions, *commands])
    made = [name for step in builder.plan.steps for name in step.outputs] if builder.plan else []
    named = named_in(text, [*files, *made])
    outputs = names_of(proposal.outputs)
    inputs = [*names_of(proposal.inputs), *(name for name in named if name not in outputs)]
    # It was shown one file of many, and may name that, their folder, or a file called like it.
    for pattern, names in group_by_glob(files, goal + builder.show()).items():
        folder = pattern.rpartition("/")[0]
        for place, name in enumerate(inputs):
            is_made_up = name not in files and not builder.writes(name)
            is_alike = folder and is_made_up and re.match(rf"{re.escape(folder)}($|[./])", name)
            is_bare = name == pattern.rpartition("/")[2] and not any(
                matches(name, f) for f in files
            )
            if is_alike or is_bare or (name in names and folder):
                inputs[place] = pattern
    return replace(proposal, inputs=format_paths(dict.fromkeys(inputs)))


def _add(builder: PlanBuilder, proposal: Proposal, goal: str) -> None:
    """Keep each check that can be kept: asking again costs a small model a minute."""
    if not proposal.instructions.strip():
        raise BadInput(WRITE_IT_OUT)
    outputs = names_of(proposal.outputs)
    builder.add(replace(proposal, checks=[]) if outputs else proposal)
    kept: dict[str, str] = {}  # by kind and target
    for check in _supported_checks(proposal, goal) if outputs else ():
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


def _supported_checks(proposal: Proposal, goal: str) -> Iterator[str]:
    outputs = names_of(proposal.outputs)
    for check in lines_of(proposal.checks):
        # A value that the goal does not hold is a guess, and a right result might fail it.
        demanded = set(re.findall(r"\w+", " ".join(re.split("::|>=", check)[1:]).casefold()))
        is_stated = all(whole_name(word).search(goal.casefold()) for word in demanded)
        if is_stated or check.startswith("command:"):
            yield check
    for name in outputs:
        if "*" not in name and "{" not in name:
            yield f"exists: {format_paths([name])}"
