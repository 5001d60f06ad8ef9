import textwrap
from pathlib import Path

import docx
import pypdf
import pytest
from docx.oxml import parse_xml
from matplotlib.figure import Figure
from PIL import Image
from pypdf.annotations import FreeText
from samples import pdf

from dsh_notebook.errors import BadInput
from dsh_notebook.files.formats import read_document
from dsh_notebook.files.read_warnings import read_warnings

pytestmark = pytest.mark.usefixtures("folder")

STATEMENT = [
    ("Date", "Details", "Debit", "Credit"),
    ("1 Mar", "Rent", "900.00", ""),
    ("2 Mar", "Salary from Acme", "", "2,500.00"),
    ("3 Mar", "Refund", "", "9.00"),
]


def text_of(name, path=None):
    return "".join(read_document(name, Path(name))).strip()


def rows_of(file):
    lines = text_of(*file).splitlines()
    return [tuple(map(str.strip, line.split("|"))) for line in lines if "|" in line]


def statement(canvas, rows=STATEMENT):
    canvas.drawString(50, 560, "Statement of the account for March")
    for number, (day, details, *amounts) in enumerate(rows):
        y = 540 - 16 * number
        canvas.drawString(50, y, day)
        canvas.drawString(120, y, details)
        for x, amount in zip((400, 500), amounts, strict=True):
            if amount.isalpha():  # a heading, which its figures do not reach back to
                canvas.drawString(x - 90, y, amount)
            else:
                canvas.drawRightString(x, y, amount)


def in_a_form(canvas):
    canvas.beginForm("part")
    statement(canvas)
    canvas.endForm()
    canvas.doForm("part")


def sideways(canvas):
    canvas.translate(595, 0)
    canvas.rotate(90)
    statement(canvas)


@pytest.mark.parametrize("draw", [statement, in_a_form, sideways])
def test_a_table_keeps_its_empty_cells(draw):
    assert rows_of(pdf("a.pdf", draw)) == STATEMENT


def test_a_table_keeps_its_columns_on_the_next_page():
    file = pdf("a.pdf", statement, lambda canvas: statement(canvas, STATEMENT[2:]))
    assert rows_of(file) == STATEMENT + STATEMENT[2:]


def test_cells_that_almost_touch_and_a_footnotes_number_stay_apart():
    def draw(canvas):
        canvas.drawString(50, 760, "The sums of the year, as they were paid")
        canvas.drawRightString(200, 700, "900.00")
        canvas.drawString(205, 700, "1,200")
        canvas.setFontSize(7)
        canvas.drawString(235.2, 705, "1")

    assert rows_of(pdf("a.pdf", draw)) == [("900.00", "1,200^1")]


def test_a_value_stands_beside_its_label_whatever_was_drawn_first():
    labels = [(50, 700, "Invoice number"), (320, 700, "Customer number")]
    file = pdf("a.pdf", [*labels, (160, 700, "A-1001"), (440, 700, "77"), (50, 760, "Invoice")])
    assert text_of(*file) == "[Page 1]\nInvoice\n\nInvoice number | A-1001 | Customer number | 77"


