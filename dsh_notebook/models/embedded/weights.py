"""Where a model's weights are: found without the network, downloaded, and quantised once."""

import hashlib
import importlib.util
import json
import math
import os
import re
import sys
from pathlib import Path
from typing import Any

from dsh_notebook.errors import BadInput, explain
from dsh_notebook.models.embedded.architectures import (
    SHARD_INDEX,
    read_config,
    read_tokenizer,
    shards,
)
from dsh_notebook.models.transport import BAD_JSON_SHAPE
from dsh_notebook.models.types import ModelUnavailable

DEFAULT = "HuggingFaceTB/SmolLM3-3B"
SECOND = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
INSTALL = "`pip install 'dsh-notebook[local]'`"

_HUB_NAME = r"\w[\w.-]*/\w[\w.-]*"
_REQUIRED = ("config.json", "tokenizer.json", "tokenizer_config.json")
_OPTIONAL = ("generation_config.json", "chat_template.*", "special_tokens_map.json", SHARD_INDEX)
_LONGEST_HEADER = 100_000_000  # the safetensors format allows no more
_CONVERSION = 1  # raise it when convert.py writes something else, so that files are made again


def is_installed() -> bool:
    modules = ("xllamacpp", "gguf", "huggingface_hub")
    return all(importlib.util.find_spec(module) for module in modules)


def is_name(name: str) -> bool:
    """Whether this reads as a hub name, a folder or a GGUF file."""
    return bool(re.fullmatch(_HUB_NAME, name)) or _is_path(name)


def find(name: str) -> Path | None:
    """A GGUF file, or the folder with all of a model's files. None if it is not downloaded."""
    if not is_installed():
        raise ModelUnavailable(f"The embedded model needs {INSTALL}.")
    if _is_path(name):
        return _checked(Path(name).expanduser().resolve())
    if not re.fullmatch(_HUB_NAME, name) or "--" in name or ".." in name:
        raise BadInput(f"{name!r} is neither a folder, a GGUF file nor a hub name (OWNER/NAME).")
    # The cache's layout is documented, and importing the hub's own look-up takes 60 ms.
    from huggingface_hub.constants import HF_HUB_CACHE

    cache = Path(os.environ.get("HF_HUB_CACHE") or HF_HUB_CACHE).expanduser()
    repository = cache / f"models--{name.replace('/', '--')}"
    try:
        folder = repository / "snapshots" / (repository / "refs" / "main").read_text().strip()
    except OSError:
        return None
    return None if _missing(folder) else folder


def fetch(name: str) -> Path:
    """Download a model. Its small files come first, to see whether the weights would be of use."""
    small = [*_REQUIRED, *_OPTIONAL]
    everything = [*small, "model*.safetensors"]
    files = _files_on_hub(name, everything)
    if set(_REQUIRED) <= files.keys() and any(file.endswith(".safetensors") for file in files):
        folder = _snapshot(name, small, quiet=True)
        read_config(Path(folder), name)
        read_tokenizer(Path(folder), name)
        size = sum(files.values())
        print(f"Downloading {name} ({size / 1e9:.2f} GB)", file=sys.stderr, flush=True)
        _snapshot(name, everything)
    if found := find(name):
        return found
    raise BadInput(
        f"{name} lacks safetensors weights or a tokenizer. Choose another model, or get a GGUF "
        "file of it and give its path as the model's name."
    )


