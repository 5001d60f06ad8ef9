"""A loopback endpoint that gives a peer the product's model, counts its tokens and caps it."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from dsh_notebook.harness.runtime import load_runtime
from dsh_notebook.models.client import complete
from dsh_notebook.models.types import Message, ModelError, Request, Usage


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        system, *messages = body["messages"]
        request = Request(
            system=system["content"],
            messages=tuple(Message(each["role"], each["content"]) for each in messages),
            max_tokens=body["max_tokens"],
            temperature=0,
        )
        try:
            if self.server.usage.requests >= self.server.cap:
                raise ModelError("no request is left")
            reply = complete(self.server.model, request)
        except ModelError as error:
            return self.answer(400, {"error": {"message": str(error)}})
        self.server.usage += reply.usage
        choice = {"message": {"role": "assistant", "content": reply.message.content}}
        usage = {"prompt_tokens": 0, "completion_tokens": 0}
        return self.answer(200, {"choices": [choice], "usage": usage})

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def metered(cap):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.model, server.cap, server.usage = load_runtime().find_model(), cap, Usage()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server
        finally:
            server.shutdown()
