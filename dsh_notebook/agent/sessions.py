"""Finding, listing and forking the session logs of a folder."""

import re
import time
from collections.abc import Sequence
from pathlib import Path

from dsh_notebook.errors import BadInput
from dsh_notebook.harness.log import Event, SessionLog, read_events
from dsh_notebook.state.catalog import find_journal
from dsh_notebook.state.store import digest_of
from dsh_notebook.storage import home
from dsh_notebook.text import one_line, short_list

MOST_LISTED = 30


def conversations(folder: Path) -> Path:
    """In the user's home, so that no conversation travels with a folder or arrives with one."""
    return home() / "sessions" / digest_of(str(folder))


def conversation_log(folder: Path, name: str) -> Path:
    if not re.fullmatch(r"[\w-]{1,60}", name):
        raise BadInput(f"`{name}` cannot name a conversation. Use letters, digits, - and _.")
    return conversations(folder) / f"{name}.jsonl"


def with_executors(log: Path) -> list[Path]:
    return [path for path in (log, *log.parent.glob(f"{log.stem}.*.jsonl")) if path.exists()]


def _newest_first(paths: list[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: -path.stat().st_mtime_ns)


def all_logs(folder: Path) -> list[Path]:
    steps = folder.glob(".plan-*/sessions/*/*.jsonl")
    return _newest_first([*conversations(folder).glob("*.jsonl"), *steps])


def find_log(folder: Path, name: str) -> Path:
    """The session with this id. `draft` is the planner's latest, and no name the latest of all."""
    logs = all_logs(folder)
    found = [path for path in logs if name in ("", path.stem)]
    if not found and name == "draft":
        found = _newest_first([*home().glob("sessions/drafts/*.jsonl")])
    if not found:
        known = (
            f"There is: {short_list([path.stem for path in logs])}."
            if logs
            else "No session has run here."
        )
        raise BadInput(f"There is no session {name}. {known}" if name else known)
    return found[0]


def logs_of(folder: Path, name: str) -> list[Path]:
    """The logs of a plan or a conversation; with no name, of the one that ran last."""
    try:
        log = find_log(folder, name)
    except BadInput:
        if not (name and any(folder.glob(".plan-*"))):
            raise
        return [*find_journal(folder, name).root.glob("sessions/*/*.jsonl")]
    if name:
        return with_executors(log)
    if log.parent == conversations(folder):
        return with_executors(log.with_stem(log.stem.partition(".")[0]))
    return [*log.parents[1].glob("*/*.jsonl")]


def listing(folder: Path) -> str:
    logs, lines = all_logs(folder), []
    for path in logs[:MOST_LISTED]:
        events = read_events(path)
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(path.stat().st_mtime))
        if path.parent == conversations(folder):
            messages = (e.data["message"]["content"] for e in events if e.type == "user/message")
            about = one_line(next(messages, ""), 60)
        else:
            about = f"{path.parents[2].name.removeprefix('.plan-')}, step {path.parent.name}"
        turns = sum(event.type == "turn/start" for event in events)
        lines.append(
            f"{path.stem:<28}  {when}  {turns:>3} turn{'s' if turns != 1 else ' '}  {about}"
        )
    if len(logs) > MOST_LISTED:
        lines.append(f"And {len(logs) - MOST_LISTED:,} older ones.")
    return "\n".join(lines) or "No session has run in this folder."


def completed(events: Sequence[Event], turns: int | None = None) -> Sequence[Event]:
    """The events of the first `turns` turns, or of all that have ended."""
    starts = [event.seq for event in events if event.type == "turn/start"]
    ended = sum(event.type == "turn/end" for event in events)
    if turns is not None and not 1 <= turns <= ended:
        raise BadInput(f"Turn {turns} has not ended: the session has {ended} complete turns.")
    kept = turns or ended
    return events[: starts[kept]] if kept < len(starts) else events


def fork(source: Path, target: Path, turns: int | None = None) -> None:
    if target.exists():
        raise BadInput(f"There is a conversation `{target.stem}` already. Choose another name.")
    seed = completed(read_events(source), turns)
    SessionLog(target, seed=seed, parent_session=source.stem, agent_preset="chat")
