"""JSON messages between the kernel and a session process."""

import selectors
import socket
import threading
import time
from contextlib import suppress
from typing import Any

import msgspec


class Channel:
    """One end. Each message is a line of JSON."""

    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(None)
        self._connection = connection
        self._buffer = bytearray()
        self._searched = 0
        self._sending = threading.Lock()
        self._receiving = threading.Lock()

    def send(self, message: object) -> None:
        """Send from any thread. Raises EOFError once the other end is gone."""
        line = msgspec.json.encode(message) + b"\n"
        with self._sending:
            try:
                self._connection.sendall(line)
            except OSError as error:
                raise EOFError("The channel is closed.") from error

    def receive(self, timeout: float | None = None) -> Any:
        """The next message. Raises TimeoutError, or EOFError once the other end is gone."""
        deadline = None if timeout is None else time.monotonic() + timeout
        if not self._receiving.acquire(timeout=-1 if timeout is None else max(timeout, 0)):
            raise TimeoutError("No message came.")
        try:
            while (end := self._buffer.find(b"\n", self._searched)) < 0:
                self._searched = len(self._buffer)
                self._buffer += self._read(deadline)
            line = self._buffer[:end]
            del self._buffer[: end + 1]
            self._searched = 0
        finally:
            self._receiving.release()
        return msgspec.json.decode(line)

    def close(self) -> None:
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)  # wakes a thread that is receiving
        with self._sending, self._receiving:
            self._connection.close()

    def _read(self, deadline: float | None) -> bytes:
        data, ready = b"", True
        with suppress(OSError, ValueError):  # reset by the other end, or closed by this one
            if deadline is not None:
                with selectors.DefaultSelector() as selector:
                    selector.register(self._connection, selectors.EVENT_READ)
                    ready = bool(selector.select(deadline - time.monotonic()))
            if ready:
                data = self._connection.recv(1 << 16)
        if not ready:
            raise TimeoutError("No message came.")
        if not data:
            raise EOFError("The channel is closed.")
        return data
