"""A plain script or notebook that makes a plan's outputs, with no model and no dsh-notebook."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from dsh_notebook.errors import BadInput
from dsh_notebook.plans.files.patterns import literal_base
from dsh_notebook.plans.record.progress import Progress
from dsh_notebook.plans.record.state import State
from dsh_notebook.plans.record.units import Unit
from dsh_notebook.plans.running.survey import Survey
from dsh_notebook.plans.views import Code
from dsh_notebook.text import one_line, some

MARK = "Exported by dsh-notebook."
SETUP = """import os
import subprocess
import sys

PROGRAMS = {"python": [sys.executable, "-c"], "node": ["node", "-e"], "sh": ["bash", "-c"]}


def run(language, code, **item):
    subprocess.run([*PROGRAMS[language], code], env={**os.environ, **item}, check=True)
"""


def render(survey: Survey, state: State, path: Path) -> tuple[str, list[str]]:
    """The file's text, and why each step that it leaves out is left out."""
    if path.suffix not in (".py", ".ipynb"):
        raise BadInput(f"Export to a .py or an .ipynb file, not to {path.name}.")
    intro = f"{survey.plan.name}. {MARK} Run it in a folder that holds the original inputs."
    cells, left_out = [f"{_comment(intro)}\n{SETUP}"], []
    for progress in survey.steps:
        title = f"Step {progress.step.number} ({progress.step.title})"
        if why := _obstacle(progress, state, bool(survey.waits_for[progress.step.number])):
            left_out.append(f"{title} is left out: {why}.")
            needed = f"Its outputs must be there: {some(progress.step.outputs)}."
            cells.append(_comment(f"{left_out[-1]} {needed if progress.step.outputs else ''}"))
        else:
            cells.append("\n".join([_comment(title), *_statements(progress, state)]))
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


def _obstacle(progress: Progress, state: State, waits: bool) -> str:
    step = progress.step
    if step.vars:
        return f"it needs the notebook's {some(step.vars)}"
    if step.run and not step.for_each:
        return ""
    if waits or not progress.done:
        return "it is not verified, so run the plan first"
    reports = [state.records[key].report for key in progress.recorded()]
    if not step.run and any(report.typed or not report.code for report in reports):
        return "a model wrote its results itself, not through code"
    return ""


def _statements(progress: Progress, state: State) -> Iterator[str]:
    step = progress.step
    units: Sequence[Unit] = [u for u in progress.units if u.key not in progress.skipped]
    outputs = [output for unit in units for output in unit.step.outputs] or step.outputs
    for folder in sorted({literal_base(output) for output in outputs} - {""}):
        yield f"os.makedirs({os.path.normpath(folder)!r}, exist_ok=True)"
    if step.run:
        items = [unit.env for unit in units] if step.for_each else []
        loop = "for item in [\n" + "".join(f"    {item!r},\n" for item in items) + "]:\n    "
        yield loop * bool(items) + _call(Code(step.run, step.code), ", **item" * bool(items))
        return
    for unit in units:
        for code in state.records[unit.key].report.code:
            yield _call(code, f", **{unit.env!r}" * bool(unit.env))


def _call(code: Code, arguments: str) -> str:
    """Each piece gets a process of its own, as it had in its step."""
    readable = "'''" not in code.source and code.source.replace("\n", "").isprintable()
    literal = f"r'''\n{code.source.rstrip()}\n'''" if readable else repr(code.source)
    return f"run({code.language!r}, {literal}{arguments})"
