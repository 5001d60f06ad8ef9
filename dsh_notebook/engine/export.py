"""A plain script or notebook that makes a plan's outputs, with no model and no dsh-notebook."""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from dsh_notebook.engine.graph import Graph
from dsh_notebook.engine.step_state import StepState
from dsh_notebook.engine.warnings import edited_outputs
from dsh_notebook.errors import BadInput
from dsh_notebook.files.patterns import literal_base
from dsh_notebook.plan.model import Step
from dsh_notebook.sandbox.languages import LANGUAGES
from dsh_notebook.state.forgotten import edits_in_place
from dsh_notebook.state.records import Code, State
from dsh_notebook.text import one_line, short_list

MARK = "Exported by dsh-notebook."
SETUP = '''import glob
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import time

PROGRAMS = {"python": [sys.executable, "-c"]}
BACKUPS = os.path.join(".export-backups", time.strftime("%Y%m%d-%H%M%S-") + os.urandom(3).hex())


def files(patterns, folder="."):
    patterns = [form for pattern in patterns for form in (pattern, pattern + "/**")]
    names = (n for p in patterns for n in glob.glob(p, root_dir=folder, recursive=True))
    return {os.path.normpath(n) for n in names if os.path.isfile(os.path.join(folder, n))}


def copy(source, target):
    os.makedirs(os.path.dirname(target) or ".", exist_ok=True)
    shutil.copy2(source, target)


def run(scripts, inputs, outputs, folders=(), **item):
    """Run code on a copy of its inputs and take its outputs, keeping what they replace."""
    with tempfile.TemporaryDirectory() as stage:
        given = {name for name in files(inputs) if not os.path.isabs(name)}
        for name in given:
            copy(name, os.path.join(stage, name))
        for folder in folders:
            os.makedirs(os.path.join(stage, folder), exist_ok=True)
        for language, code in scripts:
            command, env = [*PROGRAMS[language], code], {**os.environ, **item}
            subprocess.run(command, cwd=stage, env=env, check=True)
        made = files(outputs, stage)
        for name in made | (given & files(outputs)):
            if os.path.exists(name):
                if not os.path.exists(os.path.join(BACKUPS, name)):
                    copy(name, os.path.join(BACKUPS, name))
                os.remove(name)
            if name in made:
                copy(os.path.join(stage, name), name)


def refuse_edited(digests):
    for name, digest in digests.items():
        if os.path.exists(name):
            with open(name, "rb") as file:
                if hashlib.sha256(file.read()).hexdigest().startswith(digest):
                    sys.exit(name + " has the plan's edit already. Start from your original.")
'''


def render(graph: Graph, state: State, path: Path) -> tuple[str, list[str]]:
    """The file's text, and a note on each step that it leaves out or does otherwise."""
    if path.suffix not in (".py", ".ipynb"):
        raise BadInput(f"Export to a .py or an .ipynb file, not to {path.name}.")
    intro = f"{graph.plan.name}. {MARK} Run it in a folder that holds the original inputs."
    setup = f"{_comment(intro)}\n{SETUP}"
    for language in sorted({c.language for p in graph.steps for c in _scripts_of(p, state)}):
        if (row := LANGUAGES[language]).programs:
            setup += f"\n\nPROGRAMS[{language!r}] = {[row.programs[0], *row.from_argument]!r}\n"
    if edits := edits_in_place(state):
        setup += f"\n\nrefuse_edited({edits!r})"
    cells, left_out = [setup], []
    for progress in graph.steps:
        title = f"Step {progress.step.number} ({progress.step.title})"
        if why := _obstacle(progress, state, bool(graph.waits_for[progress.step.number])):
            left_out.append(f"{title} is left out: {why}.")
            needed = f"Its outputs must be there: {short_list(progress.step.outputs)}."
            cells.append(_comment(f"{left_out[-1]} {needed if progress.step.outputs else ''}"))
        else:
            notes = []
            if edited := edited_outputs(graph.journal, progress.recorded()):
                notes = [
                    f"{title}: Edited by you: {short_list(edited)}. The export lacks your edit."
                ]
            left_out += notes
            comments = map(_comment, notes or [title])
            cells.append("\n".join([*comments, *_statements(progress, state)]))
    if path.suffix == ".py":
        return "\n\n\n".join(cell.rstrip() for cell in cells) + "\n", left_out
    from nbformat import v4

    notebook = v4.new_notebook(  # type: ignore[no-untyped-call]
        metadata={"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        cells=[v4.new_code_cell(cell.rstrip()) for cell in cells],  # type: ignore[no-untyped-call]
    )
    return f"{v4.writes(notebook)}\n", left_out  # type: ignore[no-untyped-call]


def _comment(text: str) -> str:
    return f"# {one_line(text, 1_000)}"


def _obstacle(progress: StepState, state: State, waits: bool) -> str:
    step = progress.step
    if step.vars:
        return f"it needs the notebook's {short_list(step.vars)}"
    if step.run and not step.for_each:
        return ""
    if waits or not progress.done:
        return "it is not verified, so run the plan first"
    reports = [state.records[key].report for key in progress.recorded()]
    if not step.run and any(report.typed or not report.code for report in reports):
        return "a model wrote its results itself, not through code"
    return ""


def _scripts_of(progress: StepState, state: State) -> list[Code]:
    if progress.step.run:
        return [Code(progress.step.run, progress.step.code)]
    return [code for key in progress.recorded() for code in state.records[key].report.code]


def _statements(progress: StepState, state: State) -> Iterator[str]:
    step = progress.step
    units = [unit for unit in progress.units if unit.key not in progress.skipped]
    if step.run:
        yield f"scripts = {_spelled(_scripts_of(progress, state))}"
    if step.run and not step.for_each:
        yield _call(progress, step, (), {})
        return
    for unit in units:
        if not step.run:
            yield f"scripts = {_spelled(state.records[unit.key].report.code)}"
        yield _call(progress, unit.step, unit.own, unit.env)


def _call(
    progress: StepState, step: Step, item_files: Iterable[str], env: Mapping[str, str]
) -> str:
    inputs = [*step.inputs, *map(glob.escape, item_files)]
    if step.whole_folder:
        inputs.append("**")
    for source in progress.sources:
        if source.step.for_each and (step.whole_folder or source.step.number in step.after):
            inputs += map(glob.escape, source.tell().outputs)
    outputs = ["**"] if step.access == "full" else list(step.outputs)
    folders = sorted({os.path.normpath(base) for o in step.outputs if (base := literal_base(o))})
    arguments = ["scripts", f"inputs={inputs!r}", f"outputs={outputs!r}"]
    if folders:
        arguments.append(f"folders={folders!r}")
    arguments += [f"{name}={value!r}" for name, value in env.items()]
    return f"run({', '.join(arguments)})"


def _spelled(scripts: Sequence[Code]) -> str:
    """Each gets a process of its own, as it had in its step."""

    def literal(source: str) -> str:
        is_readable = "'''" not in source and source.replace("\n", "").isprintable()
        return f"r'''\n{source.rstrip()}\n'''" if is_readable else repr(source)

    return f"[{', '.join(f'({code.language!r}, {literal(code.source)})' for code in scripts)}]"
