"""A plan's folder of state: the append-only journal, its snapshot, and the lock."""

import os
import shutil
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dsh_notebook.errors import DshError
from dsh_notebook.filenames import from_os, locate, to_os
from dsh_notebook.state.records import Digest, Entry, State, step_of
from dsh_notebook.state.store import Store, file_digest
from dsh_notebook.storage import make_private_folder, save

VERSION = 1
MOST_FAILURES_SHOWN = 50
SHOWN_SESSIONS = 8
_decode = msgspec.json.Decoder(Entry).decode
_encoder = msgspec.json.Encoder(enc_hook=str)  # a translatable message is stored in English


class Journal:
    def __init__(
        self, folder: Path, slug: str, root: Path | None = None, backups: str = ""
    ) -> None:
        self.folder = folder
        self.slug = slug
        self.root = root or locate(folder, f".plan-{slug}")
        self.code_folder = f"PLAN-{slug}.code"  # a name in `folder`
        self.path = self.root / "journal.jsonl"
        self.store = Store(folder / backups if backups else self.root / "backups")
        self._held = False
        self._others: list[State] | None = None
        self._reset()

    def _reset(self, first_line: bytes = b"") -> None:
        self.state = State()
        self._first_line = first_line
        self._unwritten = b""
        self.size = 0  # of the whole lines that `state` holds

    def locate(self, name: str) -> Path:
        """Where a file of the plan's folder is."""
        return locate(self.folder, name)

    def digest_in_folder(self, name: str) -> Digest:
        return file_digest(self.locate(name))

    def session_logs(self, step: str) -> tuple[Path, ...]:
        """The latest of a step's."""
        logs = (self.root / "sessions" / to_os(step)).glob("*.jsonl")
        return tuple(sorted(logs)[-SHOWN_SESSIONS:])

    def name(self) -> str:
        """The name of the plan that owns this state, if any."""
        try:
            with self.path.open("rb") as file:
                return _decode(file.readline()).name
        except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
            return ""

    def refresh(self) -> State:
        """Take in what any process has appended. A torn last line is left out."""
        self._others = None
        if not self.path.exists():
            self._reset()
            return self.state
        with self.path.open("rb") as file:
            is_overtaken = self._unwritten and self.path.stat().st_size > self.size
            if (first_line := file.readline()) != self._first_line or is_overtaken:
                self._reset(first_line)
            file.seek(self.size)
            for line in file:
                if line.endswith(b"\n"):
                    self.state.apply(self._read(line))
                    self.size += len(line)
        return self.state

    def others(self) -> list[State]:
        """The states of the folder's other plans, read at most once for each `refresh`."""
        if self._others is None:
            self._others = []
            for other in journals_in(self.folder):
                if other.slug != self.slug:
                    with suppress(DshError, OSError):  # that plan's own commands report it
                        self._others.append(other.refresh())
        return self._others

    def salvage(self) -> State:
        """The state as far as a damaged journal still tells it."""
        state = State()
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            with suppress(DshError):
                state.apply(self._read(line))
        return state

    def entries(self) -> Iterator[Entry]:
        if self.path.exists():
            with self.path.open("rb") as file:
                yield from (self._read(line) for line in file if line.endswith(b"\n"))

    def _read(self, line: bytes) -> Entry:
        try:
            entry = _decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise DshError(
                f"{self.path} is damaged ({error}). `forget` starts this plan afresh, "
                "and keeps your files and the backups."
            ) from error
        if entry.version > VERSION:
            raise DshError(f"{self.root} was written by a newer dsh-notebook. Upgrade to use it.")
        return entry

    def append(self, entry: Entry) -> None:
        """Call it under the lock."""
        entry = replace(entry, time=time.time_ns() // 1_000_000)
        if not self.size:  # backups from before a `forget` may be anyone's
            entry = replace(entry, version=VERSION, originals=tuple(set(self.store.backups())))
        line = self._unwritten + _encoder.encode(entry) + b"\n"
        if self.size and not self.path.exists():
            raise DshError(f"{self.root} was moved or removed. Open the plan where its folder is.")
        with self.path.open("ab") as file:
            if file.tell() > self.size:
                file.truncate(self.size)
            file.write(line)
            # Or a power failure could leave a file edited in place, and no record of that.
            if any(move.old for move in entry.moves):
                file.flush()
                os.fsync(file.fileno())
        self._first_line = self._first_line if self.size else line
        self.size, self._unwritten = self.size + len(line), b""
        self.state.apply(entry)
        if entry.status or entry.event == "plan":
            self._save_snapshot()

    def apply_in_memory(self, entry: Entry) -> None:
        """For an entry that cannot be written now. It is written with the next one."""
        entry = replace(entry, time=time.time_ns() // 1_000_000)
        self._unwritten += _encoder.encode(entry) + b"\n"
        self.state.apply(entry)

    def compact(self) -> None:
        """Replace the entries by the state that they add up to. Call it under the lock."""
        state, stored = self.state, set(os.listdir(self.store.root))
        entries = [
            Entry(
                event="plan",
                version=VERSION,
                name=state.name,
                source=state.source,
                params=state.params,
            ),
            Entry(
                event="compacted",
                status=state.status,
                records={**state.records},
                commits={**state.commits},
                owners={**state.owners},
                failures={**state.failures},
                disagreements={**state.disagreements},
                scripts={**state.scripts},
                lock=state.lock,
                originals=tuple(state.originals & stored),
                results=tuple(state.results & stored),
                runs=state.runs,
            ),
            *(Entry(event="lesson", text=lesson.text, lesson=lesson) for lesson in state.lessons),
        ]
        now = time.time_ns() // 1_000_000
        lines = _encoder.encode_lines(replace(each, time=now) for each in entries)
        save(self.path, lines, durable=True)
        self.refresh()

    def _save_snapshot(self) -> None:
        """`state.json` is for people, and for `list`, which reads no journal."""
        state, steps = self.state, defaultdict[str, dict[str, object]](dict)
        for step, count in Counter(step_of(key) for key in state.records if "/" in key).items():
            steps[step]["verified items"] = count
        for key, record in state.records.items():
            if "/" not in key:
                steps[key].update(committed=key in state.commits, outputs=list(record.outputs))
        for key, failure in islice(state.failures.items(), MOST_FAILURES_SHOWN):
            steps[key] = {"attempts": failure.attempts, "failure": failure.cause}
        snapshot = {
            "version": VERSION,
            "name": state.name,
            "slug": self.slug,
            "status": state.status.status,
            "reason": state.status.reason,
            "steps": steps,
            "lessons": [lesson.text for lesson in state.lessons],
        }
        content = msgspec.json.format(_encoder.encode(snapshot), indent=1)
        save(self.root / "state.json", content + b"\n")

    @contextmanager
    def locked(self, wait_s: float = 0.5) -> Iterator[None]:
        import filelock  # which is slow to import, and `status` seldom needs

        make_private_folder(self.root)
        lock = filelock.FileLock(self.root / "lock", thread_local=False)
        try:
            lock.acquire(timeout=wait_s, poll_interval=0.01)
        except filelock.Timeout:
            raise Busy(
                "This plan is running in another kernel or terminal. "
                "You can watch it with `status`, or use `wait`, `pause` or `stop`."
            ) from None
        self._held = True
        try:
            yield
        finally:
            self._held = False
            lock.release()

    def is_locked(self) -> bool:
        """By another process."""
        if self._held or not self.path.exists():
            return False
        try:
            with self.locked(wait_s=0.03):  # long enough to outlast another's look
                return False
        except Busy:
            return True
        except OSError:  # the folder is read-only
            return False

    def request(self, command: str) -> None:
        """Leave `pause` or `stop` for whichever process runs the plan."""
        (self.root / f"{command}.request").touch()

    def take_request(self, command: str) -> bool:
        try:
            os.unlink(self.root / f"{command}.request")
        except FileNotFoundError:
            return False
        return True

    def erase(self) -> None:
        """Remove the state, but neither the backups nor the items' results."""
        for name in (self.path.name, "state.json"):
            (self.root / name).unlink(missing_ok=True)
        shutil.rmtree(self.root / "sessions", ignore_errors=True)
        self._reset()


def journals_in(folder: Path) -> list[Journal]:
    paths = sorted(folder.glob(".plan-*/journal.jsonl"))
    return [Journal(folder, from_os(path.parent.name).removeprefix(".plan-")) for path in paths]


class Busy(DshError):
    """Another process holds the plan's lock."""
