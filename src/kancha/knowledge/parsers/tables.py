"""Cells into row blocks, the same way for every format."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import median_high

from kancha.knowledge.parsers import Block
from kancha.knowledge.parsers.headers import ROWS_COMPARED, is_data

_MOST_TITLE_ROWS = 10
_LONGEST_HEADER = 4_000  # Every row carries it, so a longer one would cost more than the table.


def join_cells(cells: Iterable[str]) -> str:
    """A row on one line. An empty cell keeps its place, so that the others still line up with the header."""
    texts = [" ".join(cell.split()).replace("|", r"\|") for cell in cells]
    while texts and not texts[-1]:
        texts.pop()
    return " | ".join(texts)


def table_blocks(
    rows: Sequence[Sequence[str]], *, page: int | None = None, has_header: bool | None = None
) -> Iterator[Block]:
    """One block for each row that is not empty. Titles and notes above the header are text.

    `has_header` is for a format that marks its headers. Without it, the cells decide.
    """
    rows = [row for row in rows if _filled(row)]
    start = 0 if has_header is False else _header_index(rows)
    if has_header is None:
        has_header = bool(rows) and not is_data(rows[start], rows[start + 1 : start + 1 + ROWS_COMPARED])
    yield from (Block("text", " ".join(row), page) for row in rows[:start])
    texts = [join_cells(row) for row in rows[start:]]
    header = texts[0] if has_header and texts and len(texts[0]) <= _LONGEST_HEADER else ""
    yield from (Block("row", text, page, header=header if index else "") for index, text in enumerate(texts))


def _header_index(rows: Sequence[Sequence[str]]) -> int:
    """The first full row if it is all words, as under a row of group names. Otherwise the first nearly full row."""
    counts = list(map(_filled, rows))
    usual = median_high([count for count in counts if count > 1] or [1])
    full = next((index for index, count in enumerate(counts) if count >= usual), 0)
    is_words = not any(character.isdigit() for row in rows[full : full + 1] for cell in row for character in cell)
    for index, count in enumerate(counts[:full]):
        lacks_only_corner = count == usual - 1 and not rows[index][0].strip()
        if lacks_only_corner or (count * 2 > usual and not (is_words and full < _MOST_TITLE_ROWS)):
            return index
    return full


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def sheet_blocks(rows: Sequence[Sequence[str]]) -> Iterator[Block]:
    """As `table_blocks`, for a grid whose table may stand among empty columns."""
    used = {column for row in rows for column, cell in enumerate(row) if cell.strip()}
    return table_blocks([[cell for column, cell in enumerate(row) if column in used] for row in rows])
