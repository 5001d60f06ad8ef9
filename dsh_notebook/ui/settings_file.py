"""The user's settings.yaml: which keys the form shows, and changing them safely."""

import re
import shutil
from contextlib import suppress
from typing import Any

import msgspec
import yaml
from msgspec.structs import replace

from dsh_notebook.errors import BadInput, DshError, plain_errors
from dsh_notebook.harness import yaml_files
from dsh_notebook.harness.config import Config, load_config, settings_path
from dsh_notebook.harness.runtime import Runtime, load_runtime
from dsh_notebook.harness.settings import Delegation, RunnerSettings
from dsh_notebook.models.types import ModelUnavailable
from dsh_notebook.sandbox.languages import LANGUAGES
from dsh_notebook.sandbox.types import Interpreters
from dsh_notebook.storage import save

Key = tuple[str, ...]

RUNNER = "plan-runner"
MODELS = (RUNNER, "models")
SECTIONS: dict[str, Any] = {
    RUNNER: RunnerSettings,
    "interpreters": Interpreters,
    "delegate": Delegation,
}
# Each page of the form: its section, and a label for each key.
PAGES = {
    "Models": (
        RUNNER,
        {
            "defaultModel": "Default model",
            "defaultWindow": "Default window (tokens)",
            "ollamaUrl": "Ollama's address",
        },
    ),
    "Interpreters": (
        "interpreters",
        {row.setting: row.title for row in LANGUAGES.values() if row.setting}
        | {"timeoutMs": "Time limit (ms)"},
    ),
    "Runner": (
        RUNNER,
        {
            "concurrency": "Steps at once (0: automatic)",
            "stepTimeoutMs": "Time for an attempt (ms)",
            "commandTimeoutMs": "Time for a check (ms)",
            "maxRounds": "Requests in an attempt",
            "retryModel": "Model for retries",
            "splitModel": "Model for splits",
            "auditModel": "Model for reviews",
            "pauseOnBattery": "Pause on battery",
            "insertCells": "Write result cells",
            "language": "Language",
        },
    ),
    "Planner and executor": (
        "delegate",
        {
            "model": "Executor's model",
            "backend": "Executor's start",
            "maxTokens": "Token budget (0: inherited)",
            "maxDepth": "Delegation (0: off)",
            "allowedTools": "Allowed tools",
            "deniedTools": "Denied tools",
            "persona": "Executor's persona",
            "plannerGuidance": "Guidance for the planner",
        },
    ),
}


def in_force(config: Config, section: str) -> dict[str, Any]:
    return dict(msgspec.to_builtins(config.section(section, SECTIONS[section])))


def spelled(value: object) -> str:
    """A value as one would type it into the form."""
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)


def summary() -> str:
    config = load_config()
    lines = [f"The settings are in {settings_path()}.", *config.warnings]
    for title, (section, keys) in PAGES.items():
        values = in_force(config, section)
        lines += ["", f"{title} (under `{section}:`)"]
        lines += [f"  models: {', '.join(config.runner.models)}"] * (title == "Models")
        lines += [f"  {key}: {spelled(values[key])}" for key in keys]
    return "\n".join(lines)


class SettingsFile:
    """The file as it was read, with changes that are not saved yet."""

    def __init__(self) -> None:
        self.path = settings_path()
        self._read = self._content()
        spot = yaml_files.parse(self.path, self._read, "the settings")
        self._values: dict[str, Any] = spot.value if spot.value and spot.entries() else {}
        self._marks_in_values = self._dumped().count(b"#")
        models, own = load_config().runner.models, self.get(MODELS) or {}
        self._patched = {name: entry for name, entry in models.items() if name not in own}

    def get(self, key: Key) -> Any:
        value: Any = self._values
        for name in key:
            value = value.get(name) if isinstance(value, dict) else None
        return value

    def set(self, key: Key, value: object) -> None:
        """None takes the key out, so that its default holds."""
        holder = self._values
        for name in key[:-1]:
            if not isinstance(holder.get(name), dict):
                holder[name] = {}
            holder = holder[name]
        if value is None:
            holder.pop(key[-1], None)
        else:
            holder[key[-1]] = value

    def preview(self) -> Config:
        """The configuration with the form's models, checked as loading would check it."""
        try:
            spots = yaml_files.parse(self.path, self._dumped(), "the settings").entries()
            checked = {
                name: spots[name].checked(SECTIONS[name]) for name in spots.keys() & SECTIONS
            }
        except BadInput as error:  # its line numbers are those of a file that was never saved
            raise BadInput(re.sub(r"^.*?, line \d+: ", "", str(error))) from error
        runner = msgspec.convert(checked.get(RUNNER, {}), RunnerSettings)
        return replace(load_config(), runner=replace(runner, models=self._patched | runner.models))

    @plain_errors()
    def save(self) -> None:
        config = self.preview()
        runner, plugins = config.runner, load_runtime().plugins
        parts = (runner.default_model, runner.retry_model, runner.split_model, runner.audit_model)
        for name in {*runner.models, *parts} - {""}:
            with suppress(ModelUnavailable):  # it may be started or downloaded later
                Runtime(config, plugins).find_model(name)
        if self._content() != self._read:
            raise DshError(
                f"{self.path} was changed meanwhile, so nothing was saved. Run the cell again."
            )
        if self._read.count(b"#") > self._marks_in_values:  # YAML is written without its comments
            shutil.copy(self.path, self.path.with_suffix(".commented.yaml"))
        save(self.path, self._dumped())
        self._read = self._dumped()
        self._marks_in_values = self._read.count(b"#")

    def _content(self) -> bytes:
        return yaml_files.read(self.path) if self.path.exists() else b""

    def _dumped(self) -> bytes:
        return yaml.safe_dump(self._values, allow_unicode=True, sort_keys=False).encode()
