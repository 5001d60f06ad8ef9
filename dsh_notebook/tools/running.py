"""How tools have code run: the host confines it, and the model is told only what helps."""

import re

import msgspec

from dsh_notebook.harness.plugins import Context
from dsh_notebook.harness.tool import ToolError
from dsh_notebook.sandbox.types import Language, Result

# A frame of library code, with the source lines under it.
LIBRARY_FRAME = re.compile(
    r'^  File "[^"]*(?:[/\\][Ll]ib(?:64)?[/\\]|\.p(?:yx|xi)|<frozen ).*\n(?:    .*\n)*',
    re.MULTILINE,
)
CARETS = re.compile(r"^[ ~^]+\n", re.MULTILINE)
TRACEBACK = "Traceback (most recent call last):\n"


def run(ctx: Context, language: Language, code: str, **options: object) -> str:
    answer = ctx.get("host").ask("run", language=language, code=code, **options)
    result = msgspec.convert(answer["result"], Result)
    if result.ok:
        return str(result)
    brief = msgspec.structs.replace(result, stderr=cut_down(result.stderr))
    raise ToolError(f"{brief}\n{answer['hint']}".rstrip())


def cut_down(stderr: str) -> str:
    """Of a Python traceback, keep the last error and the lines of the code that was run."""
    if TRACEBACK not in stderr:
        return stderr
    before, *_, last = stderr.split(TRACEBACK)
    return before + CARETS.sub("", LIBRARY_FRAME.sub("", last))
