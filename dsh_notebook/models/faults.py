"""What a server's refusal means, and whether asking again can help."""

import contextlib
import email.utils
import re
import time
from collections.abc import Mapping

from dsh_notebook.models.types import (
    ContextOverflow,
    Model,
    ModelAway,
    ModelCrowded,
    ModelError,
    ModelUnavailable,
    ToolsUnsupported,
)

RECONNECT_WAITS = (0.1, 0.25, 0.5)
BUSY_WAITS = (0.2, 0.6, 1.8)
RESAMPLE_WAITS = (0.0, 0.0)
LONGEST_WAIT = 60

_OVERFLOW = (
    r"exceed_context_size|exceeds the (available )?context|(longer|greater) than the context"
    r"|trying to keep the first|maximum context length|context_length_exceeded|prompt is too long"
)
_NO_TOOLS = r"not support tools|--jinja|enable-auto-tool-choice|endpoints found that support tool"
_BAD_CALL = r"pars(e|ing) tool call|xml syntax error|failed to parse input|tool_use_failed"
_NO_CREDIT = r"insufficient[_ ](quota|balance|credits)|credit balance"


class Transient(Exception):
    """Ask again after each of `waits` seconds; when none is left, `error` stands."""

    def __init__(self, error: ModelError, waits: tuple[float, ...]) -> None:
        self.error = error
        self.waits = waits


def unreachable(model: Model, cause: str) -> Transient:
    advice = "Start the server, or check its address."
    error = ModelAway(f"The model server at {model.host} does not answer ({cause}). {advice}")
    return Transient(error, RECONNECT_WAITS)


def refusal(model: Model, status: int, said: str, headers: Mapping[str, str]) -> Exception:
    """The exception for an error with this status and text."""

    def says(pattern: str) -> bool:
        return bool(re.search(pattern, said, re.IGNORECASE))

    def explain(advice: str) -> str:
        cause = " ".join(said.split())[:400].rstrip(".")
        return f"{model.id} at {model.host} answered {status}: {cause}. {advice}"

    if says("context size has been exceeded"):
        return ModelCrowded(explain("Run fewer steps at once, or enlarge the server's window."))
    if says(_OVERFLOW):
        return ContextOverflow(explain("Give the step less to read, or use a larger window."))
    if says(_NO_TOOLS):
        return ToolsUnsupported(explain("Set `tools: false` for this model."))
    if says(_BAD_CALL):
        error = ToolsUnsupported(explain("Its tool calls are malformed: set `tools: false`."))
        return Transient(error, RESAMPLE_WAITS)
    if status == 402 or says(_NO_CREDIT):
        return ModelUnavailable(explain("Add credit to the account, or choose another model."))
    if status in (401, 403):
        variable = model.api_key_env or "DSH_NOTEBOOK_API_KEY, or the model's `apiKeyEnv`"
        return ModelUnavailable(explain(f"Check the key in {variable}."))
    if status in (404, 405) or status < 400:
        advice = f"Check the model's name and the address {model.base_url}."
        if model.provider == "ollama":
            advice = f"Get the model with `ollama pull {model.model}`."
        elif model.provider == "embedded":
            advice = f"Check the files in {model.model}, or choose another model."
        return ModelUnavailable(explain(advice))
    if status < 500 and status not in (408, 409, 429):
        return ModelError(explain("Check the model's settings."))
    # A 500 that repeats comes from a server that is up, so waiting for it to return is no use.
    kind = ModelUnavailable if status == 500 else ModelAway
    return Transient(kind(explain("Try again later, or see the server's log.")), _waits(headers))


def _waits(headers: Mapping[str, str]) -> tuple[float, ...]:
    asked = 0.0
    with contextlib.suppress(ValueError):
        if milliseconds := headers.get("retry-after-ms"):
            asked = float(milliseconds) / 1000
        elif (after := headers.get("retry-after", "0"))[:1].isalpha():
            asked = email.utils.parsedate_to_datetime(after).timestamp() - time.time()
        else:
            asked = float(after)
    if asked > LONGEST_WAIT or headers.get("x-should-retry") == "false":
        return ()
    return tuple(max(wait, asked) for wait in BUSY_WAITS)
