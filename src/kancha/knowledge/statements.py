"""The smallest parts of a passage that can be quoted."""

from dataclasses import dataclass

from kancha.core.sentences import sentences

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
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if CELL_SEPARATOR not in line:
            header = ""
            found += map(Statement, sentences(line))
        elif not header and CELL_SEPARATOR in following:
            header = line
        else:
            found.append(Statement(line, header))
    return found
