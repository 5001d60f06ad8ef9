"""Which sandbox works on this machine, found by trying what it must deny."""

import functools
import os
import re
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from dsh_notebook.errors import BadInput
from dsh_notebook.i18n import join, msg
from dsh_notebook.sandbox import seatbelt
from dsh_notebook.sandbox.execution import execute
from dsh_notebook.sandbox.grants import grants
from dsh_notebook.sandbox.installations import Python
from dsh_notebook.sandbox.types import Policy
from dsh_notebook.sandbox.workers import Launch

_ATTEMPTS = """
import _socket, os
def denied(name, attempt, *args):
    try:
        attempt(*args)
    except PermissionError:
        print(name)
open("own", "w").close()
denied("read", open, "../other")
denied("write", open, "../other", "w")
denied("network", lambda: _socket.socket().bind(("127.0.0.1", 0)))
denied("metadata", os.chmod, "../other", 0o600)
denied("signal", os.kill, os.getppid(), 0)
"""
_GAPS = {
    "metadata": msg("It can still change the permissions and dates of your other files."),
    "signal": msg("It can still send signals to your other processes."),
}
_probing = threading.Lock()
_trial_started = threading.Event()


class Confinement(Struct, frozen=True):
    name: str  # "landlock", "seatbelt" or "none"
    description: str
    abi: int = 1000  # the newest Landlock ABI to use

    @property
    def enforced(self) -> bool:
        return self.name != "none"

    def apply(self, launch: Launch, paths: dict[str, list[str]], *, network: bool) -> None:
        if self.name == "landlock":
            launch.landlock = {"abi": self.abi, "paths": paths, "network": network}
        elif self.name == "seatbelt":
            launch.argv = seatbelt.wrap(launch.argv, paths, network=network)
        else:
            raise OSError(f"The code was not run. {self.description}")


def probe() -> Confinement:
    """The sandbox that works on this machine. It is tested once per process."""
    with _probing:
        return _probe(os.environ.get("DSH_NOTEBOOK_SANDBOX", "").strip().lower())


def probe_in_background() -> None:
    """Start the probe, so that its processes run while a command is still importing."""

    def run() -> None:
        try:
            with suppress(BadInput, OSError):  # the command's own call reports it
                probe()
        finally:
            _trial_started.set()

    threading.Thread(target=run, name="dsh-probe").start()
    _trial_started.wait()  # competing with imports for the GIL, the thread would start it late


@functools.cache
def _probe(choice: str) -> Confinement:
    if choice == "none":
        return _none(msg("DSH_NOTEBOOK_SANDBOX is set to none"))
    if choice and not re.fullmatch(r"landlock:[1-9]\d*", choice):
        raise BadInput(
            f"DSH_NOTEBOOK_SANDBOX is {choice!r}. Unset it, or use none or landlock:<ABI number>."
        )
    name = {"linux": "landlock", "darwin": "seatbelt"}.get(sys.platform)
    if name is None:
        return _none(msg("there is none for this operating system"))
    abi = int(choice.partition(":")[2] or 1000)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "other").touch()
        Path(folder, "stage").mkdir()
        trial = functools.partial(_trial, Confinement(name, "", abi), os.path.join(folder, "stage"))
        result = execute(trial, _ATTEMPTS, timeout_s=60, on_start=_trial_started.set)
    if result.cancelled:
        raise KeyboardInterrupt
    denied = set(result.stdout.split())
    if not result.ok or not denied >= {"read", "write", "network"}:
        cause = result.stderr.strip().rpartition("\n")[2] or msg("it did not deny a test access")
        return _none(msg("{sandbox} failed: {cause}", sandbox=name.title(), cause=cause))
    enforced = msg(
        "Confined by {sandbox}: code reads only its inputs, system files and the interpreters, "
        "writes only in its own working copy, and has no network below full access.",
        sandbox=name.title(),
    )
    gaps = [text for gap, text in _GAPS.items() if gap not in denied]
    return Confinement(name, join(" ", [enforced, *gaps]), abi)


def _trial(candidate: Confinement, stage: str) -> Launch:
    # It needs only the standard library, so no process is started to ask where packages are.
    prefixes, standard = (sys.prefix, sys.base_prefix), os.path.dirname(os.__file__)
    python = Python(
        sys.version_info[:2], sys.executable, prefixes, standard, (standard,), "", "", ()
    )
    env = {k: v for k, v in os.environ.items() if k in ("LD_LIBRARY_PATH", "PYTHONHOME")}
    launch = Launch([sys.executable, "-S", "-P", "-"], stage, env, sys.executable, once=True)
    # The code is our own, and finding Jupyter's secrets takes a slow import.
    paths = grants(Policy(scratch=stage), python, (), (), hide_secrets=False)
    candidate.apply(launch, paths, network=False)
    return launch


def _none(reason: str) -> Confinement:
    description = msg(
        "No sandbox works here ({reason}). Code would run with all your rights: it could read "
        "and change your files and use the network. Running it takes --unconfined.",
        reason=reason,
    )
    return Confinement("none", description)
