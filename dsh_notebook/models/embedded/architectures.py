"""Which safetensors models can be converted. Others would not fail, but answer wrongly."""

import json
from pathlib import Path
from typing import Any

from dsh_notebook.errors import BadInput

SHARD_INDEX = "model.safetensors.index.json"

_MODEL_TYPES = ("llama", "smollm3")  # llama.cpp has the same names for them
_UNSUPPORTED_OPTIONS = ("rope_scaling", "attention_bias", "mlp_bias", "quantization_config")
_LLAMA_3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# llama.cpp has its own code to split text before merging, and takes only the name of each way.
_PRE_TOKENIZERS: dict[str, list[dict[str, Any]]] = {
    "llama-bpe": [
        {"type": "Split", "pattern": {"Regex": _LLAMA_3_WORDS}},
        {"type": "ByteLevel", "use_regex": False},
    ],
    "smollm": [
        {"type": "Digits", "individual_digits": True},
        {"type": "ByteLevel", "use_regex": True},
    ],
}


def read_config(folder: Path, name: object) -> dict[str, Any]:
    config = _read_object(folder / "config.json")
    if config.get("model_type") not in _MODEL_TYPES:
        raise _unsupported(name, f"architecture {config.get('model_type')!r}")
    for option in _UNSUPPORTED_OPTIONS:
        if config.get(option):
            raise _unsupported(name, option)
    if (config.get("rope_parameters") or {}).get("rope_type", "default") != "default":
        raise _unsupported(name, "rope_parameters")
    if config.get("hidden_act", "silu") != "silu":
        raise _unsupported(name, "hidden_act")
    if config.get("no_rope_layer_interval", 4) != 4:  # fixed in llama.cpp
        raise _unsupported(name, "no_rope_layer_interval")
    return config


def read_tokenizer(folder: Path, name: object) -> tuple[dict[str, Any], str]:
    """The tokenizer, and llama.cpp's name for the way that it splits text."""
    tokenizer = _read_object(folder / "tokenizer.json")
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    if tokenizer.get("model", {}).get("type") == "BPE" and not tokenizer.get("normalizer"):
        for known, expected in _PRE_TOKENIZERS.items():
            if len(steps) == len(expected) and all(
                wanted.items() <= step.items() for wanted, step in zip(expected, steps, strict=True)
            ):
                return tokenizer, known
    raise _unsupported(name, "tokenizer")


def shards(folder: Path) -> list[str]:
    if (folder / SHARD_INDEX).exists():
        return sorted(set(_read_object(folder / SHARD_INDEX)["weight_map"].values()))
    return ["model.safetensors"]


def _unsupported(name: object, feature: str) -> BadInput:
    return BadInput(
        f"The embedded engine cannot convert {name}, because of its {feature}. Get a GGUF "
        "file of that model and give its path as the model's name, or run it in Ollama."
    )


def _read_object(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as error:
        raise BadInput(f"{path} is damaged ({error}). Fetch that file again.") from error
