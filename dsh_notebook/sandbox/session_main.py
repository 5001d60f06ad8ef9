"""The inside of a session process, from its start to the call of its entry."""

import contextlib
import importlib
import os
import pkgutil
import socket
import sys

from dsh_notebook.sandbox.channel import Channel


def main() -> None:
    if sys.platform == "win32":
        print(os.getpid())
        connection = socket.fromshare(sys.stdin.buffer.read())
        print()
        os.dup2(2, 1)
    else:
        from dsh_notebook.sandbox.launcher.server import launch

        # Not the whole tree: a model server that a session starts is shared, and must outlive it.
        for unused in launch(_preload, whole_tree=False):
            unused.close()
        connection = socket.socket(fileno=os.dup(0))
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
    channel = Channel(connection)
    channel.send(os.getpid())
    start = channel.receive()
    os.environ.update(start["env"])
    os.chdir(start["cwd"])
    pkgutil.resolve_name(start["entry"])(channel)


def _preload(modules: list[str]) -> None:
    for name in modules:
        with contextlib.suppress(Exception):  # the session meets the same error, and reports it
            importlib.import_module(name)
