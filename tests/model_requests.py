"""Short ways to build the models and requests that the tests of the models layer send."""

from dsh_notebook.models.discovery import find_model
from dsh_notebook.models.types import Message, ModelSettings, Request, ToolSchema

RUN_PYTHON = ToolSchema(
    "run_python",
    "Run code",
    {"type": "object", "properties": {"code": {"type": "string"}, "limit": {"type": "integer"}}},
)


def configured(base_url="", **settings):
    return find_model("mock", {"mock": ModelSettings(base_url=base_url, **settings)})


def request(text="Go.", *later, tools=(RUN_PYTHON,), max_tokens=100, system="Help.", **options):
    messages = (Message("user", text), *later)
    return Request(system=system, messages=messages, tools=tools, max_tokens=max_tokens, **options)


def results(reply, content="42"):
    """A reply's message, followed by a result for each of its calls."""
    calls = reply.message.calls
    return reply.message, *(Message("tool", content, call_id=c.id, tool=c.name) for c in calls)


def calls(reply):
    return [(call.name, call.arguments) for call in reply.message.calls]
