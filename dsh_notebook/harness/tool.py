"""A tool is a typed function: its signature gives the schema and checks the arguments."""

import inspect
from collections.abc import Callable
from typing import Any, Literal

import msgspec
from msgspec import Struct

from dsh_notebook.models.types import ToolSchema
from dsh_notebook.sandbox.types import ACCESS_LEVELS, Access

Effect = Literal["read", "execute", "write", "network"]
LEAST_ACCESS: dict[Effect | None, Access] = {
    "read": "read",
    "execute": "read-shell",
    "write": "write",
    "network": "full",
    None: "full",
}


class ToolError(Exception):
    """A failure that the model is told of, and can act on."""


class ToolResult(Struct, frozen=True):
    text: str
    failed: bool = False


class Tool:
    def __init__(self, function: Callable[..., str], effect: Effect | None, description: str):
        self.function = function
        self.least_access = LEAST_ACCESS[effect]
        self._parameters = inspect.signature(function, eval_str=True).parameters
        self._required = [name for name, p in self._parameters.items() if p.default is p.empty]
        properties = {
            name: msgspec.json.schema(parameter.annotation)
            for name, parameter in self._parameters.items()
        }
        self.schema = ToolSchema(
            function.__name__,
            description or inspect.getdoc(function) or "",
            {"type": "object", "properties": properties, "required": self._required},
        )

    def allowed_at(self, access: Access) -> bool:
        return ACCESS_LEVELS.index(access) >= ACCESS_LEVELS.index(self.least_access)

    def __call__(self, arguments: dict[str, Any]) -> str:
        given = {name: value for name, value in arguments.items() if value is not None}
        missing = [name for name in self._required if name not in given]
        unknown = [name for name in given if name not in self._parameters]
        if len(missing) == len(unknown) == 1:  # such as `path` for `file_path`
            given[missing[0]] = given[unknown[0]]
        elif missing:
            raise ToolError(f"Give the argument {' and '.join(f'`{name}`' for name in missing)}.")
        known = given.keys() & self._parameters.keys()
        return self.function(**{name: self._convert(name, given[name]) for name in known})

    def _convert(self, name: str, value: Any) -> Any:
        kind = self._parameters[name].annotation
        if kind is str and not isinstance(value, str):  # a number, or a JSON file's content
            return msgspec.json.encode(value).decode()
        try:
            return msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError as error:
            raise ToolError(f"The argument `{name}` is wrong: {error}.") from error
