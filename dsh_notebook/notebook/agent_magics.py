"""`%%agent`, `%agent`, `%%delegate` and `%%dsh`. Loading them does not import the harness."""

import os
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

from IPython.core.magic import Magics, cell_magic, line_cell_magic, magics_class, no_var_expand
from IPython.display import publish_display_data

from dsh_notebook.errors import BadInput, DshError, plain_errors
from dsh_notebook.notebook.kernel import Caller, as_typed, comment_out, current_caller
from dsh_notebook.notebook.lines import hide_traceback, is_variable_name, words_of
from dsh_notebook.notebook.questions import confirms
from dsh_notebook.ui.commands import Options, Parser
from dsh_notebook.ui.text import counted, joined, printable, strip_colours

if TYPE_CHECKING:
    from dsh_notebook.agent.conversation import Outcome

PACE_S = 0.1  # IOPub drops messages that come faster
LIVE_CHARACTERS = 4_000
_PROCESS = os.urandom(8).hex()
_OPTIONS: dict[str, dict[str, Any]] = {
    "--session": {"dest": "name", "help": "the conversation; by default, this notebook's"},
    "--new": {"action": "store_true", "help": "start the conversation afresh"},
    "--model": {"help": "a configured model"},
    "--access": {"help": "read, read-shell, write (the default) or full"},
    "--inputs": {"nargs": "+", "help": "the files that it sees; by default, the whole folder"},
    "--preset": {"help": "a preset of tools and persona"},
    "--yes": {"action": "store_true", "help": "change your files without asking"},
    "--unconfined": {"action": "store_true", "help": "allow code to run where no sandbox works"},
    "--out": {"help": "keep the outcome in this variable"},
}
_HELP = "\n".join(f"  {name:<14}{option['help']}" for name, option in _OPTIONS.items())


def register(shell: Any) -> None:
    shell.register_magics(AgentMagics)
    shell.set_hook("complete_command", _complete_command, str_key="%agent")
    for name in ("%%agent", "%%delegate"):
        shell.set_hook("complete_command", lambda _, event: list(_OPTIONS), str_key=name)
    shell.set_hook("complete_command", lambda _, event: ["plugin", "patch"], str_key="%%dsh")


def _complete_command(shell: Any, event: Any) -> list[str]:
    return ["--force", "--session"] if "undo" in event.text_until_cursor.split() else ["undo"]


class AgentNotDone(DshError):
    """Stops Run All, so that no later cell reads files that were not written."""


@magics_class
class AgentMagics(Magics):
    shell: Any

    @no_var_expand
    @line_cell_magic
    def agent(self, line: str, cell: str | None = None) -> None:
        with hide_traceback():
            if cell is None:
                self._undo(line)
            else:
                self._converse("agent", line, cell)

    @no_var_expand
    @cell_magic
    def delegate(self, line: str, cell: str) -> None:
        with hide_traceback():
            self._converse("delegate", line, cell)

    agent.__doc__ = f"""Talk to the main model. The conversation lasts across cells and restarts.

It works in a copy of the folder, and you see the diff and decide before your files change.

{_HELP}

%agent undo [--force] [--session NAME] reverts the files that the conversation last changed."""
    delegate.__doc__ = f"Hand one task straight to an executor, and show its report.\n\n{_HELP}"

    @no_var_expand
    @cell_magic
    def dsh(self, line: str, cell: str) -> None:
        """%%dsh plugin NAME defines or updates a plugin. %%dsh patch applies a patch."""
        from dsh_notebook.agent import cell_plugins
        from dsh_notebook.ui.harness_commands import patch_text

        with hide_traceback(), plain_errors():
            match words_of(line):
                case ["plugin", name]:
                    print(printable(cell_plugins.define(name, as_typed(self.shell, "dsh", cell))))
                case ["patch"]:
                    print(printable(patch_text(cell, current_caller(self.shell).cell_id)))
                case _:
                    raise BadInput("Use `%%dsh plugin NAME` or `%%dsh patch`.")

    def _undo(self, line: str) -> None:
        from dsh_notebook.agent.conversation import Conversation

        about = "Revert the files that the conversation last changed. To talk, use %%agent."
        parser = Parser(prog="%agent", description=about)
        parser.add_argument("command", choices=["undo"])
        parser.add_options(["--force"])
        parser.add_argument("--session", **_OPTIONS["--session"])
        args = parser.parse_args(words_of(line), Options())
        name = args.name or _notebook_conversation(self.shell, current_caller(self.shell), "")[0]
        print(printable(Conversation(name).undo(args.force)))
        comment_out(self.shell, "agent", line)

    def _converse(self, magic: str, line: str, cell: str) -> None:
        from dsh_notebook.agent.conversation import Conversation
        from dsh_notebook.agent.turn import TurnCallbacks

        parser = Parser(prog=f"%%{magic}")
        for name, option in _OPTIONS.items():
            parser.add_argument(name, **option)
        args = vars(parser.parse_args(words_of(line)))
        new, variable = args.pop("new", False), args.pop("out", None)
        if variable is not None and not is_variable_name(variable):
            raise BadInput(f"--out needs a variable name, not {variable!r}.")
        caller = current_caller(self.shell)
        output = StreamingOutput(caller.in_kernel, getattr(self.shell, "kernel", None))
        can_ask = caller.interactive and (caller.in_kernel or sys.stdin.isatty())
        callbacks = TurnCallbacks(output.say, output.stream, output.ask if can_ask else None)
        cell = as_typed(self.shell, magic, cell)
        if "name" not in args:
            args["name"], same_name = _notebook_conversation(self.shell, caller, cell)
            if same_name and not new:
                output.say(
                    f"This is a new conversation, `{args['name']}`. "
                    f"To go on with the earlier `{same_name}`, add --session {same_name}."
                )
        conversation = Conversation(**args, callbacks=callbacks)
        if new:
            conversation.start_afresh()
        outcome = conversation.send(cell) if magic == "agent" else conversation.delegate(cell)
        output.say(_costs(outcome))
        if variable:
            self.shell.user_ns[variable] = outcome
        if outcome.plan:
            self.shell.set_next_input(f"%%plan\n{outcome.plan.rstrip()}")
        if outcome.problem:
            raise AgentNotDone(outcome.problem)


