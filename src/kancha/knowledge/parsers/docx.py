"""Word documents.

We walk the XML, because python-docx's paragraphs leave out insertions, content controls, text boxes and notes.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from docx.opc.constants import RELATIONSHIP_TYPE
from docx.opc.part import Part
from docx.oxml.ns import qn
from docx.oxml.parser import parse_xml
from docx.oxml.xmlchemy import BaseOxmlElement as Element
from docx.package import Package

from kancha.core.errors import DocumentError
from kancha.knowledge.parsers import Block, Source, limits
from kancha.knowledge.parsers.office import checked_archive
from kancha.knowledge.parsers.tables import table_blocks
from kancha.knowledge.parsers.text import SUPERSCRIPT

_PARAGRAPH, _TABLE, _ROW, _CELL, _TEXT_BOX = map(qn, ("w:p", "w:tbl", "w:tr", "w:tc", "w:txbxContent"))
_BREAK, _RENDERED_BREAK, _ID, _TYPE = map(qn, ("w:br", "w:lastRenderedPageBreak", "w:id", "w:type"))
_TEXT = {qn("w:t"), qn("m:t")}
_CHARACTERS = {qn("w:tab"): " ", qn("w:ptab"): " ", qn("w:cr"): " ", _BREAK: " ", qn("w:noBreakHyphen"): "-"}
_NOTES = {qn("w:footnoteReference"): RELATIONSHIP_TYPE.FOOTNOTES, qn("w:endnoteReference"): RELATIONSHIP_TYPE.ENDNOTES}
_INLINE = {*_TEXT, *_CHARACTERS, *_NOTES, _RENDERED_BREAK, _TEXT_BOX}
# A fallback repeats its text box for older readers.
_UNREAD = {
    *map(qn, ("w:del", "w:moveFrom", "w:pPr", "w:rPr", "w:rt")),
    "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback",
}
_HEADING_STYLE = re.compile(r"heading ([1-9])|title", re.IGNORECASE)
_BODY_OUTLINE_LEVEL = 9
_STYLE_ANCESTORS = 20


def parse(source: Source) -> list[Block]:
    part = Package.open(checked_archive(source.data)).main_document_part
    body = part.element.body
    blocks = list(_Reader(part, body).blocks(body))
    if not any(block.text.strip() for block in blocks) and _related(part, RELATIONSHIP_TYPE.IMAGE):
        raise DocumentError("The file holds pictures but no text, like a scan. Run OCR on it first.")
    return blocks


class _Reader:
    """Reads in document order, counting pages as it passes their breaks."""

    def __init__(self, part: Part, body: Element) -> None:
        self._styles = _styles(part)
        self._notes = {
            (reference, note.get(_ID)): note
            for reference, relationship in _NOTES.items()
            for notes in _related(part, relationship)
            for note in parse_xml(notes.blob)
        }
        # Breaks typed by hand say nothing of where the other pages end, so they alone give no page numbers.
        self._page = 1 if body.find(f".//{_RENDERED_BREAK}") is not None else None
        self._page_has_text = True
        self._cells = 0

    def blocks(self, parent: Element) -> Iterator[Block]:
        for element in _find(parent, {_PARAGRAPH, _TABLE}):
            yield from self._paragraph(element) if element.tag == _PARAGRAPH else self._table(element)

    def _paragraph(self, paragraph: Element) -> Iterator[Block]:
        pieces: list[tuple[int | None, str]] = []
        asides: list[Block] = []
        for element in _find(paragraph, _INLINE):
            if element.tag == _RENDERED_BREAK or element.get(_TYPE) == "page":
                self._turn_page(by_hand=element.tag == _BREAK)
            if element.tag == _TEXT_BOX:
                asides += self.blocks(element)
            elif (note := self._notes.pop((element.tag, element.get(_ID)), None)) is not None:
                asides += self._note(note)
            elif element.tag in _TEXT:
                pieces.append((self._page, _text(element)))
                self._page_has_text = True
            else:
                pieces.append((self._page, _CHARACTERS.get(element.tag, "")))
        page = next((page for page, text in pieces if text.strip()), self._page)
        level = self._heading_level(paragraph)
        yield Block("heading" if level else "text", "".join(text for _, text in pieces), page, level)
        yield from asides

    def _turn_page(self, *, by_hand: bool) -> None:
        """Word usually records a typed break a second time, at the top of the new page."""
        if self._page and (by_hand or self._page_has_text):
            self._page += 1
        self._page_has_text = False

    def _note(self, note: Element) -> list[Block]:
        page = self._page
        blocks = [replace(block, page=page) for block in self.blocks(note)]
        self._page = page
        return blocks

    def _table(self, table: Element) -> Iterator[Block]:
        rows = [list(_find(row, {_CELL})) for row in _find(table, {_ROW})]
        if all(len(cells) == 1 for cells in rows):
            for (frame,) in rows:
                yield from self.blocks(frame)
            return
        read = [row for row in map(self._row, rows) if any(cell.strip() for cell in row[1])]
        blocks = table_blocks([cells for _, cells in read])
        yield from (replace(block, page=page) for (page, _), block in zip(read, blocks, strict=True))

    def _row(self, cells: list[Element]) -> tuple[int | None, list[str]]:
        """Each cell of a row may record the same page break, so each counts from the row's start."""
        start = self._page, self._page_has_text
        texts: list[str] = []
        pages: list[int] = []
        for cell in cells:
            self._page, self._page_has_text = start
            blocks = [block for block in self.blocks(cell) if block.text.strip()]
            pages += [page for page in (*(block.page for block in blocks), self._page) if page]
            span = max(int(_value(cell, "w:tcPr", "w:gridSpan") or 1), 1)
            self._cells += span
            limits.CELLS.check(self._cells)
            texts += [" ".join(block.text.replace(" | ", ", ") for block in blocks), *[""] * (span - 1)]
        self._page, self._page_has_text = max(pages, default=start[0]), True
        return pages[0] if pages else None, texts

    def _heading_level(self, paragraph: Element) -> int:
        element, style_id = paragraph, _value(paragraph, "w:pPr", "w:pStyle")
        for _ in range(_STYLE_ANCESTORS):
            if outline := _value(element, "w:pPr", "w:outlineLvl"):
                return int(outline) + 1 if int(outline) < _BODY_OUTLINE_LEVEL else 0
            if named := _HEADING_STYLE.fullmatch(_value(element, "w:name")):
                return int(named[1] or 1)
            if style_id not in self._styles:
                break
            element = self._styles[style_id]
            style_id = _value(element, "w:basedOn")
        return 0


def _text(element: Element) -> str:
    text = element.text or ""
    is_raised = text[:1].isdigit() and _value(element.getparent(), "w:rPr", "w:vertAlign") == "superscript"
    return SUPERSCRIPT + text if is_raised else text


def _styles(part: Part) -> dict[str, Element]:
    return {
        style.get(qn("w:styleId")): style
        for styles in _related(part, RELATIONSHIP_TYPE.STYLES)
        for style in parse_xml(styles.blob)
    }


def _related(part: Part, relationship: str) -> list[Part]:
    return [link.target_part for link in part.rels.values() if link.reltype == relationship and not link.is_external]


def _find(parent: Element, tags: set[str]) -> Iterator[Element]:
    """The outermost descendants with these tags, whatever links, controls or revisions wrap them."""
    for child in parent:
        if child.tag in tags:
            yield child
        elif child.tag not in _UNREAD:
            yield from _find(child, tags)


def _value(element: Element, *path: str) -> str:
    found = element.find("/".join(map(qn, path)))
    return "" if found is None else str(found.get(qn("w:val"), ""))
