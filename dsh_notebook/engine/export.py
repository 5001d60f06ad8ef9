"""A plain script or notebook that makes a plan's outputs, with no model and no dsh-notebook."""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dsh_notebook.engine.graph import Graph, StepState
from dsh_notebook.errors import BadInput
from dsh_notebook.files.patterns import literal_base
from dsh_notebook.i18n import from_data
from dsh_notebook.plan import params
from dsh_notebook.plan.model import Step
from dsh_notebook.sandbox.languages import LANGUAGES
from dsh_notebook.state.ownership import edited_outputs, edits_in_place
from dsh_notebook.state.records import Code, State
from dsh_notebook.storage import save
from dsh_notebook.text import one_line, short_list

MARK = "Exported by dsh-notebook."


def export(graph: Graph, path: Path) -> str:
    """Returns the text to show, with a note on each step that is left out or done otherwise."""
    if path.suffix not in (".py", ".ipynb"):
        raise BadInput(f"Export to a .py or an .ipynb file, not to {path.name}.")
    if path.exists():
        if MARK.encode() not in path.read_bytes():
            raise BadInput(f"{path} exists, and is no export. Choose another name.")
        graph.journal.store.back_up(path, path.name)
    state, cells, notes = graph.journal.state, [_setup(graph)], []
    for node in graph.steps:
        title = f"Step {node.step.number} ({node.step.title})"
        if why := _obstacle(node, state):
            notes.append(f"{title} is left out: {why}.")
            needed = f"Its outputs must be there: {short_list(node.step.outputs)}."
            cells.append(_comment(f"{notes[-1]} {needed if node.step.outputs else ''}"))
            continue
        if edited := edited_outputs(graph.journal, node.recorded()):
            title += f": Edited by you: {short_list(edited)}. The export lacks your edit."
            notes.append(title)
        cells.append("\n".join([_comment(title), *_statements(node, state)]))
    cells = [cell.rstrip() for cell in cells]
    text = "\n\n\n".join(cells) if path.suffix == ".py" else _notebook(cells)
    save(path, f"{text}\n".encode())
    return "\n".join([f"Wrote {path}.", *notes])


def _notebook(cells: Iterable[str]) -> str:
    import nbformat

    v4: Any = nbformat.v4
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    return str(v4.writes(v4.new_notebook(metadata=kernel, cells=[*map(v4.new_code_cell, cells)])))


def _setup(graph: Graph) -> str:
    state = graph.journal.state
    intro = f"{graph.plan.name}. {MARK} Run it in a folder that holds the original inputs."
    runtime = Path(__file__).with_name("export_runtime.py").read_text("utf-8")
    lines = [_comment(intro), runtime.partition("\n\n")[2], ""]  # without its docstring
    for language in sorted({c.language for node in graph.steps for c in _scripts_of(node, state)}):
        if (row := LANGUAGES[language]).programs:
            lines.append(f"PROGRAMS[{language!r}] = {[row.programs[0], *row.from_argument]!r}")
    left_out = [node.step for node in graph.steps if _obstacle(node, state)]
    made = [name for name, owner in state.owners.items() if not owner.original]
    outputs = {name: "" for name in made if not any(step.may_write(name) for step in left_out)}
    return "\n".join([*lines, f"start({outputs | edits_in_place(state)!r})"])


def _comment(text: str) -> str:
    return f"# {one_line(text, 1_000)}"


def _obstacle(node: StepState, state: State) -> str:
    step = node.step
    if step.vars:
        return f"it needs the notebook's {short_list(step.vars)}"
    if step.run and not step.for_each:
        return ""
    if node.waits_for or not node.done:
        return "it is not verified, so run the plan first"
    reports = [state.records[key].report for key in node.recorded()]
    if not step.run and any(report.typed or not report.code for report in reports):
        return "a model wrote its results itself, not through code"
    return next((from_data(report.not_kept) for report in reports if report.not_kept), "")


def _scripts_of(node: StepState, state: State) -> list[Code]:
    if node.step.run:
        return [Code(node.step.run, node.step.code)]
    return [code for key in node.recorded() for code in state.records[key].report.code]


def _statements(node: StepState, state: State) -> Iterator[str]:
    step = node.step
    units = node.unskipped()
    if step.run:
        yield f"scripts = {_as_source(_scripts_of(node, state))}"
    if step.run and not step.for_each:
        yield _call(node, step, (), params.environment(step.params))
        return
    last: Sequence[Code] = ()
    for unit in units:
        if not step.run and (codes := state.records[unit.key].report.code) != last:
            yield f"scripts = {_as_source(last := codes)}"
        yield _call(node, unit.step, unit.own, unit.env)


def _call(node: StepState, step: Step, item_files: Iterable[str], env: Mapping[str, str]) -> str:
    inputs = [*step.inputs, *map(glob.escape, item_files)]
    if step.whole_folder:
        inputs.append("**")
    for source in node.sources:
        if source.step.for_each and (step.whole_folder or source.step.number in step.after):
            inputs += map(glob.escape, source.result().outputs)
    outputs = ["**"] if step.access == "full" else list(step.outputs)
    folders = sorted({os.path.normpath(base) for o in step.outputs if (base := literal_base(o))})
    arguments = ["scripts", f"inputs={inputs!r}", f"outputs={outputs!r}"]
    if folders:
        arguments.append(f"folders={tuple(folders)!r}")
    arguments += [f"{name}={value!r}" for name, value in env.items()]
    return f"run({', '.join(arguments)})"


def _as_source(scripts: Sequence[Code]) -> str:
    """Each gets a process of its own, as it had in its step."""

    def literal(source: str) -> str:
        is_readable = "'''" not in source and source.replace("\n", "").isprintable()
        return f"r'''\n{source.rstrip()}\n'''" if is_readable else repr(source)

    return f"[{', '.join(f'({code.language!r}, {literal(code.source)})' for code in scripts)}]"
