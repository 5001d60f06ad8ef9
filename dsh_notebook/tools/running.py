"""Running a tool's code: the host confines it, and the model gets a trimmed result."""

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
    host, repairs = ctx.get("host"), list[str]()

    def state() -> object:
        return host.ask("file", action="state", arguments=[])

    # A rerun needs unchanged state, and at `full` access not all state is in the files.
    may_repair = language == "python" and ctx.get("session").access != "full" and unimported(code)
    before = state() if may_repair else None
    script = code
    while True:
        answer = host.ask("run", language=language, code=script, cwd=cwd, repairs=repairs)
        # A host that starts each script from a clean stage makes repairs of its own.
        script, repairs = answer.get("code", script), answer.get("repairs", repairs)
        result = msgspec.convert(answer["result"], Result)
        if result.ok or not may_repair or "code" in answer:
            break
        repair = forgotten_import(script, read_crash(result.stderr))
        if repair is None or state() != before:
            break
        script, repairs = repair.code, [*repairs, repair.note]

    notice = ""
    if repairs:
        ctx.get("agent").log.append("tool/repaired", code=script, repairs=repairs)
        notice = (
            f"\n\n[The script stopped at first. This is its run after we {'; '.join(repairs)}.]"
        )
    if result.ok:
        return f"{result}{notice}"
    brief = msgspec.structs.replace(result, stderr=trim_traceback(result.stderr))
    raise ToolError(f"{brief}\n{answer['hint']}".rstrip() + notice)


def trim_traceback(stderr: str) -> str:
    """Of a Python traceback, keep the last error and the lines of the code that was run."""
    if TRACEBACK not in stderr:
        return stderr
    before, *_, last = stderr.split(TRACEBACK)
    return before + CARETS.sub("", LIBRARY_FRAME.sub("", last))
