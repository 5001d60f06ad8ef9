"""A real JupyterLab or Notebook 7 on a loopback port, in a real Chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from planning import until
from playwright.sync_api import expect, sync_playwright
from scenes import write_notebook

SETTINGS = {
    "notebook-extension:tracker": {"windowingMode": "none"},
    "apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    "docmanager-extension:plugin": {"autosave": False},
}
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PANEL = "jupyterapp.shell.currentWidget"


class Lab:
    def __init__(self, page, address, token, folder, program):
        self.program = program
        self.page, self.address, self.token, self.folder = page, address, token, folder
        self.name = "work.ipynb"

    def create(self, *sources):
        """Write a notebook with these code cells, and open it."""
        write_notebook(self.folder / self.name, *sources)
        self.open()

    def open(self):
        route = "lab/tree/{}?reset&" if self.program == "jupyterlab" else "notebooks/{}?"
        self.page.goto(f"{self.address}/{route.format(self.name)}token={self.token}")
        self.page.wait_for_function(f"window.jupyterapp && {PANEL}?.context?.isReady")
        self._await_kernel()
        self.page.evaluate("jupyterapp.shell.collapseLeft()")

    def command(self, name, **arguments):
        """Start one of JupyterLab's commands without waiting for it."""
        self.page.evaluate(
            "([name, args]) => { jupyterapp.commands.execute(name, args) }", [name, arguments]
        )

    def run(self, cell_id):
        self.on_cell(cell_id, "notebook:run-cell")

    def on_cell(self, cell_id, command):
        self.page.evaluate(
            f"""([id, command]) => {{
                const notebook = {PANEL}.content;
                notebook.activeCellIndex = notebook.widgets.findIndex(c => c.model.id === id);
                notebook.deselectAll();
                jupyterapp.commands.execute(command);
            }}""",
            [cell_id, command],
        )

    def cells(self):
        return self.page.evaluate(f"{PANEL}.context.model.toJSON().cells")

    def cell(self, cell_id):
        return next(cell for cell in self.cells() if cell["id"] == cell_id)

    def results(self):
        return [cell for cell in self.cells() if "dsh" in cell["metadata"]]

    def type_into(self, cell_id, source):
        self.page.evaluate(
            f"""([id, source]) => {PANEL}.context.model.sharedModel.cells
                .find(cell => cell.getId() === id).setSource(source)""",
            [cell_id, source],
        )

    def button(self, command):
        return self.page.locator(f'.dsh-live-card button[name="{command}"]').first

    def expect_card(self, text):
        expect(self.page.locator(".dsh-live-card").first).to_contain_text(text)

    def save(self):
        self.page.evaluate(f"{PANEL}.context.save()")
        return json.loads((self.folder / self.name).read_text())

    def restart_kernel(self):
        self.page.evaluate(f"{PANEL}.sessionContext.restartKernel()")
        self._await_kernel()

    def shut_kernel_down(self):
        self.page.evaluate(f"{PANEL}.sessionContext.shutdown()")

    def shoot(self, name):
        """Keep a screenshot, where SCREENSHOTS names a folder for them."""
        if folder := os.environ.get("SCREENSHOTS"):
            self.page.wait_for_timeout(600)
            self.page.screenshot(path=Path(folder, f"{name}.png"))

    def _await_kernel(self):
        kernel = f"{PANEL}.sessionContext.session?.kernel"
        self.page.wait_for_function(f"{kernel}?.connectionStatus === 'connected'")
        self.page.evaluate(f"{kernel}.requestKernelInfo().then(() => true)")


@contextmanager
def running_lab(folder, scratch, program="jupyterlab"):
    """The program serving `folder`, with all of its own files under `scratch`."""
    for plugin, values in SETTINGS.items():
        package, name = plugin.split(":")
        path = scratch / "settings" / "@jupyterlab" / package / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    places = {
        "JUPYTER_CONFIG_DIR": "config",
        "JUPYTER_DATA_DIR": "data",
        "JUPYTER_RUNTIME_DIR": "runtime",
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
        "IPYTHONDIR": "ipython",
    }
    token = secrets.token_hex(16)
    app = {"jupyterlab": "LabApp", "notebook": "JupyterNotebookApp"}[program]
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        f"--IdentityProvider.token={token}",
        f"--{app}.expose_app_in_browser=True",
        "--LabApp.news_url=",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--ServerApp.jpserver_extensions=jupyter_lsp=False",
    ]
    with (scratch / "lab.log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", program, *options],
            cwd=folder,
            env=os.environ | {name: str(scratch / place) for name, place in places.items()},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    try:
        about = scratch / "runtime" / f"jpserver-{server.pid}.json"
        port = json.loads(until(lambda: about.exists() and about.read_text()))["port"]
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS
            )
            page = browser.new_page(viewport={"width": 1150, "height": 1500})
            page.set_default_timeout(60_000)
            page.on("dialog", lambda dialog: dialog.accept())
            page.on("pageerror", lambda error: print("In the page:", error.stack))
            expect.set_options(timeout=60_000)
            yield Lab(page, f"http://127.0.0.1:{port}", token, folder, program)
    finally:
        server.terminate()
        server.wait(30)
