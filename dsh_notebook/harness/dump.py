"""The composed configuration as YAML that loads as a patch, with no secret in it."""

import re
from typing import Any

import msgspec
import yaml

from dsh_notebook.harness.config import Config

HIDDEN = "(hidden)"
_SECRET = re.compile(r"(?i)key|secret|token(?!s$)|passw|pwd|auth|credential|cookie|^env$|^headers$")
_VARIABLE = re.compile(r"[A-Z][A-Z_0-9]*|(\w+ )?\$\{\w+\}")
_ADDRESS = re.compile(r"(\w+://)(?:\S*@)?([^\s/?#]*)([^\s?#]*)(\S*)")


def dump(config: Config) -> str:
    parts = [f"# warning: {' '.join(warning.split())}\n" for warning in config.warnings]
    for row in config.rows:
        shown = msgspec.to_builtins(msgspec.structs.replace(row, config=_hide(row.config, "")))
        parts.append(f"# == {', then '.join(config.sources[row.id])}\n")
        parts.append(yaml.safe_dump([shown], sort_keys=False, allow_unicode=True))
    return "".join(parts).rstrip()


def _hide(value: Any, key: str, secret: bool = False) -> Any:
    secret = secret or bool(_SECRET.search(key))
    if isinstance(value, dict):
        return {name: _hide(entry, str(name), secret) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        # A command line may hold a key anywhere.
        return [_hide(entry, key, secret or key == "args") for entry in value]
    if secret:
        text = str(value)
        names_a_variable = (key.endswith("Env") or "${" in text) and _VARIABLE.fullmatch(text)
        return value if names_a_variable or isinstance(value, bool) else HIDDEN
    if isinstance(value, str):
        return _ADDRESS.sub(_redact_address, value)
    return value


def _redact_address(found: re.Match[str]) -> str:
    scheme, host, path, query = found.groups()
    return scheme + host + re.sub(r"[^/]{16,}", HIDDEN, path) + (f"?{HIDDEN}" if query else "")
