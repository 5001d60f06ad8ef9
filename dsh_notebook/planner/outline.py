"""Drafting with no tool calls: the model outlines the steps in JSON, which is then repaired."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from dsh_notebook.errors import BadInput
from dsh_notebook.files.formats import is_table, kind_of
from dsh_notebook.files.paths import FILE_NAME, format_paths
from dsh_notebook.files.patterns import matches
from dsh_notebook.plan.fields import FIELDS
from dsh_notebook.plan.model import Step
from dsh_notebook.plan.params import Params
from dsh_notebook.plan.parser import slugify
from dsh_notebook.plan.unfilling import unfill
from dsh_notebook.planner.derived_checks import CheckDeriver
from dsh_notebook.planner.naming import (
    UsersFiles,
    cleaned,
    free_name,
    group_by_glob,
    is_read,
    named_in,
    whole_name,
)
from dsh_notebook.planner.outline_checks import add_with_checks, is_stated, without_guessed_checks
from dsh_notebook.planner.plan_builder import PlanBuilder, refusal
from dsh_notebook.planner.proposal import Names, Proposal, defaults_of, lines_of, names_of
from dsh_notebook.text import one_line, sections, short_list


class _Outline(Struct):
    name: object = ""
    params: Names | dict[str, object] = None
    steps: list[dict[str, object]] = []
    remove: list[str] = []


def apply_outline(
    builder: PlanBuilder, reply: str, goal: str, files: Mapping[str, Path]
) -> list[str]:
    """Add a reply's steps to the draft. Returns the problems found."""
    import json_repair

    found = json_repair.loads(reply)
    if isinstance(found, list):  # brackets in a remark after the outline are read as more JSON
        found = next((each for each in found if isinstance(each, dict) and "steps" in each), found)
    try:
        outline = msgspec.convert(found if isinstance(found, dict) else {"steps": found}, _Outline)
        proposals = [_proposal(step, goal, builder) for step in outline.steps]
        defaults = defaults_of(outline.params)
        if builder.plan:
            return _revise(builder, proposals, defaults, outline.remove, goal, files)
        if not proposals:
            return ["It holds no steps."]
        name = str(outline.name or one_line(goal, 50))
        return _draft(builder, name, proposals, _used(defaults, proposals, goal), goal, files)
    except msgspec.ValidationError as error:
        return [f"The JSON is not in the form asked for: {error}."]
    except BadInput as error:
        return [refusal(error)]


def _proposal(step: dict[str, object], goal: str, builder: PlanBuilder) -> Proposal:
    """Without a secret or a new title that the user never spelled, which would be a guess."""
    given = {
        key: value
        for key, value in step.items()
        if value or (value is False and key in ("stop", "important", "chunk"))
    }
    # These only suggest checks, so no form of theirs is an error.
    given |= {key: str(given[key]) for key in ("does", "of", "only") if key in given}
    if not isinstance(keys := given.get("by", ""), str):
        given["by"] = list(map(str, keys)) if isinstance(keys, list) else str(keys)
    proposal = msgspec.convert(given, Proposal, strict=False)
    # In a revision it may give any field as a key, or a check.
    others = [
        f"{key}: {entry}"
        for key, value in given.items()
        if builder.plan
        and key in (*FIELDS, *builder.plan.checks)
        and key not in Proposal.__struct_fields__
        for entry in (value if isinstance(value, list) else [value])
    ]
    secrets = [name.removeprefix("$") for name in names_of(proposal.secrets)]
    return replace(
        proposal,
        secrets=named_in(f"{goal}\n{builder.show()}", secrets),
        new_title=proposal.new_title if proposal.new_title.casefold() in goal.casefold() else "",
        fields=[*lines_of(proposal.fields), *others],
    )


def _used(defaults: dict[str, str], steps: list[Proposal], goal: str) -> dict[str, str]:
    """The parameters that have a placeholder, or whose name and value the goal both holds."""
    used = Params(defaults).named_in(f"{steps} {goal}")
    used += [name for name in named_in(goal, defaults) if defaults[name] in goal]
    return {name: value for name, value in defaults.items() if name in used}


def _draft(
    builder: PlanBuilder,
    name: str,
    proposals: list[Proposal],
    defaults: dict[str, str],
    goal: str,
    files: Mapping[str, Path],
) -> list[str]:
    params = Params(defaults)
    paths = _written_paths(proposals, params, files)
    # The steps are told the goal, which must therefore hold for other values too.
    written = unfill(goal, defaults, paths) if defaults else goal
    for key in params.named_in(" ".join(proposal.instructions for proposal in proposals)):
        if key not in params.named_in(written):
            written = sections(written, f"{key} = {{{{{key}}}}}")
    steps = [_with_output(step, goal, files) for step in _merge_steps(proposals, written)]
    steps = _rename_clashing_outputs(steps, builder.users_files)
    outputs = [params.fill(output) for step in steps for output in names_of(step.outputs)]
    unwritten = _unwritten_files(outputs, params.fill(goal), files)
    names, deriver = [paths[file] for file in files], CheckDeriver(written, files)
    steps = _begin(builder, name, _with_goal_inputs(steps, written, names), written, defaults)
    problems = [f"No step writes {file}." for file in unwritten]
    for number, outlined in enumerate(steps):
        with _noting(problems, outlined.title):
            step = _with_named_inputs(outlined, builder, names, written)
            derived = deriver.derived(step, steps[:number])
            add_with_checks(builder, without_guessed_checks(step, goal), params.fill(goal), derived)
    return problems


