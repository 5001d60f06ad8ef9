"""What workbooks and Word files share: they are zip archives, unless a password locks them."""

import zipfile
from pathlib import Path

from dsh_notebook.errors import BadInput
from dsh_notebook.files.texts import Damaged
from dsh_notebook.text import byte_size

MAX_UNPACKED_BYTES = 1_000_000_000
OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"  # of Office's formats before 2007, and of its locked files


def check_archive(name: str, path: Path, what: str) -> None:
    """Refuse at once what is plain text, or would unpack to too much."""
    with path.open("rb") as file:
        start = file.read(512)
    if not start.startswith((b"PK", OLE_SIGNATURE)) and b"\0" not in start:
        content = "HTML or XML" if start.lstrip(b"\xef\xbb\xbf \r\n")[:1] == b"<" else "plain text"
        raise Damaged(f"{name} is {content}, not {what}. Save it in that format, or rename it.")
    if start.startswith(b"PK"):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > MAX_UNPACKED_BYTES:
            raise BadInput(
                f"{name} unpacks to {byte_size(size)}, and the limit is "
                f"{byte_size(MAX_UNPACKED_BYTES)}. Save the part that you need by itself."
            )
