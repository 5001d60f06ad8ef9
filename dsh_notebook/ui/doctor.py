"""What works on this machine, found by trying it, and how to fix what does not."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from jupyter_core.paths import jupyter_path

from dsh_notebook.errors import DshError
from dsh_notebook.harness.config import Config, load_config
from dsh_notebook.harness.runtime import Runtime, activate
from dsh_notebook.models.types import Model
from dsh_notebook.sandbox.confinement import probe
from dsh_notebook.sandbox.interpreters import interpreter_path, run_code
from dsh_notebook.sandbox.languages import LANGUAGES
from dsh_notebook.sandbox.types import Language
from dsh_notebook.storage import home

Finding = tuple[bool, str]


def diagnose(patches: Sequence[Path]) -> str:
    config = load_config(patches)
    findings = {
        "Settings": (not config.warnings, " ".join(config.warnings) or str(home())),
        "Model": _model(config),
        "Sandbox": _sandbox(),
        **{row.title: _interpreter(language, config) for language, row in LANGUAGES.items()},
        "Widgets": _widgets(),
    }
    return "\n".join(
        f"{'✓' if works else '✕'} {name:<9} {text}" for name, (works, text) in findings.items()
    )


def _model(config: Config) -> Finding:
    try:
        runtime = activate(config)
        model = runtime.find_model()
    except DshError as error:
        return False, f"{error} `run` steps work without one."
    if model.api_key_env and not os.environ.get(model.api_key_env):
        return False, f"{model.id} needs a key. Set {model.api_key_env}."
    if model.base_url and not runtime.is_reachable(model):
        return False, f"{model.id} does not answer at {model.host}. Start its server."
    found = f"{model.id} on {model.host}, with a window of {model.window:,} tokens."
    return True, f"{found} {_second_model(runtime, model)}"


def _second_model(runtime: Runtime, first: Model) -> str:
    try:
        if name := runtime.config.runner.second_model:
            return f"The second model is {runtime.find_model(name).id}."
        return f"A second model is at hand: {runtime.find_second_model(first).id}."
    except DshError as error:
        return str(error)


def _sandbox() -> Finding:
    confinement = probe()
    if confinement.enforced:
        return True, confinement.description
    remedy = "A sandbox needs macOS, or Linux 5.13 or later with Landlock (on Windows, WSL 2)."
    return False, f"{confinement.description} {remedy}"


def _interpreter(language: Language, config: Config) -> Finding:
    root = os.path.abspath(os.sep)  # in the working folder, a step may have written platform.py
    result = run_code(
        language, LANGUAGES[language].print_version, interpreters=config.interpreters, cwd=root
    )
    if not result.ok:
        return False, " ".join((result.stderr or str(result)).split())
    return True, f"{result.stdout.strip()} at {interpreter_path(language, config.interpreters)}"


def _widgets() -> Finding:
    for extension in ("anywidget", "@jupyter-widgets/jupyterlab-manager"):
        if not any(map(os.path.isdir, jupyter_path("labextensions", extension))):
            return False, (
                f"The {extension} extension is missing, so the card has no buttons. "
                "Run `pip install anywidget` where Jupyter runs, and reload the page."
            )
    return True, f"installed in {sys.prefix}. A Jupyter that runs elsewhere needs anywidget too."
