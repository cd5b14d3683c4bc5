"""Blocks become chunks along the document's structure: a chunk never crosses a heading or a page, splits a sentence
or a table row only when that alone is too long, and repeats the header above a table's rows."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

from kancha.core.sentences import sentence_spans
from kancha.knowledge.parsers import Block
from kancha.knowledge.terms import count_tokens, cut

MAX_HEADING_LENGTH = 200


@dataclass(frozen=True, slots=True)
class Chunk:
    """`heading` is the path of headings above the text, such as "Leave > Carrying over"."""

    text: str
    page: int | None
    heading: str


def with_heading(heading: str, text: str) -> str:
    return f"{heading}\n{text}" if heading else text


def chunk(blocks: Iterable[Block], max_tokens: int) -> list[Chunk]:
    return [
        Chunk(text, page, heading)
        for (heading, page), section in groupby(_under_headings(blocks), lambda pair: (pair[0], pair[1].page))
        for text in _pack((block for _, block in section), max_tokens)
    ]


def _under_headings(blocks: Iterable[Block]) -> Iterator[tuple[str, Block]]:
    """Each block with its heading path. A heading with nothing under it, or too long for a path, counts as text."""
    above: list[Block] = []
    path, bare = "", False
    for block in blocks:
        if block.kind != "heading" or len(block.text) > MAX_HEADING_LENGTH:
            bare = False
            yield path, block
            continue
        if bare and block.level <= above[-1].level:
            yield _path(above[:-1]), above[-1]
        above = [*(heading for heading in above if heading.level < block.level), block]
        path, bare = _path(above), True
    if bare:
        yield _path(above[:-1]), above[-1]


def _path(headings: list[Block]) -> str:
    return " > ".join(heading.text for heading in headings)


def _pack(blocks: Iterable[Block], max_tokens: int) -> Iterator[str]:
    lines: list[str] = []
    used, header_shown = 0, ""
    for block in blocks:
        header = block.header if block.kind == "row" else ""
        header_size = count_tokens(header) if header else 0
        if header_size > max_tokens // 2:  # Too wide to repeat: it stands once, where the parser put it.
            header, header_size = "", 0
        for piece, size in _pieces(block, max_tokens - header_size):
            if lines and used + size + (header_size if header != header_shown else 0) > max_tokens:
                yield "\n".join(lines)
                lines, used, header_shown = [], 0, ""
            if header and header != header_shown and header != piece and lines[-1:] != [header]:
                lines.append(header)
                used += header_size
            lines.append(piece)
            used, header_shown = used + size, header
    if lines:
        yield "\n".join(lines)


def _pieces(block: Block, max_tokens: int) -> Iterator[tuple[str, int]]:
    """The block whole if it fits, and otherwise in runs of sentences of about equal size."""
    text, total = block.text, count_tokens(block.text)
    if total <= max_tokens:
        yield text, total
        return
    share = total / math.ceil(total / max_tokens)
    first = last = used = 0
    for start, end in sentence_spans(text):
        size = count_tokens(text[start:end])
        if used and (used >= share or used + size > max_tokens):
            yield text[first:last], used
            used = 0
        if size > max_tokens:
            yield from ((part, count_tokens(part)) for part in cut(text[start:end], max_tokens))
        else:
            first, last, used = first if used else start, end, used + size
    if used:
        yield text[first:last], used
