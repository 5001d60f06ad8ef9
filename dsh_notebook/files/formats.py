"""The one table of file formats. Previews, checks and `output()` read files through it."""

import pickle
import re
import tempfile
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from dsh_notebook.errors import BadInput
from dsh_notebook.files.cache import cached
from dsh_notebook.files.databases import readable
from dsh_notebook.files.documents import Document
from dsh_notebook.files.isolation import isolated
from dsh_notebook.files.tables import Profile, Row, Table
from dsh_notebook.files.texts import Damaged, read_errors, read_json, read_pieces, suffix
from dsh_notebook.text import quoted, short_list

# A document is prose that a model must read whole; code reads the other kinds for it.
FileKind = Literal["table", "document", "picture", "data", "code", "other"]


class Format(NamedTuple):
    kind: FileKind
    is_text: bool = True
    tables: str = ""  # the module of files/readers that gives its tables
    document: str = ""  # the module that gives its text, where that is not the file's own
    title: str = "Table"
    part: str = ""  # what its tables are called, where it may hold several
    needs: str = ""  # a library from the `parquet` extra
    pandas_reader: str = ""  # of a table that only a step's code reads


_WORKBOOK = Format("table", False, tables="workbooks", title="Workbook", part="sheet")
_SQLITE = Format("table", False, tables="sqlite", title="SQLite database", part="table")
_ROWS = {
    "csv tsv tab psv": Format("table", tables="delimited"),
    "xlsx xlsm xlsb xls ods": _WORKBOOK,
    "db db3 sqlite sqlite3": _SQLITE,
    "parquet feather arrow": Format("table", False, tables="arrow", needs="pyarrow"),
    "jsonl ndjson": Format("data", tables="json_lines", title="JSON lines"),
    "dta": Format("table", False, pandas_reader="read_stata"),
    "sav": Format("table", False, pandas_reader="read_spss"),
    # Any other text may be a table too, as one in Markdown is.
    "md markdown txt text rst adoc org tex eml srt vtt": Format("document", tables="delimited"),
    "pdf": Format("document", False, document="pdf"),
    "docx docm": Format("document", False, document="word"),
    "html htm": Format("document", document="html"),
    "doc odt ppt pptx": Format("document", False),
    "png jpg jpeg gif webp bmp tif tiff": Format("picture", False),
    "svg": Format("picture"),
    "json geojson xml": Format("data"),
    "yaml yml toml ini cfg log": Format("data", tables="delimited"),
    "npy npz h5 pkl": Format("data", False),
    "py pyi js mjs cjs jsx ts tsx sh bash r jl sql": Format("code", tables="delimited"),
    "c h cpp hpp rs go java rb php css": Format("code", tables="delimited"),
    "gz zip": Format("other", False),
}
FORMATS = {ending: row for endings, row in _ROWS.items() for ending in endings.split()}
_UNKNOWN = Format("other", tables="delimited")
_OTHER_DB = Format("data")
_WITH_PARTS = "|".join(ending for ending, row in FORMATS.items() if row.part)
_NAMED_PART = re.compile(rf"(.+?\.(?:{_WITH_PARTS}))#(.+)", re.IGNORECASE | re.DOTALL)
_BATCH_ROWS = 1_000


def format_of(name: str, path: Path | None = None) -> Format:
    """By the name. Many programs call their files .db, so there the content decides, if given."""
    if path and suffix(name) == "db":
        with read_errors(name), readable(path).open("rb") as file:
            if file.read(16) not in (b"", b"SQLite format 3\0"):
                return _OTHER_DB
    return FORMATS.get(suffix(name), _UNKNOWN)


def kind_of(name: str) -> FileKind:
    return format_of(name).kind


def is_text(name: str) -> bool:
    """Whether the name says that the file is text for a person to read."""
    return format_of(name).is_text and kind_of(name) not in ("picture", "other")


def is_table(name: str, path: Path | None = None) -> bool:
    """Whether it is shown and loaded as tables."""
    row = format_of(name, path)
    return bool(row.tables) and (row.kind == "table" or row.tables != "delimited")


def has_reader(name: str) -> bool:
    """Whether it is more than plain text to a reader: a table, or a binary document."""
    return is_table(name) or bool(format_of(name).document and not is_text(name))


def is_text_table(name: str) -> bool:
    return kind_of(name) == "table" and is_text(name)


