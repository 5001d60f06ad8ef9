"""Whether two models are the same weights, under whatever name, tag or quantisation."""

import contextlib
import re
from pathlib import Path

from msgspec import Struct

from dsh_notebook.models import ollama
from dsh_notebook.models.embedded import weights
from dsh_notebook.models.transport import BAD_JSON_SHAPE, is_loopback, probe
from dsh_notebook.models.types import Model

# What servers and file names add to a model's name without its being another model.
_PACKAGING = re.compile(
    r"(?<![a-z0-9])(latest|gguf|instruct|chat|it|mlx|awq|gptq|b?fp?(8|16|32)|\d+bit|int\d"
    r"|i?q\d(_[a-z0-9]{1,3})*)(?![a-z0-9])"
)


class Identity(Struct, frozen=True):
    name: str
    parameters: int = 0  # where it can be learnt

    def matches(self, other: "Identity") -> bool:
        """A fine-tune has the count of its base, and many of its mistakes too."""
        # Converters differ in whether they store small tables, such as rope factors.
        same_count = self.parameters > 0 and abs(self.parameters - other.parameters) < 10_000
        return same_count or self.name == other.name


def identify(model: Model) -> Identity:
    name, parameters = model.model, 0
    with contextlib.suppress(OSError, *BAD_JSON_SHAPE):
        if model.provider == "embedded":
            name = weights.label(Path(model.model))
            parameters = weights.parameter_count(Path(model.model))
        elif model.provider == "ollama":
            parameters = ollama.parameter_count(model)
        elif is_loopback(model.base_url):
            rows = probe(model, f"{model.base_url}/models")[1]["data"]
            # A server of one model answers to any name.
            row = rows[0] if len(rows) == 1 else {row["id"]: row for row in rows}[name]
            name = str(row.get("root") or row["id"])
            parameters = int(row["meta"]["n_params"])
    return Identity(plain_name(name), parameters)


def plain_name(name: str) -> str:
    last_part = re.split(r"[/\\]", name.rstrip("/\\").lower())[-1]
    return re.sub(r"[\W_]", "", _PACKAGING.sub("", last_part))
