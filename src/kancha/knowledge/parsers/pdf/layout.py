"""Lines into blocks: paragraphs, headings and rows, judged against the document's own body text."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from statistics import median_low

from kancha.knowledge.parsers import Block
from kancha.knowledge.parsers.pdf.grids import join_wrapped_cells, reunite_rows, split_tables, table_cells
from kancha.knowledge.parsers.pdf.lines import BROKEN_WORD, Line, Page, title_key
from kancha.knowledge.parsers.tables import join_cells
from kancha.knowledge.parsers.text import LIST_MARKER

_PAGE_NUMBER = re.compile(r"(?:page )?[-– ]*\d{1,4}[-– ]*(?:(?:of|/) ?\d{1,4})?", re.IGNORECASE)
_FIGURE = re.compile(r"[\W\d]*\d[\W\d]*")
_COMPOUND = re.compile(r"\b(\w++)-(?=(\w+))")
_BREAK = re.compile(rf"\b(\w++){BROKEN_WORD} ?(?=(\w*))")
_DOT_LEADER = re.compile(r"(?:\. ?){5,}")
_SENTENCE_ENDS = tuple(".!?:。！？")
_HEADING_CHARACTERS = 150
_DEEPEST_LEVEL = 6


def lay_out(pages: list[Page]) -> Iterator[Block]:
    pages = [replace(page, lines=reunite_rows(list(join_wrapped_cells(page.lines)))) for page in pages]
    pages = list(_without_furniture(pages))
    layout = _Layout([line for page in pages for line in page.lines])
    for page in pages:
        for is_table, lines in split_tables(page.lines):
            yield from layout.table(lines, page) if is_table else layout.prose(lines, page)


def _without_furniture(pages: list[Page]) -> Iterator[Page]:
    """Drop page numbers, and all but the first of a running header or footer."""
    edges = [_edge_lines(page) for page in pages]
    counts = Counter(text for lines in edges for text in {line.text for line in lines})
    seen: set[str] = set()
    for page, lines in zip(pages, edges, strict=True):
        running = {line.text for line in lines if counts[line.text] >= max(3, len(pages) / 2)}
        dropped = {id(line) for line in lines if line.text in running & seen or _PAGE_NUMBER.fullmatch(line.text)}
        seen |= running
        yield replace(page, lines=[line for line in page.lines if id(line) not in dropped])


def _edge_lines(page: Page) -> list[Line]:
    """The top and bottom lines, where they stand apart from the rest."""
    lines = sorted(page.lines, key=lambda line: line.y)
    if len(lines) < 2:
        return []
    pairs = (lines[0], lines[1]), (lines[-1], lines[-2])
    return [edge for edge, inner in pairs if len(edge.spans) <= 2 and abs(edge.y - inner.y) > 2 * edge.size]


class _Layout:
    def __init__(self, lines: list[Line]) -> None:
        styles: Counter[tuple[float, bool]] = Counter()
        for line in lines:
            styles[line.size, line.bold] += len(line.text)
        self._size, self._bold = styles.most_common(1)[0][0] if styles else (0.0, False)
        self._heading_sizes = sorted({size for size, _ in styles if size >= 1.15 * self._size}, reverse=True)
        self._leading = _usual_leading(lines)
        self._compounds = {pair for line in lines for pair in _COMPOUND.findall(line.text.lower())}
        self._header: list[str] = []

    def table(self, rows: list[Line], page: Page) -> Iterator[Block]:
        """A table that opens with figures has no header, or carries on the one before it."""
        grid = [[self._mend(cell) for cell in cells] for cells in table_cells(rows)]
        stands_out = rows[0].bold and not rows[1].bold
        if stands_out or not any(_FIGURE.fullmatch(cell) for cell in grid[0]):
            self._header = grid.pop(0)
            yield Block("row", join_cells(self._header), page.number)
        elif len(self._header) != len(grid[0]):
            self._header = []
        header = join_cells(self._header)
        yield from (Block("row", join_cells(cells), page.number, header=header) for cells in grid)

    def prose(self, lines: list[Line], page: Page) -> Iterator[Block]:
        for paragraph in self._paragraphs(lines, page):
            text = self._mend(" ".join(line.text for line in paragraph))
            level = page.bookmarks.get(title_key(text)) or self._level(paragraph[0], text)
            yield Block("heading" if level else "text", text, page.number, level)

    def _paragraphs(self, lines: list[Line], page: Page) -> Iterator[list[Line]]:
        start = 0
        for index, (above, line) in enumerate(pairwise(lines), 1):
            nearby = lines[max(index - 4, 0) : index + 3]
            margin = max((other.right for other in nearby if other.left < above.right), default=above.right)
            is_bookmarked = index - start == 1 and title_key(above.text) in page.bookmarks
            if is_bookmarked or not self._continues(above, line, margin):
                yield lines[start:index]
                start = index
        yield lines[start:]

    def _continues(self, above: Line, line: Line, margin: float) -> bool:
        if above.text.endswith(BROKEN_WORD):
            return True
        if abs(above.size - line.size) > 0.08 * line.size or LIST_MARKER.match(line.text):
            return False
        mid_sentence = line.text[0].islower() and not above.text.endswith(_SENTENCE_ENDS)
        drop = (line.y - above.y) / line.size
        if drop <= 0:
            return mid_sentence
        if mid_sentence and drop < 2.5:
            return True
        if above.bold != line.bold or drop > 1.2 * self._leading:
            return False
        return line.size in self._heading_sizes or _was_wrapped(above, line, margin)

    def _level(self, line: Line, text: str) -> int:
        if len(text) > _HEADING_CHARACTERS or sum(map(str.isalpha, text)) < 2 or text.endswith((".", ",", ";")):
            return 0
        if line.size in self._heading_sizes:
            return min(self._heading_sizes.index(line.size) + 1, _DEEPEST_LEVEL)
        if line.bold and not self._bold and line.size >= 0.95 * self._size and len(line.spans) <= 2:
            return min(len(self._heading_sizes) + 1, _DEEPEST_LEVEL)
        return 0

    def _mend(self, text: str) -> str:
        """A hyphen at the end of a line stays if the document writes the word with it elsewhere, or a name follows."""

        def rejoin(match: re.Match[str]) -> str:
            start, rest = match.groups()
            is_syllable = rest[:1].islower() or ((start + rest).isupper() and (start + rest).isalpha())
            return start if is_syllable and (start.lower(), rest.lower()) not in self._compounds else f"{start}-"

        text = _DOT_LEADER.sub("… ", text)
        return _BREAK.sub(rejoin, text).replace(BROKEN_WORD, "-") if BROKEN_WORD in text else text


def _usual_leading(lines: list[Line]) -> float:
    """The distance between the lines of a paragraph, in multiples of the font size."""
    drops = [(line.y - above.y) / line.size for above, line in pairwise(lines) if line.text[0].islower()]
    return median_low([drop for drop in drops if 0.8 < drop < 2.5] or [1.3])


def _was_wrapped(above: Line, line: Line, margin: float) -> bool:
    """The next word would not have fitted on the line above, and no indent opens a new paragraph."""
    if above.text.endswith(_SENTENCE_ENDS) and line.left - above.left > 0.7 * line.size:
        return False
    next_word = (len(line.text.partition(" ")[0]) + 2) * (line.right - line.left) / len(line.text)
    return above.fills_column and above.right + next_word > margin
