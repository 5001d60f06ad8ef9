"""A real kernel of this interpreter, driven as a front end would."""

from contextlib import contextmanager
from dataclasses import dataclass, field

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from planning import until


@dataclass
class Cell:
    """What one execution showed. Later updates of its displays land here too."""

    id: str
    reply: dict = field(default_factory=dict)
    idle: bool = False
    printed: str = ""
    displays: list = field(default_factory=list)
    traceback: list = field(default_factory=list)

    @property
    def ok(self):
        return self.reply["status"] == "ok"

    @property
    def error(self):
        return "\n".join(self.traceback)

    @property
    def rewritten(self):
        return next((each["text"] for each in self.reply["payload"] if each["replace"]), None)

    @property
    def added(self):
        return next((each["text"] for each in self.reply["payload"] if not each["replace"]), None)

    def shown(self, kind="text/plain"):
        return "\n".join(display["data"].get(kind, "") for display in self.displays)


class Kernel:
    def __init__(self, folder):
        specs = KernelSpecManager(kernel_dirs=[])
        self.manager = KernelManager(kernel_name="python3", kernel_spec_manager=specs)
        self.manager.start_kernel(
            cwd=str(folder), extra_arguments=["--HistoryManager.hist_file=:memory:"]
        )
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)
        self.cells = {}
        self.widgets = {}  # comm id to state

    def start(self, code, interactive=True, cell_id=""):
        """Send a cell without waiting for it. `interactive=False` is what nbclient sends."""
        content = {"code": code, "silent": False, "allow_stdin": interactive}
        metadata = {"cellId": cell_id} if cell_id else {}
        request = self.client.session.msg("execute_request", content, metadata=metadata)
        self.client.shell_channel.send(request)
        cell = Cell(request["msg_id"])
        self.cells[cell.id] = cell
        return cell

    def finish(self, cell):
        self.until(lambda: cell.reply and cell.idle)
        return cell

    def run(self, code, interactive=True, cell_id=""):
        return self.finish(self.start(code, interactive, cell_id))

    def question(self):
        return self.client.get_stdin_msg(60)

    def answer(self, question, text):
        """Type into this question's box, as JupyterLab does."""
        reply = self.client.session.msg("input_reply", {"value": text}, parent=question)
        self.client.stdin_channel.send(reply)

    def until(self, condition):
        def pumped():
            self._pump()
            return condition()

        return until(pumped)

    def restart(self):
        self.manager.restart_kernel(now=True)
        self.client.wait_for_ready(60)
        self.widgets.clear()

    @property
    def card(self):
        """The state of the newest card's widget."""
        return next((state for state in reversed(self.widgets.values()) if "tree" in state), {})

    def buttons(self):
        """The newest card's buttons: each command, and the digest that its click carries."""

        def walk(tree):
            if isinstance(tree, list):
                if tree[0] == "button":
                    yield tree[1]["name"], tree[1]["value"]
                for child in tree[2]:
                    yield from walk(child)

        return dict(walk(self.card.get("tree")))

    def click(self, command, seen=None, unconfined=False, **more):
        """Press a button as card.js does, through the control channel."""
        seen = seen or self.until(lambda: self.buttons().get(command))
        content = {"command": command, "seen": seen, "unconfined": unconfined, **more}
        message = self.client.session.msg(
            self.card["control"], content | {"card": self.card["name"]}
        )
        self.client.control_channel.send(message)

    def fill(self, key, value):
        """Type into the newest field of the settings form that has this key."""
        state = {"value": value}
        self._tell(lambda each: each.get("tooltip") == key, method="update", state=state)

    def press(self, label):
        """Press the newest ipywidgets button with this label, and return what the form says."""
        is_it = lambda each: each.get("description") == label  # noqa: E731
        self._tell(is_it, method="custom", content={"event": "click"})
        said = (str(each.get("value")) for each in reversed(self.widgets.values()))
        return next(text for text in said if 'role="status"' in text)

    def _tell(self, is_it, **data):
        comm_id = next(key for key, state in reversed(self.widgets.items()) if is_it(state))
        message = self.client.session.msg("comm_msg", {"comm_id": comm_id, "data": data})
        self.cells[message["msg_id"]] = handled = Cell(message["msg_id"])
        self.client.shell_channel.send(message)
        self.until(lambda: handled.idle)

    def _pump(self):
        while self.client.shell_channel.msg_ready():
            message = self.client.get_shell_msg()
            if cell := self.cells.get(message["parent_header"]["msg_id"]):
                cell.reply = message["content"]
        while self.client.iopub_channel.msg_ready():
            message = self.client.get_iopub_msg()
            cell = self.cells.get(message["parent_header"].get("msg_id"), Cell(""))
            self._take(message["msg_type"], message["content"], cell)

    def _take(self, kind, content, cell):
        match kind:
            case "status":
                cell.idle = content["execution_state"] == "idle"
            case "stream":
                cell.printed += content["text"]
            case "error":
                cell.traceback = content["traceback"]
            case "display_data" | "execute_result":
                cell.displays.append(content)
            case "update_display_data":
                for earlier in self.cells.values():
                    for display in earlier.displays:
                        if display.get("transient") == content["transient"]:
                            display.update(content)
            case "comm_open" | "comm_msg":
                state = self.widgets.setdefault(content["comm_id"], {})
                state.update(content["data"].get("state", {}))


@contextmanager
def running_kernel(folder):
    """A kernel in `folder` with the extension loaded. It inherits the test's environment."""
    kernel = Kernel(folder)
    try:
        assert kernel.run("%load_ext dsh_notebook").ok
        yield kernel
    finally:
        kernel.client.stop_channels()
        kernel.manager.shutdown_kernel(now=True)
