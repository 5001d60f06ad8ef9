"""`%dsh settings`. An empty field means the default, which it shows in grey."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import ipywidgets as widgets  # type: ignore[import-untyped]
import msgspec
from IPython.display import publish_display_data
from msgspec import inspect

from dsh_notebook.errors import BadInput, DshError
from dsh_notebook.harness.runtime import Runtime, load_runtime
from dsh_notebook.i18n import join, language_of, msg, translate
from dsh_notebook.models.client import complete
from dsh_notebook.models.types import Message, ModelSettings, Request
from dsh_notebook.notebook.snapshot import as_html
from dsh_notebook.ui.settings_file import (
    MODELS,
    PAGES,
    SECTIONS,
    Key,
    SettingsFile,
    effective_values,
    format_value,
    summary,
)
from dsh_notebook.ui.tree import node

_MODEL_KEYS = {
    "provider": msg("Provider"),
    "model": msg("Its name on the server"),
    "baseUrl": msg("Address"),
    "apiKeyEnv": msg("Variable that holds the key"),
    "window": msg("Window (tokens)"),
}
_BOOLEANS: dict[str, str] = {"true": msg("true"), "false": msg("false")}
_ROW = {"style": {"description_width": "200px"}, "layout": {"width": "600px", "max_width": "98%"}}


class SettingsForm:
    def __init__(self, on_saved: Callable[[], None]) -> None:
        self._on_saved = on_saved
        self._runtime = load_runtime()  # and again at each click
        self._file = SettingsFile(self._runtime.config)
        self._status = widgets.HTML()
        self._tabs = widgets.Tab()
        self._root = widgets.VBox(layout={"max_width": "900px"})
        self._draw()

    def show(self) -> None:
        bundle = self._root._repr_mimebundle_() | {"text/plain": summary(self._runtime.config)}
        publish_display_data(bundle)  # type: ignore[no-untyped-call]

    def _translate(self, text: str) -> str:
        return translate(text, language_of(self._runtime.config.runner.language))

    def _html(self, selector: str, text: str, **attributes: str) -> str:
        return as_html(node(selector, self._translate(text), **attributes))

    def _draw(self) -> None:
        pages = []
        for page in PAGES:
            defaults = effective_values(self._runtime.config, page.section)
            fields = self._fields((page.section,), SECTIONS[page.section], page.labels, defaults)
            pages.append(widgets.VBox(self._models(fields) if page.lists_models else fields))
        self._tabs.children = pages
        self._tabs.titles = [self._translate(page.title) for page in PAGES]
        # Tabs are otherwise too narrow for their titles.
        style = "<style>.dsh-settings .lm-TabBar-tab { flex-basis: auto !important }</style>"
        path = widgets.HTML(self._html(".muted", str(self._file.path)))
        foot = [self._button(msg("Save"), self._save, "primary"), path, widgets.HTML(style)]
        self._root.add_class("dsh-settings")
        self._root.children = [self._tabs, widgets.HBox(foot), self._status]

    def _fields(
        self, place: Key, struct: Any, labels: Mapping[str, str], defaults: dict[str, Any]
    ) -> list[Any]:
        about: Any = inspect.type_info(struct)
        kinds = {field.encode_name: field.type for field in about.fields}
        return [
            self._field((*place, key), label, kinds[key], format_value(defaults.get(key)))
            for key, label in labels.items()
        ]

    def _field(self, key: Key, label: str, kind: object, default: str) -> Any:
        value = format_value(self._file.get(key))
        choices = _BOOLEANS if isinstance(kind, inspect.BoolType) else getattr(kind, "values", ())
        if key[-1] == "provider":
            choices = self._runtime.plugins.providers
        if choices:
            labels: dict[str, str] = {"": msg("Default")}
            if default and not value:
                labels[""] = msg("Default ({value})", value=_BOOLEANS.get(default, default))
            labels |= {each: _BOOLEANS.get(each, each) for each in (*choices, value) if each}
            options = [(self._translate(text), choice) for choice, text in labels.items()]
            field = widgets.Dropdown(options=options, value=value, **_ROW)
        else:
            box = widgets.Textarea if key[-1] in ("persona", "plannerGuidance") else widgets.Text
            field = box(value, placeholder="" if value else default, **_ROW)
        field.description, field.tooltip = self._translate(label), key[-1]
        field.observe(lambda change: self._file.set(key, _value(change.new, kind)), "value")
        return field

    def _models(self, fields: list[Any]) -> list[Any]:
        label = self._translate(msg("New model's name"))
        name = widgets.Text(description=label, tooltip="name", **_ROW)
        entries = self._file.get(MODELS) or {}
        self._folds = widgets.Accordion([*map(self._entry, entries)], titles=list(entries))
        adding = [name, self._button(msg("Add a model"), partial(self._add, name, {}))]
        for kind, provider in self._runtime.plugins.providers.items():
            if (key := provider.api_key_env) and os.environ.get(key):
                label = msg("Add it from {provider} ({key} is set)", provider=kind, key=key)
                adding.append(self._button(label, partial(self._add, name, {"provider": kind})))
        in_use = widgets.HTML(self._html(".prose", _model_in_use(self._runtime)))
        test = self._button(msg("Test the connection"), partial(self._test, ""))
        wrapping = partial(widgets.HBox, layout={"flex_flow": "row wrap"})
        return [wrapping([in_use, test]), *fields, self._folds, wrapping(adding)]

    def _entry(self, name: str) -> Any:
        fields = self._fields((*MODELS, name), ModelSettings, _MODEL_KEYS, {"model": name})
        test = self._button(msg("Test the connection"), partial(self._test, name))
        remove = self._button(msg("Remove"), partial(self._remove, name))
        return widgets.VBox([*fields, widgets.HBox([test, remove])])

    def _add(self, field: Any, entry: dict[str, str]) -> str:
        name = field.value.strip()
        if not name or self._file.get((*MODELS, name)) is not None:
            raise BadInput(msg("First type a new name, as the model's server knows it."))
        self._file.set((*MODELS, name), dict(entry))
        self._draw()
        self._folds.selected_index = len(self._folds.children) - 1
        return msg("Added. To use it, make it the default model or name it in a step, and save.")

    def _remove(self, name: str) -> str:
        self._file.set((*MODELS, name), None)
        self._draw()
        return msg("Removed. Save to keep it so.")

    def _test(self, name: str) -> str:
        """Ask for a few tokens: of an entry as it stands in the form, or of the model in use."""
        runtime = self._runtime
        if name:
            runtime = Runtime(self._file.preview(runtime.config), runtime.plugins)
        model, started = runtime.find_model(name), time.monotonic()
        greeting = (Message("user", "Say OK."),)
        request = Request(system="Be brief.", messages=greeting, max_tokens=32, think=False)
        complete(model, request, providers=runtime.plugins.providers)
        return msg(
            "{model.id} on {model.host} answered in {seconds:.1f} s. Window: {model.window:,}.",
            model=model,
            seconds=time.monotonic() - started,
        )

    def _save(self) -> str:
        self._file.save(self._runtime)
        self._runtime = load_runtime()
        self._draw()
        self._on_saved()
        return msg("Saved. The settings apply from now on.")

    def _button(self, label: str, act: Callable[[], str], style: str = "") -> Any:
        def press(_: object) -> None:
            self._set_status("busy", msg("Working …"))
            try:
                self._runtime = load_runtime()
                self._set_status("good", act())
            except DshError as error:
                self._set_status("bad", error.message)

        label = self._translate(label)
        button = widgets.Button(description=label, button_style=style, layout={"width": "auto"})
        button.on_click(press)
        return button

    def _set_status(self, tone: str, text: str) -> None:
        self._status.value = self._html(f".callout.{tone}", text, role="status")


def _model_in_use(runtime: Runtime) -> str:
    try:
        model = runtime.find_model()
    except DshError as error:
        return error.message
    text = msg(
        "In use: {model.id} on {model.host}, with a window of {model.window:,} tokens.", model=model
    )
    if os.environ.get("DSH_NOTEBOOK_MODEL"):
        return join(" ", [text, msg("DSH_NOTEBOOK_MODEL outranks the default model.")])
    return text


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
