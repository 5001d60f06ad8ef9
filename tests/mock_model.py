"""A scripted model server on a loopback port, speaking OpenAI's streaming chat completions."""

import contextlib
import json
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler


@dataclass
class Call:
    name: str
    arguments: dict | str  # a string is sent as it is, valid JSON or not


@dataclass
class Raw:
    """A reply sent as given. `body` is JSON, text, or an iterator of text to send bit by bit."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


def call(tool, /, **arguments):
    return Call(tool, arguments)


def status(code, message="mock fault", headers=None):
    return Raw({"error": {"message": message}}, code, headers or {})


def sse(*events):
    return "".join(f"data: {json.dumps(event, ensure_ascii=False)}\n\n" for event in events)


def stream(*deltas, finish="stop", usage=None):
    """A reply made of these deltas; a string is a piece of text. `finish="length"` cuts it off."""
    events = [
        {"choices": [{"delta": {"content": delta} if isinstance(delta, str) else delta}]}
        for delta in deltas
    ]
    events.append({"choices": [{"delta": {}, "finish_reason": finish}]})
    if usage:
        events.append({"choices": [], "usage": usage})
    return Raw(sse(*events) + "data: [DONE]\n\n")


class MockModel:
    """Answers from `script`: a list of replies, or a function from a request's body to a reply.

    A reply is text, a `call(...)`, a list of both, or a `Raw`. A list that has run out answers
    with a 400. `pages` maps other paths to their JSON, or to a function of the request's body.
    """

    chat_paths = ("/v1/chat/completions", "/api/chat", "/v1/messages")

    def __init__(self, script=(), *, window=None, slots=None, latency=0, pages=None):
        self.script = script
        self.latency = latency
        self.requests = []
        self.headers = []  # of each chat request
        self.pages = {"/v1/models": {"data": [{"id": "mock"}]}} | (pages or {})
        if window or slots:
            self.pages["/props"] = {
                "default_generation_settings": {"n_ctx": window or 32768},
                "total_slots": slots or 1,
            }
        self.port = 0
        self._lock = threading.Lock()
        self._listener = None
        self._connections = set()
        self.start()
        self.root = f"http://127.0.0.1:{self.port}"
        self.url = f"{self.root}/v1"
        self.env = {"DSH_NOTEBOOK_MODEL": "mock", "DSH_NOTEBOOK_BASE_URL": self.url}

    @property
    def script(self):
        return self._script

    @script.setter
    def script(self, script):
        self._script = script if callable(script) else list(script)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        if self._listener:
            return
        self._listener = socket.create_server(("127.0.0.1", self.port), backlog=1024)
        self.port = self._listener.getsockname()[1]
        self._stopped = threading.Event()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def stop(self):
        """Go away as a killed server does: open requests are cut, new ones refused."""
        if not self._listener:
            return
        self._stopped.set()
        socket.create_connection(("127.0.0.1", self.port)).close()  # wakes accept()
        self._acceptor.join()
        self._listener.close()
        self._listener = None
        for connection in list(self._connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        while True:
            connection, address = self._listener.accept()
            if self._stopped.is_set():
                connection.close()
                return
            self._connections.add(connection)
            threading.Thread(target=self._serve, args=(connection, address), daemon=True).start()

    def _serve(self, connection, address):
        with connection, contextlib.suppress(OSError):
            _Handler(connection, address, self)
        self._connections.discard(connection)

    def _answer(self, path, body, headers):
        if path not in self.chat_paths:
            page = self.pages.get(path, status(404, "no such page"))
            page = page(body) if callable(page) else page
            return page if isinstance(page, Raw) else Raw(page)
        with self._lock:
            self.requests.append(body)
            self.headers.append(headers)
            number, reply = len(self.requests), self._script
            if not callable(reply):
                reply = reply.pop(0) if reply else status(400, "the mock's script has run out")
        if callable(reply):
            reply = reply(body)
        self._stopped.wait(self.latency)
        return reply if isinstance(reply, Raw) else _completion(reply, body, number)


def _completion(reply, body, number):
    parts = reply if isinstance(reply, list | tuple) else [reply]
    deltas = [part for part in parts if isinstance(part, str)]
    calls = [part for part in parts if isinstance(part, Call)]
    for index, made in enumerate(calls):
        text = made.arguments if isinstance(made.arguments, str) else json.dumps(made.arguments)
        half = len(text) // 2
        first = {"name": made.name, "arguments": text[:half]}
        deltas += [
            {"tool_calls": [{"index": index, "id": f"call_{number}_{index}", "function": first}]},
            {"tool_calls": [{"index": index, "function": {"arguments": text[half:]}}]},
        ]
    usage = {
        "prompt_tokens": len(json.dumps(body)) // 4,
        "completion_tokens": len(str(reply)) // 4 + 1,
    }
    return stream(*deltas, finish="tool_calls" if calls else "stop", usage=usage)


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.partition("?")[0]
        reply = self.server._answer(path, json.loads(sent or "{}"), self.headers)
        is_json = isinstance(reply.body, dict | list)
        body = json.dumps(reply.body) if is_json else reply.body
        self.send_response(reply.status)
        kind = "application/json" if is_json else "text/event-stream"
        for name, value in ({"Content-Type": kind} | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        for piece in [body] if isinstance(body, str) else body:
            self.wfile.write(piece.encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass
