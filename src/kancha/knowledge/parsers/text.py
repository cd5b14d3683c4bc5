"""Plain text, and the one place where bytes become text."""

import re
from collections.abc import Iterator

import charset_normalizer

from kancha.core.errors import DocumentError
from kancha.knowledge.parsers import Block, Source, limits

LIST_MARKER = re.compile(r"(?:[-–*+•◦▪■●○·\uf000-\uf8ff]|\(?(?:\d{1,2}|[a-z])[.)])(?=\s|$)")

# Left to choose among all code pages, the library misreads many short files, even UTF-8 with a byte order mark.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_WRAPPED_LENGTHS = range(50, 121)
_UNDERLINE = re.compile(r"={3,}|-{3,}")


def decode(data: bytes) -> str:
    """The text in `data`, with every line ending as a line feed."""
    limits.TEXT_BYTES.check(len(data))
    match = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if match is None or "\0" in str(match):
        raise DocumentError("The file is corrupt, or is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(match).replace("\r\n", "\n").replace("\r", "\n")


def parse(source: Source) -> Iterator[Block]:
    return paragraphs(decode(source.data))


def paragraphs(text: str) -> Iterator[Block]:
    """Join lines that were wrapped, and keep apart those that were broken on purpose."""
    held: list[str] = []
    for line in map(str.strip, text.splitlines()):
        if _UNDERLINE.fullmatch(line):
            is_title = len(held) == 1 and abs(len(held[0]) - len(line)) <= 3
            level = 1 if line[0] == "=" else 2
            yield Block("heading", held[0], level=level) if is_title else Block("text", " ".join(held))
            held = []
            continue
        if held and not _continues(held[-1], line):
            yield Block("text", " ".join(held))
            held = []
        if line:
            held.append(line)
    yield Block("text", " ".join(held))


def _continues(above: str, line: str) -> bool:
    return bool(line) and not LIST_MARKER.match(line) and (line[0].islower() or len(above) in _WRAPPED_LENGTHS)
