"""Hosted APIs, against mocks that refuse what their documentation says they refuse."""

import json

import msgspec
import pytest
from mock_model import Raw, call, sse, status, stream
from model_requests import calls, configured, request, results

from dsh_notebook.models.client import complete
from dsh_notebook.models.types import Message, ModelAway, Usage

FUNCTION = {"name": "run_python", "arguments": '{"code": "1"}'}
CALL_DELTA = {"tool_calls": [{"index": 0, "id": "c1", "function": FUNCTION}]}


def after_a_restart(messages):
    return msgspec.json.decode(msgspec.json.encode(messages), type=list[Message])


@pytest.mark.parametrize("provider", ["deepseek", "openai-compatible"])
def test_deepseek_gets_its_reasoning_back(serve, provider):
    def deepseek(body):
        turns = [message for message in body["messages"] if message["role"] == "assistant"]
        if any("reasoning_content" not in turn or turn["content"] is None for turn in turns):
            return status(400, "The reasoning_content must be passed back to the API.")
        if "tool_choice" in body or "response_format" in body:
            return status(400, "Not supported in thinking mode.")
        thoughts = [{"reasoning_content": text} for text in ("", "Let me ", "see.")]
        return "Done" if turns else stream(*thoughts, CALL_DELTA, finish="tool_calls")

    mock = serve(deepseek)
    model = configured(mock.url, provider=provider)
    history = after_a_restart(results(complete(model, request())))
    later = request("Go.", *history, Message("assistant", "So."), Message("user", "More."))
    assert complete(model, later).message.content == "Done"
    assert mock.requests[1]["messages"][2]["reasoning_content"] == "Let me see."


@pytest.mark.parametrize("provider", ["openai", "openai-compatible"])
def test_openai_reasoning_models_get_only_what_they_take(serve, provider):
    def openai(body):
        if "max_tokens" in body:
            return status(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
        for name in {"temperature", "stop"} & body.keys():
            return status(400, f"Unsupported parameter: '{name}' is not supported with this model.")
        if body.get("reasoning_effort") != "none":
            return status(400, "Function tools with reasoning_effort are not supported.")
        return call("run_python", code="1")

    mock = serve(openai)
    model = msgspec.structs.replace(configured(mock.url), provider=provider)
    reply = complete(model, request(temperature=0))
    assert calls(reply) == [("run_python", {"code": "1"})]
    assert mock.requests[-1]["max_completion_tokens"] == 100
    assert ("max_tokens" in mock.requests[0]) == (provider != "openai")


def test_openrouter_gets_its_reasoning_details_back(serve):
    pieces = [{"text": "Let me "}, {"text": "see."}, {"signature": "SIG"}]
    deltas = [{"reasoning_details": [{"type": "reasoning.text"} | piece]} for piece in pieces]
    first = ": OPENROUTER PROCESSING\n\n" + stream(*deltas, CALL_DELTA).body
    row = {"id": "mock", "context_length": 64000, "supported_parameters": ["tools"]}
    mock = serve([Raw(first), "Done"], pages={"/v1/models": {"data": [row]}})
    model = configured(mock.url, provider="openrouter")
    assert (model.window, model.tools) == (64000, True)
    complete(model, request("Go.", *after_a_restart(results(complete(model, request())))))
    assert mock.requests[1]["messages"][2]["reasoning_details"] == [
        {"type": "reasoning.text", "text": "Let me see.", "signature": "SIG"}
    ]


SIGNED = [
    {"type": "thinking", "thinking": "hm", "signature": "SIG"},
    {"type": "redacted_thinking", "data": "X"},
    {"type": "text", "text": "Running."},
    {"type": "tool_use", "id": "t1", "name": "run_python", "input": {"code": "6*7"}},
    {"type": "tool_use", "id": "t2", "name": "run_python", "input": {}},
]


def anthropic_stream(blocks, stop_reason):
    usage = {"input_tokens": 9, "cache_read_input_tokens": 80, "cache_creation_input_tokens": None}
    events = [{"type": "message_start", "message": {"usage": usage}}, {"type": "ping"}]
    for index, block in enumerate(blocks):
        streamed = {key: block[key] for key in ("text", "thinking", "signature") if key in block}
        start = block | dict.fromkeys(streamed, "")
        if block.get("input"):
            start["input"], streamed = {}, {"partial_json": json.dumps(block["input"])}
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [
            {"type": "content_block_delta", "index": index, "delta": {key: letter}}
            for key, text in streamed.items()
            for letter in text
        ]
    ending = {"delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": 12}}
    events += [{"type": "message_delta"} | ending, {"type": "message_stop"}]
    return Raw("".join(f"event: {event['type']}\n{sse(event)}" for event in events))


def anthropic(body):
    roles = [turn["role"] for turn in body["messages"]]
    if body.keys() & {"temperature", "thinking", "tool_choice"} or "max_tokens" not in body:
        return status(400, "invalid parameter")
    if roles == ["user"]:
        return anthropic_stream(SIGNED, "tool_use")
    if roles != ["user", "assistant", "user"] or body["messages"][1]["content"] != SIGNED:
        return status(400, "thinking blocks cannot be modified")
    if [block.get("tool_use_id") for block in body["messages"][2]["content"][:2]] != ["t1", "t2"]:
        return status(400, "tool_use ids were found without tool_result blocks")
    return anthropic_stream([{"type": "text", "text": "Done"}], "end_turn")


def test_anthropic_gets_its_signed_blocks_back(serve, monkeypatch):
    monkeypatch.setenv("MOCK_KEY", "sk-1")
    mock = serve(anthropic, pages={"/v1/models/mock": {"max_input_tokens": 500_000}})
    model = configured(mock.url, provider="anthropic", api_key_env="MOCK_KEY")
    reply = complete(model, request(temperature=0))
    assert (model.window, reply.usage) == (500_000, Usage(1, 89, 12))
    assert calls(reply) == [("run_python", {"code": "6*7"}), ("run_python", {})]
    later = request("Go.", *after_a_restart(results(reply)), Message("user", "A check failed."))
    assert complete(model, later).message.content == "Done"
    headers = mock.headers[0]
    assert (headers["x-api-key"], headers["anthropic-version"]) == ("sk-1", "2023-06-01")


def test_anthropic_cut_off_and_overloaded(serve):
    overloaded = Raw(sse({"type": "error", "error": {"type": "overloaded_error"}}))
    overloaded.headers["x-should-retry"] = "false"
    mock = serve([anthropic_stream(SIGNED, "max_tokens"), overloaded])
    model = configured(mock.root, provider="anthropic")
    reply = complete(model, request())
    assert (reply.cut_off, calls(reply)) == (True, [])
    with pytest.raises(ModelAway, match="overloaded"):
        complete(model, request("Go.", reply.message, Message("user", "Shorter.")))
    assert mock.requests[1]["messages"][1]["content"] == [SIGNED[2]]
