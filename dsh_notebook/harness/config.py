"""Configuration: plugin rows composed from layers of patches, then the user's settings."""

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from dsh_notebook.errors import BadInput
from dsh_notebook.harness import modules, yaml_files
from dsh_notebook.harness.bundle import ALIASES, BUILT_IN, CONFIGS
from dsh_notebook.harness.plugins import Row
from dsh_notebook.harness.settings import Preset, RunnerSettings
from dsh_notebook.harness.yaml_files import YamlNode, suggestion
from dsh_notebook.sandbox.types import Interpreters
from dsh_notebook.storage import home

T = TypeVar("T")
File = tuple[Path, bytes]

PATCH_FILE = "cordis.patch.yml"
PATCHES, PROFILE = "DSH_NOTEBOOK_PATCH", "DSH_NOTEBOOK_PROFILE"
CELL_ROWS: dict[str, Row] = {}  # the plugins that this kernel's cells have started
_last_good: dict[tuple[Path, ...], "Config"] = {}


class Config(Struct, frozen=True):
    rows: tuple[Row, ...]
    runner: RunnerSettings
    interpreters: Interpreters
    warnings: tuple[str, ...]
    sources: dict[str, tuple[str, ...]] = {}  # the layers that made each row

    def section(self, row_id: str, kind: type[T]) -> T:
        """A row's config, with its defaults."""
        return _section(self.rows, row_id, kind)

    def preset(self, name: str) -> Preset:
        return self.presets().get(name.lower(), Preset())

    def presets(self) -> dict[str, Preset]:
        enabled = [row for row in self.rows if not row.disabled]
        presets = _section(enabled, "presets", dict[str, Preset])
        return {name.lower(): preset for name, preset in presets.items()}


def settings_path() -> Path:
    return _yaml_or_yml(home() / "settings.yaml")


def _yaml_or_yml(usual: Path) -> Path:
    other = usual.with_suffix(".yaml" if usual.suffix == ".yml" else ".yml")
    if not other.exists():
        return usual
    if usual.exists():
        raise BadInput(f"{usual.parent} has both {usual.name} and {other.name}. Keep one.")
    return other


def named_patches() -> list[str]:
    return [name for name in os.environ.get(PATCHES, "").split(os.pathsep) if name]


def load_config(patches: Sequence[Path] = (), cell_rows: Mapping[str, Row] = CELL_ROWS) -> Config:
    """Compose the layers. If a file has become invalid, its last valid version applies."""
    user_patch, settings = _yaml_or_yml(home() / PATCH_FILE), settings_path()
    named = [Path(name).absolute() for name in (*named_patches(), *map(str, patches))]
    layers = (*_profile(), user_patch, *named)
    try:
        config = _last_good[layers] = _compose(
            modules.installed(),
            tuple((p, yaml_files.read(p)) for p in layers if p != user_patch or p.exists()),
            (settings, yaml_files.read(settings) if settings.exists() else b""),
            frozenset(named),
        )
    except BadInput as error:
        if layers not in _last_good:
            raise
        warning = f"{error} The last good settings stay in force."
        config = replace(_last_good[layers], warnings=(warning,))
    if not cell_rows:
        return config
    rows = {row.id: row for row in config.rows} | dict(cell_rows)
    sources = config.sources | dict.fromkeys(cell_rows, ("this notebook",))
    return replace(config, rows=tuple(rows.values()), sources=sources)


def _profile() -> list[Path]:
    name = os.environ.get(PROFILE, "")
    if not name:
        return []
    known = {path.parent.name: path for path in home().glob(f"profiles/*/{PATCH_FILE}")}
    if name not in known:
        hint = suggestion(name, known) or f"Write {home() / 'profiles' / name / PATCH_FILE}."
        raise BadInput(f"There is no profile `{name}`. {hint}")
    return [known[name]]


@lru_cache(maxsize=8)
def _compose(
    installed: tuple[tuple[str, str, str], ...],
    patches: tuple[File, ...],
    settings: File,
    named: frozenset[Path],
) -> Config:
    table = _RowTable()
    for row in BUILT_IN:
        table.add(row, "built in")
    for row_id, module, package in installed:
        table.add(Row(row_id, module), f"package {package}")
    for file in patches:
        for patch in yaml_files.parse(*file, "a patch (`[]` if it is empty)").items():
            table.patch(patch)
    if settings[1] and (sections := yaml_files.parse(*settings, "the settings")).value is not None:
        for name, section in sections.entries().items():
            table.merge(name, section)
    # A patch that was named for this run or notebook overrides the user's settings.
    for row_id, (node, config) in table.patched.items():
        if node.path in named and table.rows[row_id].config != config:
            table.override(row_id, config, node)
    rows = tuple(table.rows.values())
    return Config(
        rows,
        _section(rows, "plan-runner", RunnerSettings),
        _section(rows, "interpreters", Interpreters),
        tuple(table.warnings),
        table.sources,
    )


