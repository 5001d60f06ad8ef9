"""A tool is a typed function: its signature gives the schema and checks the arguments."""

import inspect
from collections.abc import Callable
from typing import Any, Literal

import msgspec
from msgspec import Struct

from dsh_notebook.models.tokens import estimate_tokens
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
    """A failure that is reported to the model, which can act on it."""


class ToolResult(Struct, frozen=True):
    text: str
    failed: bool = False


class Ask(Struct, frozen=True):
    """What a `tools/pre-execute` hook returns to let the user decide."""

    reason: str


def fit(text: str, window: int) -> str:
    """One result may take an eighth of the window. Its head and tail stay, in whole lines."""
    room, tokens = min(window // 8, 12_000), estimate_tokens(text)
    if tokens <= room:
        return text
    half = len(text) * room // tokens // 2
    # Half a line could pass for a whole one, with half a number in it.
    end, start = text.rfind("\n", half // 2, half + 1), text.find("\n", -half - 1, -half // 2)
    head = text[:end] if end >= 0 else f"{text[:half]}…"
    tail = text[start + 1 :] if start >= 0 else f"…{text[len(text) - half :]}"
    return f"{head}\n[{len(text) - len(head) - len(tail):,} characters left out]\n{tail}"


class Tool:
    """Given `parameters`, a JSON schema, the function gets the arguments unchecked."""

    def __init__(
        self,
        function: Callable[..., object],
        effect: Effect | None,
        description: str = "",
        name: str = "",
        parameters: dict[str, Any] | None = None,
    ) -> None:
        if effect not in LEAST_ACCESS:
            raise ValueError("a tool's effect is read, execute, write or network")
        self.function = function
        self.least_access = LEAST_ACCESS[effect]
        self._kinds: dict[str, Any] | None = None
        if parameters is None:
            signature = inspect.signature(function, eval_str=True).parameters.values()
            self._kinds = {
                p.name: Any if p.annotation is p.empty else p.annotation for p in signature
            }
            schemas, shared = msgspec.json.schema_components(self._kinds.values())
            parameters = {
                "type": "object",
                "properties": dict(zip(self._kinds, schemas, strict=True)),
                "required": [p.name for p in signature if p.default is p.empty],
            } | ({"$defs": shared} if shared else {})
        description = description or inspect.getdoc(function) or ""
        self.schema = ToolSchema(name or function.__name__, description, parameters)

    def allowed_at(self, access: Access) -> bool:
        return ACCESS_LEVELS.index(access) >= ACCESS_LEVELS.index(self.least_access)

    def __call__(self, arguments: dict[str, Any]) -> str:
        if self._kinds is not None:
            arguments = self._validate(arguments, self._kinds)
        result = self.function(**arguments)
        if inspect.iscoroutine(result):
            import asyncio

            result = asyncio.run(result)
        return _as_text(result)

    def _validate(self, arguments: dict[str, Any], kinds: dict[str, Any]) -> dict[str, Any]:
        given = {name: value for name, value in arguments.items() if value is not None}
        missing = [name for name in self.schema.parameters["required"] if name not in given]
        unknown = [name for name in given if name not in kinds]
        if len(missing) == len(unknown) == 1 and not isinstance(given[unknown[0]], bool):
            given[missing[0]] = given[unknown[0]]  # such as `path` for `file_path`
        elif missing:
            raise ToolError(f"Give the argument {' and '.join(f'`{name}`' for name in missing)}.")
        return {name: _convert(name, given[name], kinds[name]) for name in given.keys() & kinds}


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value, enc_hook=str).decode()


def _convert(name: str, value: Any, kind: Any) -> Any:
    if kind is str:  # a model may send a number, or a JSON file's content
        return _as_text(value)
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ToolError(f"The argument `{name}` is wrong: {error}.") from error
