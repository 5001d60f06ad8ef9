"""The `read` tool takes what is not UTF-8 text through the reader of its format."""

import os
import tempfile
from pathlib import Path
from typing import Any

from dsh_notebook.errors import BadInput
from dsh_notebook.files.documents import MAX_CHARACTERS
from dsh_notebook.files.formats import format_of, is_table, read_document, split_table
from dsh_notebook.files.previews import preview
from dsh_notebook.files.texts import read_pieces
from dsh_notebook.sandbox.packages import has_calamine
from dsh_notebook.tools.file_script import numbered_lines
from dsh_notebook.tools.host import ToolHost

READ_PREVIEW_CHARACTERS = 6_000


def file_tool(tool_host: ToolHost, action: str, arguments: list[Any]) -> tuple[bool, str]:
    """Handles the file tools."""
    is_ok, text = _run_tool(tool_host, action, arguments)
    return is_ok, tool_host.limits.mask(text)


def _run_tool(tool_host: ToolHost, action: str, arguments: list[Any]) -> tuple[bool, str]:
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
