"""A model that answers from recorded replies. Tools and checks still run for real."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from dsh_notebook.models.provider import BufferedCall, ReplyBuffer
from dsh_notebook.models.types import Message, Model, ModelUnavailable, Request
from dsh_notebook.text import one_line

VERSION = 2
SELECTED = "DSH_NOTEBOOK_REPLAY"
DEFAULT_FILE = "replay.json"
HOST = "no one (recorded replies)"
_LABEL = " (recorded)"

Masks = Sequence[tuple[str, str]]

# What differs between machines and runs in the output of code, and what is matched in its place.
_ERRORS: Masks = (
    (r"\r", ""),
    (r"(?m)^stderr:\n(?:.+\n?|\n(?=[ \t]|\w+(?:Error|Exception)\b|Node\.js ))*", ""),
    (r"(?m)^Traceback \(most recent call last\):$|^ +at .*|^ *File \".*(?:\n  +.*)*", ""),
    (r"(?m)^.*:\d+: \w*Warning: .*(?:\n  .*)?", ""),
    (r"(?:\b[a-z_][\w]*\.)*\b([A-Z]\w*(?:Error|Exception))\b:.*", r"\1"),
)
_PLACES: Masks = (
    (r"(?:(?<![\w.:/])|\b[A-Z]:)(?:[/\\]+[\w.@+~-]+)+[/\\]+(?=[\w.])", ""),
    (r"\b0x[0-9a-fA-F]{6,}\b|(?<![\d.])\d{1,3}\.\d{1,3}\.\d{1,3}(?![\d.]*\d)", "NUMBER"),
)
_MASKS: Masks = (
    *_ERRORS,
    (r"\(\d+ms\)|\bin \d+\.\d+s\b", "TIME"),  # ours, and a test runner's
    *_PLACES,
    (r"\b[\d,]+ characters left out\b", "SIZE"),
    (r"\s+", " "),
)
# Version 1 put these over all that a model was told.
_MASKS_OF_VERSION_1: Masks = (
    *_ERRORS,
    (r"\(\d+ms\)|\b\d+\.\d+ ?(?:ms|s|seconds)\b", "TIME"),
    *_PLACES,
    (r"\b[\d,.]+ (?:bytes|[kKMG]B|characters left out)\b", "SIZE"),
    (r"\s+", " "),
)
_RUN = re.compile(r"Exit code: -?\d+ \(\d+ms\)")  # how the result of running code starts
# Where the runner quotes such output: a failed command, a lesson, and a failed attempt.
_COMMAND = re.compile(r"(?ms)^(?:[^\n]*Not done: )?The check `command: .*")
_ATTEMPT = re.compile(
    r"(?ms)^- Take another way than the one that ended in: [^\n]*"
    r"|^- There is no [^\n]*: open only the files that are listed"
    r"|(?<=\n\n)The last attempt failed: (?:(?!\n\nFile ).)*?(?=\n\nTask: )"
    r"|\AThe last attempt failed: .*?(?=\n\nTask: )"
)
# A chart or a workbook that an earlier step made has another size on each machine.
_BINARY_SIZE = re.compile(r"(?m)^(File .*:\n(?:Picture|Table|Binary file)), [\d,]+ bytes\.")
# The installed libraries differ too, and recordings from before scripts were kept lack the advice.
_IGNORED = re.compile(
    r"(?m)^Installed for Python: [\w, ]+\.\n\n"
    r"|\n\nTo see more of the data first, .*"
    r"|\nThe script will be reused on new data, .*|\nTake .* from os\.environ\[\"DSH_\w+\"\]\.$"
)


class Traits(Struct, frozen=True, omit_defaults=True):
    """What prompts depend on, of the model that was recorded."""

    window: int
    tools: bool
    max_tokens: int = 0


class Recorded(Struct, frozen=True, omit_defaults=True):
    text: str = ""
    calls: tuple[tuple[str, dict[str, Any] | None], ...] = ()  # None: unreadable arguments
    cut_off: bool = False
    tokens: tuple[int, int] = (0, 0)


class Recording(Struct, frozen=True, omit_defaults=True):
    version: int
    models: dict[str, Traits]  # the default comes first
    replies: dict[str, Recorded]  # by `request_key`
    old_replies: dict[str, Recorded] = {}  # from version 1, by `old_request_key`


def request_key(request: Request) -> str:
    """The task and its files count to the letter. Only what code printed is masked."""

    def masked_content(message: Message) -> str:
        text = message.content
        if _RUN.match(text):
            return _masked(text, _MASKS)
        if message.role == "tool":
            return text
        is_task = re.search("(?m)^Task: ", text)
        quoted = _ATTEMPT if is_task else _COMMAND
        text = quoted.sub(lambda found: _masked(found[0], _MASKS), _IGNORED.sub("", text))
        return _BINARY_SIZE.sub(r"\1", text)

    return _key(request, masked_content)


def old_request_key(request: Request) -> str:
    return _key(
        request, lambda message: _masked(_IGNORED.sub("", message.content), _MASKS_OF_VERSION_1)
    )


def _masked(text: str, masks: Masks) -> str:
    for pattern, stand_in in masks:
        text = re.sub(pattern, stand_in, text)
    return text.strip()


def _key(request: Request, mask: Callable[[Message], str]) -> str:
    said = [
        (m.content if m.role == "assistant" else mask(m), [(c.name, c.arguments) for c in m.calls])
        for m in request.messages
    ]
    return hashlib.sha256(json.dumps([request.system, said]).encode()).hexdigest()[:16]


def recorded_name(model: Model) -> str:
    return model.id.removesuffix(_LABEL)


def chosen(name: str, default: str) -> Model | None:
    """The replay that stands for a model, if the notebook selected one or the name asks for it."""
    kind, _, file = (name or os.environ.get("DSH_NOTEBOOK_MODEL") or default).partition(":")
    selected = os.environ.get(SELECTED, "")
    if kind != "replay" and not selected:
        return None
    path = (file.strip() if kind == "replay" else "") or selected or DEFAULT_FILE
    return describe(Model(id=name, provider="replay", model=path, host=HOST, window=0))


def second(first: Model) -> Model:
    """The model that was recorded beside this one."""
    if others := [name for name in load(first.model).models if name != recorded_name(first)]:
        return describe(replace(first, id=others[0]))
    raise ModelUnavailable(f"{Path(first.model).name} holds the replies of one model.")


def describe(model: Model) -> Model:
    path = os.path.abspath(os.path.expanduser(model.model))
    models = load(path).models
    name = model.id if model.id in models else next(iter(models))
    traits = msgspec.structs.asdict(models[name])
    return replace(model, id=name + _LABEL, model=path, host=HOST, slots=4, **traits)


def load(path: str) -> Recording:
    try:
        recording = msgspec.json.decode(Path(path).read_text("utf-8-sig"), type=Recording)
    except OSError as error:
        raise ModelUnavailable(
            f"The recording {path} cannot be read: {error.strerror}. `%dsh record` writes one."
        ) from error
    except ValueError as error:
        raise ModelUnavailable(f"{path} is not a recording of replies: {error}.") from error
    if recording.version > VERSION or not recording.models:
        raise ModelUnavailable(f"{path} is empty, or needs a newer dsh-notebook.")
    if recording.version == 1:
        return Recording(VERSION, recording.models, {}, old_replies=recording.replies)
    return recording


def ask(model: Model, request: Request, buffer: ReplyBuffer) -> None:
    recording = load(model.model)
    reply = recording.replies.get(request_key(request))
    if reply is None and recording.old_replies:
        reply = recording.old_replies.get(old_request_key(request))
    if reply is None:
        last = request.messages[-1]
        what = "a tool's output" if last.role == "tool" else "the task, its files or a result"
        raise ModelUnavailable(
            f"This request was not recorded in {Path(model.model).name}: {what} differs from "
            f"the recorded run. It ends: “{one_line(last.content[-160:], 160)}” Undo the change, "
            "or use a live model (`%dsh replay off`)."
        )
    buffer.add(reply.text)
    buffer.calls = [
        BufferedCall(name=name, arguments="?" if arguments is None else json.dumps(arguments))
        for name, arguments in reply.calls
    ]
    if reply.cut_off and not reply.text:  # it was cut off within a call
        buffer.calls = [BufferedCall()]
    buffer.finished, buffer.cut_off = True, reply.cut_off
    buffer.prompt_tokens, buffer.completion_tokens = reply.tokens
