"""Files as offices make them, written to the current directory."""

import sqlite3
from contextlib import closing
from pathlib import Path

import docx
import openpyxl
import xlwt
from odf import opendocument, table, text
from PIL import Image
from reportlab.pdfgen.canvas import Canvas

QUARTER = {
    month: [[f"Sales in {month}"], [], ["item", "amount"], *rows, ["Total", total]]
    for month, rows, total in [
        ("January", [["pens", 3], ["ink", 8], ["paper", 9]], 20),
        ("February", [["pens", 15], ["ink", 25]], 40),
        ("March", [["pens", 20], ["ink", 40]], 60),
    ]
}


def workbook(name, sheets):
    """`sheets` maps each title to its rows. The name's ending chooses the format."""
    if name.endswith(".xls"):
        book = xlwt.Workbook()
        for title, rows in sheets.items():
            sheet = book.add_sheet(title)
            for y, row in enumerate(rows):
                for x, cell in enumerate(row):
                    if cell is not None:
                        sheet.write(y, x, cell)
    elif name.endswith(".ods"):
        book = opendocument.OpenDocumentSpreadsheet()
        for title, rows in sheets.items():
            book.spreadsheet.addElement(sheet := table.Table(name=title))
            for row in rows:
                sheet.addElement(line := table.TableRow())
                for cell in row or [None]:
                    line.addElement(_ods_cell(cell))
    else:
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
    book.save(name)
    return name, Path(name)


def _ods_cell(value):
    if isinstance(value, str):
        cell = table.TableCell(valuetype="string")
        cell.addElement(text.P(text=value))
        return cell
    return table.TableCell() if value is None else table.TableCell(valuetype="float", value=value)


def database(name, script):
    with closing(sqlite3.connect(name)) as connection:
        connection.executescript(script)
    return name, Path(name)


def shop(name="shop.db"):
    return database(
        name,
        """
        CREATE TABLE customers (id INTEGER PRIMARY KEY, city TEXT);
        CREATE TABLE orders (customer INTEGER REFERENCES customers (id), amount REAL);
        INSERT INTO customers VALUES (1, 'Oslo'), (2, 'Bern');
        INSERT INTO orders VALUES (1, 2.5), (2, 4), (1, NULL);
        """,
    )


def pdf(name, *pages):
    """A page is a text, a list of `(x, y, text)`, a function that draws, or None for a scan."""
    canvas = Canvas(name)
    for page in pages:
        if page is None:
            canvas.drawInlineImage(Image.new("L", (8, 8), 200), 0, 0, 595, 842)
        elif callable(page):
            page(canvas)
        else:
            for place in [(50, 700, page)] if isinstance(page, str) else page:
                canvas.drawString(*place)
        canvas.showPage()
    canvas.save()
    return name, Path(name)


def memo(name, *paragraphs):
    document = docx.Document()
    for paragraph in paragraphs:
        document.add_paragraph(paragraph)
    document.save(name)
    return name, Path(name)
