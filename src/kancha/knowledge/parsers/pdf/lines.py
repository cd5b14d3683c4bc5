"""Placed text. Lengths are in points, measured along and across the direction of writing; `y` grows downward."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from kancha.knowledge.parsers.text import LIST_MARKER, SUPERSCRIPT

BROKEN_WORD = "\x02"
"""How PDFium gives a hyphen at the end of a line."""

# In multiples of the font size.
_WORD_GAP = 0.15
_CELL_GAP = 0.8
_MARKER_GAP = 3

_CLAUSE_NUMBER = re.compile(r"\d{1,2}(?:\.\d{1,2})+\.?")


@dataclass(slots=True)
class Span:
    """A word, or words with no wide gap between them."""

    text: str
    left: float
    right: float
    y: float
    size: float
    bold: bool
    follows_space: bool = False

    def overlap(self, other: "Span") -> float:
        """The width that the two share; negative when there is a gap."""
        return min(self.right, other.right) - max(self.left, other.left)


@dataclass(slots=True)
class Line:
    """Spans on one baseline. More than one may mean a row of a table."""

    spans: list[Span]

    @property
    def text(self) -> str:
        return " ".join(span.text for span in self.spans)

    @property
    def left(self) -> float:
        return self.spans[0].left

    @property
    def right(self) -> float:
        return self.spans[-1].right

    @property
    def y(self) -> float:
        return self.spans[0].y

    @property
    def size(self) -> float:
        return self.spans[0].size

    @property
    def bold(self) -> bool:
        return all(span.bold for span in self.spans)

    @property
    def fills_column(self) -> bool:
        """Whether it is as wide as a narrow column of prose."""
        return self.right - self.left >= 15 * self.size


@dataclass(slots=True)
class Page:
    number: int
    lines: list[Line]
    bookmarks: dict[str, int] = field(default_factory=dict)
    """The level of each outline entry that points here, by `title_key`."""


def title_key(title: str) -> str:
    """An outline often leaves out a heading's number, and differs from it in case and spacing."""
    return "".join(filter(str.isalnum, title.casefold())).lstrip("0123456789")


def gather_lines(words: Iterable[Span]) -> list[Line]:
    """Keep the order in which the words were drawn, which follows the columns."""
    lines: list[list[Span]] = []
    for word in words:
        if lines and _shares_line(lines[-1][-1], word):
            lines[-1].append(word)
        else:
            lines.append([word])
    return [_line(words) for words in lines]


def _shares_line(last: Span, word: Span) -> bool:
    return abs(word.y - last.y) < 0.6 * max(last.size, word.size)


def _line(words: list[Span]) -> Line:
    """A gap between cells is much wider than the line's spaces, which justifying may have stretched."""
    gaps = [-last.overlap(word) / max(last.size, word.size) for last, word in pairwise(words)]
    spaces = [gap for gap in gaps if _WORD_GAP < gap < _CELL_GAP]
    widest_space = max(_CELL_GAP, 2.5 * median(spaces or [0]))
    spans = words[:1]
    for word, gap in zip(words[1:], gaps, strict=True):
        follows_marker = word is words[1] and _is_marker(spans[0].text, word.text)
        if gap > (_MARKER_GAP if follows_marker else widest_space):
            spans.append(word)
        else:
            _extend(spans[-1], word, " " if word.follows_space or gap > _WORD_GAP else "")
    return Line(spans)


def _is_marker(first: str, second: str) -> bool:
    return bool(LIST_MARKER.fullmatch(first) or (_CLAUSE_NUMBER.fullmatch(first) and second[0].isalpha()))


def _extend(span: Span, word: Span, space: str) -> None:
    if not space and word.text[0].isdigit() and word.size < 0.9 * span.size and word.y < span.y:
        space = SUPERSCRIPT
    # A bullet or the number of a note must not set the style of the line that it opens.
    if len(span.text) <= 2 and len(word.text) > len(span.text) and not span.text.isalpha():
        span.y, span.size, span.bold = word.y, word.size, word.bold
    elif word.text[0].isalnum() and word.size >= span.size * 0.8:
        span.bold = span.bold and word.bold
    span.text += space + word.text
    span.left, span.right = min(span.left, word.left), max(span.right, word.right)
