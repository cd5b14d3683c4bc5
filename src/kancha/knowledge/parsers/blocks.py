"""What a parser produces."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Block:
    """One unit of a document, in reading order.

    - `text`: a paragraph or list item, on one line.
    - `heading`: opens a section; `level` 1 is the outermost.
    - `row`: a table row on one line, its cells joined by " | "; `header` is the table's header row in the same form.
    - `code`: preformatted text, with its line breaks.

    `page` counts from 1, and is a slide's number in a presentation. Formats without pages have none.
    """

    kind: Literal["text", "heading", "row", "code"]
    text: str
    page: int | None = None
    level: int = 0
    header: str = ""
