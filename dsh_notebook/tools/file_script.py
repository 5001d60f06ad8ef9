"""What the file tools do. This text is run by the user's Python (3.9 or later), confined."""

import os
import re
import sys
from collections.abc import Iterable
from fnmatch import filter as filter_names
from fnmatch import fnmatch
from itertools import islice

MOST_PATHS = 100
MOST_MATCHES = 250
SHOWN_OF_A_MATCH = 300
PROSE = (".md", ".markdown", ".txt", ".rst")
DOTS = r"(?:\.\.\.+|\. \. \.|…+|⋯+|。。。)"
HTML_COMMENT = r"<!--(.*?)-->"
COMMENT = rf"(?:\#+(?=\W)|//|\{{?/\*|--(?=\s)|%(?=\s)|;+(?=\s))(.*?)(?:\*/\}}?)?|{HTML_COMMENT}"
ASIDE = rf"[*_]*[(\[（【]([^()\[\]]*)[)\]）】][*_]*|{HTML_COMMENT}"


class Files:
    def __init__(self, shared: "list[str]") -> None:
        self.stage = os.path.realpath(".")
        self.shared = shared  # inputs that lie outside the stage, then its scratch folder

    def read(self, file_path: str, offset: int, limit: int, column: int, room: int) -> str:
        if os.path.isdir(self._resolve(file_path)):
            return self.glob("*", file_path)
        with open(file_path, encoding="utf-8-sig", errors="replace") as file:
            return numbered_lines(file, file_path, offset, limit, column, room)

    def copy(self, file_path: str, name: str) -> str:
        """Into the scratch folder, for the host's readers."""
        from shutil import copyfile

        copyfile(self._resolve(file_path), os.path.join(self.shared[-1], name))
        return ""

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
                        f"{name}:{number}: {_excerpt(line.rstrip(), match.start())}"
                        for number, line in enumerate(file, 1)
                        if (match := expression.search(line))
                    )
                    found += islice(matches, MOST_MATCHES + 1)
        return _at_most(found, MOST_MATCHES) or "No line matches."

    def write(self, file_path: str, content: str) -> str:
        real = self._resolve(file_path, writing=True)
        if os.path.isfile(real) and _placeholder_lines(file_path, content):
            with open(real, encoding="utf-8-sig", errors="replace") as file:
                _refuse_placeholders(file_path, file.read(), content)
        os.makedirs(os.path.dirname(real), exist_ok=True)
        with open(real, "w", encoding="utf-8", newline="") as file:
            file.write(content)
        return f"Wrote {file_path}."

    def edit(self, file_path: str, old: str, new: str, replace_all: bool) -> str:
        real = self._resolve(file_path, writing=True)
        with open(real, encoding="utf-8", errors="surrogateescape", newline="") as file:
            text = file.read()
        if "\r\n" in text:
            old, new = (re.sub(r"\r?\n", "\r\n", part) for part in (old, new))
        count = text.count(old) if old else 0
        if count == 0:
            raise ValueError(f"old_string is not in {file_path}. Read it, and copy the text.")
        if count > 1 and not replace_all:
            raise ValueError(f"old_string occurs {count} times. Give more of it, or replace_all.")
        _refuse_placeholders(file_path, text, text.replace(old, new))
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

    def state(self) -> str:
        """Differs once code has written, moved or removed one of its own files."""
        from hashlib import sha256

        digest = sha256()
        for root in (self.stage, *(os.path.join(self.shared[-1], n) for n in ("tmp", "home"))):
            for top, folders, files in os.walk(root):
                folders[:] = sorted(set(folders) - {"__pycache__", ".cache"})
                digest.update(ascii(top).encode())
                for name in sorted(files):
                    status = os.lstat(os.path.join(top, name))
                    digest.update(ascii((name, status.st_size, status.st_mtime_ns)).encode())
        return digest.hexdigest()

    def _resolve(self, path: str, writing: bool = False) -> str:
        real = os.path.realpath(path)
        if not self._allows(real, writing):
            raise PermissionError(
                f"Denied: {path} is outside this step's files. "
                "Use the names of its inputs and outputs, as they were given."
            )
        return real

    def _allows(self, real: str, writing: bool = False) -> bool:
        roots = [self.stage] if writing else [self.stage, *self.shared]
        return any(real == root or real.startswith(root + os.sep) for root in roots)

    def _walk(self, path: str) -> "list[str]":
        if os.path.isfile(self._resolve(path)):
            return [path]
        names = (os.path.join(top, name) for top, _, files in os.walk(path) for name in files)
        return sorted(os.path.normpath(n) for n in names if self._allows(os.path.realpath(n)))


