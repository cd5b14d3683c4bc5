import io

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from kancha.knowledge.parsers import Block
from tests.documents import docx_bytes, png_bytes, saved

NAMESPACES = f'{nsdecls("w")} xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
RENDERED_BREAK = "<w:r><w:lastRenderedPageBreak/></w:r>"
TYPED_BREAK = '<w:r><w:br w:type="page"/></w:r>'


def run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(*content):
    return f"<w:p>{''.join(content)}</w:p>"


def from_xml(*body, footnotes=""):
    document = docx.Document()
    document.element.body[:] = parse_xml(f"<w:body {NAMESPACES}>{''.join(body)}</w:body>")
    notes = f"<w:footnotes {NAMESPACES}>{footnotes}</w:footnotes>".encode()
    part = Part(PackURI("/word/footnotes.xml"), CONTENT_TYPE.WML_FOOTNOTES, notes, document.part.package)
    document.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    return saved(document)


def test_headings_paragraphs_and_tables_come_in_order(parse):
    assert parse("a.docx", docx_bytes("## Leave", [["Plan", "Days"], ["", ""], ["Full", "25"]], "Ask first.")) == [
        Block("heading", "Leave", level=2),
        Block("row", "Plan | Days"),
        Block("row", "Full | 25", header="Plan | Days"),
        Block("text", "Ask first."),
    ]


def test_a_heading_is_known_by_an_inherited_style_or_its_outline_level(parse):
    document = docx.Document()
    document.styles.add_style("Clause", WD_STYLE_TYPE.PARAGRAPH).base_style = document.styles["Heading 3"]
    for style in ("Title", "Clause", "List Bullet"):
        document.add_paragraph(style, style)
    outline = parse_xml(f'<w:outlineLvl {NAMESPACES} w:val="1"/>')
    document.add_paragraph("Outlined")._p.get_or_add_pPr().append(outline)
    assert [block.level for block in parse("a.docx", saved(document))] == [1, 3, 0, 2]


def test_merged_cells_come_once(texts):
    document = docx.Document(io.BytesIO(docx_bytes([["A", "B", "C"], ["wide", "", "tall"], ["d", "e", ""]])))
    table = document.tables[0]
    table.cell(1, 0).merge(table.cell(1, 1))
    table.cell(1, 2).merge(table.cell(2, 2))
    assert texts("a.docx", saved(document)) == ["A | B | C", "wide |  | tall", "d | e"]


def test_links_insertions_and_controls_are_read_and_deletions_are_not(texts):
    content = paragraph(
        f"<w:hyperlink>{run('Take ')}</w:hyperlink><w:del><w:r><w:delText>20</w:delText></w:r></w:del>",
        f"<w:moveFrom>{run('moved')}</w:moveFrom><w:ins>{run('25')}</w:ins>",
        '<w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>1</w:t></w:r>',
        f"<w:r><w:tab/><w:instrText>REF x</w:instrText></w:r><w:sdt><w:sdtContent>{run('days')}</w:sdtContent></w:sdt>",
    )
    assert texts("a.docx", from_xml(f"<w:sdt><w:sdtContent>{content}</w:sdtContent></w:sdt>")) == ["Take 25^1 days"]


def test_text_boxes_and_footnotes_follow_their_paragraph_once(texts):
    box = f"<w:txbxContent>{paragraph(run('Boxed'))}</w:txbxContent>"
    shape = f"<mc:AlternateContent><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></mc:AlternateContent>"
    body = paragraph(run("Main"), f'<w:r>{shape}<w:footnoteReference w:id="2"/></w:r>', run(" text"))
    note = f'<w:footnote w:id="2">{paragraph(run("Noted"))}</w:footnote>'
    assert texts("a.docx", from_xml(body, paragraph(run("Next")), footnotes=note)) == [
        "Main text",
        "Boxed",
        "Noted",
        "Next",
    ]


def test_pages_follow_the_breaks_that_word_recorded(parse):
    cell = f"<w:tc>{paragraph(RENDERED_BREAK, run('four'))}</w:tc>"
    document = from_xml(
        paragraph(run("one"), RENDERED_BREAK, run(" runs over")),
        paragraph(run("two"), TYPED_BREAK),
        paragraph(RENDERED_BREAK, run("three")),
        f"<w:tbl><w:tr>{cell}{cell}</w:tr></w:tbl>",
        paragraph(run("four")),
    )
    assert [block.page for block in parse("a.docx", document)] == [1, 2, 3, 4, 4]


def test_typed_breaks_alone_give_no_pages(parse):
    assert parse("a.docx", from_xml(paragraph(TYPED_BREAK, run("Somewhere")))) == [Block("text", "Somewhere")]


def test_a_pasted_scan_is_called_a_scan(refusal):
    document = docx.Document()
    document.add_picture(io.BytesIO(png_bytes()))
    assert "OCR" in refusal("a.docx", saved(document)).message