def split_table(target: str) -> tuple[str, str]:
    """`book.xlsx#March` as the file and its sheet or table, which is empty if none is named."""
    found = _NAMED_PART.fullmatch(target)
    return (found[1], found[2]) if found else (target, "")


def why_no_table(name: str, path: Path | None = None) -> str:
    if format_of(name, path).tables:
        return ""
    return (
        f"{name} is not read as a table: those are CSV, TSV, workbooks, Parquet, JSON lines and "
        "SQLite. Save it as one of them, or check it with a `command:`."
    )


def why_no_text(name: str, path: Path | None = None) -> str:
    row = format_of(name, path)
    if row.is_text or row.document or row.tables:
        return ""
    way_out = "Save it as PDF or docx" if row.kind == "document" else "Leave it to code"
    return f"{name} is a .{suffix(name)} file, whose text cannot be read. {way_out}."


def _reader(module: str) -> Any:
    return import_module(f"{__package__}.readers.{module}")


def _tables(name: str, path: Path) -> Iterator[Table]:
    """In this process. A table can be read until the next one is asked for."""
    tables: Iterator[Table] = _reader(format_of(name).tables).tables(name, path)
    return tables


def _on_tables(read: Any, name: str, path: Path, *arguments: object) -> Any:
    """Call `read` where this format is safe to read."""
    row = format_of(name, path)
    if problem := why_no_table(name, path):
        raise BadInput(problem)
    if row.needs and not find_spec(row.needs):
        raise BadInput(f"To read {name}, run `pip install 'dsh-notebook[parquet]'`.")
    if row.is_text:
        return read(name, path, *arguments)
    return isolated(read, name, path, *arguments)


def profiles(name: str, path: Path) -> list[Profile]:
    """One for each sheet or table that is not empty. Raises BadInput."""
    with read_errors(name):
        return cached(_profiles, name, readable(path))


def _profiles(name: str, path: Path) -> list[Profile]:
    found: list[Profile] = _on_tables(_profile_each, name, path)
    return found


def _profile_each(name: str, path: Path) -> list[Profile]:
    return [table.profile() for table in _tables(name, path)]


def chosen_profile(name: str, path: Path, part: str = "") -> Profile:
    """That of the named sheet or table, or of the only one."""
    found, word = profiles(name, path), format_of(name).part or "table"
    fitting = [p for p in found if not part or p.name.strip().casefold() == part.strip().casefold()]
    if len(fitting) == 1:
        return fitting[0]
    if not found:
        raise BadInput(f"{name} is empty: it has no {word} with a header.")
    names = short_list([quoted(profile.name) for profile in found], 20)
    if part:
        raise BadInput(f"{name} has no {word} {quoted(part)} with data. Its {word}s are {names}.")
    raise BadInput(f"{name} has the {word}s {names}. Name one, as in `{name}#{found[0].name}`.")


class OpenTable(NamedTuple):
    header: Row
    rows: Iterator[Row]  # those that are not blank, each cell as text
    skipped: list[Row]  # the rows above the header
    delimiter: str = ""


@contextmanager
def open_table(name: str, path: Path, part: str = "") -> Iterator[OpenTable]:
    """Stream the rows of one table of any format. Raises BadInput."""
    if format_of(name).is_text:
        table = _on_tables(_only_table, name, path)
        yield OpenTable(table.header, table.data(), list(table.skipped), table.delimiter)
        return
    profile = chosen_profile(name, path, part)
    with tempfile.TemporaryDirectory(prefix="dsh-rows-") as folder:
        copy = Path(folder, "rows")
        skipped = _on_tables(_write_rows, name, readable(path), profile.name, copy)
        with closing(_read_rows(copy)) as rows:
            yield OpenTable(profile.header, rows, skipped)


def _only_table(name: str, path: Path) -> Table:
    return next(_tables(name, path))


def _write_rows(name: str, path: Path, part: str, copy: Path) -> list[Row]:
    for table in _tables(name, path):
        if table.name == part:
            rows = (list(map(str, row)) for row in table.data())
            with copy.open("wb") as file:
                while batch := list(islice(rows, _BATCH_ROWS)):
                    pickle.dump(batch, file)
            return [list(map(str, row)) for row in table.skipped]
    raise BadInput(f"{name} changed while it was being read.")


def _read_rows(copy: Path) -> Generator[Row, None, None]:
    with copy.open("rb") as file:
        while file.peek(1):
            yield from pickle.load(file)


