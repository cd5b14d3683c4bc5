"""Placed text. Lengths are in points, measured along and across the direction of writing; `y` grows downward."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from kancha.knowledge.parsers.text import LIST_MARKER

BROKEN_WORD = "\x02"
"""How PDFium gives a hyphen at the end of a line."""

_CELL_GAP = 0.8


@dataclass(slots=True)
class Span:
    """A word, or words with no wide gap between them."""

    text: str
    left: float
    right: float
    y: float
    size: float
    bold: bool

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


@dataclass(slots=True)
class Page:
    number: int
    lines: list[Line]
    bookmarks: dict[str, int] = field(default_factory=dict)
    """The level of each outline entry that points here, by `title_key`."""


def title_key(title: str) -> str:
    """An outline often leaves out a heading's number, and differs from it in case and spacing."""
    return "".join(filter(str.isalnum, title.casefold())).lstrip("0123456789")


def gather_lines(words: Iterable[tuple[Span, bool]]) -> list[Line]:
    """Keep the order in which words were drawn, which follows columns. Each comes with whether a space precedes it."""
    lines: list[Line] = []
    for word, spaced in words:
        if not lines or not _shares_line(lines[-1].spans[-1], word):
            lines.append(Line([word]))
            continue
        spans = lines[-1].spans
        last = spans[-1]
        gap = -last.overlap(word) / max(last.size, word.size)
        is_marker = len(spans) == 1 and not last.text.isalnum() and LIST_MARKER.fullmatch(last.text)
        if gap > _CELL_GAP and not (is_marker and gap < 3):
            spans.append(word)
        else:
            _extend(last, word, " " if spaced or gap > 0.15 else "")
    return lines


def _shares_line(last: Span, word: Span) -> bool:
    return abs(word.y - last.y) < 0.6 * max(last.size, word.size)


def _extend(span: Span, word: Span, space: str) -> None:
    # A bullet or the number of a note must not set the style of the line that it opens.
    if len(span.text) <= 2 and len(word.text) > len(span.text) and not span.text.isalpha():
        span.y, span.size, span.bold = word.y, word.size, word.bold
    elif word.text[0].isalnum() and word.size >= span.size * 0.8:
        span.bold = span.bold and word.bold
    span.text += space + word.text
    span.left, span.right = min(span.left, word.left), max(span.right, word.right)
