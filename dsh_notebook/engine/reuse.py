"""Deciding whether a kept script serves a unit, or the model is asked."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from dsh_notebook.engine.units import Unit
from dsh_notebook.executor import variables
from dsh_notebook.executor.job import JobResult, Reuse
from dsh_notebook.files import formats
from dsh_notebook.files.patterns import literal_name
from dsh_notebook.plan.model import Plan
from dsh_notebook.state.records import Proof
from dsh_notebook.state.scripts import NEW_TASK, KeptScript, ScriptLibrary, script_digest
from dsh_notebook.state.store import digest_of
from dsh_notebook.text import short_list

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
    for script in (script for script in scripts if script.redo != "again"):
        if script.is_proven:
            reason = failures.get(script.digest) or _misfit(plan, unit, script)
        else:  # the user has just written it, for the task and the data as they are
            has_rival = len(scripts) > 1 and script.known
            reason = failures.get(script.digest) or (_new_shapes(unit, script) if has_rival else "")
        if not reason:
            return Choice(script)
        unfit.append(Choice(script, reason))
    # The user's script is named first, and then one that came as far as running.
    unfit.sort(key=lambda c: (not c.script or c.script.is_ours, c.reason not in failures.values()))
    return unfit[0] if unfit else Choice()


def _task(plan: Plan, unit: Unit) -> str:
    step = unit.written
    written = [*map(step.as_written, (step.instructions, *step.outputs)), plan.written_objective]
    return digest_of([written, step.model, step.agree, step.vars, step.secrets])


def _misfit(plan: Plan, unit: Unit, script: KeptScript) -> str:
    proof = _proof_of(script)
    if proof.task != _task(plan, unit):
        return NEW_TASK
    now = _fixable(unit)
    if changed := [key for key, digest in proof.fixed.items() if now.get(key) != digest]:
        return f"It was written for another {short_list(changed)}."
    return _new_shapes(unit, script)


def _proof_of(script: KeptScript) -> Proof:
    return script.known.proof if script.known else Proof("", "")


def _new_shapes(unit: Unit, script: KeptScript) -> str:
    shapes, slots = _proof_of(script).shapes, _slots(unit)
    changed = [
        name
        for name, version in unit.inputs.items()
        if (shape := shape_digest(name, version.path)) != shapes.get(slots[name], shape)
        or (shape and shape not in shapes.values())
    ]
    return f"The columns, sheets or layout of {short_list(changed)} differ." if changed else ""


def shape_digest(name: str, path: Path) -> str:
    """Empty for a file with no tables."""
    if variables.is_staged(name):
        return "" if name == variables.LOADER else digest_of(variables.shape(path))
    if not (shape := formats.shape(path, name)):
        return ""
    # A sum goes wrong in silence when a column of numbers comes to hold text.
    columns = (column for profile in formats.profiles(name, path) for column in profile.columns)
    return digest_of([shape, [column.kind in ("int", "float") for column in columns]])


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
    return inputs | {f"value of {name}": digest_of(value) for name, value in values.items()}


def reuse_of(unit: Unit, script: KeptScript) -> Reuse:
    if not script.is_proven:
        return Reuse(script.code)
    proof, slots = _proof_of(script), _slots(unit)
    read = frozenset(proof.read)
    return Reuse(
        script.code,
        new_inputs=tuple(name for name, slot in slots.items() if slot not in proof.shapes),
        read_before=tuple(name for name, slot in slots.items() if slot in read),
    )


def _proof(plan: Plan, unit: Unit, result: JobResult, by_model: bool) -> Proof:
    slots, now, (code,) = _slots(unit), _fixable(unit), result.report.code
    fixed = [f"value of {name}" for name in result.fixed_params]
    for name in slots if by_model else ():
        is_traced = result.read is not None and not os.path.isabs(name)
        is_read = (
            name in (result.read or ()) if is_traced else os.path.basename(name) in code.source
        )
        # The model read it in place of the script, as it reads rules in a document.
        if not is_read and formats.kind_of(name) in ("document", "code") and now[slots[name]]:
            fixed.append(slots[name])
    return Proof(
        digest=script_digest(code),
        task=_task(plan, unit),
        shapes={slots[name]: shape_digest(name, v.path) for name, v in unit.inputs.items()},
        read=tuple(sorted(slots[name] for name in result.read or () if name in slots)),
        fixed={key: now[key] for key in fixed},
    )


def settle(
    plan: Plan, library: ScriptLibrary, unit: Unit, choice: Choice, result: JobResult
) -> JobResult:
    """Update the kept scripts for a verified result, and name its script in its report."""
    step, report = unit.written, result.report
    if choice.script and not choice.needs_model:
        if not choice.script.is_proven:
            library.record_proof(choice.script, _proof(plan, unit, result, by_model=False))
        return replace(result, report=replace(report, script=choice.script.name))
    for script in library.of(step):
        if script.is_ours and (unit.item is None or _proof_of(script).task != _task(plan, unit)):
            library.remove(script.name)
    if choice.script:
        report = replace(report, rewritten=choice.reason, replaced=choice.script.code)
    if not report.not_kept:
        proof, scripts = _proof(plan, unit, result, by_model=True), library.of(step)
        if same := [script for script in scripts if _proof_of(script) == proof]:
            report = replace(report, script=same[0].name)
        elif len(scripts) >= MOST_SCRIPTS:
            report = replace(report, not_kept=f"its items already need {MOST_SCRIPTS} scripts")
        elif choice.script or unit.item is None or choose(plan, unit, scripts, {}).needs_model:
            report = replace(report, script=library.keep(step, report.code[0], proof))
    return replace(result, report=report)
