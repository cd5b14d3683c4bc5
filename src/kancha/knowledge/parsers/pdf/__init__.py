"""PDF, which holds only placed characters: lines, tables, paragraphs and headings are inferred from geometry."""

from collections.abc import Iterator

from kancha.knowledge.parsers import Block, Source
from kancha.knowledge.parsers.pdf.layout import lay_out
from kancha.knowledge.parsers.pdf.reader import read_pages


def parse(source: Source) -> Iterator[Block]:
    return lay_out(read_pages(source.data))
