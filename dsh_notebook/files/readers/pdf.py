"""PDF files, read by PDFium, which gives each character with its place on the page."""

import ctypes
import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from dsh_notebook.errors import BadInput
from dsh_notebook.files.documents import Document, within_limit
from dsh_notebook.files.readers.page_layout import Box, PageLayout

MAX_PAGES = 5_000
_STAMP_CHARACTERS = 120  # a scan may have this much text on it, such as a date or a page number
_NOTE_HEIGHT = 20.0  # points
_LINE_END_HYPHEN = 2  # as PDFium gives it


def document(name: str, path: Path) -> Document:
    try:
        pdf = pdfium.PdfDocument(path)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise BadInput(f"{name} is locked with a password. Save a copy without one.") from None
        raise
    layout, unread = PageLayout(), []

    def pages() -> Iterator[str]:
        for number in range(len(pdf)):
            try:
                text, is_whole = _read_page(pdf, number, layout)
            except pdfium.PdfiumError:
                text, is_whole = "", False
            if not is_whole:
                unread.append(number + 1)
            yield text

    with closing(pdf):
        pdf.init_forms()
        if len(pdf) > MAX_PAGES:
            raise BadInput(f"{name} has {len(pdf):,} pages, and the limit is {MAX_PAGES:,}.")
        return Document(within_limit(name, pages()), has_pages=True, unread_pages=unread)


def _read_page(pdf: Any, number: int, layout: PageLayout) -> tuple[str, bool]:
    """The text, and whether it is all that the page says."""
    with closing(pdf[number]) as page:
        notes = list(_take_notes(pdf, page))
        # Filled-in fields and stamps become part of the page, once it is loaded again.
        if raw.FPDFPage_GetAnnotCount(page):
            raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
    with closing(pdf[number]) as page, closing(page.get_textpage()) as characters:
        by_angle, unmapped = _characters(page, characters)
        count = sum(map(len, by_angle.values()))
        is_scan = count < _STAMP_CHARACTERS and _is_mostly_picture(page)
    by_angle[0] += notes
    directions = sorted(by_angle.values(), key=len, reverse=True)
    text = "\n\n".join(filter(None, map(layout.text, directions)))
    return text, bool(text) and not is_scan and unmapped * 2 <= count


def _characters(page: Any, characters: Any) -> tuple[dict[int, list[Box]], int]:
    """The visible ones by their direction, each turned upright, and how many have no Unicode."""
    left, bottom, right, top = page.get_bbox()
    by_angle: dict[int, list[Box]] = defaultdict(list)
    handle, box, x, y = characters.raw, raw.FS_RECTF(), ctypes.c_double(), ctypes.c_double()
    unmapped, spaces = 0, _spaces(characters)
    # TeX writes no spaces, and places every word.
    writes_spaces = sum(spaces.values()) * 5 > len(spaces)
    after_space = after_written = False
    for index in range(characters.count_chars()):
        code = raw.FPDFText_GetUnicode(handle, index)
        char = "-" if code == _LINE_END_HYPHEN else chr(min(code, 0x10FFFF))
        if char.isspace():
            after_space, after_written = True, after_written or spaces.get(index, False)
            continue
        raw.FPDFText_GetLooseCharBox(handle, index, box)
        if box.right < left or box.left > right or box.top < bottom or box.bottom > top:
            continue
        if char < " " or raw.FPDFText_HasUnicodeMapError(handle, index) == 1:
            unmapped += 1
        if char < " ":
            continue
        degrees = _direction(handle, index)
        raw.FPDFText_GetCharOrigin(handle, index, x, y)
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        width, height = box.right - box.left, box.top - box.bottom
        if abs(sin) > abs(cos):
            width, height = height, width
        start, baseline = x.value * cos + y.value * sin, x.value * sin - y.value * cos
        text = f" {char}" if after_space else char
        is_placed = writes_spaces and after_space and not after_written
        placed = Box(text, start, start + width, baseline, max(height, 1.0), is_placed)
        by_angle[degrees].append(placed)
        after_space = after_written = False
    return by_angle, unmapped


def _spaces(characters: Any) -> dict[int, bool]:
    """The index of each space, and whether the file wrote it. PDFium adds others at gaps."""
    handle, indexes = characters.raw, range(characters.count_chars())
    found = (index for index in indexes if raw.FPDFText_GetUnicode(handle, index) == ord(" "))
    return {index: raw.FPDFText_IsGenerated(handle, index) != 1 for index in found}


def _direction(handle: Any, index: int) -> int:
    """In degrees, to the nearest five: recognised text on a scan is never quite level."""
    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(handle, index, matrix)
    return round(math.degrees(math.atan2(matrix.b, matrix.a)) / 5) * 5 % 360


def _take_notes(pdf: Any, page: Any) -> Iterator[Box]:
    """Ticks, which are shapes or symbols, and typed comments, which may not be drawn."""
    kinds = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        note, box, text = raw.FPDFPage_GetAnnot(page, index), raw.FS_RECTF(), ""
        flags = raw.FPDFAnnot_GetFlags(note)
        if pdf.formenv and raw.FPDFAnnot_GetFormFieldType(pdf.formenv, note) in kinds:
            text = "[x]" if raw.FPDFAnnot_IsChecked(pdf.formenv, note) else "[ ]"
        elif raw.FPDFAnnot_GetSubtype(note) == raw.FPDF_ANNOT_FREETEXT:
            text = _contents(note)
        if text and not flags & raw.FPDF_ANNOT_FLAG_HIDDEN:
            raw.FPDFAnnot_SetFlags(note, flags | raw.FPDF_ANNOT_FLAG_HIDDEN)  # or it is read twice
            raw.FPDFAnnot_GetRect(note, box)
            height = min(abs(box.top - box.bottom), _NOTE_HEIGHT)
            baseline = height * 0.8 - max(box.top, box.bottom)
            yield Box(f" {text}", box.left, box.right, baseline, height)
        raw.FPDFPage_CloseAnnot(note)


def _contents(note: Any) -> str:
    size = raw.FPDFAnnot_GetStringValue(note, b"Contents", None, 0)
    text = (ctypes.c_ushort * (size // 2))()
    raw.FPDFAnnot_GetStringValue(note, b"Contents", text, size)
    return " ".join(bytes(text).decode("utf-16-le", "replace").rstrip("\0").split())


def _is_mostly_picture(page: Any) -> bool:
    area = 0.0
    for picture in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]):
        left, bottom, right, top = picture.get_bounds()
        area += (right - left) * (top - bottom)
    return bool(area * 2 > page.get_width() * page.get_height())
