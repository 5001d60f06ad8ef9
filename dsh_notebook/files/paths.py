"""How a plan spells names and paths, and where they may lead."""

import os
import re
from collections.abc import Iterable
from typing import Literal

from dsh_notebook.errors import BadInput
from dsh_notebook.files.patterns import literal_name

Role = Literal["input", "output", "check"]

MAX_PATH_CHARACTERS = 1024
MAX_NAME_BYTES = 255

CODE_SPAN = r"(?P<ticks>`++)(?P<code>.+?)(?<!`)(?P=ticks)(?!`)"
_ENTRY = re.compile(
    rf"\s*+(?:(?:{CODE_SPAN}|[\"“](?P<double>[^\"“”]*)[\"”]|['‘](?P<single>[^'‘’]*)['’])\s*"
    r"|(?P<bare>[^,，、]*))(?:[,，、]|\Z)"
)
# Such as `a.csv b.csv`, `a.csv; b.csv` and `a.csv (raw)`.
_RUN_TOGETHER = re.compile(r"\w\.[a-z][a-z0-9]{0,6}(?:[;；]|\s)")
_NEEDS_QUOTES = re.compile(r"[,，、`;；{}]|::|：：|[>＞≥]|^[\s\"“'‘]|\s$|" + _RUN_TOGETHER.pattern)
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/|~(?:/|$)")
_IN_CODE_FOLDER = re.compile(r"(?:^|/)PLAN-[^/]*\.code(?:/|$)")
FILE_NAME = re.compile(r"(?<![\w./*-])[\w*][\w./*-]*\.[A-Za-z][A-Za-z0-9]{1,7}(?![\w(])", re.ASCII)


def unquote(text: str) -> str:
    """Drop the backticks from a text that is one code span."""
    text = text.strip()
    span = re.match(CODE_SPAN, text)
    return _inside(span["code"]) if span and span.end() == len(text) else text


def _inside(code: str) -> str:
    return code[1:-1] if code[0] == code[-1] == " " else code


def quote(text: str) -> str:
    ticks = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    pad = " " if text[:1] in "` " or text[-1:] in "` " else ""
    return f"{ticks}{pad}{text}{pad}{ticks}"


def format_paths(paths: Iterable[str]) -> str:
    """Write names as one field's value, with backticks where they are needed."""
    return ", ".join(
        quote(path) if _NEEDS_QUOTES.search(re.sub(r"\{\{\w+\}\}", "x", path)) else path
        for path in paths
    )


def split_names(value: str, *, paths: bool = False) -> list[str]:
    """The entries of a comma-separated list."""
    names = []
    for entry in _ENTRY.finditer(value):
        if entry["code"]:
            name = _inside(entry["code"])
        elif entry["bare"] is None:
            name = entry["double"] or entry["single"]
        else:
            name = entry["bare"].strip()
            _refuse_unclear(name, paths)
        if name:
            names.append(name)
    return names


def _refuse_unclear(name: str, is_path: bool) -> None:
    if "`" in name:
        raise BadInput(f"The backticks in {name} must go around one whole name, between commas.")
    if name.count("{") > name.count("}"):
        raise BadInput(
            f"`{name}` has an open brace. Close it; for a choice such as `*.{{csv,tsv}}`, "
            "write `*.csv, *.tsv`."
        )
    if is_path and _RUN_TOGETHER.search(name):
        raise BadInput(
            f"`{name}` looks like more than a file name. Put commas between names and remarks in "
            "the instructions, or put backticks around it if it is one name."
        )


def is_plan_file(name: str) -> bool:
    """A plan's text, or one of its kept scripts."""
    last = name.rpartition("/")[2]
    is_text = last.startswith("PLAN-") and last.endswith(".md")
    return is_text or ("PLAN-" in name and bool(_IN_CODE_FOLDER.search(name)))


def clean_path(typed: str, role: Role) -> str:
    """The one spelling of a typed path, if its role allows it."""
    if re.match(r"\w\w+://", typed):
        raise BadInput(
            f"`{typed}` is an address, not a file. Name it in the instructions of a step with "
            "`access: full`, or download it first."
        )
    path = typed.replace("\\", "/")
    if role == "input" and re.match("~(/|$)", path):
        path = os.path.expanduser(path)
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if path.endswith("/") and parts and "*" in path and parts[-1] != "**":
        parts.append("**")  # a glob matches only files, and these are folders
    path = ("/" if path.startswith("/") else "") + "/".join(parts) or "."
    validate_path(path, role)
    return path


def validate_path(path: str, role: Role) -> None:
    """Raise BadInput if a clean path leads where its role may not go."""
    parts = path.split("/")
    sizes = (len((literal_name(part) or "").encode(errors="replace")) for part in parts)
    if len(path) > MAX_PATH_CHARACTERS or max(sizes) > MAX_NAME_BYTES:
        raise BadInput(
            f"`{path[:40]}…` is too long: a path may have {MAX_PATH_CHARACTERS} characters, and "
            f"each name in it {MAX_NAME_BYTES} bytes. Use a shorter one."
        )
    state = next((i for i, part in enumerate(parts) if part.lower().startswith(".plan-")), None)
    if role == "input":
        if ".." in parts:
            raise BadInput(
                f"`{path}` has `..`. Give an absolute path to read a file outside the folder."
            )
        if state is not None and parts[state + 1 : state + 2] != ["outputs"]:
            raise BadInput(
                f"`{path}` is a plan's own state. Only its `outputs` folder can be an input; "
                "`step N` names a step's results."
            )
        return
    what = "An output" if role == "output" else "A check's path"
    if ".." in parts or _ABSOLUTE.match(path):
        raise BadInput(
            f"{what} must stay inside the folder, and `{path}` may not. Write it relative to the "
            "folder, without `..`."
        )
    if path == ".":
        raise BadInput(f"{what} cannot be the whole folder. Name a file, a subfolder or a glob.")
    if state is not None or is_plan_file(path):
        raise BadInput(
            f"{what} cannot be `{path}`: names like `PLAN-*.md`, `PLAN-*.code` and `.plan-*` are "
            "kept for plans. Choose another name."
        )
