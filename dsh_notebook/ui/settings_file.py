"""The user's settings.yaml: which keys the form shows, and changing them safely."""

import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import yaml
from msgspec.structs import replace

from dsh_notebook.errors import BadInput, DshError, plain_errors
from dsh_notebook.harness import yaml_files
from dsh_notebook.harness.config import Config, settings_path
from dsh_notebook.harness.runtime import Runtime
from dsh_notebook.harness.settings import Delegation, RunnerSettings
from dsh_notebook.i18n import msg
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

# The keys on each page of the form, with their labels.
_MODEL_KEYS = {
    "defaultModel": msg("Default model"),
    "secondModel": msg("Model for second solutions"),
    "defaultWindow": msg("Default window (tokens)"),
    "ollamaUrl": msg("Ollama's address"),
}
_INTERPRETER_KEYS = {
    **{row.setting: row.title for row in LANGUAGES.values() if row.setting},
    "timeoutMs": msg("Time limit (ms)"),
}
_RUNNER_KEYS = {
    "concurrency": msg("Steps at once (0: automatic)"),
    "stepTimeoutMs": msg("Time for an attempt (ms)"),
    "commandTimeoutMs": msg("Time for a check (ms)"),
    "maxRounds": msg("Requests in an attempt"),
    "retryModel": msg("Model for retries"),
    "splitModel": msg("Model for splits"),
    "auditModel": msg("Model for reviews"),
    "pauseOnBattery": msg("Pause on battery"),
    "insertCells": msg("Write result cells"),
    "language": msg("Language"),
}
_DELEGATE_KEYS = {
    "model": msg("Executor's model"),
    "backend": msg("Executor's start"),
    "maxTokens": msg("Token budget (0: inherited)"),
    "maxDepth": msg("Delegation (0: off)"),
    "allowedTools": msg("Allowed tools"),
    "deniedTools": msg("Denied tools"),
    "persona": msg("Executor's persona"),
    "plannerGuidance": msg("Guidance for the planner"),
}


class Page(NamedTuple):
    title: str
    section: str
    labels: Mapping[str, str]
    lists_models: bool = False


PAGES = (
    Page(msg("Models"), RUNNER, _MODEL_KEYS, lists_models=True),
    Page(msg("Interpreters"), "interpreters", _INTERPRETER_KEYS),
    Page(msg("Runner"), RUNNER, _RUNNER_KEYS),
    Page(msg("Planner and executor"), "delegate", _DELEGATE_KEYS),
)


def effective_values(config: Config, section: str) -> dict[str, Any]:
    return dict(msgspec.to_builtins(config.section(section, SECTIONS[section])))


def format_value(value: object) -> str:
    """A value as one would type it into the form."""
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)


def summary(config: Config) -> str:
    lines = [f"The settings are in {settings_path()}.", *config.warnings]
    for page in PAGES:
        values = effective_values(config, page.section)
        lines += ["", f"{page.title} (under `{page.section}:`)"]
        if page.lists_models:
            lines.append(f"  models: {', '.join(config.runner.models)}")
        lines += [f"  {key}: {format_value(values[key])}" for key in page.labels]
    return "\n".join(lines)


class SettingsFile:
    """The file as it was read, with changes that are not saved yet."""

    def __init__(self, config: Config) -> None:
        self.path = settings_path()
        self._read = self._content()
        root = yaml_files.parse(self.path, self._read, "the settings")
        self._values: dict[str, Any] = root.value if root.value and root.entries() else {}
        self._value_hashes = self._as_yaml().count(b"#")  # any other `#` starts a comment
        models, own = config.runner.models, self.get(MODELS) or {}
        self._patched = {name: entry for name, entry in models.items() if name not in own}

    def get(self, key: Key) -> Any:
        value: Any = self._values
        for name in key:
            value = value.get(name) if isinstance(value, dict) else None
        return value

    def set(self, key: Key, value: object) -> None:
        """None takes the key out, so that its default holds."""
        parent = self._values
        for name in key[:-1]:
            if not isinstance(parent.get(name), dict):
                parent[name] = {}
            parent = parent[name]
        if value is None:
            parent.pop(key[-1], None)
        else:
            parent[key[-1]] = value

    def preview(self, config: Config) -> Config:
        """The configuration with the form's models, checked as loading would check it."""
        try:
            sections = yaml_files.parse(self.path, self._as_yaml(), "the settings").entries()
            checked = {
                name: sections[name].checked(SECTIONS[name]) for name in sections.keys() & SECTIONS
            }
        except BadInput as error:  # its line numbers are those of a file that was never saved
            raise BadInput(re.sub(r"^.*?, line \d+: ", "", str(error))) from error
        runner = msgspec.convert(checked.get(RUNNER, {}), RunnerSettings)
        return replace(config, runner=replace(runner, models=self._patched | runner.models))

    @plain_errors()
    def save(self, runtime: Runtime) -> None:
        config = self.preview(runtime.config)
        runner = config.runner
        parts = (runner.default_model, runner.retry_model, runner.split_model, runner.audit_model)
        for name in {*runner.models, *parts, runner.second_model} - {""}:
            with suppress(ModelUnavailable):  # it may be started or downloaded later
                Runtime(config, runtime.plugins).find_model(name)
        if self._content() != self._read:
            raise DshError(
                msg(
                    "{path} was changed meanwhile, so nothing was saved. Run the cell again.",
                    path=self.path,
                )
            )
        if self._read.count(b"#") > self._value_hashes:  # YAML is written without its comments
            shutil.copy(self.path, self.path.with_suffix(".commented.yaml"))
        save(self.path, self._as_yaml())
        self._read = self._as_yaml()
        self._value_hashes = self._read.count(b"#")

    def _content(self) -> bytes:
        return yaml_files.read(self.path) if self.path.exists() else b""

    def _as_yaml(self) -> bytes:
        return yaml.safe_dump(self._values, allow_unicode=True, sort_keys=False).encode()
