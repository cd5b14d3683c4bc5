"""Tells a table's header from a first row that is data. When the cells do not show which it is, it is a header."""

import re
from collections.abc import Sequence
from itertools import pairwise, zip_longest

ROWS_COMPARED = 20
_KINDS = {
    "year": re.compile(r"(?:19|20)\d\d"),
    "date": re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}(?:[ T][\d:.Z+-]+)?"),
    "number": re.compile(r"[-+(]?[$€£¥]? ?-?\d[\d.,' ]*[%$€£¥]?\)?"),
}


def is_data(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether `row` is like the rows below it: in some column it is, and in none is it a name above figures."""
    cells = [cell.strip() for cell in row]
    others = [other for each in below[:ROWS_COMPARED] if (other := [cell.strip() for cell in each]) != cells]
    if not (cells and cells[0]) or _is_scale(cells):
        return False
    is_alike = False
    for cell, column in zip(cells, zip_longest(*others, fillvalue=""), strict=False):
        values = [value for value in column if value]
        if not (cell and values):
            continue
        kinds = [_kind(value) for value in values]
        if _kind(cell) not in kinds and kinds.count(None) * 2 < len(kinds):
            return False
        is_alike |= kinds.count(_kind(cell)) * 2 > len(kinds) if _kind(cell) else values.count(cell) > 1
    return is_alike


def _kind(cell: str) -> str | None:
    """None for words."""
    return next((kind for kind, pattern in _KINDS.items() if pattern.fullmatch(cell)), None)


def _is_scale(cells: Sequence[str]) -> bool:
    """Whether its figures run in order, as the years or grades at the head of a cross table do."""
    figures = [cell for cell in cells if _kind(cell)]
    if not all(cell.isdecimal() and len(cell) < 10 for cell in figures):
        return False
    steps = [int(after) - int(before) for before, after in pairwise(figures)]
    if all(_kind(cell) == "year" for cell in figures):
        return bool(steps) and (min(steps) > 0 or max(steps) < 0)
    return len(steps) > 1 and min(steps) > 0
