"""Word documents, which mammoth turns into HTML. Tracked changes count as accepted."""

import io
import re
import zipfile
from pathlib import Path

import mammoth

from dsh_notebook.errors import BadInput
from dsh_notebook.files.documents import Document, within_limit
from dsh_notebook.files.readers.archives import OLE_SIGNATURE, check_archive
from dsh_notebook.files.readers.html import visible_text
from dsh_notebook.text import byte_size

MAX_XML_BYTES = 50_000_000
_MARGIN = re.compile(r"word/(header|footer)\d*\.xml")
_PICTURE = re.compile(rb"<(?:a:blip|c:chart|dgm:relIds|m:oMath)[ >]")
_HIDDEN_RUN = re.compile(
    rb"<w:r(?: [^>]*)?>\s*<w:rPr>(?:(?!</w:rPr>).)*<w:vanish/>(?:(?!<w:r[ >]).)*?</w:r>", re.DOTALL
)
_MAIN_PART = (
    '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">'
    '<Relationship Id="main" Target="{}" Type="http://schemas.openxmlformats.org/'
    'officeDocument/2006/relationships/officeDocument"/></Relationships>'
)


def document(name: str, path: Path) -> Document:
    check_archive(name, path, "a Word document")
    with path.open("rb") as file:
        if file.read(4) == OLE_SIGNATURE:
            raise BadInput(
                f"{name} is locked with a password, or in the old .doc format. "
                "Save it as .docx, without a password."
            )
    with zipfile.ZipFile(path) as archive:
        members = [m for m in archive.infolist() if m.filename.endswith((".xml", ".rels"))]
        if sum(member.file_size for member in members) > MAX_XML_BYTES:
            raise BadInput(f"{name} has over {byte_size(MAX_XML_BYTES)} of XML. Divide it.")
        parts = {member.filename: _as_shown(archive.read(member)) for member in members}
    margins = {part: _margin_text(parts, part) for part in sorted(parts) if _MARGIN.fullmatch(part)}
    headers = [text for part, text in margins.items() if "header" in part]
    footers = [text for part, text in margins.items() if "footer" in part]
    texts = [*dict.fromkeys(headers), _text(parts), *dict.fromkeys(footers)]
    pictures = len(_PICTURE.findall(parts.get("word/document.xml", b"")))
    return Document(within_limit(name, ["\n\n".join(filter(None, texts))]), pictures=pictures)


def _as_shown(xml: bytes) -> bytes:
    """mammoth drops the value of a simple field, such as a date, and keeps hidden text."""
    xml = xml.replace(b"<w:fldSimple", b"<w:smartTag").replace(b"</w:fldSimple", b"</w:smartTag")
    return _HIDDEN_RUN.sub(b"", xml) if b"<w:vanish/>" in xml else xml


def _margin_text(parts: dict[str, bytes], part: str) -> str:
    """mammoth reads only a document's body, so it is given a header or footer as one."""
    body, found = re.subn(rb"<w:(?:hdr|ftr)\b[^>]*(?<!/)>", rb"\g<0><w:body>", parts[part])
    body = re.sub(rb"</w:(?:hdr|ftr)>", rb"</w:body>\g<0>", body)
    main = {part: body, "_rels/.rels": _MAIN_PART.format(part).encode()}
    return _text(parts | main) if found else ""


def _text(parts: dict[str, bytes]) -> str:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for part, xml in parts.items():
            archive.writestr(part, xml)
    converted = mammoth.convert_to_html(
        packed,
        convert_image=mammoth.images.img_element(lambda image: {}),
        include_embedded_style_map=False,
    )
    return visible_text(converted.value)
