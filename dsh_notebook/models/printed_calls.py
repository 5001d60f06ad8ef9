"""Tool calls that a model printed as text, in the markup that its family was trained on."""

import ast
import contextlib
import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from dsh_notebook.models.provider import BufferedCall
from dsh_notebook.models.types import ToolSchema

_DSML = r"[｜|]+DSML[｜|]+"
_WRAPPERS = {
    r"<tool_call>": r"</tool_call>",
    r"(?=<function=)": r"(?<=</function>)(?:\s*</tool_call>)?",
    r"<function_calls>": r"</function_calls>",
    r"\[TOOL_CALLS\]": r"(?=\[TOOL_CALLS\])",
    r"\[TOOL_REQUEST\]": r"\[END_TOOL_REQUEST\]",
    r"<\|tool_call>": r"<tool_call\|>",
    r"<\|tool_call_start\|>": r"<\|tool_call_end\|>",
    r"<\|channel\|>commentary to=functions\.": r"<\|call\|>",
    rf"<{_DSML}(?:tool|function)_calls>": rf"</{_DSML}(?:tool|function)_calls>",
}
_WRAPPED = re.compile(
    "|".join(rf"{start}(.+?)(?:{end}|\Z)" for start, end in _WRAPPERS.items()), re.DOTALL
)
# Each pair finds a call's name with its body, and then each argument in the body.
_MARKUP = (
    (r"^<function=([\w-]+)>(.*?)</function>", r"<parameter=([\w-]+)>\n?(.*?)\n?</parameter>"),
    (
        rf'<{_DSML}invoke name="([\w-]+)">(.*?)</{_DSML}invoke>',
        rf'<{_DSML}parameter name="([\w-]+)"[^>]*>(.*?)</{_DSML}parameter>',
    ),
    (
        r"^([\w-]+)\s*(<arg_key>.*</arg_value>|)$",
        r"<arg_key>(.*?)</arg_key>\s*<arg_value>(.*?)</arg_value>",
    ),
)
_NAME_THEN_JSON = r"([\w-]+)(?:\[ARGS\]|[^{]*<\|message\|>)\s*(\{.*)"
_JSON_START = re.compile(r'^(?:```(?:json)?\s*)?(?=\[?\s*\{\s*"(?:name|type)")', re.MULTILINE)
_CALL_KEYS = ("name", "arguments", "parameters", "type", "id")

Tools = Mapping[str, ToolSchema]


def find_calls(text: str, tools: Tools, trailing: bool = False) -> tuple[str, list[BufferedCall]]:
    """The text without its calls, and those calls. `trailing` takes only one that ends the text."""
    prose, calls, position = "", [], 0
    for match in _WRAPPED.finditer(text):
        before = prose + text[position : match.start()]
        if _is_quoted(before) or (trailing and text[match.end() :].strip()):
            continue
        found = _parse(match[match.lastindex or 0].strip(), tools)
        if found and all(call.name in tools for call in found):
            prose, position = before, match.end()
            calls += found
    if calls:
        return prose + text[position:], calls
    # Bare JSON may be a mere example, so it counts only where it ends the reply.
    for match in _JSON_START.finditer(text):
        if not _is_quoted(prose := text[: match.start()]):
            found = _json_calls(text[match.end() :].strip().removesuffix("```").strip())
            if found and all(call.name in tools and call.arguments for call in found):
                return prose, found
    return text, []


def read_object(text: str, keys: Collection[str] | None = None) -> dict[str, Any] | None:
    """A JSON object. A broken one is mended only if that loses nothing and invents no key."""
    with contextlib.suppress(ValueError, RecursionError):
        value = json.loads(text, strict=False)
        if isinstance(value, str):  # encoded twice
            value = json.loads(value, strict=False)
        return value if isinstance(value, dict) else None
    if not text.endswith(("}", '"')):  # it stops in mid-value, and half of some code must not run
        return None
    import json_repair

    with contextlib.suppress(ValueError, RecursionError):
        value = json_repair.loads(text)
        if (
            isinstance(value, dict)
            and _substance(json.dumps(value, ensure_ascii=False)) == _substance(text)
            and (keys is None or all(key in keys for key in value))
        ):
            return value
    return None


def _substance(text: str) -> str:
    return re.sub(r"""\\[nrt]|[\\\s{}\[\]"',:]""", "", text).lower()


def _is_quoted(before: str) -> bool:
    line = before.rpartition("\n")[2]
    return bool(before.count("```") % 2 or line.count("`") % 2 or line.lstrip().startswith(">"))


def _parse(body: str, tools: Tools) -> list[BufferedCall]:
    if calls := _json_calls(body) or _python_calls(body):
        return calls
    if named := re.fullmatch(_NAME_THEN_JSON, body, re.DOTALL):
        return [BufferedCall("", named[1], named[2])]
    if gemma := re.fullmatch(r"call:([\w-]+)(\{.*\})", body, re.DOTALL):
        parts = gemma[2].split('<|"|>')
        parts[::2] = [re.sub(r"(\w+):", r'"\1":', part) for part in parts[::2]]
        parts[1::2] = map(json.dumps, parts[1::2])
        return [BufferedCall("", gemma[1], "".join(parts))]
    for call, argument in _MARKUP:
        if found := re.findall(call, body, re.DOTALL):
            return [
                _typed(name, dict(re.findall(argument, inside, re.DOTALL)), tools)
                for name, inside in found
            ]
    if unreadable := re.search(r'(?:"name"\s*:\s*"|<function=|invoke name=")([\w-]+)', body):
        return [BufferedCall("", unreadable[1], "unreadable")]
    return []


def _typed(name: str, arguments: dict[str, Any], tools: Tools) -> BufferedCall:
    """Markup has only text, so the tool's schema says which values are JSON."""
    properties = tools[name].parameters.get("properties", {}) if name in tools else {}
    for key, text in arguments.items():
        if properties.get(key, {}).get("type", "string") != "string":
            with contextlib.suppress(ValueError):
                arguments[key] = json.loads(text)
    return BufferedCall("", name, json.dumps(arguments))


def _json_calls(body: str) -> list[BufferedCall]:
    if not body.startswith(("{", "[")):
        return []
    try:
        listed = body if body[0] == "[" else "[" + re.sub(r"(?<=\})\s*\n(?=\{)", ",", body) + "]"
        rows = json.loads(listed, strict=False)
    except (ValueError, RecursionError):
        rows = [read_object(body, _CALL_KEYS)]
    calls = []
    for row in rows:
        if not (isinstance(row, dict) and isinstance(row.get("name"), str)):
            return []
        if row.keys() - _CALL_KEYS:  # such as a tool's description, said back
            return []
        arguments = row.get("arguments", row.get("parameters"))
        calls.append(
            BufferedCall("", row["name"], "" if arguments is None else json.dumps(arguments))
        )
    return calls


def _python_calls(body: str) -> list[BufferedCall]:
    calls = []
    try:
        for line in ast.parse(body).body:
            if not isinstance(line, ast.Expr):
                return []
            for node in line.value.elts if isinstance(line.value, ast.List) else [line.value]:
                if not isinstance(node, ast.Call) or node.args:
                    return []
                arguments = {key.arg: ast.literal_eval(key.value) for key in node.keywords}
                calls.append(BufferedCall("", ast.unparse(node.func), json.dumps(arguments)))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return []
    return calls
