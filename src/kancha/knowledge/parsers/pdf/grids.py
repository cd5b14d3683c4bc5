"""Find tables by the alignment of their text. Rules and borders are not looked at."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import groupby
from statistics import median

from kancha.knowledge.parsers.pdf.lines import Line, Span

_PROSE_CHARACTERS = 28
_MOST_COLUMNS = 60


def reunite_rows(lines: list[Line]) -> list[Line]:
    """Put back together the rows of a table that was drawn column by column, or in no order at all."""
    place = {id(line): index for index, line in enumerate(lines)}
    placed = [(index, line) for index, line in enumerate(lines) if _is_prose(line)]
    baselines = _baselines([line for line in lines if not _is_prose(line)])
    for is_wide, run in groupby(baselines, key=lambda pieces: sum(len(line.spans) for line in pieces) >= 3):
        band = list(run)
        members = [(place[id(line)], line) for pieces in band for line in pieces]
        if is_wide and _is_scattered_table(band):
            first = min(index for index, _ in members)
            placed += [(first, _merge(pieces)) for pieces in band]
        else:
            placed += members
    return [line for _, line in sorted(placed, key=lambda entry: entry[0])]


def _is_prose(line: Line) -> bool:
    return len(line.spans) == 1 and len(line.text) >= _PROSE_CHARACTERS


def _baselines(lines: list[Line]) -> list[list[Line]]:
    groups: list[list[Line]] = []
    for line in sorted(lines, key=lambda line: line.y):
        if groups and line.y - groups[-1][0].y < 0.4 * line.size:
            groups[-1].append(line)
        else:
            groups.append([line])
    return groups


def _is_scattered_table(band: list[list[Line]]) -> bool:
    """Narrow columns of prose line up too, but their lines are longer than cells."""
    lines = [line for pieces in band for line in pieces]
    if any(len(line.spans) > 1 for line in lines):
        return True
    return len(band) >= 3 and median(len(line.text.split()) for line in lines) <= 2


def _merge(pieces: list[Line]) -> Line:
    return Line(sorted((span for line in pieces for span in line.spans), key=lambda span: span.left))


def split_tables(lines: list[Line]) -> Iterator[tuple[bool, list[Line]]]:
    """Runs of lines in order, each with whether it is a table."""
    runs: list[list[Line]] = []
    for line in lines:
        if runs and _extends_table(runs[-1][-1], line):
            runs[-1].append(line)
        elif not (runs and _fold_into(runs[-1][-1], line)):
            runs.append([line])
    for is_table, group in groupby(runs, key=lambda run: len(run) > 1):
        if is_table:
            yield from ((True, run) for run in group)
        else:
            yield False, [line for (line,) in group]


def _extends_table(above: Line, line: Line) -> bool:
    """Both have cells, and a gutter runs through the two, as it rarely does through loosely justified prose."""
    if not all(2 <= len(row.spans) <= _MOST_COLUMNS for row in (above, line)):
        return False
    if not 0 < line.y - above.y < 5 * line.size:
        return False
    columns = _columns([*above.spans, *line.spans], gutter=0.5 * line.size)
    return len(columns) >= max(2, min(len(above.spans), len(line.spans)) - 1)


def _fold_into(row: Line, line: Line) -> bool:
    """Add the line to a cell of the row above, if it is the rest of that cell's text."""
    if len(line.spans) > 1 or not 2 <= len(row.spans) <= _MOST_COLUMNS:
        return False
    (rest,) = line.spans
    cells = [cell for cell in row.spans if cell.overlap(rest) > 0]
    if len(cells) != 1 or cells[0] is row.spans[0] or not 0 < rest.y - cells[0].y < 1.4 * rest.size:
        return False
    cells[0].text += " " + rest.text
    cells[0].y = rest.y
    return True


def _columns(spans: list[Span], gutter: float) -> list[float]:
    """The left edge of each stretch that the spans cover."""
    edges: list[float] = []
    right = float("-inf")
    for span in sorted(spans, key=lambda span: span.left):
        if span.left - right > gutter:
            edges.append(span.left)
        right = max(right, span.right)
    return edges


def table_cells(rows: list[Line]) -> list[list[str]]:
    """Each span in its column, so that a sparse row still lines up with the header."""
    edges = _columns([span for row in rows for span in row.spans], gutter=0)
    if not max(len(row.spans) for row in rows) <= len(edges) <= _MOST_COLUMNS:
        return [[span.text for span in row.spans] for row in rows]
    grid = [[""] * len(edges) for _ in rows]
    for cells, row in zip(grid, rows, strict=True):
        for span in row.spans:
            cells[bisect_right(edges, span.left) - 1] += " " + span.text
    return grid
