"""What a step used besides its inputs: the user's own modules, plugins and skills.

Each has a key, `KIND NAME`, and is recorded with a digest. Installed packages are not among them.
"""

from collections.abc import Mapping
from pathlib import Path

from dsh_notebook.harness.config import Config
from dsh_notebook.harness.modules import plugin_digest, text_digest
from dsh_notebook.sandbox.imports import find_module_file
from dsh_notebook.state.store import bytes_digest
from dsh_notebook.text import short_list


class Dependencies:
    """How they are now. Each is looked at once, so make a new one to see a later change."""

    def __init__(self, config: Config, folder: Path) -> None:
        self._config = config
        self._folder = folder
        self._digests: dict[str, str] = {}

    def digest(self, key: str) -> str:
        """Empty for one that is gone."""
        if key not in self._digests:
            self._digests[key] = self._look_up(*key.split(" ", 1))
        return self._digests[key]

    def _look_up(self, kind: str, name: str) -> str:
        if kind == "plugin":
            rows = (row for row in self._config.rows if row.id == name and not row.disabled)
            return next((plugin_digest(row.name, row.config) for row in rows), "")
        if kind == "skill":
            return text_digest([Path(name)]) if Path(name).is_file() else ""
        path = find_module_file(name, self._config.interpreters, str(self._folder))
        return (path and bytes_digest(Path(path))) or ""

    def changes(self, used: Mapping[str, str]) -> str:
        changes = [
            "the {} `{}` ".format(*key.split(" ", 1)) + ("changed" if now else "is gone")
            for key, digest in used.items()
            if (now := self.digest(key)) != digest
        ]
        return short_list(changes, 3)
