"""Deciding whether a kept script serves a unit, or the model is asked."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from dsh_notebook.engine.units import Unit
from dsh_notebook.executor import variables
from dsh_notebook.executor.job import Reuse, SecondScript
from dsh_notebook.executor.literals import lists_files, uses_variable
from dsh_notebook.files import formats
from dsh_notebook.files.patterns import literal_name
from dsh_notebook.i18n import msg, to_data
from dsh_notebook.plan.model import Plan, Step
from dsh_notebook.plan.params import variable
from dsh_notebook.state.records import Assumptions, Proof, Solution
from dsh_notebook.state.scripts import (
    AGAIN,
    NEW_TASK,
    KeptScript,
    ScriptLibrary,
    script_digest,
    syntax_digest,
)
from dsh_notebook.state.store import digest_of
from dsh_notebook.text import short_list

SMALL_TABLE_BYTES = 300
REPORTS = "report of an earlier step"
MOST_SCRIPTS = 20  # for the items of one step


class Choice(NamedTuple):
    script: KeptScript | None = None  # the one to run; or with a reason, the one that failed
    reason: str = ""  # why it does not serve

    @property
    def needs_model(self) -> bool:
        return not self.script or bool(self.reason)


def choose(
    plan: Plan, unit: Unit, scripts: Sequence[KeptScript], failures: Mapping[str, str]
) -> Choice:
    """`failures` has the cause for each script that this unit has tried, by its digest."""
    unfit = []
    for script in sorted(scripts, key=lambda script: script.is_ours):  # the user's come first
        if script.redo == AGAIN:
            continue
        if script.redo == task_digest(plan, unit.written):
            reason = NEW_TASK
        elif script.is_proven:
            reason = _misfit(plan, unit, script)
        else:  # the user has just written it, for the task and the columns as they are
            has_rival = unit.item is not None and len(scripts) > 1 and script.known
            reason = _new_values(unit, _still_fixed(unit, script))
            reason = reason or (_new_shapes(unit, script) if has_rival else "")
        if not (reason := failures.get(script.digest) or reason):
            return Choice(script)
        unfit.append(Choice(script, reason))
        if unit.item is None:  # only items have scripts side by side
            break
    # The user's script is named first, and then one that came as far as running.
    unfit.sort(key=lambda c: (may_replace(plan, unit, c), c.reason not in failures.values()))
    return unfit[0] if unfit else Choice()


def may_replace(plan: Plan, unit: Unit, choice: Choice) -> bool:
    """Whether a model may write in place of the chosen script."""
    script = choice.script
    return not script or script.is_ours or script.redo in (AGAIN, task_digest(plan, unit.written))


def task_digest(plan: Plan, step: Step) -> str:
    written = [*map(step.as_written, (step.instructions, *step.outputs)), plan.written_objective]
    return digest_of([written, step.model, step.agree or 1, step.vars, step.secrets])


def _misfit(plan: Plan, unit: Unit, script: KeptScript) -> str:
    if script.proof.task != task_digest(plan, unit.written):
        return NEW_TASK
    return _new_values(unit, script.proof.fixed) or _new_shapes(unit, script)


def _still_fixed(unit: Unit, script: KeptScript) -> dict[str, str]:
    """The parameters that were written into a script, and that the user's edit does not read."""
    unread = (name for name in unit.written.params if variable(name) not in script.code.source)
    keys = {f"value of {name}" for name in unread}
    return {key: digest for key, digest in script.proof.fixed.items() if key in keys}


def _new_values(unit: Unit, fixed: Mapping[str, str]) -> str:
    now = _fixable(unit)
    changed = [key for key, digest in fixed.items() if now.get(key) != digest]
    return f"It was written for another {short_list(changed)}." if changed else ""


def _new_shapes(unit: Unit, script: KeptScript) -> str:
    shapes, slots = script.proof.shapes, _slots(unit)
    any_input = {"", *(shape for each in shapes.values() for shape in each)}
    changed = [
        name
        for name, version in unit.inputs.items()
        # A last row that may or may not be a total fits a script for either.
        if all(
            shape_digest(name, version.path, doubt_is_total)
            not in shapes.get(slots[name], any_input)
            for doubt_is_total in (False, True)
        )
    ]
    return f"The columns, sheets or layout of {short_list(changed)} differ." if changed else ""


def shape_digest(name: str, path: Path, doubt_is_total: bool = False) -> str:
    """Empty for a file with no tables."""
    if variables.is_staged(name):
        return "" if name == variables.LOADER else digest_of(variables.shape(path))
    return digest_of(shape) if (shape := formats.shape(path, name, doubt_is_total)) else ""


def templates(plan: Plan, unit: Unit) -> dict[str, str]:
    """The unit's texts that an item or a parameter changed, each with its form in the plan."""
    step, written = unit.step, unit.written
    filled = (step.instructions, *step.inputs, *step.outputs)
    before = map(written.as_written, (written.instructions, *written.inputs, *written.outputs))
    found = {**dict(zip(filled, before, strict=True)), plan.objective: plan.written_objective}
    if unit.item is not None and unit.item in unit.own:
        found[unit.item] = "{{item}}"
    return {text: template for text, template in found.items() if text != template}


def _slots(unit: Unit) -> dict[str, str]:
    """For each input, a name that stays the same for another item or other values."""
    written = map(unit.written.as_written, unit.written.inputs)
    named = {literal_name(p): w for p, w in zip(unit.step.inputs, written, strict=True)}
    return {n: "{{item}}" if n == unit.item else named.get(n, n) for n in unit.inputs}


