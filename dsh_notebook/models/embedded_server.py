"""Serves one embedded model on a private socket, one request at a time, and leaves when idle.

Run as `python -m dsh_notebook.models.embedded_server WEIGHTS SOCKET`. The command returns as
soon as the socket listens; requests wait there while the weights load.
"""

import contextlib
import fcntl
import json
import os
import random
import select
import socket
import socketserver
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

import psutil

IDLE_SECONDS = 600
# The engine cannot be stopped while it reads a prompt. Past this, loading afresh costs less.
ABANDONED_SECONDS = 10
# On a CPU the engine keeps every prompt that it has read, so the server starts afresh at this size.
MOST_GROWTH = 1.5
DEFAULT_TEMPERATURE = 0.2

Json = dict[str, Any]


class Engine:
    def __init__(self, weights: str) -> None:
        # Its threads spin while they wait, which is ruinous when other programs want the cores.
        os.environ.setdefault("CANDLE_BARRIER_POOL_SPIN_LIMIT", "200")
        import mistralrs

        self._repeats: Counter[int] = Counter()
        self._request = mistralrs.ChatCompletionRequest
        self._runner = mistralrs.Runner(
            which=mistralrs.Which.Plain(model_id=weights),  # type: ignore[arg-type]
            in_situ_quant="Q6K",  # with AVX2 alone, Q8_0 reads a prompt at a quarter the speed
            token_source="none",
        )
        # On a CPU its seed is fixed. Using up some draws keeps a restart from repeating itself.
        hello = {"messages": [{"role": "user", "content": "Tell a long story."}]}
        list(self.generate(hello | {"max_tokens": random.randint(1, 12), "temperature": 1}))
        self._loaded_bytes = psutil.Process().memory_info().rss

    @property
    def is_bloated(self) -> bool:
        return psutil.Process().memory_info().rss > self._loaded_bytes * MOST_GROWTH

    def generate(self, body: Json) -> Iterator[Json]:
        messages = [{"role": m["role"], "content": m["content"]} for m in body["messages"]]
        temperature = body.get("temperature", DEFAULT_TEMPERATURE)
        if temperature:
            # The cache serves a prompt that differs at its end, but not the very same prompt.
            prompt = hash(str(messages))
            messages[-1]["content"] += "\n" * (self._repeats[prompt] % 5)
            self._repeats[prompt] += 1
        request = self._request(
            model="default",
            messages=messages,
            max_tokens=body["max_tokens"],
            temperature=temperature,
            top_p=0.95,
            enable_thinking=body.get("chat_template_kwargs", {}).get("enable_thinking"),
            stream=True,
        )
        chunks: Any = self._runner.send_chat_completion_request(request)
        for chunk in chunks:
            choice, usage = chunk.choices[0], chunk.usage
            delta = {key: getattr(choice.delta, key) for key in ("content", "reasoning_content")}
            yield {
                "choices": [{"delta": delta, "finish_reason": choice.finish_reason}],
                "usage": usage
                and {key: getattr(usage, key) for key in ("prompt_tokens", "completion_tokens")},
            }


class Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 128
    timeout = 0.2

    def run(self, weights: str, address: Path, idle_seconds: float) -> None:
        self.turn = threading.Lock()
        self.client: socket.socket | None = None
        self._command = [sys.executable, "-P", "-m", __spec__.name, weights, str(address)]
        self.engine: Engine | None = None
        try:
            self.engine = Engine(weights)
        except Exception as error:
            self.failure = str(error).partition("\n")[0]
            idle_seconds = 1  # long enough to tell those who wait
        self.wanted = time.monotonic()
        while address.exists():
            self.handle_request()
            client = self.client
            if client and not _has_left(client):
                self.wanted = time.monotonic()
            if time.monotonic() - self.wanted > (ABANDONED_SECONDS if client else idle_seconds):
                break
        address.unlink(missing_ok=True)

    def start_afresh(self) -> None:
        """The socket and the lock are kept. Clients that were waiting try again."""
        self.socket.set_inheritable(True)
        os.execv(sys.executable, [*self._command, str(self.fileno())])


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.turn, contextlib.suppress(OSError):
            self.server.client, self.server.wanted = self.connection, time.monotonic()
            try:
                # Once the client has left, a write fails, and the dropped stream stops.
                self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
                for event in self._events(body):
                    self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
                self.wfile.write(b"data: [DONE]\n\n")
            finally:
                if self.server.engine and self.server.engine.is_bloated:
                    self.server.start_afresh()
                self.server.client = None

    def _events(self, body: Json) -> Iterator[Json]:
        if not self.server.engine:
            message = f"the weights could not be loaded ({self.server.failure})"
            yield {"error": {"code": 404, "message": message}}
            return
        try:
            yield from self.server.engine.generate(body)
        except ValueError as error:
            said = str(error).partition("\n")[0]
            if too_long := "sequence length is greater" in said:
                said = "the prompt is too long"
            yield {"error": {"code": 400 if too_long else 500, "message": said}}


def _has_left(client: socket.socket) -> bool:
    """A client sends nothing after its request, so a readable socket is a closed one."""
    try:
        return bool(select.select([client], [], [], 0)[0])
    except (OSError, ValueError):
        return True


def main(weights: str, socket_path: str, listening: str = "") -> None:
    address = Path(socket_path)
    server = Server(socket_path, Handler, bind_and_activate=False)
    if listening:
        server.socket = socket.socket(fileno=int(listening))
    else:
        lock = os.open(address.with_suffix(".lock"), os.O_CREAT | os.O_WRONLY, 0o600)
        os.set_inheritable(lock, True)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return  # another server has the job
        address.with_suffix(".log").write_bytes(b"")
        address.unlink(missing_ok=True)
        server.server_bind()
        server.server_activate()
        if os.fork():
            return
    server.run(weights, address, float(os.environ.get("DSH_NOTEBOOK_IDLE_SECONDS", IDLE_SECONDS)))
    os._exit(0)  # without waiting for an engine that may still be reading a prompt


if __name__ == "__main__":
    main(*sys.argv[1:])
