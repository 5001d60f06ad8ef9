"""Short descriptions of files, for prompts and result cells."""

import json
from itertools import islice
from pathlib import Path
from typing import Literal

from dsh_notebook.errors import BadInput
from dsh_notebook.files.table_preview import preview_table
from dsh_notebook.files.table_sample import TableSample
from dsh_notebook.files.tables import BINARY_TABLES, TEXT_TABLES, open_table
from dsh_notebook.files.texts import read_document, read_json, suffix

FileKind = Literal["table", "document", "picture", "data", "code", "other"]

_PARSED_JSON_BYTES = 5_000_000
_SUFFIXES: dict[FileKind, str] = {
    "table": " ".join([*TEXT_TABLES, *BINARY_TABLES]),
    "document": "md markdown txt text rst adoc org tex pdf eml srt vtt",
    "picture": "png jpg jpeg gif webp svg bmp tif tiff",
    "data": "json jsonl ndjson geojson yaml yml toml xml ini cfg log db sqlite npy npz h5 pkl",
    "code": "py pyi js mjs cjs jsx ts tsx sh bash r jl sql c h cpp hpp rs go java rb php html css",
}
_BINARY = {*BINARY_TABLES, "pdf", "db", "sqlite", "npy", "npz", "h5", "pkl"}
_KINDS = {ending: kind for kind, endings in _SUFFIXES.items() for ending in endings.split()}


def kind_of(name: str) -> FileKind:
    """A document is prose that a model must read whole; code reads the other kinds for it."""
    return _KINDS.get(suffix(name), "other")


def is_text(name: str) -> bool:
    return kind_of(name) not in ("picture", "other") and suffix(name) not in _BINARY


def preview(name: str, path: Path, limit: int = 1200) -> str:
    """Describe a file in at most `limit` characters. What cannot be read is said, not raised."""
    try:
        text = _describe(name, path, limit)
    except BadInput as error:
        text = str(error)
    except OSError as error:
        text = f"{name} cannot be read: {error.strerror}."
    return text if len(text) <= limit else f"{text[: max(limit - 1, 0)]}…"


def table_head(name: str, path: Path, rows: int) -> tuple[list[str], list[list[str]], bool]:
    """The header, the first rows at its width, and whether more follow. Raises BadInput."""
    with open_table(name, path) as table:
        first = list(islice(table.data(), rows + 1))
    # Cells past the header are shown too, unless they are empty.
    used = (i + 1 for row in first[:rows] for i, cell in enumerate(row) if cell.strip())
    width = max(len(table.header), max(used, default=0))
    header, *body = (
        [cell.strip() for cell in row[:width]] + [""] * (width - len(row))
        for row in [table.header, *first[:rows]]
    )
    return header, body, len(first) > rows


def load_value(name: str, path: Path) -> object:
    """A file's content as a notebook would want it."""
    ending = suffix(name)
    if ending in TEXT_TABLES:
        return TableSample(name, path).load()
    if ending in BINARY_TABLES:
        import pandas as pd

        if BINARY_TABLES[ending] == "read_excel":  # each cell keeps the type that it has there
            as_typed = pd.read_excel(path, dtype=object, keep_default_na=False, na_values=[""])
            return as_typed.infer_objects()
        return getattr(pd, BINARY_TABLES[ending])(path)
    if ending == "json":
        return read_json(name, path)
    return "".join(read_document(name, path)) if is_text(name) else path.read_bytes()


def _describe(name: str, path: Path, limit: int) -> str:
    ending, size = suffix(name), path.stat().st_size
    if not size:
        return "Empty file."
    if ending in TEXT_TABLES:
        return preview_table(name, path, limit)
    if ending in BINARY_TABLES:
        return f"Table, {size:,} bytes. Read it with pd.{BINARY_TABLES[ending]}({name!r})"
    if kind_of(name) == "picture":
        return f"Picture, {size:,} bytes."
    if ending in ("json", "geojson") and size <= _PARSED_JSON_BYTES:
        return _json_preview(read_json(name, path), limit)
    if kind_of(name) not in ("document", "code"):
        with path.open("rb") as file:
            if b"\0" in file.read(8192):
                return f"Binary file, {size:,} bytes."
    head = ""
    for piece in read_document(name, path):
        head += piece
        if len(head) > limit:
            form = "JSON lines, " if ending in ("jsonl", "ndjson") else ""
            note = f"\n… (the start of {form}{size:,} bytes)"
            return head[: max(limit - len(note), 0)] + note
    return head.rstrip()


def _json_preview(value: object, limit: int) -> str:
    for depth in (4, 3, 2, 1):
        if len(text := f"JSON: {_shape(value, depth)}") <= limit:
            break
    return text


def _shape(value: object, depth: int) -> str:
    """The value, with each list cut to its first entry and each long text to its start."""
    if isinstance(value, dict) and value:
        if not depth:
            return f"{{… {len(value)} keys}}"
        pairs = [
            f"{_shape(key, 0)}: {_shape(entry, depth - 1)}"
            for key, entry in islice(value.items(), 40 if len(value) <= 40 else 5)
        ]
        more = f", … {len(value)} keys" if len(value) > len(pairs) else ""
        return f"{{{', '.join(pairs)}{more}}}"
    if isinstance(value, list) and value:
        if not depth:
            return f"[… {len(value)} items]"
        more = f", … {len(value)} items" if len(value) > 1 else ""
        return f"[{_shape(value[0], depth - 1)}{more}]"
    if isinstance(value, str) and len(value) > 60:
        value = f"{value[:59]}…"
    return json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()
