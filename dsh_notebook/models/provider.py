"""What a provider is: a way to ask a model, and a way to learn its limits."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from dsh_notebook.models.types import Model, Request

MOST_REPEATS = 8


class BufferedCall(Struct):
    id: str = ""
    name: str = ""
    arguments: str = ""  # JSON as the model wrote it


class ReplyBuffer(Struct):
    """A reply as it comes off the wire, before any recovery."""

    on_delta: Callable[[str], None]
    text: str = ""
    reasoning: str = ""
    calls: list[BufferedCall] = []
    state: dict[str, Any] = {}  # becomes Message.provider_state
    finished: bool = False  # a stream that ends without this is a failure
    cut_off: bool = False
    prompt_tokens: int = 0
    completion_tokens: int = 0

    def add(self, text: str | None = None, reasoning: str | None = None) -> None:
        self.text += text or ""
        self.reasoning += reasoning or ""
        if piece := (reasoning or "") + (text or ""):
            self.on_delta(piece)
        if text and "\n" in text and _is_repeating(self.text):
            raise RepeatingReply


class RepeatingReply(Exception):
    """A reply repeats its last lines, and would do so up to its cap."""


def _is_repeating(text: str) -> bool:
    lines = text[-4_000:].split("\n")[:-1]
    return any(
        lines[-size * MOST_REPEATS :] == lines[-size:] * MOST_REPEATS
        and sum(map(str.isalpha, "".join(lines[-size:]))) >= 12  # rows of data may well repeat
        for size in range(1, 5)
    )


class Provider(Struct, frozen=True, kw_only=True):
    ask: Callable[[Model, Request, ReplyBuffer], None]
    # Fills in what the server knows, with no chat request. A window of 0 means unknown.
    describe: Callable[[Model], Model] = lambda model: model
    needs_address: bool = True  # False: the model runs on this computer, with no server to name
    base_url: str = ""
    api_key_env: str = ""  # used only for `base_url`'s own host
    window: int = 0  # where neither the server nor the settings give one
    slots: int = 1
    health_path: str = "/models"
    cuts_silently: bool = False  # so the client has to refuse a prompt that is too long
