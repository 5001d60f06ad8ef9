import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mock_model import MockModel, Raw, call, sse, status, stream
from model_requests import calls, configured, request, results

from dsh_notebook.models import transport
from dsh_notebook.models.client import complete
from dsh_notebook.models.discovery import is_reachable
from dsh_notebook.models.types import (
    ContextOverflow,
    EmptyReply,
    ModelAway,
    ModelCrowded,
    ModelError,
    ModelUnavailable,
    ToolsUnsupported,
    Usage,
)


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(transport, "BUSY_WAITS", (0, 0, 0))
    monkeypatch.setattr(transport, "RECONNECT_WAITS", (0, 0, 0))


def test_text_is_streamed_and_counted(serve):
    mock = serve([stream("Hel", "lo", usage={"prompt_tokens": 90, "completion_tokens": 2})])
    pieces = []
    reply = complete(configured(mock.url), request(temperature=0), pieces.append)
    assert (reply.message.content, pieces, reply.usage) == ("Hello", ["Hel", "lo"], Usage(1, 90, 2))
    sent = mock.requests[0]
    assert [message["role"] for message in sent["messages"]] == ["system", "user"]
    assert (sent["max_tokens"], sent["temperature"]) == (100, 0)


def test_usage_is_estimated_where_the_server_gives_none(serve):
    usage = complete(configured(serve([stream("one two")]).url), request("word " * 500)).usage
    assert 500 < usage.prompt_tokens < 700
    assert usage.completion_tokens == 2


def test_calls_and_their_results_make_a_round_trip(serve):
    mock = serve([[call("run_python", code="1"), call("run_python", code="2")], "Done"])
    model = configured(mock.url)
    reply = complete(model, request())
    assert calls(reply) == [("run_python", {"code": "1"}), ("run_python", {"code": "2"})]
    complete(model, request("Go.", *results(reply, "")))
    _, _, asked, *answers = mock.requests[1]["messages"]
    assert [c["id"] for c in asked["tool_calls"]] == [a["tool_call_id"] for a in answers]
    assert asked["content"] == ""
    assert all(answer["content"] for answer in answers)


def test_a_new_id_starts_a_new_call_and_ids_never_repeat(serve):
    def piece(call_id):
        function = {"name": "run_python", "arguments": {"code": call_id}}
        return {"tool_calls": [{"index": 0, "id": call_id, "function": function}]}

    model = configured(serve(lambda body: stream(piece("a"), piece("b"))).url)
    first = complete(model, request())
    second = complete(model, request("Go.", *results(first)))
    assert calls(first) == calls(second)
    assert len({c.id for c in first.message.calls + second.message.calls}) == 4


def test_any_text_survives_the_wire():
    with MockModel() as mock:
        model = configured(mock.url)

        @given(st.lists(st.text(st.sampled_from('a"\\\n\r\u2028\x85雨😀:')), max_size=5))
        def check(pieces):
            mock.script = [stream("<", *pieces, ">")]
            assert complete(model, request()).message.content == f"<{''.join(pieces)}>"

        check()


def test_half_a_character_breaks_neither_request_nor_reply(serve):
    body = json.dumps({"choices": [{"delta": {"content": "a\ud83d"}, "finish_reason": "stop"}]})
    mock = serve([Raw(f"data:{body}")])
    assert complete(configured(mock.url), request("\udc80")).message.content == "a\ufffd"


