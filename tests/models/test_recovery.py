import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mock_model import Call, stream
from model_requests import calls, configured, request

from dsh_notebook.models.client import complete, recover
from dsh_notebook.models.provider import ReplyBuffer
from dsh_notebook.models.types import Message, ToolsUnsupported

BARE = '{"name":"run_python","arguments":{"code":"6*7"}}'
TAGGED = f"<tool_call>{BARE}</tool_call>"
DSML = (
    '<｜DSML｜tool_calls><｜DSML｜invoke name="run_python"><｜DSML｜parameter name="code" '
    'string="true">6*7</｜DSML｜parameter></｜DSML｜invoke></｜DSML｜tool_calls>'
)
XML = "<function=run_python>\n<parameter=code>\n6*7\n</parameter>\n</function>"
PRINTED = [
    BARE,
    f"```json\n{json.dumps(json.loads(BARE), indent=2)}\n```",
    BARE.replace("arguments", "parameters"),
    TAGGED,
    f"<tool_call>\n{BARE}",
    f"<tool_call>{BARE[:-1]}</tool_call>",
    XML,
    f"<tool_call>\n{XML}\n</tool_call>",
    '[TOOL_CALLS]run_python[ARGS]{"code":"6*7"}',
    f"[TOOL_CALLS][{BARE}]",
    "<tool_call>run_python<arg_key>code</arg_key><arg_value>6*7</arg_value></tool_call>",
    '<function_calls>run_python(code="6*7")</function_calls>',
    f"[TOOL_REQUEST]{BARE}[END_TOOL_REQUEST]",
    '<|tool_call>call:run_python{code:<|"|>6*7<|"|>}<tool_call|>',
    '<|tool_call_start|>[run_python(code="6*7")]<|tool_call_end|>',
    '<|channel|>commentary to=functions.run_python<|message|>{"code":"6*7"}<|call|>',
    DSML,
    DSML.replace("｜", "||"),
]
THE_CALL = [("run_python", {"code": "6*7"})]


@pytest.fixture
def answer(serve):
    def answer(reply, asked=None):
        return complete(configured(serve(lambda body: reply).url), asked or request())

    return answer


@pytest.mark.parametrize("prose", ["", "I will run it."])
@pytest.mark.parametrize("printed", PRINTED)
def test_a_printed_call_becomes_a_real_one(answer, printed, prose):
    reply = answer(stream(*f"{prose}\n{printed}"))
    assert (calls(reply), reply.message.content) == (THE_CALL, prose)


@pytest.mark.parametrize("printed", [BARE, TAGGED, XML, PRINTED[8]])
def test_several_printed_calls_are_all_kept(answer, printed):
    assert calls(answer(f"{printed}\n{printed}")) == THE_CALL * 2


@pytest.mark.parametrize(
    "text",
    [
        '{"name":"Ada","age":3}',
        '{"name":"run_python","description":"Run code","parameters":{"type":"object"}}',
        TAGGED.replace("run_python", "format_disk"),
        f"```python\nprint('{TAGGED}')\n```",
        f"```python\n{BARE}\n```",
        f"The log says:\n> {TAGGED}",
        f"Write `{TAGGED}` to call it.",
        f"{BARE}\nis what a call looks like.",
        'Sure! {"steps":[{"title":"Load"}]} Enjoy.',
        's = "</think>"',
        "```python\n# </think>\n```",
    ],
)
def test_other_text_stays_as_it_is(answer, text):
    assert answer(text).message == Message("assistant", text)


def test_nothing_is_a_call_when_no_tools_were_offered(answer):
    assert answer(TAGGED, request(tools=())).message == Message("assistant", TAGGED)


def test_a_call_in_a_tool_result_is_not_run(answer):
    assert calls(answer("Done", request("Go.", Message("tool", TAGGED, call_id="a")))) == []


def test_markup_values_take_the_type_of_their_schema(answer):
    printed = (
        "<function=run_python><parameter=code>7</parameter>"
        "<parameter=limit>7</parameter></function>"
    )
    assert calls(answer(printed)) == [("run_python", {"code": "7", "limit": 7})]


@pytest.mark.parametrize("arguments", [{}, {"code": "6*7"}])
def test_markup_beside_a_native_call_runs_once(answer, arguments):
    reply = answer([DSML[:4], DSML[4:], Call("run_python", arguments)])
    assert (calls(reply), reply.message.content) == (THE_CALL, "")


def test_a_call_in_reasoning_counts_only_at_its_end_and_with_no_answer(answer):
    thought = {"reasoning_content": f"Need the size. {TAGGED}"}
    assert calls(answer(stream(thought))) == THE_CALL
    assert calls(answer(f"<think>Need the size. {TAGGED}")) == THE_CALL
    assert calls(answer(stream(thought, "It is 42."))) == []
    with pytest.raises(ToolsUnsupported):
        answer(stream({"reasoning_content": f"{TAGGED} No, better not."}))


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ('<think>hm {x}</think>{"steps":[]}', '{"steps":[]}'),
        ("hm</think>Done", "Done"),
        ('<think>a</think>s = "</think>"', 's = "</think>"'),
        ("[THINK]hm[/THINK]Done", "Done"),
        ("<|channel>thought\nhm<channel|>Done", "Done"),
    ],
)
def test_reasoning_tags_are_stripped(answer, text, kept):
    assert answer(stream(*text)).message.content == kept


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ('{"code": "a\nb"}', "a\nb"),
        ('{"code": "1",}', "1"),
        ("{'code': '1'}", "1"),
        ('{"code": "1"', "1"),
        (json.dumps('{"code": "1"}'), "1"),
        ('{"code": "print("hi")"}', 'print("hi")'),
    ],
)
def test_broken_arguments_are_mended(answer, arguments, code):
    assert calls(answer(Call("run_python", arguments))) == [("run_python", {"code": code})]


@pytest.mark.parametrize(
    "arguments",
    ['{"code": "os.remove(pa', "print(1)", "[1]", '{"code": "d = {"a": "b", "c": "d"}; f(d)"}'],
)
def test_arguments_with_no_safe_reading_are_not_guessed(answer, arguments):
    (made,) = answer(Call("run_python", arguments)).message.calls
    assert made.problem
    assert made.arguments == {}


def test_a_cut_off_reply_carries_no_calls(answer):
    native = {"tool_calls": [{"function": {"name": "run_python", "arguments": '{"code": "1"'}}]}
    for reply in answer(stream(native, finish="length")), answer(stream(TAGGED, finish="length")):
        assert (reply.cut_off, calls(reply)) == (True, [])


@given(st.text(), st.sampled_from(["{}", "<tool_call>{}</tool_call>", "```json\n{}\n```"]))
def test_any_code_survives_being_printed(code, form):
    text = form.format(json.dumps({"name": "run_python", "arguments": {"code": code}}))
    (made,) = recover(ReplyBuffer(print, text), request()).calls
    assert made.arguments == {"code": code}


@given(st.lists(st.tuples(st.sampled_from(PRINTED), st.integers(0, 60), st.integers(0, 200))))
def test_scraps_of_markup_never_raise_or_call_an_unknown_tool(scraps):
    text = "".join(printed[start:end] for printed, start, end in scraps)
    assert {made.name for made in recover(ReplyBuffer(print, text), request()).calls} <= {
        "run_python"
    }
