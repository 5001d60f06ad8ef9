"""What the file tools do. This text is run by the user's Python (3.9 or later), confined."""

import os
import re
import sys
from fnmatch import filter as filter_names
from fnmatch import fnmatch
from itertools import islice

MOST_PATHS = 100
MOST_MATCHES = 250
MOST_CHARACTERS = 50_000
PLACEHOLDER = re.compile(
    r"(?im)^\s*(#|//|/\*|<!--|--)?\s*\[?(\.\.\.|…)?\s*\(?"
    r"(the )?(rest|remaining|existing|previous|other|same)\b.{0,40}"
    r"(\.\.\.|…|as before|unchanged|the same|omitted|here)\W*$"
)


class Files:
    def __init__(self, shared: "list[str]") -> None:
        self.stage = os.path.realpath(".")
        self.shared = shared  # inputs that lie outside the stage, then its scratch folder

    def read(self, file_path: str, offset: int, limit: int) -> str:
        if os.path.isdir(self._reach(file_path)):
            return self.glob("*", file_path)
        lines: list[str] = []
        size, first = 0, max(offset, 1)
        with open(file_path, encoding="utf-8-sig", errors="replace") as file:
            for number, line in enumerate(islice(file, first - 1, None), first):
                if "\0" in line:
                    raise ValueError(f"{file_path} is not text. Open it with code.")
                if len(lines) >= limit or size > MOST_CHARACTERS:
                    lines.append(f"[More follows. Go on with offset={number}.]")
                    break
                lines.append(f"{number}: {line.rstrip()[:MOST_CHARACTERS]}")
                size += len(line)
        return "\n".join(lines) or "(no lines)"

    def glob(self, pattern: str, path: str) -> str:
        patterns = (pattern, pattern.replace("**/", ""))
        names = [
            name
            for name in self._walk(path)
            if any(fnmatch(os.path.relpath(name, path), each) for each in patterns)
        ]
        return _at_most(names, MOST_PATHS) or "No file matches."

    def grep(self, pattern: str, path: str, include: str) -> str:
        expression = re.compile(pattern)
        found: list[str] = []
        for name in self._walk(path):
            if len(found) <= MOST_MATCHES and fnmatch(os.path.basename(name), include):
                with open(name, encoding="utf-8-sig", errors="replace") as file:
                    matches = (
                        f"{name}:{number}: {line.rstrip()[:300]}"
                        for number, line in enumerate(file, 1)
                        if expression.search(line)
                    )
                    found += islice(matches, MOST_MATCHES + 1)
        return _at_most(found, MOST_MATCHES) or "No line matches."

    def write(self, file_path: str, content: str) -> str:
        real = self._reach(file_path, writing=True)
        shrinks = os.path.isfile(real) and os.path.getsize(real) > len(content)
        if shrinks and (placeholder := PLACEHOLDER.search(content)):
            raise ValueError(
                f"Not written: `{placeholder[0].strip()}` would replace real content. "
                "Write the whole file, or change a part of it with `edit`."
            )
        os.makedirs(os.path.dirname(real), exist_ok=True)
        with open(real, "w", encoding="utf-8", newline="") as file:
            file.write(content)
        return f"Wrote {file_path}."

    def edit(self, file_path: str, old: str, new: str, replace_all: bool) -> str:
        real = self._reach(file_path, writing=True)
        with open(real, encoding="utf-8", errors="surrogateescape", newline="") as file:
            text = file.read()
        if "\r\n" in text:
            old, new = (re.sub(r"\r?\n", "\r\n", part) for part in (old, new))
        count = text.count(old) if old else 0
        if count == 0:
            raise ValueError(f"old_string is not in {file_path}. Read it, and copy the text.")
        if count > 1 and not replace_all:
            raise ValueError(f"old_string occurs {count} times. Give more of it, or replace_all.")
        with open(real, "w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            file.write(text.replace(old, new))
        return f"Edited {file_path}."

    def spill(self, text: str) -> str:
        """The name is relative and counted, so that it is the same in a replay."""
        scratch = os.path.relpath(self.shared[-1])
        path = f"{scratch}/output-{len(filter_names(os.listdir(scratch), 'output-*')) + 1}.txt"
        with open(path, "x", encoding="utf-8") as file:
            file.write(text)
        return path

    def _reach(self, path: str, writing: bool = False) -> str:
        real = os.path.realpath(path)
        if not self._within(real, [self.stage] if writing else [self.stage, *self.shared]):
            raise PermissionError(
                f"Denied: {path} is outside this step's files. "
                "Use the names of its inputs and outputs, as they were given."
            )
        return real

    @staticmethod
    def _within(real: str, roots: "list[str]") -> bool:
        return any(real == root or real.startswith(root + os.sep) for root in roots)

    def _walk(self, path: str) -> "list[str]":
        if os.path.isfile(self._reach(path)):
            return [path]
        names = (os.path.join(top, name) for top, _, files in os.walk(path) for name in files)
        roots = [self.stage, *self.shared]
        return sorted(
            os.path.normpath(n) for n in names if self._within(os.path.realpath(n), roots)
        )


def _at_most(lines: "list[str]", most: int) -> str:
    return "\n".join(lines[:most] + ["[There are more.]"] * (len(lines) > most))


def main(shared: "list[str]", action: str, arguments: "list[object]") -> None:
    try:
        text = getattr(Files(shared), action)(*arguments)
    except FileNotFoundError:
        here = _at_most(Files(shared)._walk("."), 20).replace("\n", ", ") or "none"
        sys.exit(f"There is no {arguments[0]}. The files here are: {here}.")
    except (OSError, ValueError, re.error) as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(text.encode("utf-8", "replace"))
