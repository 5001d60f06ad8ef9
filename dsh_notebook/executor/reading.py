"""How a model's files are read: what is refused, and what the user is told."""

from collections.abc import Mapping
from pathlib import Path

from dsh_notebook.errors import BadInput
from dsh_notebook.executor import variables
from dsh_notebook.files.formats import is_text_table, kind_of
from dsh_notebook.files.read_warnings import read_warnings
from dsh_notebook.plan.model import Step

MOST_TRIED = 100  # of a step's inputs, apart from the documents that its model reads in full
MOST_TRIED_OF_FOLDER = 12
MOST_TRIED_CSV_FILES = 20  # they are seldom unreadable, and each takes time


def try_inputs(step: Step, inputs: Mapping[str, Path]) -> tuple[list[str], list[str]]:
    """The warnings about a model step's inputs, and the problems that it is refused for."""
    names = [name for name in inputs if not step.run and not variables.is_staged(name)]
    is_strict = step.chunk or (step.chunk is None and not step.whole_folder)
    tried = names[: MOST_TRIED_OF_FOLDER if step.whole_folder else MOST_TRIED]
    skipped = [name for name in tried if is_text_table(name)][MOST_TRIED_CSV_FILES:]
    if is_strict:
        tried += [name for name in names[len(tried) :] if kind_of(name) == "document"]
    warnings, problems = list[str](), list[str]()
    for name in (name for name in tried if name not in skipped):
        try:
            warnings += read_warnings(name, inputs[name])
        except BadInput as error:
            if is_strict:
                problems.append(f"{error} With `chunk: no`, the model's code may try to read it.")
            else:
                warnings.append(error.message)
    return warnings, problems
