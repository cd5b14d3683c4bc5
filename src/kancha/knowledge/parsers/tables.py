"""Cells into row blocks, the same way for every format."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import median_high

from kancha.knowledge.parsers import Block


def join_cells(cells: Iterable[str]) -> str:
    """A row on one line. An empty cell keeps its place, so that the others still line up with the header."""
    texts = [" ".join(cell.split()).replace("|", r"\|") for cell in cells]
    while texts and not texts[-1]:
        texts.pop()
    return " | ".join(texts)


def table_blocks(rows: Sequence[Sequence[str]], *, page: int | None = None, has_header: bool = True) -> Iterator[Block]:
    """The header is the first row that is nearly as full as a usual one. Titles and notes above it are text."""
    filled = [(row, count) for row in rows if (count := sum(bool(cell.strip()) for cell in row))]
    usual = median_high([count for _, count in filled if count > 1] or [1])
    header = ""
    for row, count in filled:
        if has_header and not header and count * 2 <= usual and not _lacks_only_corner(row, count, usual):
            yield Block("text", " ".join(row), page)
        else:
            text = join_cells(row)
            yield Block("row", text, page, header=header)
            if has_header:
                header = header or text


def _lacks_only_corner(row: Sequence[str], count: int, usual: int) -> bool:
    return count == usual - 1 and not row[0].strip()


def sheet_blocks(rows: Sequence[Sequence[str]]) -> Iterator[Block]:
    """As `table_blocks`, for a grid whose table may stand among empty columns."""
    used = {column for row in rows for column, cell in enumerate(row) if cell.strip()}
    return table_blocks([[cell for column, cell in enumerate(row) if column in used] for row in rows])
