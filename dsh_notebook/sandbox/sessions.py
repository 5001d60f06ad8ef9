"""Start the trusted process in which one agent session runs."""

import os
import site
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from dsh_notebook.errors import DshError
from dsh_notebook.filenames import from_os
from dsh_notebook.sandbox import launchers
from dsh_notebook.sandbox.channel import Channel
from dsh_notebook.sandbox.grants import inside
from dsh_notebook.sandbox.installations import install_stamp

_KEPT_OUTPUT = 4000


class SessionProcess:
    """Call `entry`, given as "package.module:function", with a Channel in a new process.

    The process has this one's environment and current directory. On Linux it is forked from a
    server that has imported `preload` and the entry's module. It ends with `close`, or with
    this process.
    """

    def __init__(self, entry: str, preload: Sequence[str] = ()) -> None:
        self._closing = threading.Lock()
        self._last_output = ""
        with ExitStack() as cleanup:
            self._output = cleanup.enter_context(tempfile.TemporaryFile("a+b", buffering=0))
            cleanup.callback(self.output)
            ours, theirs = map(launchers.private, socket.socketpair())
            self.channel = Channel(ours)
            cleanup.callback(self.channel.close)
            try:
                with theirs:
                    self._start(theirs, [*preload, entry.partition(":")[0]], cleanup)
                self.pid: int = self.channel.receive()
                own = {name: os.environ[name] for name in ("PYTHONPATH",) if name in os.environ}
                self.channel.send({"entry": entry, "cwd": from_os(os.getcwd()), "env": own})
            except (EOFError, OSError, ValueError) as error:
                raise DshError(f"A session could not start: {self.output() or error}") from error
            self._cleanup = cleanup.pop_all()

    def _start(self, connection: socket.socket, preload: list[str], cleanup: ExitStack) -> None:
        path = import_path()
        package_root = str(Path(__file__).parents[2])
        source = (
            f"import sys; sys.path[:] = {[*path, package_root]!a}; import dsh_notebook; "
            f"sys.path[:] = {path!a}; from dsh_notebook.sandbox.session_main import main; main()"
        )
        command = [sys.executable, "-P", "-u", "-X", "utf8", "-c", source]
        env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        output = self._output.fileno()
        if sys.platform == "win32":
            from dsh_notebook.sandbox.windows import Tree

            pipe = subprocess.PIPE
            tree = Tree(command, env, stdin=pipe, stdout=pipe, stderr=output)
            cleanup.callback(tree.kill)
            assert tree.process.stdin and tree.process.stdout
            with tree.process.stdin as stdin, tree.process.stdout as stdout:
                # A virtual environment's python.exe only starts the real one, so ask for its id.
                stdin.write(connection.share(int(stdout.readline())))
                stdin.close()
                stdout.readline()  # our copy must stay open until the session has taken its own
            return
        process = launchers.Watched(
            command,
            env,
            [connection.fileno(), output, output],
            fork=launchers.can_fork(),
            preload=preload,
            variant=install_stamp(site.getsitepackages()),
        )
        cleanup.callback(process.control.close)
        cleanup.callback(process.kill)

    def output(self) -> str:
        """The end of what the session printed, such as the traceback of a crash."""
        if not self._output.closed:
            self._output.seek(max(0, os.fstat(self._output.fileno()).st_size - _KEPT_OUTPUT))
            self._last_output = self._output.read().decode(errors="replace")
        return self._last_output

    def close(self) -> None:
        """Kill the process and wait for it."""
        with self._closing:
            self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def import_path() -> list[str]:
    """Our own sys.path without the working folder, where a step may have written a module."""
    folder = os.path.realpath(os.getcwd())
    standard = os.path.dirname(os.__file__)
    libraries = (*site.getsitepackages(), site.getusersitepackages(), standard)
    return [
        entry
        for entry in sys.path
        if os.path.isabs(entry)
        and (entry.startswith(libraries) or not inside(os.path.realpath(entry), folder))
    ]
