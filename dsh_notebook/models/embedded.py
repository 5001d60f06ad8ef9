"""The model that needs no server of the user's: its weights, and the process that serves them."""

import hashlib
import importlib.util
import json
import os
import re
import socket
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

from msgspec.structs import replace

from dsh_notebook.errors import BadInput
from dsh_notebook.models import chat
from dsh_notebook.models.provider import ReplyBuffer
from dsh_notebook.models.transport import Transient, unreachable
from dsh_notebook.models.types import Model, ModelAway, ModelUnavailable, Request

DEFAULT = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
DEFAULT_SIZE = "3.4 GB"
HOST = "this computer"

_HUB_NAME = r"\w[\w.-]*/\w[\w.-]*"
_REQUIRED = ("config.json", "tokenizer.json", "tokenizer_config.json")
_OPTIONAL = ("generation_config.json", "chat_template.*", "special_tokens_map.json")
_SHARD_INDEX = "model.safetensors.index.json"


def is_installed() -> bool:
    modules = ("mistralrs", "huggingface_hub", "fcntl")
    return all(importlib.util.find_spec(module) for module in modules)


def is_name(name: str) -> bool:
    """Whether this reads as a hub name or a folder."""
    return bool(re.fullmatch(_HUB_NAME, name)) or _is_folder(name)


def download(name: str = "") -> Path:
    """Fetch the weights, unless they are here. Calling this is the user's consent."""
    name = name or DEFAULT
    if folder := _weights(name):
        return folder
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class HiddenBar(tqdm):
        def __init__(self, *arguments: object, **options: object) -> None:
            super().__init__(*arguments, **options | {"disable": True})  # type: ignore[no-untyped-call]

    patterns = [*_REQUIRED, *_OPTIONAL, _SHARD_INDEX, "model*.safetensors"]
    cache = os.environ.get("HF_HUB_CACHE")
    try:
        files = snapshot_download(
            name, allow_patterns=patterns, cache_dir=cache, dry_run=True, tqdm_class=HiddenBar
        )
        if any(file.filename.endswith(".safetensors") for file in files):
            size = sum(file.file_size or 0 for file in files if file.will_download)
            print(f"Downloading {name} ({size / 1e9:.2f} GB)", file=sys.stderr, flush=True)
            snapshot_download(name, allow_patterns=patterns, cache_dir=cache)
    except Exception as error:  # the hub's client passes on those of its own HTTP library
        cause = str(error).strip().partition("\n")[0]
        raise ModelUnavailable(
            f"{name} could not be downloaded ({cause}). "
            "Check its name, the connection and the free disk space, then try again."
        ) from error
    if folder := _weights(name):
        return folder
    raise BadInput(f"{name} lacks safetensors weights or a tokenizer. Choose another model.")


def describe(model: Model) -> Model:
    folder = _weights(model.model)
    if not folder:
        size, argument = (
            (DEFAULT_SIZE, "") if model.model == DEFAULT else ("size unknown", f" {model.model}")
        )
        raise ModelUnavailable(
            f"The embedded model {model.model} ({size}) is not downloaded. "
            f"Get it with `dsh-notebook download{argument}`, or set up a model server."
        )
    config = json.loads((folder / "config.json").read_bytes())
    window = config.get("max_position_embeddings", 0)
    return replace(model, model=str(folder), window=window, tools=False)


def ask(model: Model, request: Request, buffer: ReplyBuffer) -> None:
    address = start(model)
    try:
        chat.ask(replace(model, base_url="http://localhost/v1"), request, buffer, str(address))
        if not buffer.finished:
            raise unreachable(model, "its reply broke off")
    except Transient as fault:
        if isinstance(fault.error, ModelAway):  # no one else would bring it back
            fault.error = ModelUnavailable(
                f"The embedded model {model.id} keeps stopping, perhaps for lack of memory. "
                f"See {address.with_suffix('.log')}, or choose a smaller model."
            )
        raise


def start(model: Model) -> Path:
    """The socket of this model's server, started if need be. It loads in the background."""
    name = hashlib.sha256(os.fsencode(model.model)).hexdigest()[:12]
    address = _private_folder() / f"{name}.sock"
    with socket.socket(socket.AF_UNIX) as trial:
        try:
            trial.connect(str(address))
        except OSError:
            secret = re.compile("KEY|SECRET|TOKEN|PASSWORD", re.IGNORECASE)
            with address.with_suffix(".log").open("ab") as log:
                subprocess.run(
                    [sys.executable, "-P", "-m", f"{__name__}_server", model.model, address],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd="/",
                    env={key: value for key, value in os.environ.items() if not secret.search(key)},
                    start_new_session=True,
                )
    return address


def _private_folder() -> Path:
    runtime = os.environ.get("XDG_RUNTIME_DIR", "")
    parent = runtime if os.access(runtime, os.W_OK) else tempfile.gettempdir()
    folder = Path(parent, f"dsh-notebook-models-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise ModelUnavailable(
            f"{folder} is open to other users, so the embedded model will not listen there. "
            "Remove it, or set XDG_RUNTIME_DIR to a folder of your own."
        )
    return folder


def _is_folder(name: str) -> bool:
    return name.startswith(("/", "~", ".")) or (name != DEFAULT and os.path.isdir(name))


def _weights(name: str) -> Path | None:
    """The folder with all of a model's files, found without the network."""
    if not is_installed():
        raise ModelUnavailable(
            "The embedded model needs Linux or macOS, and `pip install 'dsh-notebook[local]'`."
        )
    if _is_folder(name):
        folder = Path(os.path.expanduser(name)).resolve()
        if missing := _missing(folder):
            raise BadInput(f"{folder} is not a model's folder: it lacks {', '.join(missing)}.")
        return folder
    if not re.fullmatch(_HUB_NAME, name) or "--" in name or ".." in name:
        raise BadInput(f"{name!r} is neither a folder nor a hub name such as {DEFAULT}.")
    # The cache's layout is documented, and importing the hub's own look-up takes 60 ms.
    from huggingface_hub.constants import HF_HUB_CACHE

    cache = Path(os.environ.get("HF_HUB_CACHE") or HF_HUB_CACHE).expanduser()
    repository = cache / f"models--{name.replace('/', '--')}"
    try:
        folder = repository / "snapshots" / (repository / "refs" / "main").read_text().strip()
    except OSError:
        return None
    return None if _missing(folder) else folder


def _missing(folder: Path) -> list[str]:
    shards = {"model.safetensors"}
    if (folder / _SHARD_INDEX).exists():
        shards = set(json.loads((folder / _SHARD_INDEX).read_bytes())["weight_map"].values())
    return [name for name in (*_REQUIRED, *sorted(shards)) if not (folder / name).exists()]