def count_rows(name: str, path: Path, part: str, limit: int) -> tuple[int, Row]:
    """The rows that are not blank, up to a limit, and the header."""
    if format_of(name).is_text:
        table = _on_tables(_only_table, name, path)
        return table.count(limit), table.header
    profile = chosen_profile(name, path, part)
    count = profile.rows
    if count is None:
        count = _on_tables(_count_rows, name, readable(path), profile.name, limit)
    return min(count, limit), profile.header


def _count_rows(name: str, path: Path, part: str, limit: int) -> int:
    return sum(table.count(limit) for table in _tables(name, path) if table.name == part)


def header_of(name: str, path: Path, part: str = "") -> Row:
    if format_of(name).is_text:
        return list(_on_tables(_only_table, name, path).header)
    return chosen_profile(name, path, part).header


def shape(path: Path, name: str = "", doubt_is_total: bool = False) -> dict[str, Any] | None:
    """What a call that reads the file depends on, as JSON holds it: no counts and no values.

    Give `name` where the path is a copy's. None for a file with no tables, or an unreadable one.
    """
    name = name or path.name
    try:
        found = profiles(name, path) if is_table(name, path) else None
    except BadInput:
        return None
    return None if found is None else {p.name: _shape(p, doubt_is_total) for p in found}


def _shape(profile: Profile, doubt_is_total: bool) -> dict[str, Any]:
    options = dict(profile.call.options)
    if isinstance(options.get("dtype"), dict):
        options["dtype"] = list(map(str, options["dtype"]))
    options.pop("engine", None)
    if profile.ends_in_doubt and doubt_is_total:
        options["skipfooter"] = 1
    names = [str(column.name) for column in profile.columns]
    return {"columns": names, "options": options, "then": profile.call.then}


def open_document(name: str, path: Path) -> Document:
    """Of a format with a reader of documents. Raises BadInput."""
    with read_errors(name):
        return cached(_isolated_document, name, path)


def _isolated_document(name: str, path: Path) -> Document:
    return isolated(_document, name, path)


def _document(name: str, path: Path) -> Document:
    document: Document = _reader(format_of(name).document).document(name, path)
    return document


def read_document(name: str, path: Path, *, marks: bool = True, part: str = "") -> Iterator[str]:
    """The text of a file, in pieces. `marks` adds those of pages and cells, for a model."""
    row = format_of(name, path)
    if problem := why_no_text(name, path):
        raise BadInput(problem)
    if row.document:
        document = open_document(name, path)
        if not row.is_text and not any(document.pages):
            raise BadInput(f"{name} has no text, as a scan has none. Run OCR on it first.")
        yield from document.marked() if marks else document.plain()
    elif row.is_text:
        yield from read_pieces(name, path)
    else:
        for profile in [chosen_profile(name, path, part)] if part else profiles(name, path):
            with open_table(name, path, profile.name) as table:
                lines = ("\t".join(row) + "\n" for row in (*table.skipped, table.header))
                yield "".join(lines)
                while batch := list(islice(table.rows, _BATCH_ROWS)):
                    yield "".join("\t".join(row) + "\n" for row in batch)


def damage(name: str, path: Path) -> str:
    """Why a binary file is not what its name says; nothing if it is, or if that is unknown."""
    try:
        if is_table(name, path):
            profiles(name, path)
        elif format_of(name).document:
            open_document(name, path)
    except BadInput as error:
        return error.message if isinstance(error, Damaged) else ""
    return ""


def load_value(name: str, path: Path, part: str = "") -> object:
    """A file's content as a notebook would want it. Several tables come as a dict, by name."""
    row = format_of(name, path)
    if (is_table(name, path) or row.pandas_reader) and not find_spec("pandas"):
        raise BadInput(f"To load {name} as a DataFrame, run `pip install pandas`.")
    if row.pandas_reader:
        return getattr(import_module("pandas"), row.pandas_reader)(path)
    if is_table(name, path):
        # A profile is made under limits, so a file that has one is safe to read here.
        found = [chosen_profile(name, path, part)] if part else profiles(name, path)
        wanted = {profile.name for profile in found}
        frames = {t.name: t.load() for t in _tables(name, readable(path)) if t.name in wanted}
        return frames.popitem()[1] if len(frames) == 1 else frames
    if suffix(name) == "json":
        return read_json(name, path)
    return "".join(read_pieces(name, path)) if is_text(name) else path.read_bytes()
