"""How a model's files are read: what is refused, what the user is told, and the `read` tool."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dsh_notebook.errors import BadInput
from dsh_notebook.executor import variables
from dsh_notebook.files.documents import MAX_CHARACTERS
from dsh_notebook.files.formats import format_of, is_table, kind_of, read_document, split_table
from dsh_notebook.files.previews import preview, read_warnings
from dsh_notebook.files.texts import read_pieces
from dsh_notebook.plan.model import Step
from dsh_notebook.sandbox.packages import data_libraries
from dsh_notebook.sandbox.types import Interpreters
from dsh_notebook.tools.file_script import numbered_lines
from dsh_notebook.tools.host import ToolHost

MOST_TRIED = 100  # of a step's inputs, apart from the documents that its model reads in full
MOST_TRIED_OF_FOLDER = 12
READ_PREVIEW_CHARACTERS = 6_000


def try_inputs(step: Step, inputs: Mapping[str, Path]) -> tuple[list[str], list[str]]:
    """The warnings about a model step's inputs, and the problems that it is refused for."""
    names = [name for name in inputs if not step.run and not variables.is_staged(name)]
    is_strict = step.chunk or (step.chunk is None and not step.whole_folder)
    tried = names[: MOST_TRIED_OF_FOLDER if step.whole_folder else MOST_TRIED]
    if is_strict:
        tried += [name for name in names[len(tried) :] if kind_of(name) == "document"]
    warnings, problems = list[str](), list[str]()
    for name in tried:
        try:
            warnings += read_warnings(name, inputs[name])
        except BadInput as error:
            if is_strict:
                problems.append(f"{error} With `chunk: no`, the model's code may try to read it.")
            else:
                warnings.append(error.message)
    return warnings, problems


def has_calamine(interpreters: Interpreters) -> bool:
    return "python_calamine" in data_libraries(interpreters)


def file_tool(tool_host: ToolHost, action: str, arguments: list[Any]) -> tuple[bool, str]:
    """Handles the file tools. What is not UTF-8 text, `read` takes through its format's reader."""
    if action != "read":
        return tool_host.file(action, arguments)
    (name, part), place = split_table(arguments[0]), arguments[1:]
    row = format_of(name)
    if row.is_text or not (row.tables or row.document):
        is_ok, text = tool_host.file(action, arguments)
        if not row.is_text or (is_ok and "\ufffd" not in text):
            return is_ok, text
        is_read, decoded = _read_copy(tool_host, name, part, place)
        return (is_read, decoded) if is_read else (is_ok, text)
    return _read_copy(tool_host, name, part, place)


def _read_copy(tool_host: ToolHost, name: str, part: str, place: list[int]) -> tuple[bool, str]:
    """Confined code makes the copy, so the readers get no file that the step may not see."""
    is_copied, problem = tool_host.file("copy", [name, "read-copy"])
    if not is_copied:
        return False, problem
    with tempfile.TemporaryDirectory(dir=tool_host.stage.scratch.parent) as private:
        copy, lines = Path(private, "copy"), Path(private, "lines")
        try:
            os.rename(tool_host.stage.scratch / "read-copy", copy)
            if copy.is_symlink() or not copy.is_file():
                return False, f"{name} is not a file."
            is_text = format_of(name).is_text
            if is_table(name, copy) and not (is_text or part):
                can_use = has_calamine(tool_host.limits.interpreters)
                return True, preview(name, copy, READ_PREVIEW_CHARACTERS, has_calamine=can_use)
            pieces = read_pieces(name, copy) if is_text else read_document(name, copy, part=part)
            with lines.open("w+", encoding="utf-8") as file:
                for piece in pieces:
                    if file.write(piece) and file.tell() > MAX_CHARACTERS:
                        file.write("\n[The rest is too long to read here. Open it with code.]")
                        break
                file.seek(0)
                return True, numbered_lines(file, name, *place)
        except (BadInput, OSError, ValueError) as error:
            return False, str(error)
