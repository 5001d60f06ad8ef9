"""Configuration: plugin rows composed from layers of patches, then the user's settings."""

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec import UNSET, Struct, UnsetType

from dsh_notebook.errors import BadInput
from dsh_notebook.harness.plugins import Row
from dsh_notebook.harness.settings import RunnerSettings
from dsh_notebook.sandbox.types import Interpreters
from dsh_notebook.storage import home

if TYPE_CHECKING:
    from dsh_notebook.models.types import Model

T = TypeVar("T")

BUILT_IN = (
    Row("plan-runner", "dsh_notebook.tools.loop_guard"),
    Row("interpreters", "dsh_notebook.tools.interpreters"),
    Row("shell", "dsh_notebook.tools.shell"),
    Row("files", "dsh_notebook.tools.files"),
)
# The names that these rows have in dsh, so that its patches load as they are.
DSH_NAMES = {"dsh-plan-runner": BUILT_IN[0].name, "dsh-plugin-interpreters": BUILT_IN[1].name}


class Patch(Struct, forbid_unknown_fields=True):
    id: str = ""
    name: str = ""
    config: dict[str, Any] | UnsetType | None = UNSET
    disabled: bool | UnsetType = UNSET
    insert: list[Row] = []


class Config(Struct, frozen=True):
    rows: tuple[Row, ...]
    runner: RunnerSettings
    interpreters: Interpreters
    warnings: tuple[str, ...]

    def find_model(self, name: str = "") -> "Model":
        from dsh_notebook.models.discovery import find_model

        return find_model(
            name,
            self.runner.models,
            default=self.runner.default_model,
            default_window=self.runner.default_window,
            ollama_url=self.runner.ollama_url,
        )


def load_config(patches: Sequence[Path] = ()) -> Config:
    """Compose the built-in rows, the user's patch, each named patch, and the settings."""
    inherited = os.environ.get("DSH_NOTEBOOK_PATCH", "").split(os.pathsep)
    user_patch, settings = home() / "cordis.patch.yml", home() / "settings.yaml"
    layers = [user_patch] if user_patch.exists() else []
    layers += [Path(name) for name in inherited if name] + [Path(path) for path in patches]
    return _compose(
        tuple((path, _read(path)) for path in layers),
        (settings, _read(settings) if settings.exists() else b""),
    )


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from error


@lru_cache(maxsize=8)
def _compose(layers: tuple[tuple[Path, bytes], ...], settings: tuple[Path, bytes]) -> Config:
    rows = {row.id: row for row in BUILT_IN}
    warnings: list[str] = []
    for path, content in layers:
        patches = _parse(path, content)
        if not isinstance(patches, list):
            raise BadInput(f"{path}: a patch is a list of rows, such as `- id: plan-runner`.")
        for patch in _convert(patches, list[Patch], path):
            if problem := _apply(patch, rows):
                warnings.append(f"{path}: {problem}")
        _typed(rows, path)

    path, content = settings
    sections = _parse(path, content) if content else None
    for name, values in _convert(sections or {}, dict[str, dict[str, Any] | None], path).items():
        if name not in rows:
            raise BadInput(f"{path}: `{name}` is not a section. Use one of: {', '.join(rows)}.")
        rows[name] = msgspec.structs.replace(rows[name], config=_merge(rows[name].config, values))
    return Config(tuple(rows.values()), *_typed(rows, path), tuple(warnings))


def _apply(patch: Patch, rows: dict[str, Row]) -> str:
    """Change the rows, or say why the patch was skipped."""
    for row in patch.insert:
        rows[row.id] = msgspec.structs.replace(row, name=DSH_NAMES.get(row.name, row.name))
    if patch.insert:
        return ""
    if patch.id not in rows:
        return f"skipped `{patch.id}`, as the rows are: {', '.join(rows)}."
    row = rows[patch.id]
    if patch.name and DSH_NAMES.get(patch.name, patch.name) != row.name:
        return f"skipped `{patch.id}`, as that row is {row.name} and not {patch.name}."
    rows[row.id] = Row(
        row.id,
        row.name,
        row.config if patch.config is UNSET else patch.config or {},
        row.disabled if patch.disabled is UNSET else patch.disabled,
    )
    return ""


def _typed(rows: dict[str, Row], source: Path) -> tuple[RunnerSettings, Interpreters]:
    def section(name: str, kind: type[T]) -> T:
        given = {key: value for key, value in rows[name].config.items() if value not in (None, "")}
        return _convert(given, kind, f"{source}, in `{name}`")

    return section("plan-runner", RunnerSettings), section("interpreters", Interpreters)


def _merge(base: Any, over: Any) -> Any:
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: _merge(base.get(key), value) for key, value in over.items()}
    return base if over is None else over


def _parse(path: Path, content: bytes) -> Any:
    import yaml

    try:
        return yaml.safe_load(content)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise BadInput(f"{path}{line}: {error.problem}.") from error
    except yaml.YAMLError as error:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def _convert(value: Any, kind: type[T], where: object) -> T:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"{where}: {error}.") from error
