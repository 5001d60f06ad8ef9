"""One output stream of a process, decoded and cut to size."""

import codecs
from collections.abc import Callable

LIMIT = 1 << 20
_HALF = LIMIT // 2


class Output:
    """Keeps the head and the tail. The head is passed on as it comes, the rest at the end."""

    def __init__(self, name: str, on_output: Callable[[str, str], None] | None) -> None:
        self._name = name
        self._on_output = on_output
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._parts: list[str] = []
        self._tail = bytearray()
        self._size = 0

    def add(self, data: bytes) -> None:
        room = max(0, _HALF - self._size)
        self._size += len(data)
        self._tail += data[room:]
        del self._tail[:-_HALF]
        self._emit(self._decoder.decode(data[:room]))

    def finish(self) -> str:
        if self._size > LIMIT:
            self._decoder.reset()
            self._tail = self._tail.lstrip(bytes(range(0x80, 0xC0)))  # half a character
            self._emit(f"\n[{self._name} truncated at 1 MB]\n")
        self._emit(self._decoder.decode(bytes(self._tail), final=True))
        return "".join(self._parts)

    def _emit(self, text: str) -> None:
        if text:
            self._parts.append(text)
            if self._on_output:
                self._on_output(self._name, text)
