"""Tool calls for a chat template that offers `xml_tools`, but cannot show calls that were made."""

import json

from msgspec.structs import asdict, replace

from dsh_notebook.models.transport import Json
from dsh_notebook.models.types import Message, Request


def template_arguments(request: Request) -> Json:
    """Each tool in Python's notation, which is how the template prints it under Transformers."""
    return {"xml_tools": [str(asdict(tool)) for tool in request.tools]}


def as_text(request: Request) -> Request:
    """The conversation with its calls as the model prints them, and their results as a user's."""
    messages: list[Message] = []
    previous_role = ""
    for message in request.messages:
        role, text = message.role, message.content
        for call in message.calls:
            printed = json.dumps(
                {"name": call.name, "arguments": call.arguments}, ensure_ascii=False
            )
            text = f"{text}\n<tool_call>\n{printed}\n</tool_call>".lstrip()
        if role == "tool":
            role, text = "user", f"<tool_response>\n{text or '(no output)'}\n</tool_response>"
        if role == "user" and previous_role == "tool":  # turns must alternate
            text = f"{messages.pop().content}\n{text}"
        messages.append(Message(role, text))
        previous_role = message.role
    return replace(request, messages=tuple(messages), tools=())
