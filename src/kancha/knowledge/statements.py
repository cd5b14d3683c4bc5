"""The smallest parts of a passage that can be quoted."""

from dataclasses import dataclass
from itertools import takewhile

from kancha.core.sentences import sentences
from kancha.knowledge.parsers.headers import ROWS_COMPARED, is_data

CELL_SEPARATOR = " | "


@dataclass(frozen=True, slots=True)
class Statement:
    """A sentence, or a table row under its `header`."""

    text: str
    header: str = ""

    @property
    def reading(self) -> str:
        """The text as one would read it out: each cell of a row after the name of its column."""
        names, cells = self.header.split(CELL_SEPARATOR), self.text.split(CELL_SEPARATOR)
        if not self.header or len(names) != len(cells):
            return f"{self.header} {self.text}".strip()
        return ", ".join(f"{name}: {cell}" for name, cell in zip(names, cells, strict=True))


def statements(passage: str) -> list[Statement]:
    found: list[Statement] = []
    lines, header = passage.split("\n"), ""
    for index, line in enumerate(lines):
        in_table = index > 0 and CELL_SEPARATOR in lines[index - 1]
        if CELL_SEPARATOR not in line:
            header = ""
            found += map(Statement, sentences(line))
        elif not header and not in_table and _heads(line, lines[index + 1 : index + 1 + ROWS_COMPARED]):
            header = line
        else:
            found.append(Statement(line, header))
    return found


def _heads(line: str, following: list[str]) -> bool:
    """A passage opens with a row of data when its table has no header, or one too wide to repeat."""
    rows = [row.split(CELL_SEPARATOR) for row in takewhile(lambda row: CELL_SEPARATOR in row, following)]
    return bool(rows) and not is_data(line.split(CELL_SEPARATOR), rows)
