"""Execute a notebook with no one to click, and write its result cells into the file."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from copy import deepcopy
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec
import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError

from dsh_notebook.cli.batch_params import check_before_run, require_declared
from dsh_notebook.cli.plan_commands import ask_approval
from dsh_notebook.cli.progress import progress
from dsh_notebook.cli.unchanged import is_unchanged, keep_earlier_cards
from dsh_notebook.engine.views import PlanView
from dsh_notebook.errors import BadInput
from dsh_notebook.harness.config import PATCHES, load_config, named_patches
from dsh_notebook.models.types import Usage
from dsh_notebook.storage import read_text, save
from dsh_notebook.ui.cells import SHOWN_TYPE, Edit, ShownPlan, apply, edits, inserted
from dsh_notebook.ui.commands import Options
from dsh_notebook.ui.hints import MAGIC, hints_for
from dsh_notebook.ui.layout import run_report, view_digest
from dsh_notebook.ui.plan_cells import cells_with_text, text_in
from dsh_notebook.ui.saved_plans import after_failed_load, corrections, plans_in, stored_plan
from dsh_notebook.ui.text import printable

notebooks: Any = nbformat  # which has no type annotations
_RECHECK = "get_ipython().magics_manager.registry['PlanMagics'].staleness.check_now()"


def run_notebook(path: Path, args: Options) -> tuple[PlanView | None, str]:
    """Returns the first unfinished plan (or else the last), and the problem if there was one."""
    load_config(args.patch)  # refuse bad settings before a kernel starts
    if not isinstance(args.again, bool) and args.again < 1:
        raise BadInput(f"There is no step {args.again}. Steps count from 1.")
    notebook, original = read_notebook(path), read_text(path)
    check_before_run(notebook.cells, args)
    client, before = _Client(notebook, args), deepcopy(notebook.cells)
    failure = client.run(path.absolute())
    apply(client.drafts, notebook.cells)
    same_results = {shown.view.slug for shown, _ in client.plans.values()}
    for key, (shown, origin) in client.plans.items():
        for each in (shown, client.rechecked.get(key, shown)):
            if changes := edits(each, notebook.cells, origin)[1]:
                apply(changes, notebook.cells)
                same_results.discard(shown.view.slug)
    keep_earlier_cards(before, notebook.cells, same_results)
    corrected = _mark_other_plans(client, path.absolute().parent.resolve(), args)
    if failure and failure.ename == "BadInput" and not (client.plans or corrected):
        raise BadInput(f"{path}, {client.place}: {failure.evalue}")
    if not is_unchanged(before, notebook.cells):
        path = _save(notebook, path, original)

    views = [
        _final_view(each.view, client.rechecked.get(key)) for key, (each, _) in client.plans.items()
    ]
    unfinished = [view for view in views if view.status != "done"]
    for view in views:
        if view.approved:
            print(printable(run_report(view, "run", MAGIC)))
    if failure and failure.ename == "BadInput":
        raise BadInput(f"{path}, {client.place}: {failure.evalue}")
    if not failure:
        require_declared([name for view in views for name in view.params], args)
    problem = f"{unfinished[0].name} is not done." if unfinished else ""
    if failure:
        cause = f"{failure.ename}: {failure.evalue}"
        cause = "later cells were not run." if failure.ename == "PlanNotDone" else cause
        problem = f"{path}, {client.place}: {cause}"
        print(printable(problem), file=sys.stderr)
    if not views:
        return None, problem
    usage = sum((view.usage for view in views), Usage())
    return msgspec.structs.replace((unfinished or views[-1:])[0], usage=usage), problem


def _save(notebook: Any, path: Path, original: str) -> Path:
    if not path.exists() or read_text(path) != original:
        path = path.with_suffix(f".{os.urandom(3).hex()}.ipynb")
        print(printable(f"The notebook was edited while it ran, so this run is saved as {path}."))
    save(path, (notebooks.writes(notebooks.from_dict(notebook)) + "\n").encode())
    return path


def _mark_other_plans(client: "_Client", folder: Path, args: Options) -> bool:
    """Mark the stale results of the plans that did not load or were not reached."""
    cells, loaded = client.nb.cells, [shown for shown, _ in client.plans.values()]
    changes = []
    failed, running = client.failed_cell, cells_with_text(cells, *(shown.text for shown in loaded))
    if failed and text_in(failed.source) is not None and failed.id not in running:
        apply(changes := after_failed_load(cells, failed.id), cells)
    for slug in sorted(plans_in(cells) - {shown.view.slug for shown in loaded}):
        if shown := stored_plan(folder, slug, {}, args.patch):
            apply(more := corrections(shown, cells), cells)
            changes += more
    return bool(changes)


def _final_view(view: PlanView, later: ShownPlan | None) -> PlanView:
    """A plan that was done stays so for the exit code, whatever later cells do to its files."""
    if not later or view.status != "done" or later.view.status == "done":
        return view
    stale = next((step for step in later.view.steps if step.status != "ok"), None)
    why = f" Step {stale.step.number}: {stale.note}" if stale and stale.note else ""
    reason = f"{view.reason} Later cells have left it out of date.{why}".strip()
    return msgspec.structs.replace(view, reason=reason)


def read_notebook(path: Path) -> Any:
    text = read_text(path)
    try:
        notebook = notebooks.v4.upgrade(notebooks.reads(text, as_version=4))
        notebooks.validate(notebook, relax_add_props=True)
    except (ValueError, AttributeError, TypeError, nbformat.ValidationError) as error:
        raise BadInput(f"{path} is not a notebook: {str(error).splitlines()[0]}") from error
    return notebook


class _Client(NotebookClient):
    """Runs the cells in this interpreter's kernel, and keeps what the cards report."""

    def __init__(self, notebook: Any, args: Options) -> None:
        again = -1 if args.again is False else 0 if args.again is True else args.again
        flags: dict[str, object] = {
            "batch": True,
            "yes": args.yes,
            "unconfined": args.unconfined,
            "again": again,
        }
        flags |= {"dask": args.dask} if args.dask else {}
        # Encoded, as Jupyter fills in the braces on a kernel's command line.
        flags |= {"params": urlencode(args.params, errors="surrogatepass")} if args.params else {}
        super().__init__(
            notebook,
            # With no folders to search, "python3" is the ipykernel of this interpreter.
            km=AsyncKernelManager(
                kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[])
            ),
            extra_arguments=[f"--PlanMagics.{name}={value}" for name, value in flags.items()],
            record_timing=False,
            on_cell_executed=self._apply_payloads,
        )
        self.plans: dict[
            tuple[Path, str], tuple[ShownPlan, str]
        ] = {}  # with the cell that showed it
        self.drafts: list[Edit] = []  # added after the run, so that --yes cannot approve them
        self.rechecked: dict[tuple[Path, str], ShownPlan] = {}  # as they stand after the last cell
        self.failed_cell: Any = None
        self.place = ""
        self._rechecking = False
        self._args, self._screen = args, ExitStack()
        self._show: Callable[[PlanView], None] | None = None
        self._latest: PlanView | None = None

    def run(self, path: Path) -> CellExecutionError | None:
        patches = [*named_patches(), *(p.absolute() for p in self._args.patch)]
        env = os.environ | {PATCHES: os.pathsep.join(map(str, patches))}
        env["JPY_SESSION_NAME"] = str(path)  # as Jupyter sets it; it names the conversation
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with self.setup_kernel(cwd=str(path.parent), env=env, cleanup_kc=True, **quiet):
            for cell in self.nb.cells:  # so that one that is not reached does not look run
                if cell.cell_type == "code":
                    cell.execution_count = None
            try:
                for index, cell in enumerate(self.nb.cells):
                    self.place = f"cell {index + 1}"
                    self._execute_with_approval(cell, index)
                for shown, _ in list(self.plans.values()):
                    if shown.view.status == "running":  # started with --background
                        with suppress(CellExecutionError):
                            self._execute_hidden(hints_for(shown.view, MAGIC).command("wait"))
            except CellExecutionError as error:
                self.failed_cell = cell
                self._recheck()
                return error
            except DeadKernelError:
                return CellExecutionError("", "DeadKernelError", "the kernel died.")
            self._recheck()
        self.set_widgets_metadata()
        return None

    def _recheck(self) -> None:
        self._rechecking = True
        with suppress(CellExecutionError, DeadKernelError):
            if self.plans:
                self._execute_hidden(_RECHECK)
        self._rechecking = False

    def process_message(self, msg: dict[str, Any], cell: Any, cell_index: int) -> Any:
        data = msg["content"].get("data", {})
        if msg["msg_type"] != "update_display_data" or SHOWN_TYPE not in data:
            return super().process_message(msg, cell, cell_index)
        shown = msgspec.convert(data[SHOWN_TYPE], ShownPlan, dec_hook=lambda kind, text: kind(text))
        key = (shown.view.folder, shown.view.slug)
        if self._rechecking:
            self.rechecked[key] = shown
            return None
        self.rechecked.pop(key, None)
        self.plans[key] = (shown, self.plans[key][1] if key in self.plans else cell.id)
        self._latest = shown.view
        if shown.view.approved:
            self._show = self._show or self._screen.enter_context(progress(sys.stdout))
            self._show(shown.view)
        return None

    def _execute_with_approval(self, cell: Any, index: int) -> None:
        try:
            self._execute(cell, index)
        except CellExecutionError as error:
            view = self._latest
            if error.ename != "PlanNotDone" or view is None or view.approved:
                raise
            if not ask_approval(view, self._args.unconfined):
                raise
            self._recheck()
            now = self.rechecked.get((view.folder, view.slug))
            if now and view_digest(now.view) != view_digest(view):
                print("What the plan would do has changed since it was shown.", file=sys.stderr)
                raise
            flags = ["--unconfined"] if view.needs_unconfined else []
            self._execute_hidden(hints_for(view, MAGIC).command("approve", *flags))
            self._execute(cell, index)

    def _execute_hidden(self, source: str) -> None:
        self.nb.cells.append(notebooks.v4.new_code_cell(source))
        try:
            self._execute(self.nb.cells[-1], len(self.nb.cells) - 1)
        finally:
            self.nb.cells.pop()

    def _execute(self, cell: Any, index: int) -> None:
        """Run one cell, with a progress display of its own. Ctrl-C interrupts the kernel."""
        self._show = None
        self.clear_display_id_mapping(index)  # a cell runs again once it is approved
        with self._screen:
            earlier = signal.signal(signal.SIGINT, self._interrupt)
            self._screen.callback(signal.signal, signal.SIGINT, earlier)
            self.execute_cell(cell, index)

    def _apply_payloads(self, cell: Any, cell_index: int, execute_reply: dict[str, Any]) -> None:
        """Let a command comment itself out or add a cell, as it does in a browser."""
        for payload in execute_reply["content"].get("payload", []):
            if payload["source"] == "set_next_input" and payload["replace"]:
                cell.source = payload["text"]
            elif payload["source"] == "set_next_input":
                self.drafts.append(inserted(payload["text"], cell.id))

    def _interrupt(self, *_: object) -> None:
        kernel: Any = self.km
        kernel.provisioner.process.send_signal(signal.SIGINT)
