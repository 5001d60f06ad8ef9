"""Plugins that are defined in a cell. They are active in this kernel, and in its sessions."""

import re
from collections.abc import Sequence
from pathlib import Path

from dsh_notebook.errors import BadInput
from dsh_notebook.harness.config import CELL_ROWS, load_config
from dsh_notebook.harness.plugins import WAY_OUT, PluginError, Row
from dsh_notebook.plans.files.plugins import use_plugins
from dsh_notebook.plans.record.store import digest_of
from dsh_notebook.storage import home, save

_versions: dict[str, list[Row]] = {}  # those that loaded, the newest last


def vet(name: str, code: str) -> None:
    """Refuse what cannot be a plugin, running none of it."""
    if not re.fullmatch(r"[\w-]{1,60}", name):
        raise BadInput("Name the plugin with letters, digits, - and _: %%dsh plugin NAME")
    if name not in CELL_ROWS and name in load_config().sources:
        raise BadInput(f"`{name}` is a row of your configuration. Choose another name.")
    try:
        compile(code, name, "exec")
    except (SyntaxError, ValueError) as error:
        raise BadInput(f"The plugin is not valid Python, so nothing changed: {error}.") from error


def define(name: str, code: str) -> str:
    """Save a version and run it, in place of the one that is running."""
    vet(name, code)
    path = home() / "plugins" / name / f"{digest_of(code)}.py"
    save(path, code.encode())
    _switch(name, row := Row(name, str(path)))
    versions = _versions.setdefault(name, [])
    versions += [row] * (versions[-1:] != [row])
    return _state(name)


def run(name: str) -> str:
    _switch(name, _defined(name)[-1])
    return _state(name)


def stop(name: str) -> str:
    _defined(name)
    _switch(name, None)
    return _state(name)


def rollback(name: str) -> str:
    if len(versions := _defined(name)) < 2:
        raise BadInput(f"`{name}` has no earlier version. `%dsh plugins stop {name}` stops it.")
    _switch(name, versions[-2])
    versions.pop()
    return _state(name)


def listing(patches: Sequence[Path] = ()) -> str:
    config = load_config(patches)
    lines = [
        f"{row.id:<14}{'disabled' if row.disabled else 'on':<10}{config.sources[row.id][-1]}"
        for row in config.rows
        if row.id not in _versions
    ]
    return "\n".join([*lines, *map(_state, _versions), *config.warnings])


def _defined(name: str) -> list[Row]:
    if name not in _versions:
        raise BadInput(f"No cell has defined `{name}`. Other plugins are switched by a patch.")
    return _versions[name]


def _state(name: str) -> str:
    state = "running" if name in CELL_ROWS else "stopped"
    return f"The plugin `{name}` is {state}, at version {len(_versions[name])}."


def _switch(name: str, row: Row | None) -> None:
    before = dict(CELL_ROWS)
    try:
        if row:
            CELL_ROWS[name] = row
        else:
            CELL_ROWS.pop(name, None)
        use_plugins(load_config())
    except BaseException as error:
        CELL_ROWS.clear()
        CELL_ROWS.update(before)
        if not isinstance(error, PluginError):
            raise
        stays = "The version before it is still running." if name in before else ""
        cause = str(error).removesuffix(WAY_OUT)
        raise PluginError(f"{cause}Nothing changed. {stays}".rstrip()) from error
