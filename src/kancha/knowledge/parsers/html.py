"""HTML: the text that a reader sees, without the site's navigation."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from kancha.knowledge.parsers import Block, Source, limits
from kancha.knowledge.parsers.html_depth import BLOCK_TAGS, check_depth
from kancha.knowledge.parsers.tables import table_blocks
from kancha.knowledge.parsers.text import SUPERSCRIPT, decode

_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_UNREAD = {"script", "style", "nav", "noscript", "template", "svg", "iframe", "select", "title", "rt", "rp"}
_UNREAD_ROLES = {"navigation", "search"}
_NOT_DISPLAYED = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_CHARSET = re.compile(rb"""<meta[^<>]+charset=["']?([\w-]+)""", re.IGNORECASE)
_LAYOUT_SIGNS = "table, h1, h2, h3, pre"


def parse(source: Source) -> list[Block]:
    declared = _CHARSET.search(source.data[:4096])
    return html_blocks(decode(source.data, declared[1].decode() if declared else "utf-8"))


def html_blocks(markup: str) -> list[Block]:
    check_depth(markup)
    # With events, each option of a list makes the parser look through all the others.
    tree = LexborHTMLParser(markup, options=LexborDocumentOptions.WO_EVENTS)
    for raised in tree.css("sup"):
        if raised.text(deep=False)[:1].isdigit():
            raised.insert_before(SUPERSCRIPT)
    reader = _Reader()
    if tree.body is not None:
        reader.read(tree.body)
    reader.end_paragraph()
    title = tree.css_first("head > title")
    if title is not None and not any(block.level == 1 for block in reader.blocks):
        return [Block("heading", title.text(), level=1), *reader.blocks]
    return reader.blocks


class _Reader:
    """Gathers inline text until an element ends the paragraph."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._inline: list[str] = []
        self._cells = 0

    def read(self, parent: LexborNode) -> None:
        for node in _children(parent):
            if node.is_text_node:
                self._inline.append(node.text_content or "")
            elif node.tag in BLOCK_TAGS or node.tag == "br":
                self.end_paragraph()
                self._read_block(node)
                self.end_paragraph()
            else:
                self.read(node)

    def end_paragraph(self) -> None:
        if text := "".join(self._inline).strip():
            self.blocks.append(Block("text", text))
        self._inline.clear()

    def _read_block(self, node: LexborNode) -> None:
        if node.tag in _HEADINGS:
            self.blocks.append(Block("heading", _text(node).strip().removesuffix("¶"), level=_HEADINGS[node.tag]))
        elif node.tag == "pre":
            self.blocks.append(Block("code", _text(node)))
        elif node.tag == "table" and _holds_data(node):
            self._read_table(node)
        else:
            self.read(node)

    def _read_table(self, table: LexborNode) -> None:
        parts = list(_children(table))
        self.blocks += [Block("text", _text(part)) for part in parts if part.tag == "caption"]
        rows = [row for part in parts for row in _children(part) if row.tag == "tr"]
        has_header = any(part.tag == "thead" for part in parts) or any(map(_is_header, rows[:3]))
        self.blocks += table_blocks(list(self._grid(rows)), has_header=has_header)

    def _grid(self, rows: list[LexborNode]) -> Iterator[list[str]]:
        """A merged cell's text comes once, and the other places that it covers are empty."""
        covered_until: dict[int, int] = {}
        for number, row in enumerate(rows):
            cells: list[str] = []
            for cell in _cells(row):
                while covered_until.get(len(cells), 0) > number:
                    cells.append("")
                columns = range(len(cells), len(cells) + _span(cell, "colspan"))
                limits.CELLS.check(self._cells + columns.stop)
                covered_until.update(dict.fromkeys(columns, number + _span(cell, "rowspan")))
                cells += [_text(cell), *[""] * (len(columns) - 1)]
            self._cells += len(cells)
            yield cells


def _children(parent: LexborNode) -> Iterator[LexborNode]:
    for node in parent.iter(include_text=True):
        if node.is_text_node or (node.is_element_node and _is_read(node)):
            yield node


def _is_read(node: LexborNode) -> bool:
    attributes = node.attributes
    return not (
        node.tag in _UNREAD
        or attributes.get("role") in _UNREAD_ROLES
        or _NOT_DISPLAYED.search(attributes.get("style") or "")
    )


def _text(parent: LexborNode) -> str:
    pieces = []
    for node in _children(parent):
        if node.is_text_node:
            pieces.append(node.text_content or "")
        elif node.tag in BLOCK_TAGS or node.tag == "br":
            if pieces and not pieces[-1].endswith("\n") and node.tag != "br":
                pieces.append("\n")
            pieces.append(_text(node).removesuffix("\n") + "\n")
        else:
            pieces.append(_text(node))
    return "".join(pieces)


def _holds_data(table: LexborNode) -> bool:
    """Mail and old pages use tables to lay out whole sections."""
    if table.attributes.get("role") == "presentation" or table.css_first("td ~ td, th") is None:
        return False
    return all(part.css_first(_LAYOUT_SIGNS) is None for part in table.iter())


def _cells(row: LexborNode) -> list[LexborNode]:
    return [cell for cell in _children(row) if cell.tag in ("td", "th")]


def _is_header(row: LexborNode) -> bool:
    return {cell.tag for cell in _cells(row) if _text(cell).strip()} == {"th"}


def _span(cell: LexborNode, name: str) -> int:
    value = (cell.attributes.get(name) or "").strip()
    return max(int(value), 1) if value.isdecimal() and len(value) <= 3 else 1