@pytest.mark.parametrize("lefts", [(40, 310), (20, 215, 410)])
def test_prose_in_columns_is_read_column_by_column(lefts):
    prose = " ".join(f"Sentence number {n} says little." for n in range(24))
    lines = textwrap.wrap(prose, 90 // len(lefts))
    height = -(-len(lines) // len(lefts))
    title = "A title that is long enough to reach across all the columns of the page"
    places = [(lefts[n // height], 700 - 14 * (n % height), line) for n, line in enumerate(lines)]
    text = text_of(*pdf("a.pdf", [(100, 760, title), *places]))
    assert text.split() == f"[Page 1] {title} {prose}".split()


def test_long_cells_are_no_columns_of_prose():
    rows = [
        (f"What does question {n} ask of us?", f"It asks for answer number {n}.") for n in range(5)
    ]
    places = [(x, 700 - 14 * n, row[x > 50]) for n, row in enumerate(rows) for x in (50, 320)]
    assert rows_of(pdf("a.pdf", places)) == rows


def test_fields_ticks_and_typed_comments_are_read():
    def form(canvas):
        for y, label in ((700, "Name:"), (660, "Agreed:"), (620, "Paid:")):
            canvas.drawString(50, y, label)
        canvas.acroForm.textfield(name="n", value="Ada", x=120, y=694, height=20)
        canvas.acroForm.checkbox(name="a", checked=True, x=120, y=655)
        canvas.acroForm.checkbox(name="p", checked=False, x=120, y=615)

    writer = pypdf.PdfWriter(clone_from=pdf("a.pdf", form)[1])
    writer.add_annotation(0, FreeText(text="Due in May", rect=(50, 500, 200, 530)))
    writer.write("a.pdf")
    assert rows_of(("a.pdf",)) == [("Name:", "Ada"), ("Agreed:", "[x]"), ("Paid:", "[ ]")]
    assert text_of("a.pdf").endswith("Due in May")


def test_text_off_the_page_is_not_read():
    assert text_of(*pdf("a.pdf", [(50, 700, "Seen"), (900, 700, "Unseen")])) == "[Page 1]\nSeen"


def test_pages_without_text_are_named():
    def stamped(canvas):
        canvas.drawInlineImage(Image.new("L", (8, 8)), 0, 0, 595, 842)
        canvas.drawString(50, 20, "Scanned on Monday")

    file = pdf("a.pdf", "Cover", None, None, "Index", stamped)
    assert read_warnings(*file)[0].startswith("Pages 2-3, 5 of a.pdf have little or no text")
    assert "[Page 2 could not be read]\n" in text_of(*file)
    assert "[Page 4]\nIndex" in text_of(*file)
    with pytest.raises(BadInput, match=r"a\.pdf has no text.*OCR"):
        text_of(*pdf("a.pdf", None))


def test_a_charts_text_is_read_in_each_direction():
    figure = Figure()
    figure.text(0.3, 0.5, "November is wet")
    figure.text(0.1, 0.3, "Rain in mm", rotation=90)
    figure.savefig("a.pdf")
    assert text_of("a.pdf") == "[Page 1]\nNovember is wet\n\nRain in mm"
    assert not read_warnings("a.pdf", Path("a.pdf"))


@pytest.mark.parametrize("algorithm", ["AES-128", "AES-256"])
def test_an_encrypted_pdf_is_read_unless_it_has_a_password(algorithm):
    for name, password in (("open.pdf", ""), ("locked.pdf", "secret")):
        writer = pypdf.PdfWriter(clone_from=pdf("a.pdf", "Due in May")[1])
        writer.encrypt(password, "owner", algorithm=algorithm)
        writer.write(name)
    assert text_of("open.pdf") == "[Page 1]\nDue in May"
    with pytest.raises(BadInput, match=r"locked\.pdf is locked with a password"):
        text_of("locked.pdf")


def test_a_word_document_reads_as_it_is_shown():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Confidential"
    document.sections[0].footer.paragraphs[0].text = "Acme Ltd"
    document.add_heading("Memo")
    for item in ("Pack", "Move"):
        document.add_paragraph(item, style="List Number")
    paragraph = document.add_paragraph("<b>On</b> ")
    space = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    for xml in (
        '<w:fldSimple {} w:instr="DATE"><w:r><w:t>3 May</w:t></w:r></w:fldSimple>',
        "<w:del {}><w:r><w:delText>struck</w:delText></w:r></w:del>",
        "<w:r {}><w:rPr><w:vanish/></w:rPr><w:t>hidden</w:t></w:r>",
        "<w:ins {}><w:r><w:t>, early</w:t></w:r></w:ins>",
    ):
        paragraph._p.append(parse_xml(xml.format(space)))
    table = document.add_table(2, 3)
    for cell, text in zip(table.rows[0].cells, ("What", "Debit", "Credit"), strict=True):
        cell.text = text
    table.cell(1, 0).merge(table.cell(1, 1)).text = "Refund"
    table.cell(1, 2).text = "9"
    Image.new("L", (8, 8)).save("plan.png")
    document.add_picture("plan.png")
    document.save("a.docx")
    assert text_of("a.docx").split("\n\n") == [
        "Confidential",
        "Memo",
        "1. Pack\n2. Move",
        "<b>On</b> 3 May, early",
        "What | Debit | Credit\nRefund | | 9",
        "Acme Ltd",
    ]
    assert "1 picture" in read_warnings("a.docx", Path("a.docx"))[0]


def test_a_page_reads_as_a_browser_shows_it():
    markup = """<meta charset="windows-1252"><style>p {}</style><script>hidden()</script>
        <h1>Café</h1><p hidden>no<p style="display: none">no<p style="color: red">10<sup>2</sup>
        <table><caption>Sums</caption><tr><th>a<th>b<th>c
        <tr><td rowspan=2>x<td><td><p>1<p>2<tr><td>y<td>3</table>
        <p><input type=checkbox checked>Agreed <input value=Ada><input type=hidden value=no>"""
    Path("a.html").write_bytes(markup.encode("cp1252"))
    assert text_of("a.html").split("\n\n") == [
        "Café",
        "10^2",
        "Sums",
        "a | b | c\nx | | 1 2\n | y | 3",
        "[x] Agreed Ada",
    ]