def _fixable(unit: Unit) -> dict[str, str]:
    """A digest of each thing that a model can write into its script."""
    slots, values = _slots(unit), unit.written.params
    inputs = {slots[name]: version.digest for name, version in unit.inputs.items()}
    copies = {f"`{n}`": inputs[variables.staged_name(n)] for n in unit.written.vars}
    params = {f"value of {name}": digest_of(value) for name, value in values.items()}
    reports = {REPORTS: digest_of(unit.upstream.fingerprint)} if unit.upstream.fingerprint else {}
    return inputs | copies | params | reports


def reuse_of(unit: Unit, script: KeptScript) -> Reuse:
    proof, slots = script.proof, _slots(unit)
    is_checked = script.known and not script.is_new  # else it has been proven on nothing else
    new = [name for name, slot in slots.items() if is_checked and slot not in proof.shapes]
    if not script.is_proven:
        return Reuse(script.code, script.name, new_inputs=tuple(new), is_new=True)
    read = frozenset(proof.read)
    read_before = tuple(name for name, slot in slots.items() if slot in read)
    return Reuse(script.code, script.name, tuple(new), read_before, proof.assumptions)


def second_scripts(
    plan: Plan, library: ScriptLibrary, unit: Unit, first: KeptScript
) -> tuple[SecondScript, ...]:
    """The kept second solutions that can serve this unit."""
    return tuple(
        SecondScript(script.proof.solver or script.name, reuse_of(unit, script))
        for script in library.seconds_of(unit.written, first)
        if not choose(plan, unit, [script], {}).needs_model
    )


def _proof(plan: Plan, unit: Unit, result: Solution, fixed: dict[str, str]) -> Proof:
    slots, (code,) = _slots(unit), result.report.code
    return Proof(
        digest=script_digest(code),
        task=task_digest(plan, unit.written),
        syntax=syntax_digest(code),
        shapes={slots[name]: (shape_digest(name, v.path),) for name, v in unit.inputs.items()},
        read=tuple(sorted(slots[name] for name in result.read or () if name in slots)),
        fixed=fixed,
        assumptions=result.assumptions,
    )


def _written_in(unit: Unit, result: Solution) -> dict[str, str]:
    """What the model was shown and its script does not read, so that it may hold it."""
    slots, now, (code,) = _slots(unit), _fixable(unit), result.report.code
    keys = [f"value of {name}" for name in result.fixed_params]
    keys += [f"`{name}`" for name in unit.written.vars if not uses_variable(code, name)]
    keys += [] if "DSH_SKIPPED" in unit.env else [REPORTS]
    named = set(map(literal_name, unit.step.inputs))
    uses_only_names = result.read == frozenset() and lists_files(code)
    for name, version in () if uses_only_names else unit.inputs.items():
        is_read = name in (result.read or ())
        if result.read is None or os.path.isabs(name):  # then only its text can tell
            is_read = name not in named or os.path.basename(name) in code.source
            is_read = is_read or slots[name] != name
        if not (is_read or variables.is_staged(name)) and _is_shown_whole(name, version.path):
            keys.append(slots[name])
    return {key: now[key] for key in keys if key in now}


def _is_shown_whole(name: str, path: Path) -> bool:
    """As rules and settings are. Of a picture or a long table the model sees too little to copy."""
    if formats.is_table(name, path):
        return path.stat().st_size <= SMALL_TABLE_BYTES
    return formats.kind_of(name) == "document" or formats.format_of(name, path).is_text


def _merged(old: Proof, new: Proof) -> Proof:
    """Of one script on several items."""

    def union(a: Assumptions, b: Assumptions) -> Assumptions:
        return {key: tuple(sorted({*a.get(key, ()), *b.get(key, ())})) for key in a | b}

    shapes, assumptions = union(old.shapes, new.shapes), union(old.assumptions, new.assumptions)
    return replace(new, shapes=shapes, assumptions=assumptions)


def settle(
    plan: Plan, library: ScriptLibrary, unit: Unit, result: Solution, seconds: Sequence[Solution]
) -> Solution:
    """Update the kept scripts for a verified result, and name its script in its report."""
    step, report = unit.written, result.report
    if report.reused:
        script = next((s for s in library.of(step) if s.name == report.script), None)
        if script and not script.is_proven:
            proof = _proof(plan, unit, result, _still_fixed(unit, script))
            library.record_proof(script, _merged(script.proof, proof) if script.is_new else proof)
            library.remove_unpaired(step)
        return result
    for script in library.of(step):
        is_void = unit.item is None or script.redo or script.proof.task != task_digest(plan, step)
        if is_void and may_replace(plan, unit, Choice(script)):
            library.remove(script.name, script.digest)
    library.remove_unpaired(step)
    if not report.not_kept:
        proof, scripts = _proof(plan, unit, result, _written_in(unit, result)), library.of(step)
        if same := [script for script in scripts if script.proof == proof]:
            report = replace(report, script=same[0].name)
        elif len(scripts) >= MOST_SCRIPTS:
            why = msg("its items already need {n} scripts", n=MOST_SCRIPTS)
            report = replace(report, not_kept=to_data(why))
        elif report.replaced or unit.item is None or choose(plan, unit, scripts, {}).needs_model:
            report = replace(report, script=library.keep(step, report.code[0], proof))
            for second in seconds:
                own = _proof(plan, unit, second, _written_in(unit, second))
                own = replace(own, confirms=proof.syntax, solver=second.solver)
                library.keep(step, second.report.code[0], own, second_of=report.script)
    return replace(result, report=report)
