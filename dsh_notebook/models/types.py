"""Requests, replies and failures, in one form for every provider."""

from typing import Any, Literal

from msgspec import Struct

from dsh_notebook.errors import DshError


class ModelSettings(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """One entry of the `models` setting. What is left out is asked of the server."""

    provider: str = ""
    model: str = ""  # the server's name for it; by default the entry's id
    base_url: str = ""
    api_key_env: str = ""
    window: int = 0
    slots: int = 0
    tools: bool | None = None
    max_tokens: int = 0
    temperature: float | None = None
    description: str = ""


class Model(Struct, frozen=True, kw_only=True):
    """A model that is ready to be asked. It names its key's variable and never holds the key."""

    id: str
    provider: str
    model: str
    host: str  # who gets the data, as the card shows it and an approval records it
    window: int
    base_url: str = ""
    api_key_env: str = ""
    slots: int = 1
    tools: bool = True  # False: it is asked for fenced code
    max_tokens: int = 0
    temperature: float | None = None


class ToolSchema(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]


class ToolCall(Struct, frozen=True, omit_defaults=True):
    id: str
    name: str
    arguments: dict[str, Any]
    problem: str = ""  # why the arguments could not be read; such a call is answered, never run


class Message(Struct, frozen=True, omit_defaults=True):
    role: Literal["user", "assistant", "tool"]
    content: str
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""  # of a tool result
    tool: str = ""  # of a tool result
    provider_state: dict[str, Any] = {}  # such as reasoning that must be sent back unchanged


class Request(Struct, frozen=True, kw_only=True, omit_defaults=True):
    system: str
    messages: tuple[Message, ...] = ()
    tools: tuple[ToolSchema, ...] = ()
    max_tokens: int
    temperature: float | None = None
    think: bool = True  # False asks a reasoning model to answer at once


class Usage(Struct, frozen=True):
    requests: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.requests + other.requests,
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
        )


class Reply(Struct, frozen=True):
    message: Message
    cut_off: bool  # it ran into the output cap; it then carries no calls
    usage: Usage


class ModelError(DshError):
    """A request failed."""


class ModelUnavailable(ModelError):
    """Nothing that a step does can help: no such model, a bad key, no credit. The run pauses."""


class NotDownloaded(ModelUnavailable):
    """`embedded.download(name)` would help. `size` is text for the user, such as "3.4 GB"."""

    def __init__(self, message: str, name: str = "", size: str = "") -> None:
        super().__init__(message)
        self.name = name
        self.size = size


class ModelAway(ModelUnavailable):
    """The server does not answer just now. The run pauses until it is back."""


class ModelCrowded(ModelError):
    """Requests that share the server's window ran out of room together."""


class ContextOverflow(ModelError):
    """This request alone is longer than the window."""


class ToolsUnsupported(ModelError):
    """The server refuses native tool calls for this model, or keeps failing to parse them."""


class EmptyReply(ModelError):
    """The model keeps answering with nothing, or spends its whole output cap on reasoning."""
