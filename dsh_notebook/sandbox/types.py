"""What code is run with, and what comes back."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Language = str  # a key of languages.LANGUAGES
Access = Literal["read", "read-shell", "write", "full"]
ACCESS_LEVELS: tuple[Access, ...] = ("read", "read-shell", "write", "full")


class Interpreters(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """The `interpreters` settings. An empty path means the default."""

    python_path: str = ""
    node_path: str = ""
    timeout_ms: Annotated[int, Meta(gt=0)] = 30_000


class Policy(Struct, frozen=True):
    """What confined code may reach, besides system files and the interpreters' environments."""

    scratch: str  # an existing, writable folder that holds its TMPDIR and HOME
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    listed: tuple[str, ...] = ()  # folders of which only the names can be read
    network: bool = False
    enforced: bool = True  # False after `--unconfined`: only the environment is scrubbed
    folder: str = ""  # the real working folder: closed, wherever it lies, unless listed above
    secrets: tuple[str, ...] = ()  # environment variables that no launcher may keep


class Result(Struct, frozen=True):
    """How one interpreter process ended."""

    ok: bool
    exit_code: int  # -1 if it could not start
    stdout: str
    stderr: str
    duration_ms: int
    timed_out: bool
    cancelled: bool

    def __str__(self) -> str:
        lines = [f"Exit code: {self.exit_code} ({self.duration_ms}ms)"]
        if self.timed_out:
            lines.append("The time limit was reached.")
        if self.cancelled:
            lines.append("Cancelled.")
        for name, text in (("stdout", self.stdout), ("stderr", self.stderr)):
            if text:
                lines.append(f"{name}:\n{text.rstrip()}")
        return "\n".join(lines)