def _with_output(step: Proposal, goal: str, files: Collection[str]) -> Proposal:
    """Where the goal names no file, the model may name none either, or only a bare word."""
    outputs = names_of(step.outputs)
    is_bare = len(outputs) == 1 and not re.search("[./*{]", outputs[0])
    if is_bare and (named_in(goal, outputs) or any(is_read(file, outputs) for file in files)):
        return step
    if step.checks or step.for_each or (outputs and not is_bare):
        return step
    reads_table = any(map(is_table, names_of(step.inputs)))
    ending = {"chart": "png", "text": "md"}.get(step.does, "csv" if reads_table else "md")
    return replace(step, outputs=[f"{slugify(outputs[0] if outputs else step.title)}.{ending}"])


def _revise(
    builder: PlanBuilder,
    proposals: list[Proposal],
    defaults: dict[str, str],
    removals: list[str],
    goal: str,
    files: Collection[str],
) -> list[str]:
    if not (proposals or removals or defaults):
        return ["It holds no steps."]
    problems: list[str] = []
    known = {name: value for name, value in defaults.items() if name in builder.params.values}
    if defaults := known | _used(defaults, proposals, goal):
        builder.set_params(defaults)
    # A step that is both given and removed is one that it means to replace.
    given = [builder.find(proposal.title) for proposal in proposals]
    removals = [t for t in removals if not (step := builder.find(t)) or step not in given]
    new = []
    for proposal in proposals:
        with _noting(problems, proposal.title):
            if step := builder.users_step(proposal, removals):
                _change(builder, step, proposal, goal)
            else:
                new.append(proposal)
    paths = _written_paths(new, builder.params, files)
    paths |= {name: step.as_written(name) for step in builder.steps for name in step.unfilled}
    files = [paths[file] for file in files]
    for proposal in _rename_clashing_outputs(list(_merge_steps(new, goal)), builder.users_files):
        with _noting(problems, proposal.title):
            step_to_add = _with_named_inputs(proposal, builder, files, goal)
            add_with_checks(builder, without_guessed_checks(step_to_add, goal), goal)
    for title in removals:
        with _noting(problems, title):
            if title in builder.params.values and not builder.find(title):
                builder.set_params({}, [title])
            else:
                builder.remove(title)
    return problems or [builder.unmended] * bool(builder.unmended)


def _change(builder: PlanBuilder, step: Step, proposal: Proposal, goal: str) -> None:
    """A check with a guessed value is left out, and so cannot displace one of the user's."""
    stated = builder.params.fill(f"{goal}\n{step.text}")
    checks = [c for c in lines_of(proposal.checks) if is_stated(builder.params.fill(c), stated)]
    builder.change(step, replace(proposal, checks=checks))


@contextmanager
def _noting(problems: list[str], title: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        problems.append(f"Step {title!r}: {refusal(error)}")


def _written_paths(steps: list[Proposal], params: Params, files: Collection[str]) -> dict[str, str]:
    """Each file, and each path in the steps, in the form in which the steps name it."""
    names = [
        cleaned(name)
        for step in steps
        for field in (step.inputs, step.outputs, step.for_each)
        for name in names_of(field)
    ]
    paths = {name: name for name in (*files, *names)}
    return paths | {params.fill(name): name for name in names if params.named_in(name)}


def _begin(
    builder: PlanBuilder, name: str, steps: list[Proposal], goal: str, defaults: dict[str, str]
) -> list[Proposal]:
    """A paraphrase loses details, so each step gets the goal in the user's own words."""
    if len(steps) > 1:
        builder.begin(name, goal, defaults)
        return [_with_starting_point(steps[:number], step) for number, step in enumerate(steps)]
    outputs = names_of(steps[0].outputs)
    builder.begin(name, f"Make {short_list(outputs)}." if outputs else "", defaults)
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
                # That of the work, and not of a last step that only saves it.
                title=carried.title if carried.by and not proposal.by else proposal.title,
                only=proposal.only or carried.instructions,  # which may leave rows out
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
        inputs = [renamed.get(cleaned(name), name) for name in names_of(step.inputs)]
        outputs = [cleaned(name) for name in names_of(step.outputs)]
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


def _unwritten_files(outputs: list[str], goal: str, files: Collection[str]) -> list[str]:
    """The files in the goal that neither exist nor are written."""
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
    made = [step.as_written(name) for step in builder.steps for name in step.outputs]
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