class StreamingOutput:
    """Shows plain text as it streams in, and then replaces it with its final form."""

    def __init__(self, can_update: bool, kernel: Any = None) -> None:
        self._can_update, self._kernel = can_update, kernel
        self._live = self._display_id = ""
        self._timer: threading.Timer | None = None
        self._lock = threading.RLock()

    def stream(self, text: str) -> None:
        with self._lock:
            self._live = (self._live + text)[-LIVE_CHARACTERS:]
            if not self._can_update or not self._live.strip():
                return
            if not self._display_id:  # only the cell's own thread can open a display in it
                self._show(self._live)
            elif not self._timer:
                self._timer = threading.Timer(PACE_S, self._flush)
                self._timer.start()

    def _flush(self) -> None:
        with self._lock:
            self._timer = None
            if self._display_id:
                self._show(self._live)

    def say(self, text: str) -> None:
        with self._lock:
            self._show(text)
            self._live = self._display_id = ""

    def ask(self, question: str, detail: str) -> bool:
        with self._lock:
            self._live = self._display_id = ""
        # In full and with nothing dropped, since the answer is about exactly this.
        print(printable(detail).rstrip(), flush=True)
        return confirms(self._kernel, printable(question))

    def _show(self, text: str) -> None:
        text = printable(strip_colours(text)).strip("\n")
        if not self._can_update:
            print(text)
            return
        update, self._display_id = bool(self._display_id), self._display_id or os.urandom(8).hex()
        publish_display_data(  # type: ignore[no-untyped-call]
            {"text/plain": text}, transient={"display_id": self._display_id}, update=update
        )


def _notebook_conversation(shell: Any, caller: Caller, message: str) -> tuple[str, str]:
    from dsh_notebook.agent.notebook_index import CallingCell, conversation_for
    from dsh_notebook.state.store import digest_of

    kernel, path = _PROCESS, ""
    if caller.in_kernel:
        # A kernel keeps its connection through a restart, and no other kernel has the same.
        file = getattr(shell.kernel.parent, "connection_file", "")
        kernel = digest_of([file or _PROCESS, shell.kernel.session.key])
        path = shell.user_ns.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME", "")
    notebook = Path(path).absolute() if Path(path).stem else None
    cell_id = caller.cell_id if caller.in_lab else ""
    calling_cell = CallingCell(message, cell_id, kernel, notebook, caller.interactive)
    return conversation_for(Path.cwd().resolve(), calling_cell)


def _costs(outcome: "Outcome") -> str:
    main, executors = outcome.usage, outcome.executor_usage
    total, kept = main + executors, outcome.kept_out
    return joined(
        outcome.model,
        counted(total.requests, "request"),
        counted(total.tokens, "token"),
        f"delegation kept about {counted(kept, 'token')} out of the conversation" if kept else "",
    )
