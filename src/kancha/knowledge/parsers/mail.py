"""Mail: the envelope, the body, and each attachment through the parser for its own type."""

import email
import mimetypes
import quopri
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from email import policy
from email.message import EmailMessage
from pathlib import PurePath
from typing import Any, cast

from kancha.core.errors import DocumentError
from kancha.knowledge.parsers import Block, Source, limits
from kancha.knowledge.parsers.html import html_blocks
from kancha.knowledge.parsers.text import decode, paragraphs

_ENVELOPE = ("From", "To", "Cc", "Date")
_HEADER_CHARACTERS = 4_000
_SOFT_BREAK = re.compile(rb"=[ \t]*(?:\r\n?|\n)")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class _Part(EmailMessage):
    """Refuses deep nesting as it is parsed, because every line is compared with every open boundary."""

    depth = 0

    def attach(self, payload: Any) -> None:
        payload.depth = self.depth + 1
        limits.MAIL_DEPTH.check(payload.depth)
        super().attach(payload)


def _header(name: str, value: str) -> Any:
    """The standard library takes quadratic time on a long header, and does not know an encoding with a space after."""
    return policy.default.header_factory(name, value[:_HEADER_CHARACTERS].strip())


_POLICY = policy.default.clone(message_factory=_Part, header_factory=_header)


def parse(source: Source) -> Iterator[Block]:
    message = email.message_from_bytes(source.data.removeprefix(_BYTE_ORDER_MARK).lstrip(), policy=_POLICY)
    if not any(name in message for name in (*_ENVELOPE, "Subject", "Content-Type")):
        raise DocumentError("The file is corrupt, or is not a mail: it has no headers. Export the message again.")
    return _message(message, source)


def _message(message: EmailMessage, source: Source) -> Iterator[Block]:
    yield Block("heading", str(message.get("Subject", "")), level=1)
    yield from (Block("text", f"{name}: {value}") for name in _ENVELOPE if (value := message[name]))
    yield from _content(message, source)


def _content(part: EmailMessage, source: Source) -> Iterator[Block]:
    kind = part.get_content_type()
    if kind == "multipart/encrypted" or part.get_param("smime-type") == "enveloped-data":
        raise DocumentError("The mail is encrypted. Save a decrypted copy.")
    if part.is_multipart():
        yield from _multipart(kind, cast(list[EmailMessage], part.get_payload()), source)
    elif part.get_filename() or part.is_attachment():
        yield from _attachment(part, source)
    elif kind == "text/html":
        yield from _beneath(html_blocks(_text(part)), levels=1)
    elif kind == "text/plain":
        yield from paragraphs("\n".join(line.lstrip("> ") for line in _text(part).splitlines()))
    elif part.get_content_maintype() == "multipart":
        raise DocumentError("The mail is corrupt: its parts cannot be found. Export the message again.")


def _multipart(kind: str, parts: list[EmailMessage], source: Source) -> Iterator[Block]:
    if kind == "multipart/alternative":
        # The last is the richest: it keeps headings and tables, and may hold the attachments.
        for part in reversed(parts):
            if blocks := [block for block in _content(part, source) if block.text.strip()]:
                yield from blocks
                return
        return
    for part in parts:
        yield from _beneath(_message(part, source), levels=1) if kind == "message/rfc822" else _content(part, source)


def _attachment(part: EmailMessage, source: Source) -> Iterator[Block]:
    """One that cannot be read is noted with its cause, and does not cost us the mail."""
    name = part.get_filename() or "unnamed"
    if not PurePath(name).suffix:
        name += mimetypes.guess_extension(part.get_content_type()) or ""
    try:
        blocks = source.parse_attachment(_bytes(part), name)
    except DocumentError as error:
        cause = "Its type is not supported." if error.code == "unsupported_file" else error.message
        if part.is_attachment() or error.code != "unsupported_file":
            yield Block("text", f"The attachment {name} was not read. {cause}")
    else:
        yield Block("heading", f"Attachment: {name}", level=2)
        yield from _beneath(blocks, levels=2)


def _bytes(part: EmailMessage) -> bytes:
    if str(part["Content-Transfer-Encoding"]).lower() != "quoted-printable":
        return cast(bytes, part.get_payload(decode=True))
    # The standard library misses a soft line break that was padded on the way, or that ends in a carriage return.
    del part["Content-Transfer-Encoding"]
    return quopri.decodestring(_SOFT_BREAK.sub(b"", cast(bytes, part.get_payload(decode=True))))


def _text(part: EmailMessage) -> str:
    return decode(_bytes(part), part.get_content_charset("us-ascii"))


def _beneath(blocks: Iterable[Block], levels: int) -> Iterator[Block]:
    return (replace(block, level=block.level + levels) if block.kind == "heading" else block for block in blocks)
