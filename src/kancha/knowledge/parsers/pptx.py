"""Presentations: each slide is a page, with its title, its shapes and its notes."""

from collections.abc import Iterable, Iterator

from pptx import Presentation
from pptx.enum.shapes import PP_PLACEHOLDER
from pptx.shapes.autoshape import Shape
from pptx.shapes.base import BaseShape
from pptx.shapes.graphfrm import GraphicFrame
from pptx.shapes.group import GroupShape
from pptx.shapes.picture import Picture
from pptx.slide import Slide
from pptx.table import Table
from pptx.text.text import TextFrame

from kancha.core.errors import DocumentError
from kancha.knowledge.parsers import Block, Source, limits
from kancha.knowledge.parsers.office import checked_archive
from kancha.knowledge.parsers.tables import table_blocks

_FURNITURE = {PP_PLACEHOLDER.SLIDE_NUMBER, PP_PLACEHOLDER.DATE, PP_PLACEHOLDER.FOOTER}


def parse(source: Source) -> list[Block]:
    slides = Presentation(checked_archive(source.data)).slides
    limits.PAGES.check(len(slides))
    blocks = [block for page, slide in enumerate(slides, 1) for block in _slide(slide, page) if block.text.strip()]
    if not blocks and any(isinstance(shape, Picture) for slide in slides for shape in slide.shapes):
        raise DocumentError("The slides hold pictures but no text, like a scan. Run OCR on them first.")
    return blocks


def _slide(slide: Slide, page: int) -> Iterator[Block]:
    title = slide.shapes.title
    if isinstance(title, Shape):
        yield Block("heading", title.text_frame.text, page, level=1)
    yield from _shapes((shape for shape in slide.shapes if shape != title), page)
    if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) is not None:
        yield from _paragraphs(notes, page)


def _shapes(shapes: Iterable[BaseShape], page: int) -> Iterator[Block]:
    for shape in shapes:
        if shape.is_placeholder and shape.placeholder_format.type in _FURNITURE:
            continue
        if isinstance(shape, GroupShape):
            yield from _shapes(shape.shapes, page)
        elif isinstance(shape, GraphicFrame) and shape.has_table:
            yield from table_blocks(_rows(shape.table), page=page)
        elif isinstance(shape, Shape):
            yield from _paragraphs(shape.text_frame, page)


def _rows(table: Table) -> list[list[str]]:
    """From the flat run of cells, because `table.rows` takes quadratic time."""
    cells = ["" if cell.is_spanned else cell.text for cell in table.iter_cells()]
    width = max(len(table.columns), 1)
    return [cells[start : start + width] for start in range(0, len(cells), width)]


def _paragraphs(frame: TextFrame, page: int) -> Iterator[Block]:
    return (Block("text", paragraph.text, page) for paragraph in frame.paragraphs)
