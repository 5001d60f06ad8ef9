"""Reading hand-written YAML, so that every error is reported with its line."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin

import msgspec

from dsh_notebook.errors import BadInput

LARGEST_BYTES = 1 << 20
_PLAIN_WORDS = {
    "object": "`key: value` lines",
    "array": "a list",
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "null": "nothing",
}


class YamlNode(NamedTuple):
    """A value in a file."""

    path: Path
    line: int
    name: str
    value: Any
    node: Any

    def error(self, problem: str) -> BadInput:
        return BadInput(f"{self.path}, line {self.line}: {problem}")

    def items(self) -> "list[YamlNode]":
        if not isinstance(self.value, list):
            raise self.error(f"{self.name} must be a list, with `- ` before each entry.")
        return [
            YamlNode(self.path, node.start_mark.line + 1, f"an entry of {self.name}", value, node)
            for node, value in zip(self.node.value, self.value, strict=True)
        ]

    def entries(self, known: Collection[str] | None = None) -> "dict[str, YamlNode]":
        """A mapping's entries. An empty value means the default, so it is left out."""
        if not isinstance(self.value, dict):
            raise self.error(f"{self.name} must be `key: value` lines, with a space after `:`.")
        found = {}
        for key, node in self.node.value:
            name, line = key.value, key.start_mark.line + 1
            child = YamlNode(self.path, line, f"`{name}`", self.value[name], node)
            if known is not None and name not in known:
                hint = suggestion(name, known) or f"Use one of: {', '.join(known)}."
                name = re.sub("[:=].+", ":…", name)  # `apiKey:sk-1`, with no space, is one word
                raise child.error(f"`{name}` is not a key of {self.name}. {hint}")
            if child.value not in (None, ""):
                found[name] = child
        return found

    def checked(self, kind: Any) -> Any:
        """The plain value, once it is known to fit a type. Any of its fields may be missing."""
        if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
            fields = {field.encode_name: field.type for field in msgspec.structs.fields(kind)}
            return {key: child.checked(fields[key]) for key, child in self.entries(fields).items()}
        if get_origin(kind) is dict and get_args(kind)[1] is not Any:
            return {key: child.checked(get_args(kind)[1]) for key, child in self.entries().items()}
        try:
            return msgspec.to_builtins(msgspec.convert(self.value, kind, strict=False))
        except msgspec.ValidationError as error:
            problem = re.sub(
                r"`(\w+)(?: \| null)?`", lambda m: _PLAIN_WORDS.get(m[1], m[0]), str(error)
            )
            if isinstance(self.value, str) and (choices := _choices(kind)):
                problem = f"Use one of: {', '.join(choices)}"
            raise self.error(f"{self.name} is wrong. {problem}.") from error


def _choices(kind: Any) -> list[str]:
    """The words of a `Literal`, which may be optional."""
    literals = (each for each in (kind, *get_args(kind)) if get_origin(each) is Literal)
    return [word for literal in literals for word in get_args(literal) if word]


def suggestion(name: str, known: Collection[str]) -> str:
    def normalize(key: str) -> str:
        return re.sub(r"[\W_]", "", key).lower()

    keys = {normalize(key): key for key in known}
    close = get_close_matches(normalize(name), keys, 1, 0.75)
    return f"Did you mean `{keys[close[0]]}`?" if close else ""


def read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_BYTES + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > LARGEST_BYTES:
        raise BadInput(f"{path} is over 1 MB, which is too large for settings.")
    return content


def parse(path: Path, content: bytes, name: str) -> YamlNode:
    import yaml

    class Loader(yaml.SafeLoader):
        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            seen = set()
            for key, _ in node.value:
                if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                    key.tag = "tag:yaml.org,2002:str"
                    if key.value in seen:
                        problem = f"`{key.value}` is given twice"
                        raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                    seen.add(key.value)
            return super().construct_mapping(node, deep)

    try:
        loader = Loader(content)
        node = loader.get_single_node()
        value = loader.construct_document(node) if node else None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = f", line {mark.line + 1}" if mark else ""
        is_at_tab = mark and mark.buffer and mark.buffer.startswith("\t", mark.pointer)
        hint = " Indent with spaces." if is_at_tab else ""
        if "\xa0".encode() in content:
            hint += " The file has no-break spaces, as pasted text does. Type plain ones."
        raise BadInput(f"{path}{line}: {error.problem}.{hint}") from error
    except yaml.YAMLError as error:
        raise BadInput(f"{path} is not plain UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} cannot be read as YAML: {error}.") from error
    return YamlNode(path, node.start_mark.line + 1 if node else 1, name, value, node)
