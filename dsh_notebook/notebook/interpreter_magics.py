"""%run_python and %run_node: code in a fresh interpreter process."""

from __future__ import annotations

import functools
import os
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from IPython.core.error import UsageError
from IPython.core.magic import no_var_expand
from IPython.display import Image, display

from dsh_notebook.errors import DshError
from dsh_notebook.notebook.kernel import as_typed
from dsh_notebook.notebook.lines import is_variable_name
from dsh_notebook.sandbox.languages import LANGUAGES
from dsh_notebook.text import seconds_in
from dsh_notebook.ui.text import printable

if TYPE_CHECKING:
    from dsh_notebook.sandbox.types import Language, Policy, Result

MAGICS = {f"run_{language}": language for language, row in LANGUAGES.items() if not row.tool}
_OPTIONS = ("cwd", "timeout", "access", "out")
_OPTION = re.compile(r"""\s*--([a-zA-Z][\w-]*)(?:(?:=|\s+)(?!--)("[^"]*"|'[^']*'|\S+))?(?!\S)""")
_HELP = """Run {name} code in a fresh process, which sees no notebook variables.

    %run_{language} [OPTIONS] CODE

    %%run_{language} [OPTIONS]
    CODE

--cwd FOLDER    Where the code runs. Default: the current directory.
--timeout TIME  Such as 90, 90s or 10m. Default: the timeoutMs setting.
--access LEVEL  Confine the code to that folder: read and read-shell can read it, write can
                also change it, full adds the network. Default: your own rights.
--out VAR       Keep the result in VAR: ok, exit_code, stdout, stderr, duration_ms, timed_out
                and cancelled. A failure then does not stop Run All.

The code is passed on as typed. Interrupting the kernel ends it and all that it started.
"""


def register(shell: Any) -> None:
    for name, language in MAGICS.items():
        shell.register_magic_function(_magic(shell, language), "line_cell", name)


def _magic(shell: Any, language: Language) -> Callable[[str, str | None], None]:
    @no_var_expand
    def magic(line: str, cell: str | None = None) -> None:
        _run(shell, language, line, cell)

    magic.__doc__ = _HELP.format(name=LANGUAGES[language].code_title, language=language)
    return magic


def _run(shell: Any, language: Language, line: str, cell: str | None) -> None:
    options, rest = _parse(line)
    if cell is not None and rest and not rest.startswith("#"):
        raise UsageError(f"Put the code below the first line, or use %run_{language}: {rest}")
    if cell is None and not rest:
        raise UsageError(f"There is no code to run. See %run_{language}? for examples.")
    variable = options.get("out")
    if variable is not None and not is_variable_name(variable):
        raise UsageError(f"--out needs a variable name, not {variable!r}.")
    code = rest if cell is None else as_typed(shell, f"run_{language}", cell)
    try:
        result = _execute(language, code, options)
    except DshError as error:
        raise UsageError(str(error)) from None
    if variable:
        shell.user_ns[variable] = result
    if result.cancelled or not (result.ok or variable):
        raise CodeFailed(result)


def _execute(language: Language, code: str, options: dict[str, str]) -> Result:
    from msgspec.structs import replace

    from dsh_notebook.harness.config import load_config
    from dsh_notebook.sandbox.interpreters import run_code

    cwd = os.path.abspath(os.path.expanduser(options.get("cwd", ".")))
    if not os.path.isdir(cwd):
        raise UsageError(f"--cwd: there is no folder {cwd}.")
    config = load_config()
    for warning in config.warnings:
        print(printable(warning), file=sys.stderr)
    with ExitStack() as cleanup:
        policy = _policy(options["access"], cwd, cleanup) if "access" in options else None
        env, undrawn = {}, None
        if language == "python":
            figures = policy.scratch if policy else _figure_folder().name
            os.makedirs(figures, mode=0o700, exist_ok=True)
            env = _figure_variables(figures, inherit=policy is None)
            cleanup.callback(_show_figures, figures)
            undrawn = Path(figures, "failed")  # the backend leaves it
            cleanup.callback(undrawn.unlink, missing_ok=True)
        else:  # ipykernel forces colours, which Node would put into the result's text
            env = {"FORCE_COLOR": "0"}
        result = run_code(
            language,
            code,
            interpreters=config.interpreters,
            cwd=cwd,
            policy=policy,
            env=env,
            timeout_s=_seconds(options["timeout"]) if "timeout" in options else None,
            on_output=_show_output,
        )
        if result.ok and undrawn and undrawn.exists():
            return replace(result, ok=False, exit_code=1)
        return result


@functools.cache
def _figure_folder() -> TemporaryDirectory[str]:
    """One folder for every call, so that a process started ahead can be told of it."""
    return TemporaryDirectory(prefix="dsh-figures-")


class CodeFailed(DshError):
    """Stops Run All with one line: the process has already shown its own traceback."""

    def __init__(self, result: Result) -> None:
        if result.cancelled:
            message = "Interrupted."
        elif result.timed_out:
            message = "The time limit was reached. Raise it with --timeout, such as --timeout 10m."
        else:
            message = f"The code ended with exit code {result.exit_code}."
        super().__init__(message)

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


def _parse(line: str) -> tuple[dict[str, str], str]:
    """Split the leading options from the rest, which stays exactly as typed."""
    options = {}
    while match := _OPTION.match(line):
        name, value = match.groups()
        if name not in _OPTIONS:
            raise UsageError(f"There is no option --{name}. Use --{', --'.join(_OPTIONS)}.")
        if value is None:
            raise UsageError(f"--{name} needs a value.")
        options[name] = value[1:-1] if value[0] == value[-1] and value[0] in "'\"" else value
        line = line[match.end() :]
    return options, line.strip()


def _seconds(text: str) -> float:
    if not (seconds := seconds_in(text)):
        raise UsageError(f"--timeout needs a time above zero, such as 90s or 10m, not {text!r}.")
    return seconds


def _policy(access: str, cwd: str, cleanup: ExitStack) -> Policy:
    from dsh_notebook.sandbox.confinement import probe
    from dsh_notebook.sandbox.types import ACCESS_LEVELS, Policy

    if access not in ACCESS_LEVELS:
        raise UsageError(f"--access is one of {', '.join(ACCESS_LEVELS)}, not {access!r}.")
    if not probe().enforced:
        raise UsageError("No sandbox works here. Leave out --access to run with your own rights.")
    return Policy(
        scratch=cleanup.enter_context(TemporaryDirectory(prefix="dsh-scratch-")),
        read=(cwd,),
        write=(cwd,) if access in ("write", "full") else (),
        network=access == "full",
        folder=os.getcwd(),
    )


def _figure_variables(folder: str, *, inherit: bool) -> dict[str, str]:
    from dsh_notebook.sandbox.launchers import SOURCE

    own = os.environ.get("PYTHONPATH") if inherit else None
    return {
        "MPLBACKEND": "module://dsh_cell_figures",
        "PYTHONPATH": os.pathsep.join(filter(None, [own, str(SOURCE / "backend")])),
        "DSH_FIGURES": folder,
    }


def _show_figures(folder: str) -> None:
    for path in sorted(Path(folder).glob("*.png")):
        if path.is_file() and not path.is_symlink():
            display(Image(data=path.read_bytes(), format="png"))  # type: ignore[no-untyped-call]
            path.unlink()


def _show_output(stream: str, text: str) -> None:
    getattr(sys, stream).write(text)
