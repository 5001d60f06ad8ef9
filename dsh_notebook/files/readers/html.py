"""The text that a browser shows of an HTML page, read by turbohtml."""

import re
from pathlib import Path

import turbohtml

from dsh_notebook.errors import BadInput
from dsh_notebook.files.documents import CELL_BREAK, Document, within_limit
from dsh_notebook.files.texts import read_pieces
from dsh_notebook.text import byte_size

MAX_BYTES = 100_000_000
_HIDDEN_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_BREAK = "\ue000"  # stands for CELL_BREAK while white space is being collapsed
_TEXT = turbohtml.PlainText(images=True)


def document(name: str, path: Path) -> Document:
    if path.stat().st_size > MAX_BYTES:
        raise BadInput(f"{name} is over {byte_size(MAX_BYTES)}, too large to read as HTML.")
    text = visible_text("".join(read_pieces(name, path)))
    return Document(within_limit(name, [text]), unread_pages=() if text else (1,))


def visible_text(markup: str) -> str:
    page = turbohtml.parse(markup)
    for element in page.select("[hidden], [style], input[type=hidden], option:not([selected])"):
        is_styled = "style" in element.attrs and "hidden" not in element.attrs
        if not is_styled or _HIDDEN_STYLE.search(str(element.attrs["style"])):
            element.extract()
    for field in page.select("input"):
        is_box = field.attrs.get("type") in ("checkbox", "radio")
        box = "[x]" if "checked" in field.attrs else "[ ]"
        shown = "" if field.attrs.get("type") == "password" else field.attrs.get("value") or ""
        field.replace_with(turbohtml.Text(f" {box if is_box else shown} "))
    for raised in page.select("sup"):  # or 10² would read as 102
        raised.insert(0, turbohtml.Text("^"))
    for table in reversed(page.select("table")):  # inner ones first
        table.replace_with(*_lines(table))
    return re.sub(r"\n{3,}", "\n\n", page.to_text(_TEXT)).strip().replace(_BREAK, CELL_BREAK)


def _lines(table: turbohtml.Element) -> list[turbohtml.Node]:
    """A table as lines of cells. A cell that spans others is written once, and they are empty."""
    captions = [
        turbohtml.Element("p", children=[turbohtml.Text(c.text)]) for c in table.select("caption")
    ]
    # `rows` resolves the spans, and the numbers then show which slots are one cell's.
    cells = table.select("td, th")
    texts = [cell.to_text(_TEXT).strip() for cell in cells]
    for number, cell in enumerate(cells):
        cell.set_text(str(number))
    lines: list[str] = []
    seen = {""}
    for row in table.rows():
        shown = []
        for slot in row:
            shown.append("" if slot in seen else texts[int(slot)])
            seen.add(slot)
        holds_table = sum(map(bool, shown)) == 1 and _BREAK in "".join(shown)
        if holds_table or len(shown) == 1:  # this table only lays out the page
            lines += "".join(shown).splitlines()
        elif any(shown):
            lines.append(_BREAK.join(" ".join(text.split()) for text in shown))
    parts = [node for line in lines for node in (turbohtml.Text(line), turbohtml.Element("br"))]
    return [*captions, turbohtml.Element("p", children=parts)]
