"""Plain text, and the one place where bytes become text."""

import math
import re
from collections.abc import Iterator

import charset_normalizer

from kancha.core.errors import DocumentError
from kancha.knowledge.parsers import Block, Source, limits

LIST_MARKER = re.compile(r"(?:[-–*+•◦▪■●○·\uf000-\uf8ff]|\(?(?:\d{1,2}|[a-z])[.)])(?=\s|$)")

SUPERSCRIPT = "^"
"""Goes before raised digits, so that ten to the sixth does not read as 106."""

_USUAL_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# Files carry these labels whichever of the usual encodings they are really in.
_LOOSE_LABEL = re.compile(r"utf-?(?:8|16|32)|(?:us-)?ascii|iso-8859-1|latin-?1|windows-1252|unknown-8bit")
_TERMINAL_CODE = re.compile(r"\0|\x1b\[[\d;]*[A-Za-z]")
_WRAPPED_LENGTHS = range(50, 121)
_UNDERLINE = re.compile(r"={3,}|-{3,}")


def decode(data: bytes, declared: str = "utf-8") -> str:
    """The text in `data`, with every line ending as a line feed. `declared` is the charset that the file names."""
    limits.TEXT_BYTES.check(len(data))
    # The library's scoring misreads short or symbol-heavy files, even UTF-8 with a byte order mark. With a sample of
    # one byte and no threshold it follows the mark, and otherwise takes UTF-8 whenever that is valid.
    match = charset_normalizer.from_bytes(
        data,
        cp_isolation=_USUAL_ENCODINGS if _LOOSE_LABEL.fullmatch(declared.lower()) else [declared],
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        preemptive_behaviour=False,
    ).best()
    # A stray NUL turns up in exports; many mean a binary file.
    if match is None or str(match).count("\0") > 1 + len(data) // 200:
        raise DocumentError("The file is corrupt, or its text is in an unknown encoding. Save it as UTF-8.")
    return _TERMINAL_CODE.sub("", str(match)).replace("\r\n", "\n").replace("\r", "\n")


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
