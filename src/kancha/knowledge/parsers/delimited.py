"""CSV and TSV, with whichever separator the file really uses."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from kancha.core.errors import DocumentError
from kancha.knowledge.parsers import Block, Source, limits
from kancha.knowledge.parsers.tables import sheet_blocks
from kancha.knowledge.parsers.text import decode

# The first wins a tie, and the comma is the likeliest to be part of a value.
_SEPARATORS = "\t;|,"
_DECLARATION = re.compile(r'"?sep=([^"\n])"?[\t;, ]*\n', re.IGNORECASE)
_SAMPLE_CHARACTERS = 50_000


def parse(source: Source) -> Iterator[Block]:
    text = decode(source.data)
    if declared := _DECLARATION.match(text):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _regular_rows(text[:_SAMPLE_CHARACTERS], candidate))
    rows: list[list[str]] = []
    cells = 0
    try:
        for row in _rows(text, separator):
            cells += len(row) or 1
            limits.CELLS.check(cells)
            rows.append(row)
    except csv.Error as error:
        raise DocumentError(
            f"Row {len(rows) + 1} has a cell of over {csv.field_size_limit():,} characters. Look for an unclosed quote."
        ) from error
    return sheet_blocks(rows)


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _regular_rows(sample: str, separator: str) -> int:
    """How many rows `separator` splits to the same width. Unlike `csv.Sniffer`, this is not misled by titles."""
    widths: Counter[int] = Counter()
    with suppress(csv.Error):
        widths.update(len(row) for row in _rows(sample, separator) if len(row) > 1)
    return max(widths.values(), default=0)