def numbered_lines(
    file: "Iterable[str]", file_path: str, offset: int, limit: int, column: int, room: int
) -> str:
    """Whole lines, in about `room` characters. Only a line that is longer comes in parts."""
    lines: list[str] = []
    first, skipped = max(offset, 1), max(column, 1) - 1
    for number, line in enumerate(islice(file, first - 1, None), first):
        if "\0" in line:
            raise ValueError(f"{file_path} is not text. Open it with code.")
        text = line.rstrip("\n")[0 if lines else skipped :]
        if lines and (len(lines) >= limit or len(text) > room):
            lines.append(f"[More follows. Go on with offset={number}.]")
            break
        lines.append(f"{number}: {text[:room]}")
        if len(text) > room:
            place = f"offset={number}, column={skipped + room + 1}"
            lines.append(f"[The line is longer. Go on with {place}.]")
            break
        room -= len(lines[-1]) + 1
    return "\n".join(lines) or "(no lines)"


def _placeholder_lines(name: str, text: str) -> "dict[str, str]":
    """The lines that have a placeholder's form, each with its words: remarks, and bare dots."""
    remark = ASIDE if name.lower().endswith(PROSE) else COMMENT
    dotted = rf"[\W_]*?({DOTS}.*?)[\s*/>)\]}}_,-]*"
    pattern = re.compile(f"{remark}|{dotted}")
    found = (pattern.fullmatch(line.strip()) for line in text.splitlines() if len(line) < 500)
    return {m[0]: "".join(filter(None, m.groups())).strip(" ()[]") for m in found if m}


def _refuse_placeholders(name: str, old: str, new: str) -> None:
    """A placeholder is recognised by position, not wording: it stands where content was lost."""
    before, after = ([line for line in t.splitlines() if line.strip()] for t in (old, new))
    known = {line.strip() for line in before}
    remarks = {
        line: words for line, words in _placeholder_lines(name, new).items() if line not in known
    }
    if not remarks:
        return
    from difflib import SequenceMatcher

    changes = SequenceMatcher(None, [s.strip() for s in before], [s.strip() for s in after])
    for _, start, end, new_start, new_end in changes.get_opcodes():
        written = after[new_start:new_end]
        lost = end - start - sum(line.strip() not in remarks for line in written)
        for place, line in enumerate(written, 1):
            words = remarks.get(line.strip())
            if words is None:
                continue
            is_last = place == len(written)
            if line != line.lstrip() and line.strip() == "..." and not is_last:
                continue  # the body of a stub, among other new code
            if re.fullmatch(f"{DOTS}(?:.*{DOTS})?", words):
                is_placeholder = end - start >= 2
            elif re.search(f"^{DOTS}|{DOTS}$", words):
                is_placeholder = lost >= max(3, (end - start) / 2)
            else:  # a remark that no new content follows
                is_placeholder = is_last and bool(words) and lost >= max(10, len(before) / 2)
            if is_placeholder:
                raise ValueError(
                    f"Not written: `{line.strip()}` would replace real content. Write all that "
                    "is to stay, or `edit` only what changes. To delete lines, put nothing in "
                    "their place."
                )


def _excerpt(line: str, place: int) -> str:
    start = 0 if place < SHOWN_OF_A_MATCH // 2 or len(line) <= SHOWN_OF_A_MATCH else place - 100
    end = start + SHOWN_OF_A_MATCH
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")


def _at_most(lines: "list[str]", most: int) -> str:
    return "\n".join([*lines[:most], "[There are more.]"] if len(lines) > most else lines)


def main(shared: "list[str]", action: str, arguments: "list[object]") -> None:
    try:
        text = getattr(Files(shared), action)(*arguments)
    except FileNotFoundError:
        here = _at_most(Files(shared)._walk("."), 20).replace("\n", ", ") or "none"
        sys.exit(f"There is no {arguments[0]}. The files here are: {here}.")
    except (OSError, ValueError, re.error) as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(text.encode("utf-8", "replace"))
