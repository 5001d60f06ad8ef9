"""`dsh-notebook demo`: from an installed package to a first verified plan."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from dsh_notebook.engine.views import PlanView
from dsh_notebook.errors import BadInput, DshError
from dsh_notebook.harness.runtime import load_runtime
from dsh_notebook.models import embedded
from dsh_notebook.models.types import ModelUnavailable
from dsh_notebook.ui.commands import Options
from dsh_notebook.ui.hints import MAGIC, hints_for
from dsh_notebook.ui.results import result


def demo(args: Options) -> str:
    folder = Path(args.name or "demo").expanduser()
    _copy_examples(folder)
    _get_models()
    notebook = folder / "quickstart.ipynb"
    if not args.terminal and _has_display() and find_spec("jupyterlab"):
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is JupyterLab's to answer
        if subprocess.call([sys.executable, "-m", "jupyterlab", notebook.name], cwd=folder):
            raise DshError("JupyterLab failed. Add --terminal to run the demo without it.")
        return f"The notebooks stay in {folder}."

    from dsh_notebook.cli.batch import run_notebook

    # The command consents to the plan that we ship, not to one that was changed since.
    args.yes = _code(notebook) == _code(_examples() / notebook.name)
    view, problem = run_notebook(notebook, args)
    if view:
        _print_results(view)
    if problem:
        command = f"dsh-notebook run {shlex.quote(str(notebook))} --yes"
        raise DshError(f"The demo did not finish. To go on: {command}")
    return f"The results are in {notebook}, and the files are beside it."


def _get_models() -> None:
    """Download only for those who have no model at all."""
    try:
        model = load_runtime().find_model()
    except ModelUnavailable:
        print(embedded.download_recommended(), file=sys.stderr)
        return
    if model.provider == "embedded":
        embedded.download(model.model)  # quantises now, where its progress can be seen


def _examples() -> Path:
    """The wheel holds them inside the package, a checkout beside it."""
    package = Path(__file__).parents[1]
    return (
        package / "notebooks" if (package / "notebooks").is_dir() else package.parent / "notebooks"
    )


def _copy_examples(folder: Path) -> None:
    def copy_if_absent(source: str, target: str) -> None:
        if not os.path.lexists(target):
            shutil.copyfile(source, target)

    try:
        shutil.copytree(
            _examples(),
            folder,
            ignore=shutil.ignore_patterns(".*", "PLAN-*.md"),
            copy_function=copy_if_absent,
            dirs_exist_ok=True,
        )
    except OSError as error:
        raise BadInput(f"Cannot copy the examples to {folder}: {error}") from error


def _code(notebook: Path) -> list[str]:
    from dsh_notebook.cli.batch import read_notebook

    return [cell.source for cell in read_notebook(notebook).cells if cell.cell_type == "code"]


def _has_display() -> bool:
    if sys.platform in ("darwin", "win32"):
        return "SSH_CONNECTION" not in os.environ
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def _print_results(view: PlanView) -> None:
    from rich.console import Console
    from rich.markdown import Markdown

    console = Console()
    for step in view.steps:
        if step.status == "ok":
            # rich drops HTML, line breaks included.
            source = result(step, hints_for(view, MAGIC))[0]
            source = source.replace("<br>\n", "  \n").replace("<br>", " ")
            source = re.sub("<details><summary>(.*)</summary>", r"**\1**", source)
            console.print(Markdown(source, hyperlinks=False), "")