def quantised(weights: Path) -> Path:
    """The GGUF file that the engine loads, made now if need be."""
    if weights.is_file():
        return weights
    target = quantised_path(weights)
    if target.exists():
        return target
    import filelock

    from dsh_notebook.models.embedded.convert import convert

    model = target.name.rpartition("-")[0]
    partial = target.with_name(f"{model}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(target.with_name(f"{model}.lock")):
            if not target.exists():
                for outdated in target.parent.glob(f"{model}-*.gguf"):
                    outdated.unlink()
                try:
                    convert(weights, partial, f"Quantising {label(weights)}, once")
                    with partial.open("r+b") as file:
                        os.fsync(file.fileno())
                    partial.replace(target)
                finally:
                    partial.unlink(missing_ok=True)
    except OSError as error:
        raise ModelUnavailable(
            f"{label(weights)} could not be quantised into {target.parent}: {explain(error)} "
            "Free some disk space, or set DSH_NOTEBOOK_CACHE to another folder."
        ) from error
    except BAD_JSON_SHAPE as error:
        raise ModelUnavailable(
            f"The weights in {weights} could not be loaded: {explain(error)} "
            "Fetch them again, or choose another model."
        ) from error
    return target


def quantised_path(folder: Path) -> Path:
    """Its name changes with the model's files, so that a model trained further is made again."""
    names = [*_REQUIRED, *shards(folder), *(path.name for path in folder.glob("chat_template.*"))]
    found = [(folder / name).stat() for name in sorted(names)]
    version = short_digest(_CONVERSION, [(file.st_size, file.st_mtime_ns) for file in found])
    readable = re.sub(r"[^\w.-]", "_", label(folder))
    return _cache() / f"{readable}-{short_digest(str(folder.resolve()))}-{version}.gguf"


def label(weights: Path) -> str:
    if weights.parent.name == "snapshots":
        return weights.parents[1].name.rpartition("--")[2]
    return weights.name


def parameter_count(weights: Path) -> int:
    """0 for a GGUF file, whose header takes seconds to read."""
    if weights.is_file():
        return 0
    count = 0
    for shard in shards(weights):
        with (weights / shard).open("rb") as file:
            size = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(min(size, _LONGEST_HEADER)))
        count += sum(math.prod(tensor["shape"]) for tensor in header.values() if "shape" in tensor)
    return count


def short_digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:10]


def _cache() -> Path:
    if chosen := os.environ.get("DSH_NOTEBOOK_CACHE"):
        return Path(chosen).expanduser().absolute() / "models"
    import platformdirs

    return platformdirs.user_cache_path("dsh-notebook", appauthor=False) / "models"


def _files_on_hub(name: str, patterns: list[str]) -> dict[str, int]:
    """Each file with the bytes that are still to be downloaded."""
    files = _snapshot(name, patterns, quiet=True, dry_run=True)
    return {file.filename: (file.file_size or 0) if file.will_download else 0 for file in files}


def _snapshot(name: str, patterns: list[str], quiet: bool = False, **options: Any) -> Any:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class HiddenBar(tqdm):
        def __init__(self, *arguments: object, **options: object) -> None:
            super().__init__(*arguments, **options | {"disable": True})  # type: ignore[no-untyped-call]

    try:
        return snapshot_download(
            name,
            allow_patterns=patterns,
            cache_dir=os.environ.get("HF_HUB_CACHE"),
            tqdm_class=HiddenBar if quiet else None,
            **options,
        )
    except Exception as error:  # the hub's client passes on those of its own HTTP library
        cause = str(error).strip().partition("\n")[0]
        raise ModelUnavailable(
            f"{name} could not be downloaded ({cause}). "
            "Check its name, the connection and the free disk space, then try again."
        ) from error


def _is_path(name: str) -> bool:
    if name in (DEFAULT, SECOND):  # no folder that happens to be here takes their place
        return False
    if os.path.isabs(name) or name.startswith(("~", ".")):
        return True
    return os.path.isfile(name) if name.lower().endswith(".gguf") else os.path.isdir(name)


def _checked(path: Path) -> Path:
    if path.is_file():
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise BadInput(f"{path} is not a GGUF file. Name one, or a model's folder.")
    elif not path.exists():
        raise BadInput(f"{path} does not exist. Name a GGUF file or a model's folder.")
    elif missing := _missing(path):
        raise BadInput(f"{path} is not a model's folder: it lacks {', '.join(missing)}.")
    return path


def _missing(folder: Path) -> list[str]:
    return [name for name in (*_REQUIRED, *shards(folder)) if not (folder / name).exists()]
