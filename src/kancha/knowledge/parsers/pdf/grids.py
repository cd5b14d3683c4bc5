"""Find tables by the alignment of their text. Rules and borders are not looked at."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, groupby
from statistics import median

from kancha.knowledge.parsers.pdf.lines import Line, Span

_MOST_COLUMNS = 60
_MOST_CELL_LINES = 10


def join_wrapped_cells(lines: list[Line]) -> Iterator[Line]:
    """Make one line of a row whose cells, drawn one after another, run to several lines each."""
    index = 0
    while index < len(lines):
        row = lines[index]
        index += 1
        while True:
            rest = _rest_of_cell(row, lines[index : index + _MOST_CELL_LINES])
            end = index + len(rest)
            resumes = bool(rest) and end < len(lines) and _resumes(row, lines[end])
            if len(row.spans) == 1 and not (resumes and rest[0].text[0].islower() and not row.fills_column):
                break
            row.spans[-1].text = " ".join(span.text for span in (row.spans[-1], *rest))
            index = end
            if not resumes:
                break
            row.spans += lines[index].spans
            index += 1
        yield row


def _rest_of_cell(row: Line, following: list[Line]) -> list[Span]:
    """The lines that hang close under the row's last cell. Too many of them are a column, not a cell."""
    cell = [row.spans[-1]]
    for line in following:
        span = line.spans[0]
        is_under = span.overlap(cell[0]) > 0 and 0 < span.y - cell[-1].y < 1.45 * span.size
        if len(line.spans) > 1 or not is_under or any(span.overlap(other) > 0 for other in row.spans[-2:-1]):
            break
        cell.append(span)
    return cell[1:] if len(cell) <= _MOST_CELL_LINES else []


def _resumes(row: Line, line: Line) -> bool:
    return abs(line.y - row.y) < 0.4 * row.size and line.left > row.right


def reunite_rows(lines: list[Line]) -> list[Line]:
    """Put back together the rows of a table that was drawn column by column, or in no order at all."""
    place = {id(line): index for index, line in enumerate(lines)}
    placed = [(index, line) for index, line in enumerate(lines) if _is_prose(line)]
    for band in _bands(_baselines([line for line in lines if not _is_prose(line)])):
        members = [(place[id(line)], line) for pieces in band for line in pieces]
        if _is_table(band):
            first = min(index for index, _ in members)
            placed += [(first, _merge(pieces)) for pieces in band]
        else:
            placed += members
    return [line for _, line in sorted(placed, key=lambda entry: entry[0])]


def _is_prose(line: Line) -> bool:
    return len(line.spans) == 1 and (line.fills_column or line.text.count(" ") >= 5)


def _baselines(lines: list[Line]) -> list[list[Line]]:
    groups: list[list[Line]] = []
    for line in sorted(lines, key=lambda line: line.y):
        if groups and line.y - groups[-1][0].y < 0.4 * line.size:
            groups[-1].append(line)
        else:
            groups.append([line])
    return groups


def _bands(baselines: list[list[Line]]) -> list[list[list[Line]]]:
    """Runs of baselines whose pieces line up."""
    bands: list[list[list[Line]]] = []
    for pieces in baselines:
        if bands and _extends_table(_merge(bands[-1][-1]), _merge(pieces)):
            bands[-1].append(pieces)
        else:
            bands.append([pieces])
    return bands


def _is_table(band: list[list[Line]]) -> bool:
    """Short lines in two columns of prose line up too, so it takes three columns of few words."""
    rows = [_merge(pieces).spans for pieces in band]
    words = median(len(span.text.split()) for spans in rows for span in spans)
    return len(rows) >= 2 and median(map(len, rows)) >= 3 and words <= 2


def _merge(pieces: list[Line]) -> Line:
    return Line(sorted((span for line in pieces for span in line.spans), key=lambda span: span.left))


def split_tables(lines: list[Line]) -> Iterator[tuple[bool, list[Line]]]:
    """Runs of lines in order, each with whether it is a table."""
    runs: list[list[Line]] = []
    for line in lines:
        if runs and _extends_table(runs[-1][-1], line) and not _opens_wider_table(runs[-1], line):
            runs[-1].append(line)
        else:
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
    if not 0 < line.y - above.y < (_MOST_CELL_LINES + 3) * line.size:
        return False
    gutters = _count_gutters([*above.spans, *line.spans], width=0.5 * line.size)
    return gutters >= max(1, min(len(above.spans), len(line.spans)) // 2)


def _opens_wider_table(rows: list[Line], line: Line) -> bool:
    widths = {len(row.spans) for row in rows[-5:]}
    return len(rows) >= 5 and len(widths) == 1 and len(line.spans) > max(len(rows[0].spans), *widths)


def _count_gutters(spans: list[Span], width: float) -> int:
    spans = sorted(spans, key=lambda span: span.left)
    reaches = accumulate((span.right for span in spans), max)
    return sum(span.left - reach > width for reach, span in zip(reaches, spans[1:], strict=False))


def table_cells(rows: list[Line]) -> Iterator[list[str]]:
    """The fullest rows set the columns. In a sparse row, each span goes to the column that it overlaps most."""
    width = max(len(row.spans) for row in rows)
    columns = [
        replace(spans[0], left=min(span.left for span in spans), right=max(span.right for span in spans))
        for spans in zip(*(row.spans for row in rows if len(row.spans) == width), strict=True)
    ]
    for row in rows:
        cells: list[list[str]] = [[] for _ in columns]
        for index, span in enumerate(row.spans):
            cells[index if len(row.spans) == width else _nearest(columns, span)].append(span.text)
        yield [" ".join(texts) for texts in cells]


def _nearest(columns: list[Span], span: Span) -> int:
    return max(range(len(columns)), key=lambda index: span.overlap(columns[index]))
