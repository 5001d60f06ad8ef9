"""The models that need no server of the user's, run by llama.cpp in a process of ours."""

import sys
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from dsh_notebook.i18n import msg
from dsh_notebook.models import chat
from dsh_notebook.models.embedded import launch, memory, tool_calls, weights
from dsh_notebook.models.embedded.architectures import read_config, shards
from dsh_notebook.models.provider import ReplyBuffer
from dsh_notebook.models.transport import Transient, probe, unreachable
from dsh_notebook.models.types import (
    Model,
    ModelAway,
    ModelUnavailable,
    NotDownloaded,
    Request,
    ToolsUnsupported,
)

DEFAULT = weights.DEFAULT
SECOND = weights.SECOND
HOST = "this computer"
WINDOW = 8192  # unless the settings give one; the memory for it is taken at the start
SLOTS = 4


class Needs(Struct, frozen=True):
    download: float
    memory: float  # with a window of WINDOW


_NEEDS = {DEFAULT: Needs(download=6.2e9, memory=4.1e9), SECOND: Needs(download=3.4e9, memory=3.6e9)}
_MEMORY_BESIDE_WEIGHTS = 1e9  # a guess, for other models


def download_size(*names: str) -> str:
    return f"{sum(_NEEDS[name].download for name in names) / 1e9:.1f} GB"


def recommended() -> list[str]:
    """The models that fit in memory together, the better one first."""
    if fit_together(DEFAULT, SECOND):
        return [DEFAULT, SECOND]
    return [DEFAULT if fit_together(DEFAULT) else SECOND]


def default_name() -> str:
    """What `embedded` stands for: the best model that is downloaded, or else the one to get."""
    best = recommended()[0]
    candidates = (best, SECOND, DEFAULT) if weights.is_installed() else ()
    return next(filter(weights.find, candidates), best)


def fit_together(*names: str) -> bool:
    return memory.fits(sum(map(_memory_needed, names)))


def download(name: str) -> Path:
    """Fetch the weights and quantise them, unless that is done. Calling this is the consent."""
    found = weights.find(name) or weights.fetch(name)
    weights.quantised(found)
    return found


def download_recommended() -> str:
    """Get both models, or the one that fits, and say what the user now has."""
    names = recommended()
    if missing := [name for name in names if not weights.find(name)]:
        sizes = " and ".join(f"{name} ({download_size(name)})" for name in missing)
        print(f"Getting {sizes}. Quantising takes half as much disk again.", file=sys.stderr)
    for name in names:
        download(name)
    if len(names) > 1:
        return f"The embedded models are ready: {DEFAULT}, and {SECOND} to confirm its results."
    return (
        f"The embedded model {names[0]} is ready. This computer's {memory.total() / 1e9:.1f} GB "
        "of memory hold no second one, so results are checked, but not confirmed by a second model."
    )


def describe(model: Model) -> Model:
    name = model.model
    found = weights.find(name)
    if not found:
        raise _not_downloaded(name)
    trained = 0 if found.is_file() else read_config(found, name).get("max_position_embeddings", 0)
    return replace(model, model=str(found), window=trained, slots=SLOTS, tools=False)


def _not_downloaded(name: str) -> NotDownloaded:
    size = download_size(name) if name in _NEEDS else msg("size unknown")
    command = "dsh-notebook download" + ("" if name in recommended() else f" {name}")
    message = msg(
        "The embedded model {name} ({size}) is not downloaded: get it with `{command}`.",
        name=name,
        size=size,
        command=command,
    )
    return NotDownloaded(message, name, size)


def ask(model: Model, request: Request, buffer: ReplyBuffer) -> None:
    endpoint = launch.start(model)
    served = replace(model, base_url=f"{endpoint.url}/v1")
    # On a CPU, reasoning would take minutes for each reply.
    request, arguments = replace(request, think=False), {"enable_thinking": False}
    try:
        if _needs_calls_as_text(served, request, endpoint):
            arguments |= tool_calls.template_arguments(request)
            request = tool_calls.as_text(request)
        chat.ask(served, request, buffer, endpoint.headers, {"chat_template_kwargs": arguments})
        if not buffer.finished:
            raise unreachable(model, "its reply broke off")
    except Transient as fault:
        if isinstance(fault.error, ModelAway):  # no one else would bring it back
            fault.error = ModelUnavailable(
                f"The embedded model {model.id} keeps stopping, perhaps for lack of memory. "
                f"See {endpoint.log}, or choose a smaller model."
            )
        raise


def _needs_calls_as_text(model: Model, request: Request, endpoint: launch.Endpoint) -> bool:
    if not (request.tools or any(message.calls for message in request.messages)):
        return False
    status, props = probe(model, f"{endpoint.url}/props", headers=endpoint.headers)
    if not status:
        raise unreachable(model, "it has just left")
    if props["chat_template_caps"]["supports_tool_calls"]:
        return False
    if request.tools and "xml_tools" not in props["chat_template"]:
        raise ToolsUnsupported(
            f"The chat template of {model.id} has no place for tools. Set `tools: false` for it."
        )
    return True


def _memory_needed(name: str) -> float:
    """`name` may be the path that a described model has."""
    found = None if name in _NEEDS else weights.find(name)
    if not found:
        return _NEEDS[name].memory
    for known, needs in _NEEDS.items():
        if found == (weights.find(known) or Path()).resolve():
            return needs.memory
    if found.is_file():
        return found.stat().st_size + _MEMORY_BESIDE_WEIGHTS
    stored = sum((found / shard).stat().st_size for shard in shards(found))
    return stored / 2 + _MEMORY_BESIDE_WEIGHTS  # from 16 bits to 8
