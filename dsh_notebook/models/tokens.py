"""Token counts without a tokenizer. They err on the high side."""

import json
import re

from dsh_notebook.models.types import Message, Request

# Small models spend a token on each digit and sign, and on about five letters of a word.
_ASCII_TOKEN = re.compile(r" ?[A-Z]?[a-z]{1,5}| ?[A-Z]{1,2}| {1,8}(?= )| ?[!-/:-~]|[\x00-\x7f]")
_TEMPLATE_TOKENS = 6  # that a chat template puts around each message, and before the reply


def estimate_tokens(text: str) -> int:
    beyond_ascii = len(text.encode(errors="replace")) - len(text.encode("ascii", "ignore"))
    return _ASCII_TOKEN.subn("", text)[1] + (beyond_ascii * 2 + 2) // 3


def message_tokens(message: Message) -> int:
    calls = (call.name + json.dumps(call.arguments, ensure_ascii=False) for call in message.calls)
    return _TEMPLATE_TOKENS + estimate_tokens(message.content + "".join(calls))


def request_tokens(request: Request) -> int:
    tools = (tool.name + tool.description + json.dumps(tool.parameters) for tool in request.tools)
    preamble = 2 * _TEMPLATE_TOKENS + estimate_tokens(request.system + "".join(tools))
    return preamble + sum(map(message_tokens, request.messages))