def _section(rows: Sequence[Row], row_id: str, kind: type[T]) -> T:
    config = next((row.config for row in rows if row.id == row_id), {})
    try:
        return msgspec.convert(config, kind, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"The config of the row `{row_id}` is wrong: {error}.") from error


class _RowTable:
    def __init__(self) -> None:
        self.rows: dict[str, Row] = {}
        self.sources: dict[str, tuple[str, ...]] = {}
        self.warnings: list[str] = []
        self.patched: dict[str, tuple[YamlNode, Any]] = {}  # the last patch of each row's config

    def add(self, row: Row, source: str) -> None:
        self.rows[row.id] = row
        self.sources[row.id] = (*self.sources.get(row.id, ()), source)

    def patch(self, patch: YamlNode) -> None:
        given = patch._replace(name="a patch").entries((*Row.__struct_fields__, "insert"))
        if "insert" in given:
            for node in given["insert"].items():
                fields = node._replace(name="a row").entries(Row.__struct_fields__)
                if not {"id", "name"} <= fields.keys():
                    raise node.error("a new row needs an `id` and a `name`.")
                self._change(Row(fields["id"].checked(str), _module(fields["name"])), node, fields)
        elif "id" not in given:
            raise patch.error("a patch needs an `id`, or `insert` with new rows.")
        elif not (row := self.rows.get(row_id := given["id"].checked(str))):
            self._skip(row_id, patch)
        elif "name" in given and _module(given["name"]) != row.name:
            problem = (
                f"skipped `{row.id}`, as that row is {row.name} and not {given['name'].value}."
            )
            self.warnings.append(str(patch.error(problem)))
        else:
            self._change(row, patch, given)

    def _change(self, row: Row, node: YamlNode, given: dict[str, YamlNode]) -> None:
        if "config" in node.value:
            row = replace(row, config=_config(row, given["config"]) if "config" in given else {})
            self.patched[row.id] = node, row.config
        if "disabled" in given:
            row = replace(row, disabled=given["disabled"].checked(bool))
        if "roles" in given:
            row = replace(row, roles=tuple(given["roles"].checked(list[str])))
        self.add(row, f"{node.path}, line {node.line}")

    def merge(self, name: str, section: YamlNode) -> None:
        if row := self.rows.get(name):
            merged = _merge(row.config, _config(row, section))
            self.add(replace(row, config=merged), f"{section.path}, line {section.line}")
            return
        hint = suggestion(name, self.rows)
        for row in self.rows.values():
            if name in getattr(CONFIGS.get(row.name), "__struct_encode_fields__", ()):
                hint = hint or f"Indent it under `{row.id}:`."
        if hint or not isinstance(section.value, dict):
            hint = hint or f"Use one of: {', '.join(self.rows)}."
            raise section.error(f"`{name}` is not a section. {hint}")
        self._skip(name, section)  # it may be for a row of another profile

    def override(self, row_id: str, config: dict[str, Any], node: YamlNode) -> None:
        """An entry such as a model is replaced whole, so no other host inherits its key."""
        old = self.rows[row_id].config
        new = {k: old.get(k, {}) | v if isinstance(v, dict) else v for k, v in config.items()}
        self.add(replace(self.rows[row_id], config=old | new), f"{node.path}, line {node.line}")

    def _skip(self, name: str, node: YamlNode) -> None:
        hint = suggestion(name, self.rows) or "`config` lists the rows."
        self.warnings.append(str(node.error(f"skipped `{name}`, as there is no such row. {hint}")))


def _module(node: YamlNode) -> str:
    name: str = node.checked(str)
    if modules.is_file(name):
        return os.path.abspath(node.path.parent / os.path.expanduser(name))
    return ALIASES.get(name, name)


def _config(row: Row, node: YamlNode) -> Any:
    return node._replace(name=f"`{row.id}`").checked(CONFIGS.get(row.name, dict[str, Any]))


def _merge(base: Any, overlay: Any) -> Any:
    if isinstance(base, dict) and isinstance(overlay, dict):
        return base | {key: _merge(base.get(key), value) for key, value in overlay.items()}
    return base if overlay is None else overlay
