"""The one table of file formats. Previews, checks and `output()` read files through it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal, NamedTuple

from dsh_notebook.errors import BadInput
from dsh_notebook.files.profiles import TableSample
from dsh_notebook.files.tables import Table, open_delimited
from dsh_notebook.files.texts import read_json, read_pdf, read_pieces, suffix

# A document is prose that a model must read whole; code reads the other kinds for it.
FileKind = Literal["table", "document", "picture", "data", "code", "other"]


class Format(NamedTuple):
    kind: FileKind
    is_text: bool = True
    read_text: Callable[[str, Path], Iterator[str]] = read_pieces
    delimiter: str = ","  # where a file's rows do not show it; empty if it is never such a table
    pandas_reader: str = ""  # of a binary table


def _binary_table(pandas_reader: str) -> Format:
    return Format("table", is_text=False, delimiter="", pandas_reader=pandas_reader)


_ROWS = {
    "csv": Format("table"),
    "tsv tab": Format("table", delimiter="\t"),
    "psv": Format("table", delimiter="|"),
    "xlsx xlsm xls ods": _binary_table("read_excel"),
    "feather arrow": _binary_table("read_feather"),
    "parquet": _binary_table("read_parquet"),
    "dta": _binary_table("read_stata"),
    "sav": _binary_table("read_spss"),
    "md markdown txt text rst adoc org tex eml srt vtt": Format("document"),
    "pdf": Format("document", is_text=False, read_text=read_pdf, delimiter=""),
    "png jpg jpeg gif webp svg bmp tif tiff": Format("picture", is_text=False),
    "json jsonl ndjson xml": Format("data", delimiter=""),
    "geojson yaml yml toml ini cfg log": Format("data"),
    "db sqlite npy npz h5": Format("data", is_text=False),
    "pkl": Format("data", is_text=False, delimiter=""),
    "py pyi js mjs cjs jsx ts tsx sh bash r jl sql c h cpp hpp rs go java rb php css": Format(
        "code"
    ),
    "html": Format("code", delimiter=""),
    "gz zip": Format("other", is_text=False, delimiter=""),
}
FORMATS = {ending: row for endings, row in _ROWS.items() for ending in endings.split()}
_UNKNOWN = Format("other", is_text=False)


def format_of(name: str) -> Format:
    return FORMATS.get(suffix(name), _UNKNOWN)


def kind_of(name: str) -> FileKind:
    return format_of(name).kind


def is_text(name: str) -> bool:
    return format_of(name).is_text


def is_text_table(name: str) -> bool:
    return kind_of(name) == "table" and is_text(name)


def read_document(name: str, path: Path) -> Iterator[str]:
    """The text of a file, in pieces."""
    return format_of(name).read_text(name, path)


def open_table(name: str, path: Path) -> AbstractContextManager[Table]:
    """Raises BadInput."""
    if not (delimiter := format_of(name).delimiter):
        raise BadInput(
            f"{name} is a .{suffix(name)} file, and only CSV and TSV are read as tables. "
            "Save it as CSV, or check it with a `command:`."
        )
    return open_delimited(name, path, delimiter)


def load_value(name: str, path: Path) -> object:
    """A file's content as a notebook would want it."""
    row = format_of(name)
    if is_text_table(name):
        return TableSample(name, path, row.delimiter).load()
    if row.pandas_reader:
        import pandas as pd

        if row.pandas_reader == "read_excel":  # each cell keeps the type that it has there
            as_typed = pd.read_excel(path, dtype=object, keep_default_na=False, na_values=[""])
            return as_typed.infer_objects()
        return getattr(pd, row.pandas_reader)(path)
    if suffix(name) == "json":
        return read_json(name, path)
    return "".join(read_document(name, path)) if row.is_text else path.read_bytes()
