"""The commands for configuration, plugins, sessions and recordings. Their imports are lazy."""

import os
from pathlib import Path

from dsh_notebook.errors import BadInput, plain_errors
from dsh_notebook.storage import home, save
from dsh_notebook.ui.commands import Options
from dsh_notebook.ui.text import counted

SESSIONS_USAGE = "[show [ID] | export ID FILE | fork ID NAME [TURN]]"
PLUGINS_USAGE = "[run|stop|rollback NAME]"


def config(args: Options) -> str:
    from dsh_notebook.harness.config import load_config
    from dsh_notebook.harness.dump import dump

    return dump(load_config(args.patch))


def patch(args: Options) -> str:
    """A kernel keeps its patches in the environment, where the commands that it starts see them."""
    from dsh_notebook.harness.config import named_patches

    if args.name:
        return _add_patch(None if args.name == "off" else Path(args.name).expanduser().absolute())
    return "\n".join(named_patches()) or "No patch is applied in this notebook."


def patch_text(text: str, cell_id: str) -> str:
    """Apply a `%%dsh patch` cell, replacing the patch that the cell held before."""
    from dsh_notebook.state.store import digest_of

    place = home() / "patches" / digest_of(cell_id or text)
    path = place / f"{digest_of(text)}.yml"
    save(path, text.encode())
    return _add_patch(path, replaces=place)


def _add_patch(path: Path | None, replaces: Path | None = None) -> str:
    from dsh_notebook.harness.config import PATCHES, named_patches

    kept = [n for n in named_patches() if n != str(path) and Path(n).parent != replaces]
    names = [*kept, str(path)] if path else []
    return "\n".join(
        [f"Patches in force: {len(names)}.", *_set_if_valid(PATCHES, os.pathsep.join(names))]
    )


def profile(args: Options) -> str:
    from dsh_notebook.harness.config import PROFILE

    warnings = _set_if_valid(PROFILE, "" if args.name == "off" else args.name) if args.name else ()
    return "\n".join([f"Profile: {os.environ.get(PROFILE) or 'none'}.", *warnings])


def _set_if_valid(variable: str, value: str) -> tuple[str, ...]:
    """Set an environment variable if the configuration then loads, and return its warnings."""
    from dsh_notebook.harness.runtime import load_runtime
    from dsh_notebook.plan.checks import available_checks

    before = os.environ.get(variable, "")
    os.environ[variable] = value
    try:
        available_checks((loaded := load_runtime()).plugins)
    except BaseException:
        os.environ[variable] = before
        raise
    return loaded.config.warnings


def plugins(args: Options) -> str:
    from dsh_notebook.agent import cell_plugins

    match args.words:
        case []:
            return cell_plugins.listing(args.patch)
        case ["run" | "stop" | "rollback" as action, name]:
            return str(getattr(cell_plugins, action)(name))
    raise BadInput(f"Use: plugins {PLUGINS_USAGE}")


@plain_errors()
def sessions(args: Options) -> str:
    from dsh_notebook.agent import sessions as logs
    from dsh_notebook.harness.log import read_events
    from dsh_notebook.harness.transcripts import transcript

    folder = Path.cwd().resolve()
    match args.words:
        case [] | ["list"]:
            return logs.listing(folder)
        case ["show", *name] if len(name) < 2:
            return transcript(read_events(logs.find_log(folder, "".join(name))))
        case ["export", name, file]:
            log, target = logs.find_log(folder, name), Path(file).expanduser()
            if target.exists():
                raise BadInput(f"{target} exists. Remove it, or choose another name.")
            whole = target.suffix == ".jsonl"
            save(
                target, log.read_bytes() if whole else f"{transcript(read_events(log))}\n".encode()
            )
            return f"Wrote {target}."
        case ["fork", name, new, *turn] if len(turn) < 2 and all(map(str.isdecimal, turn)):
            target = logs.conversation_log(folder, new)
            logs.fork(logs.find_log(folder, name), target, int(turn[0]) if turn else None)
            return f"Go on with it by: %%agent --session {new}"
    raise BadInput(f"Use: sessions {SESSIONS_USAGE}")


@plain_errors()
def record(args: Options) -> str:
    from dsh_notebook.agent.sessions import logs_of
    from dsh_notebook.harness import recording
    from dsh_notebook.models.replay import DEFAULT_FILE

    file, *names = args.words or [DEFAULT_FILE]
    if not f".{os.path.basename(file)}".endswith(f".{DEFAULT_FILE}"):
        raise BadInput(
            f"Give the file first, with a name such as lesson.{DEFAULT_FILE}. "
            "That ending keeps it out of what a step sees."
        )
    logs = [log for name in names or [""] for log in logs_of(Path.cwd().resolve(), name)]
    count = recording.record(logs, Path(file).expanduser())
    return f"Recorded {counted(count, 'answer')} in {file}. `%dsh replay {file}` plays them."


def replay(args: Options) -> str:
    from dsh_notebook.models.replay import DEFAULT_FILE, SELECTED, load

    if args.name == "off":
        os.environ.pop(SELECTED, None)
        return "Replies come from a live model."
    path = os.path.abspath(os.path.expanduser(args.name or DEFAULT_FILE))
    models = ", ".join(load(path).models)
    os.environ[SELECTED] = path
    return f"Replies are recorded ones, from {models}. Tools and checks run for real."
