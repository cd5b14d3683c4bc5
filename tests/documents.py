"""Small real documents in each format, built in code. Each builder returns the file's bytes.

Content is given as items: a string is a paragraph, or a heading if it opens with "# " or "## ", and a list of lists
is a table.
"""

import io
import mimetypes
from email.message import EmailMessage
from xml.sax.saxutils import escape

import docx
import openpyxl
import pptx
import pypdf
from PIL import Image
from pptx.util import Inches
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import PageBreak, Paragraph, SimpleDocTemplate, Table


def saved(document):
    stream = io.BytesIO()
    document.save(stream)
    return stream.getvalue()


def _heading(item):
    marks, _, text = item.partition(" ")
    return (len(marks), text) if set(marks) == {"#"} else (0, item)


def pdf_bytes(*pages):
    """Each page is one item or a list of items."""
    styles = getSampleStyleSheet()
    story = []
    for page in pages:
        for item in [page] if isinstance(page, str) else page:
            if isinstance(item, str):
                level, text = _heading(item)
                story.append(Paragraph(escape(text), styles[f"Heading{level}" if level else "BodyText"]))
            else:
                story.append(Table(item, spaceBefore=12, spaceAfter=12))
        story.append(PageBreak())
    stream = io.BytesIO()
    SimpleDocTemplate(stream, invariant=True).build(story)
    return stream.getvalue()


def encrypted_pdf_bytes(text="The code is 4711.", password="secret"):
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(pdf_bytes(text)))
    writer.encrypt(user_password=password, owner_password="owner", algorithm="RC4-128")
    stream = io.BytesIO()
    writer.write(stream)
    return stream.getvalue()


def png_bytes():
    stream = io.BytesIO()
    Image.new("L", (20, 20), 128).save(stream, "PNG")
    return stream.getvalue()


def scanned_pdf_bytes():
    canvas = Canvas(io.BytesIO(), invariant=True)
    canvas.drawImage(ImageReader(io.BytesIO(png_bytes())), 0, 0, 595, 842)
    return canvas.getpdfdata()


def docx_bytes(*items):
    document = docx.Document()
    for item in items:
        if isinstance(item, str):
            level, text = _heading(item)
            document.add_paragraph(text, f"Heading {level}" if level else None)
        else:
            _fill(document.add_table(len(item), len(item[0])), item)
    return saved(document)


def pptx_bytes(*slides):
    """Each slide is a list of items, of which a heading is its title."""
    presentation = pptx.Presentation()
    box = Inches(1), Inches(2), Inches(8), Inches(1)
    for items in slides:
        slide = presentation.slides.add_slide(presentation.slide_layouts.get_by_name("Title Only"))
        for item in items:
            if isinstance(item, str):
                level, text = _heading(item)
                (slide.shapes.title if level else slide.shapes.add_textbox(*box)).text = text
            else:
                _fill(slide.shapes.add_table(len(item), len(item[0]), *box).table, item)
    return saved(presentation)


def _fill(table, rows):
    for row, texts in zip(table.rows, rows, strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text


def xlsx_bytes(**sheets):
    """Each keyword names a sheet and gives its rows."""
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(workbook)


def encrypted_office_bytes():
    """Only the marks by which one is known: a compound file's signature and the name of its encrypted stream."""
    return bytes.fromhex("d0cf11e0a1b11ae1").ljust(1024, b"\0") + "EncryptedPackage".encode("utf-16-le")


def eml_bytes(subject, text=None, *, html=None, attachments=None):
    """`attachments` maps file names to their bytes."""
    message = EmailMessage()
    message["Subject"] = subject
    message["From"] = "Ana Quispe <ana@example.com>"
    message["Date"] = "Mon, 04 Mar 2024 09:30:00 +0000"
    if text is not None:
        message.set_content(text)
    if html is not None:
        message.add_alternative(html, subtype="html")
    for name, data in (attachments or {}).items():
        kind = "application/octet-stream" if name.endswith(".eml") else mimetypes.guess_type(name)[0]
        message.add_attachment(data, *(kind or "application/octet-stream").split("/"), filename=name)
    return message.as_bytes()
