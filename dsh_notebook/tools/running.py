"""How tools have code run: the host confines it, and the model is told only what helps."""

import re

import msgspec

from dsh_notebook.harness.plugins import Context
from dsh_notebook.harness.tool import ToolError
from dsh_notebook.sandbox.types import Language, Result
from dsh_notebook.tools.repairs import forgotten_import, read_crash, unimported

# A frame of library code, with the source lines under it.
LIBRARY_FRAME = re.compile(
    r'^  File "[^"]*(?:[/\\][Ll]ib(?:64)?[/\\]|\.p(?:yx|xi)|<frozen ).*\n(?:    .*\n)*',
    re.MULTILINE,
)
CARETS = re.compile(r"^[ ~^]+\n", re.MULTILINE)
TRACEBACK = "Traceback (most recent call last):\n"


def run(ctx: Context, language: Language, code: str, cwd: str = "") -> str:
    host, mended = ctx.get("host"), list[str]()

    def state() -> object:
        return host.ask("file", action="state", arguments=[])

    # A second run must find things as the first did, and at `full` the files do not show it all.
    may_repair = language == "python" and ctx.get("session").access != "full" and unimported(code)
    before = state() if may_repair else None
    ran = code
    while True:
        answer = host.ask("run", language=language, code=ran, cwd=cwd, mended=mended)
        # A host that starts each script from a clean stage makes repairs of its own.
        ran, mended = answer.get("code", ran), answer.get("mended", mended)
        result = msgspec.convert(answer["result"], Result)
        if result.ok or not may_repair or "code" in answer:
            break
        repair = forgotten_import(ran, read_crash(result.stderr))
        if repair is None or state() != before:
            break
        ran, mended = repair.code, [*mended, repair.note]

    notice = ""
    if mended:
        ctx.get("agent").log.append("tool/repaired", code=ran, repairs=mended)
        notice = f"\n\n[The script stopped at first. This is its run after we {'; '.join(mended)}.]"
    if result.ok:
        return f"{result}{notice}"
    brief = msgspec.structs.replace(result, stderr=cut_down(result.stderr))
    raise ToolError(f"{brief}\n{answer['hint']}".rstrip() + notice)


def cut_down(stderr: str) -> str:
    """Of a Python traceback, keep the last error and the lines of the code that was run."""
    if TRACEBACK not in stderr:
        return stderr
    before, *_, last = stderr.split(TRACEBACK)
    return before + CARETS.sub("", LIBRARY_FRAME.sub("", last))
