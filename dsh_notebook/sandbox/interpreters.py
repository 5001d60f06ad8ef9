"""Run Python, Node or shell code in a fresh process, confined or with the user's own rights."""

import os
import re
import shutil
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from dsh_notebook.sandbox import environment, launchers
from dsh_notebook.sandbox.confinement import probe
from dsh_notebook.sandbox.execution import execute
from dsh_notebook.sandbox.grants import grants
from dsh_notebook.sandbox.installations import (
    Python,
    describe_python,
    install_stamp,
    node_executable,
)
from dsh_notebook.sandbox.languages import LANGUAGES
from dsh_notebook.sandbox.types import Interpreters, Language, Policy, Result
from dsh_notebook.sandbox.workers import Launch, modules_to_preload

_FILE_DENIAL = re.compile(
    r"Permission denied|PermissionError|EACCES|EPERM|not permitted|readonly database"
    r"|unable to open database",
    re.IGNORECASE,
)
_NETWORK_DENIAL = re.compile(
    r"socket\b|urlopen|ConnectError|NewConnectionError|name resolution|resolve host|getaddrinfo"
    r"|EAI_AGAIN|(connect|listen) EPERM|fetch failed|(Couldn't|Failed to) connect"
)


def interpreter_path(language: Language, interpreters: Interpreters) -> str:
    """The program that runs this language, or its name as configured if it is not found."""
    row = LANGUAGES[language]
    configured = msgspec.to_builtins(interpreters).get(row.setting)
    names = [configured] if configured else row.programs
    if not names:
        return sys.executable
    found = next(filter(None, (shutil.which(os.path.expanduser(name)) for name in names)), None)
    return os.path.abspath(found) if found else names[0]


def run_code(
    language: Language,
    code: str,
    *,
    interpreters: Interpreters,
    cwd: str | Path,
    policy: Policy | None = None,
    env: Mapping[str, str] = {},
    timeout_s: float | None = None,
    cancel: threading.Event | None = None,
    on_output: Callable[[str, str], None] | None = None,
) -> Result:
    """Run code and end every process that it started. Safe to call from several threads.

    Without a policy the code has the user's rights and environment. A timeout, a cancellation,
    an interrupt and a missing interpreter are results, not exceptions. `on_output` is called in
    this thread with the stream's name and new text.
    """

    def make_job() -> Launch:
        job = _plain_job(language, code, interpreters, os.path.abspath(cwd))
        if policy is None:
            job.env = {**os.environ, **env}
            job.repeats = LANGUAGES[language].starts_ahead
        else:
            _confine(job, code, interpreters, policy, env)
        return job

    limit = interpreters.timeout_ms / 1000 if timeout_s is None else timeout_s
    return execute(make_job, code, limit, cancel, on_output)


def explain_denial(result: Result, policy: Policy) -> str:
    """A hint for the model if the sandbox seems to be what stopped the code, else ""."""
    if not policy.enforced or result.exit_code == -1:
        return ""
    said = result.stderr[-4000:] + ("" if result.ok else result.stdout[-4000:])
    if "multiprocessing/connection.py" in said and re.search("PermissionError|too long", said):
        return 'This step cannot open local sockets. Use multiprocessing.get_context("fork").Pool.'
    if not policy.network and _NETWORK_DENIAL.search(said):
        return (
            "This step has no network access. Work from its input files, or report what is missing."
        )
    if not _FILE_DENIAL.search(said):
        return ""
    if policy.write:
        return (
            "This step can use only the files in its current directory. "
            "Use relative paths, and $TMPDIR for temporary files."
        )
    return (
        "This step can read only the files in its current directory, and cannot change them. "
        "Use relative paths, print your results, and use $TMPDIR for temporary files."
    )


def _plain_job(language: Language, code: str, interpreters: Interpreters, cwd: str) -> Launch:
    row, program = LANGUAGES[language], interpreter_path(language, interpreters)
    if not (os.path.isabs(program) and os.path.isfile(program) and os.access(program, os.X_OK)):
        setting = f", or set {row.setting} in the interpreters settings" if row.setting else ""
        raise OSError(f"Could not start {program}: no such program. Install it{setting}.")
    if not os.path.isdir(cwd):
        raise OSError(f"Could not start in {cwd}: no such folder.")
    if language != "python":
        return Launch(
            [program, *row.from_stdin], cwd, {}, sys.executable, stamp=install_stamp([program])
        )
    python = describe_python(program)
    return Launch(
        [python.executable, "-u", "-c", launchers.boot("python")],
        cwd,
        {},
        launcher=python.executable,
        python=True,
        preload=modules_to_preload(code) if launchers.can_fork() else (),
        stamp=python.stamp,
    )


def _confine(
    job: Launch, code: str, interpreters: Interpreters, policy: Policy, env: Mapping[str, str]
) -> None:
    python: Python | None = None
    node = interpreter_path("node", interpreters)
    programs = []
    with suppress(OSError):  # a shell works without either
        python = describe_python(interpreter_path("python", interpreters))
    with suppress(OSError):
        programs.append(node_executable(node))
        if job.argv[0] == node:
            job.argv[0] = programs[0]
    fonts = [str(environment.font_cache(python))] if python else []
    extra = [*fonts, *filter(os.path.isabs, environment.certificates(policy).values())]
    paths = grants(policy, python, (*programs, job.argv[0]), extra)

    leading = map(os.path.dirname, [python.executable, *programs] if python else programs)
    granted = tuple(os.path.join(root, "") for root in paths["read"])
    usable = [
        folder
        for folder in os.get_exec_path()
        if os.path.isabs(folder)
        and (not policy.enforced or f"{os.path.realpath(folder)}{os.sep}".startswith(granted))
    ]
    folders = environment.private_folders(policy)
    job.env = {
        **environment.scrubbed(policy, python),
        **folders,
        **(environment.WIDE_TABLES if job.python else {}),
        "PATH": os.pathsep.join(dict.fromkeys([*leading, *usable])),
        **env,
    }
    given = [env["PYTHONPATH"]] if env.get("PYTHONPATH") else []
    if entries := [*given, *environment.python_path(policy, python, job.cwd)]:
        job.env["PYTHONPATH"] = os.pathsep.join(entries)
    # The server outlives the step and is not confined, so it must read nothing from the step.
    job.server_env = dict.fromkeys(folders, "") | {"HOME": os.path.expanduser("~")}
    job.server_env |= dict.fromkeys(policy.secrets, "")
    if python:
        job.server_env["MPLCONFIGDIR"] = fonts[0]
        environment.copy_font_cache(python, code, job.env)
    if policy.enforced:
        probe().apply(job, paths, network=policy.network)
