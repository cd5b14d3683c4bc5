"""Choose a file's parser by its extension, and hold every parser to one contract."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath

from kancha.core.errors import DocumentError, KanchaError, from_os_error
from kancha.core.plugins import Registry
from kancha.knowledge.parsers import limits
from kancha.knowledge.parsers.blocks import Block

# Control characters, soft hyphens, zero-width spaces and lone surrogates split words or cannot be stored.
_INVISIBLE = dict.fromkeys(
    [*range(9), *range(0x0E, 0x1C), 0x7F, 0xAD, 0x200B, 0x2060, 0xFEFF, 0xFFFE, *range(0xD800, 0xE000)]
)


@dataclass(frozen=True, slots=True)
class Source:
    """What a parser is given: a file's bytes, and `parse_attachment(data, filename)` for files inside it."""

    data: bytes
    parse_attachment: Callable[[bytes, str], list[Block]]


Parser = Callable[[Source], Iterable[Block]]
"""An entry point in `kancha.parsers`, named for its extension. It need not tidy white space or skip blank blocks."""


class Parsers:
    """Every installed parser. Safe to share between threads."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def supports(self, filename: str) -> bool:
        return _extension(filename) in self._registry.names("parsers")

    def parse(self, path: Path, filename: str) -> list[Block]:
        """Read the file at `path` as the type that `filename` names. Gives at least one block, or a `DocumentError`."""
        self._require_support(filename)
        try:
            limits.FILE_BYTES.check(path.stat().st_size)
            data = path.read_bytes()
        except OSError as error:
            raise from_os_error(error, path) from error
        return self.parse_bytes(data, filename)

    def parse_bytes(self, data: bytes, filename: str, depth: int = 0) -> list[Block]:
        self._require_support(filename)
        limits.MAIL_DEPTH.check(depth)
        if not data:
            raise DocumentError("The file is empty. Check that it was saved or copied in full.")
        extension = _extension(filename)
        parser: Parser = self._registry.load("parsers", extension)
        try:
            blocks = _collect(parser(Source(data, partial(self.parse_bytes, depth=depth + 1))))
        except (KanchaError, KeyboardInterrupt, SystemExit):
            raise
        except RecursionError as error:
            raise DocumentError("The file is nested too deep. Save it as text or PDF.", code="too_large") from error
        except BaseException as error:  # A panic in a Rust library is not an Exception.
            raise DocumentError(
                f"The file is corrupt, or is not really a .{extension} file. Open it and save a new copy."
            ) from error
        if not blocks:
            raise DocumentError("The file is empty: it holds no text. Check that it is the right file.")
        return blocks

    def _require_support(self, filename: str) -> None:
        if not self.supports(filename):
            extension = _extension(filename)
            kind = f"of type {'.' + extension[:20]!r}" if extension else "without an extension"
            raise DocumentError(
                f"Files {kind} are not supported. Convert it to one of: {', '.join(self._registry.names('parsers'))}.",
                code="unsupported_file",
            )


def _extension(filename: str) -> str:
    return PurePath(filename).suffix[1:].lower()


def _collect(found: Iterable[Block]) -> list[Block]:
    blocks = []
    characters = 0
    for block in map(_tidy, found):
        if block.text.strip():
            characters += len(block.text)
            limits.CHARACTERS.check(characters)
            blocks.append(block)
    return blocks


def _tidy(block: Block) -> Block:
    text, header = _visible(block.text), _visible(block.header)
    if block.kind == "code":
        text = text.rstrip().lstrip("\n")
    elif block.kind != "row":
        text = " ".join(text.split())
    return block if (text, header) == (block.text, block.header) else replace(block, text=text, header=header)


def _visible(text: str) -> str:
    return text if text.isprintable() else text.translate(_INVISIBLE)