@pytest.mark.parametrize("indent", [None, 2])
def test_a_server_that_does_not_stream_is_understood(serve, indent):
    body = {"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}
    mock = serve([Raw(json.dumps(body, indent=indent))])
    assert complete(configured(mock.url), request()).message.content == "Hi"


def test_the_cap_fits_the_window_and_the_setting(serve):
    mock = serve(["a", "b"], window=2000)
    complete(configured(mock.url), request("word " * 1000, max_tokens=1500))
    complete(configured(mock.url, max_tokens=50), request())
    assert 800 < mock.requests[0]["max_tokens"] < 1000
    assert mock.requests[1]["max_tokens"] == 50


@pytest.mark.parametrize(
    ("fault", "kind", "words", "tries"),
    [
        (status(400, "This model's maximum context length is 8"), ContextOverflow, "window", 1),
        (Raw({"error": {"type": "exceed_context_size_error"}}, 500), ContextOverflow, "window", 1),
        (status(400, "tools param requires --jinja flag"), ToolsUnsupported, "tools: false", 1),
        (status(500, "error parsing tool call: raw='1'"), ToolsUnsupported, "malformed", 3),
        (status(401), ModelUnavailable, "DSH_NOTEBOOK_API_KEY", 1),
        (status(402), ModelUnavailable, "credit", 1),
        (Raw({"error": {"code": "insufficient_quota"}}, 429), ModelUnavailable, "credit", 1),
        (status(404, "no such model"), ModelUnavailable, "no such model", 1),
        (status(422, "odd"), ModelError, "odd", 1),
        (status(500, "bad template"), ModelUnavailable, "bad template", 4),
        (Raw("<h1>Bad gateway</h1>", 502), ModelAway, "Bad gateway", 4),
        (status(429, headers={"Retry-After": "3600"}), ModelAway, "later", 1),
        (
            status(429, headers={"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}),
            ModelAway,
            "429",
            1,
        ),
        (status(503, headers={"x-should-retry": "false"}), ModelAway, "later", 1),
        (Raw("<html>Sign in</html>"), ModelUnavailable, "Check the address", 1),
        (Raw(sse({"choices": "none"})), ModelUnavailable, "provider", 1),
        (stream("a", finish="content_filter"), ModelError, "withheld", 1),
        (stream("a", finish="insufficient_system_resource"), ModelAway, "broke off", 4),
    ],
)
def test_a_refusal_names_host_and_cause(serve, fault, kind, words, tries):
    mock = serve(lambda body: fault)
    with pytest.raises(ModelError, match=words) as caught:
        complete(configured(mock.url), request())
    assert (caught.type, len(mock.requests)) == (kind, tries)
    assert f"127.0.0.1:{mock.port}" in str(caught.value)


@pytest.mark.parametrize(
    "body",
    [
        'data: {"error": {"message": "boom"}}\n\n',
        'error: {"message": "boom"}\n\ndata: [DONE]\n\n',
        '{"error": "boom"}',
        '{\n  "error": {\n    "message": "boom"\n  }\n}',
        sse({"choices": [{"delta": {"tool_calls": [{"function": {"name": "run_python"}}]}}]}),
    ],
)
def test_a_failure_inside_a_200_is_retried_and_none_of_it_is_kept(serve, body):
    reply = complete(configured(serve([Raw(body), "Fine"]).url), request())
    assert (reply.message.content, reply.message.calls) == ("Fine", ())


def test_retry_after_is_obeyed(serve, monkeypatch):
    mock, waits = serve([status(429, headers={"Retry-After": "7"}), "Fine"]), []
    monkeypatch.setattr(time, "sleep", waits.append)
    assert complete(configured(mock.url), request()).message.content == "Fine"
    assert waits == [7]


def test_a_server_that_goes_away_and_returns(serve):
    mock = serve(["Back"])
    model = configured(mock.url)
    mock.stop()
    with pytest.raises(ModelAway, match="Start the server"):
        complete(model, request())
    assert not is_reachable(model)
    mock.start()
    assert is_reachable(model)
    assert mock.requests == []
    assert complete(model, request()).message.content == "Back"


def test_a_key_is_sent_and_never_shown(serve, monkeypatch):
    mock = serve([status(401, "Incorrect key: sk-123")])
    model = configured(mock.url, api_key_env="MOCK_KEY")
    with pytest.raises(ModelUnavailable, match="MOCK_KEY"):
        complete(model, request())
    monkeypatch.setenv("MOCK_KEY", "sk-123\n")
    with pytest.raises(ModelUnavailable, match="MOCK_KEY") as caught:
        complete(model, request())
    assert mock.headers[0]["Authorization"] == "Bearer sk-123"
    assert "sk-123" not in f"{caught.value} {model}"


def test_local_data_never_goes_to_a_proxy(serve, monkeypatch):
    proxy, mock = serve(), serve(["Direct"])
    monkeypatch.setenv("http_proxy", proxy.root)
    monkeypatch.setenv("no_proxy", "")
    assert complete(configured(mock.url), request()).message.content == "Direct"


def test_an_empty_reply_is_sampled_afresh_once(serve):
    mock = serve(["", "Now", "", "", "", ""])
    model = configured(mock.url)
    reply = complete(model, request(temperature=0))
    assert (reply.message.content, reply.usage.requests) == ("Now", 2)
    assert mock.requests[1]["temperature"] > 0
    with pytest.raises(ToolsUnsupported):
        complete(model, request())
    with pytest.raises(EmptyReply):
        complete(model, request(tools=()))


def test_reasoning_that_uses_the_whole_cap(serve):
    mock = serve(lambda body: stream(*[{"reasoning_content": "hm "}] * 500, finish="length"))
    progress = []
    with pytest.raises(EmptyReply, match=r"400 tokens.*maxTokens"):
        complete(configured(mock.url), request(), progress.append)
    assert len(progress) == 1000
    assert mock.requests[1]["chat_template_kwargs"] == {"enable_thinking": False}


def test_requests_that_starve_each_other_are_told_apart_from_overflow(serve):
    together = threading.Barrier(2)

    def script(body):
        together.wait()
        return status(500, "Context size has been exceeded.")

    model = configured(serve(script).url)
    with ThreadPoolExecutor() as pool:
        tries = [pool.submit(complete, model, request()) for _ in range(2)]
    assert [type(attempt.exception()) for attempt in tries] == [ModelCrowded] * 2


def test_a_long_silence_and_keep_alives_are_no_failure(serve):
    def slowly():
        yield ": keep-alive\n\n"
        time.sleep(5.5)  # longer than httpx would wait by default
        yield stream("Late").body

    assert complete(configured(serve([Raw(slowly())]).url), request()).message.content == "Late"


def test_a_warm_process_is_light_and_needs_no_more_imports(serve):
    code = f"""
import sys
from dsh_notebook.models import client, transport, types
assert "httpx" not in sys.modules
transport.warm_up()
loaded = set(sys.modules)
model = types.Model(
    id="m", provider="llama.cpp", model="m", host="", window=999, base_url="{serve(["Hi"]).url}"
)
client.complete(model, types.Request(system="Help.", max_tokens=9))
print(set(sys.modules) - loaded, loaded & {{"rich", "click", "pygments", "xllamacpp", "numpy"}})
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set() set()\n"
