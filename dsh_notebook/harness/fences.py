"""A model without tool calls acts by answering in a fenced block."""

import ast
import re

from dsh_notebook.models.printed_calls import read_object
from dsh_notebook.models.types import ToolCall
from dsh_notebook.sandbox.languages import LANGUAGES, SPELLINGS, tool_name

FENCE = re.compile(
    r"^(?P<indent>[ \t]*)(?P<fence>`{3,})[ \t]*(?P<language>[\w+-]*)[^\n`]*\n"
    r"(?P<body>.*?)(?:^[ \t]*(?P=fence)`*[ \t]*\r?$|(?P=fence)\s*\Z)",
    re.DOTALL | re.MULTILINE,
)
PROSE = ("text", "txt", "markdown", "md", "plaintext")


def fenced_call(
    text: str, call_id: str, answer_file: str = "", cut_off: bool = False
) -> ToolCall | None:
    """The call that a reply's closed blocks stand for. Prose is the content of `answer_file`."""
    blocks: dict[str, list[str]] = {}
    for match in FENCE.finditer(text):
        body = re.sub(f"(?m)^{match['indent']}", "", match["body"])
        label = match["language"].lower()
        blocks.setdefault(SPELLINGS.get(label, label), []).append(body)
    if not blocks and not cut_off and _is_script(text):
        blocks["python"] = [f"{text.strip()}\n"]
    source = blocks.get("python", [""])[0]
    # Code that names the file is a script that writes it, and not its content.
    names_the_file = re.search(f"[\"']{re.escape(answer_file)}", source)
    if answer_file.endswith(".py") and source and not names_the_file:
        return ToolCall(call_id, "write", {"file_path": answer_file, "content": source})
    # Python goes first: a shell block beside it is mostly advice, such as `pip install`.
    for language, row in LANGUAGES.items():
        if language in blocks:
            return ToolCall(
                call_id, tool_name(language), {row.tool_argument: "\n".join(blocks[language])}
            )
    if answer_file and (
        content := _object(text) if answer_file.endswith(".json") else _prose(text, blocks)
    ):
        return ToolCall(call_id, "write", {"file_path": answer_file, "content": f"{content}\n"})
    if "" in blocks:
        return ToolCall(call_id, "run_python", {"code": blocks[""][0]})
    return None


def _is_script(text: str) -> bool:
    """Whether a whole reply is Python that lacks only its fence."""
    try:
        first, *rest = ast.parse(text.strip()).body
    except (SyntaxError, ValueError):
        return False
    return isinstance(first, ast.Import | ast.ImportFrom) and bool(rest)


def _object(text: str) -> str:
    whole = re.search(r"\{.*\}", text, re.DOTALL)
    return whole[0] if whole else ""


def _prose(text: str, blocks: dict[str, list[str]]) -> str:
    # Only a whole object counts: a reply that was cut off is no document.
    if whole := re.search(r'\{\s*"answer"\s*:.*"\s*\}', text, re.DOTALL):
        return str((read_object(whole[0], ["answer"]) or {}).get("answer", "")).strip()
    return next(
        (blocks[language][0].rstrip() for language in (*PROSE, "") if language in blocks), ""
    )
