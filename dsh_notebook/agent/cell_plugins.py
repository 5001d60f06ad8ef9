"""Plugins that are defined in a cell. They are active in this kernel, and in its sessions."""

import re
from collections.abc import Sequence
from pathlib import Path

from dsh_notebook.errors import BadInput
from dsh_notebook.harness.config import CELL_ROWS, load_config
from dsh_notebook.harness.plugins import PluginError, Row
from dsh_notebook.harness.runtime import activate, hold
from dsh_notebook.plan.checks import available_checks
from dsh_notebook.state.store import digest_of
from dsh_notebook.storage import home, save

_versions: dict[str, list[Row]] = {}  # those that loaded, the newest last


def validate(name: str, code: str) -> None:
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
    validate(name, code)
    path = home() / "plugins" / name / f"{digest_of(code)}.py"
    save(path, code.encode())
    _switch(name, row := Row(name, str(path)))
    versions = _versions.setdefault(name, [])
    if versions[-1:] != [row]:
        versions.append(row)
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
    """Start a version, or stop the plugin. Nothing changes if the plugins would not load."""
    rows = CELL_ROWS | {name: row} if row else {n: r for n, r in CELL_ROWS.items() if n != name}
    try:
        with hold(config := load_config(cell_rows=rows)) as runtime:
            available_checks(runtime.plugins)
            activate(config)
    except PluginError as error:
        stays = "The version before it is still running." if name in CELL_ROWS else ""
        raise PluginError(f"{error.args[0]} Nothing changed. {stays}".rstrip()) from error
    if row:
        CELL_ROWS[name] = row
    else:
        CELL_ROWS.pop(name, None)
