"""`%dsh settings`. An empty field means the default, which it shows in grey."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import ipywidgets as widgets  # type: ignore[import-untyped]
import msgspec
from IPython.display import publish_display_data
from msgspec import inspect

from dsh_notebook.errors import BadInput, DshError
from dsh_notebook.harness.runtime import Runtime, load_runtime
from dsh_notebook.models.client import complete
from dsh_notebook.models.types import Message, ModelSettings, Request
from dsh_notebook.notebook.snapshot import as_html
from dsh_notebook.ui.language import speak, tr
from dsh_notebook.ui.settings_file import (
    MODELS,
    PAGES,
    SECTIONS,
    Key,
    SettingsFile,
    in_force,
    spelled,
    summary,
)
from dsh_notebook.ui.tree import node

_MODEL_KEYS = {
    "provider": "Provider",
    "model": "Its name on the server",
    "baseUrl": "Address",
    "apiKeyEnv": "Variable that holds the key",
    "window": "Window (tokens)",
}
_ROW = {"style": {"description_width": "200px"}, "layout": {"width": "600px", "max_width": "98%"}}


class SettingsForm:
    def __init__(self, on_saved: Callable[[], None]) -> None:
        self._on_saved = on_saved
        self._file = SettingsFile()
        self._status = widgets.HTML()
        self._tabs = widgets.Tab()
        self._root = widgets.VBox(layout={"max_width": "900px"})
        self._draw()

    def show(self) -> None:
        bundle = self._root._repr_mimebundle_() | {"text/plain": summary()}
        publish_display_data(bundle)  # type: ignore[no-untyped-call]

    def _draw(self) -> None:
        runtime = load_runtime()
        config, self._providers = runtime.config, runtime.plugins.providers
        speak(config.runner.language)
        pages = []
        for title, (section, labels) in PAGES.items():
            defaults = in_force(config, section)
            fields = self._fields((section,), SECTIONS[section], labels, defaults)
            pages.append(widgets.VBox(self._models(fields) if title == "Models" else fields))
        self._tabs.children, self._tabs.titles = pages, [tr(title) for title in PAGES]
        # Tabs are otherwise too narrow for their titles.
        style = "<style>.dsh-settings .lm-TabBar-tab { flex-basis: auto !important }</style>"
        foot = [self._button("Save", self._save, "primary"), _text(".muted", str(self._file.path))]
        self._root.add_class("dsh-settings")
        self._root.children = [self._tabs, widgets.HBox([*foot, widgets.HTML(style)]), self._status]

    def _fields(
        self, place: Key, struct: Any, labels: dict[str, str], defaults: dict[str, Any]
    ) -> list[Any]:
        about: Any = inspect.type_info(struct)
        kinds = {field.encode_name: field.type for field in about.fields}
        return [
            self._field((*place, key), label, kinds[key], spelled(defaults.get(key)))
            for key, label in labels.items()
        ]

    def _field(self, key: Key, label: str, kind: object, default: str) -> Any:
        value = spelled(self._file.get(key))
        choices: Any = ("true", "false") if isinstance(kind, inspect.BoolType) else ()
        choices = self._providers if key[-1] == "provider" else getattr(kind, "values", choices)
        if choices:
            named = [(tr(choice), choice) for choice in dict.fromkeys([*choices, value]) if choice]
            unset = tr(f"Default ({tr(default)})" if default and not value else "Default")
            field = widgets.Dropdown(options=[(unset, ""), *named], value=value, **_ROW)
        else:
            box = widgets.Textarea if key[-1] in ("persona", "plannerGuidance") else widgets.Text
            field = box(value, placeholder="" if value else default, **_ROW)
        field.description, field.tooltip = tr(label), key[-1]
        field.observe(lambda change: self._file.set(key, _value(change.new, kind)), "value")
        return field

    def _models(self, fields: list[Any]) -> list[Any]:
        name = widgets.Text(description=tr("New model's name"), tooltip="name", **_ROW)
        entries = self._file.get(MODELS) or {}
        folds = widgets.Accordion([self._entry(each) for each in entries], titles=list(entries))
        self._folds = folds
        offers = [
            self._button(
                f"Add it from {kind} ({provider.api_key_env} is set)",
                partial(self._add, name, {"provider": kind}),
            )
            for kind, provider in self._providers.items()
            if provider.api_key_env and os.environ.get(provider.api_key_env)
        ]
        add = self._button("Add a model", partial(self._add, name, {}))
        test = self._button("Test the connection", partial(self._test, ""))
        found = widgets.HBox([_text(".prose", _found()), test], layout={"flex_flow": "row wrap"})
        adding = widgets.HBox([name, add, *offers], layout={"flex_flow": "row wrap"})
        return [found, *fields, folds, adding]

    def _entry(self, name: str) -> Any:
        fields = self._fields((*MODELS, name), ModelSettings, _MODEL_KEYS, {"model": name})
        test = self._button("Test the connection", partial(self._test, name))
        remove = self._button("Remove", partial(self._remove, name))
        return widgets.VBox([*fields, widgets.HBox([test, remove])])

    def _add(self, field: Any, entry: dict[str, str]) -> str:
        name = field.value.strip()
        if not name or self._file.get((*MODELS, name)) is not None:
            raise BadInput("First type a new name, as the model's server knows it.")
        self._file.set((*MODELS, name), dict(entry))
        self._draw()
        self._folds.selected_index = len(self._folds.children) - 1
        return "Added. To use it, make it the default model or name it in a step, and save."

    def _remove(self, name: str) -> str:
        self._file.set((*MODELS, name), None)
        self._draw()
        return "Removed. Save to keep it so."

    def _test(self, name: str) -> str:
        """Ask for a few tokens: of an entry as it stands in the form, or of the model in use."""
        runtime = load_runtime()
        if name:
            runtime = Runtime(self._file.preview(), runtime.plugins)
        model, started = runtime.find_model(name), time.monotonic()
        greeting = (Message("user", "Say OK."),)
        request = Request(system="Be brief.", messages=greeting, max_tokens=32, think=False)
        complete(model, request, providers=runtime.plugins.providers)
        seconds = time.monotonic() - started
        return f"{model.id} on {model.host} answered in {seconds:.1f} s. Window: {model.window:,}."

    def _save(self) -> str:
        self._file.save()
        self._draw()
        self._on_saved()
        return "Saved. The settings apply from now on."

    def _button(self, label: str, act: Callable[[], str], style: str = "") -> Any:
        def press(_: object) -> None:
            self._say("busy", "Working …")
            try:
                self._say("good", act())
            except DshError as error:
                self._say("bad", str(error))

        button = widgets.Button(description=tr(label), button_style=style, layout={"width": "auto"})
        button.on_click(press)
        return button

    def _say(self, tone: str, text: str) -> None:
        self._status.value = as_html(node(f".callout.{tone}", tr(text), role="status"))


def _found() -> str:
    try:
        model = load_runtime().find_model()
    except DshError as error:
        return tr(str(error))
    said = tr(f"In use: {model.id} on {model.host}, with a window of {model.window:,} tokens.")
    if os.environ.get("DSH_NOTEBOOK_MODEL"):
        return f"{said} {tr('DSH_NOTEBOOK_MODEL outranks the default model.')}"
    return said


def _text(selector: str, text: str) -> Any:
    return widgets.HTML(as_html(node(selector, text)))


def _value(typed: str, kind: object) -> object:
    """What was typed, as YAML should hold it. What does not fit is left for the checks to name."""
    if not (typed := typed.strip()):
        return None
    if isinstance(kind, inspect.VarTupleType):
        return typed.replace("，", ",").replace(",", " ").split()
    if isinstance(kind, inspect.IntType | inspect.BoolType):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(typed)
    return typed
