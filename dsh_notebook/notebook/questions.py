"""Asking yes or no in the running cell, so that only an answer to this question counts.

An interrupted question leaves its box on the page, and ipykernel gives whatever is typed there to
the question that is open then.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_YES = ("y", "yes", "allow")
_REQUESTS = ("input_request", "execute_request")
_box_left_open = False


def confirms(kernel: Any, question: str) -> bool:
    """`kernel` is None in a terminal, which has only one place to type."""
    if kernel is None:
        return input(f"{question} [y/N] ").strip().lower() in _YES
    answer, matched = _ask(kernel, f"{question} [y/N] ")
    if matched or not _box_left_open:
        return answer in _YES
    # This front end does not say which box was used, so ask for what no other box shows.
    code = str(1000 + secrets.randbelow(9000))
    warning = "That answer may have been meant for an interrupted question."
    return _ask(kernel, f"{warning} {question} Type {code} for yes: ")[0] == code


def _ask(kernel: Any, prompt: str) -> tuple[str, bool]:
    """The answer, and whether the front end said that it belongs to this prompt."""
    global _box_left_open
    try:
        with _filter_replies(kernel) as matched:
            return input(prompt).strip().lower(), bool(matched)
    except KeyboardInterrupt:
        _box_left_open = True
        raise


@contextmanager
def _filter_replies(kernel: Any) -> Iterator[list[str]]:
    """Drop the replies to other requests. Gives a list that takes the id of a reply to ours."""
    session = kernel.session
    send, receive = session.send, session.recv
    ours = {kernel.get_parent("shell").get("header", {}).get("msg_id")}
    matched: list[str] = []

    def send_and_record(socket: Any, *arguments: Any, **options: Any) -> Any:
        message = send(socket, *arguments, **options)
        if socket is kernel.stdin_socket:
            ours.add(message["header"]["msg_id"])
        return message

    def receive_filtered(socket: Any, *arguments: Any, **options: Any) -> Any:
        identity, reply = receive(socket, *arguments, **options)
        if socket is kernel.stdin_socket and reply:
            parent = reply.get("parent_header") or {}
            if parent.get("msg_type") in _REQUESTS:
                if parent.get("msg_id") not in ours:
                    return None, None  # ipykernel 6 and 7 take this for no message, and wait on
                matched.append(reply["msg_id"])
        return identity, reply

    session.send, session.recv = send_and_record, receive_filtered
    try:
        yield matched
    finally:
        session.send, session.recv = send, receive
