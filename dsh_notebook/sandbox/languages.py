"""The one table of interpreters. Steps, tools, magics, `doctor` and `export` all read it."""

import json
import shlex
from collections.abc import Callable
from typing import NamedTuple

from dsh_notebook.sandbox.shell import STRICT_ARGUMENT, strict


class Interpreter(NamedTuple):
    title: str  # of the program
    code_title: str  # of its language
    ending: str  # of a script's file
    aliases: tuple[str, ...]  # other spellings, in `run:` and after a fence
    programs: tuple[str, ...]  # the first that is on PATH is used
    from_stdin: tuple[str, ...]  # arguments with which it reads all its code before it runs any
    from_argument: tuple[str, ...]  # arguments that the code follows
    print_version: str
    change_folder: Callable[[str], str]
    tool_description: str  # `{program}` is the program's name
    tool: str = ""  # by default `run_` and its key, which is then a magic too
    tool_argument: str = "code"
    setting: str = ""  # the key of the `interpreters` settings that names the program
    in_step: Callable[[str], str] = str  # what a step's code is wrapped in
    starts_ahead: bool = False  # unconfined, a process is worth starting before its code is known


LANGUAGES = {
    "python": Interpreter(
        title="Python",
        code_title="Python",
        ending=".py",
        aliases=("python3", "py"),
        programs=(),  # the kernel's own
        from_stdin=(),  # the launcher reads it
        from_argument=("-c",),
        print_version="import platform; print(platform.python_version())",
        change_folder=lambda folder: f"import os; os.chdir({folder!r})\n",
        tool_description="Run a script in a fresh {program} process.",
        setting="pythonPath",
        starts_ahead=True,
    ),
    "node": Interpreter(
        title="Node",
        code_title="JavaScript",
        ending=".js",
        aliases=("nodejs", "javascript", "js"),
        programs=("node",),
        from_stdin=("-",),
        from_argument=("-e",),
        print_version="console.log(process.version)",
        change_folder=lambda folder: f"process.chdir({json.dumps(folder)});\n",
        tool_description="Run JavaScript in a fresh {program} process.",
        setting="nodePath",
        starts_ahead=True,
    ),
    "sh": Interpreter(
        title="Shell",
        code_title="shell",
        ending=".sh",
        aliases=("shell", "bash"),
        programs=("bash", "sh"),
        from_stdin=("-c", 'eval "$(command -p cat)"'),
        from_argument=("-c", STRICT_ARGUMENT, "sh"),
        print_version='echo "${BASH_VERSION:-sh}"',
        change_folder=lambda folder: f"cd {shlex.quote(folder)}\n",
        tool_description="Run commands in a fresh shell, up to the first that fails.",
        tool="bash",
        tool_argument="command",
        in_step=strict,
    ),
}
SPELLINGS = {name: key for key, row in LANGUAGES.items() for name in (key, *row.aliases)}


def tool_name(language: str) -> str:
    return LANGUAGES[language].tool or f"run_{language}"
