"""Everything that touches PDFium. It is not thread-safe, so its objects live and die under one lock."""

import ctypes
import logging
import math
import re
import threading
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise

import pypdfium2
from pypdfium2 import raw

from kancha.core.errors import DocumentError
from kancha.knowledge.parsers import limits
from kancha.knowledge.parsers.pdf.lines import BROKEN_WORD, Page, Span, gather_lines, title_key

_LOCK = threading.Lock()
_WORD = re.compile(rf"[^\s{BROKEN_WORD}]+{BROKEN_WORD}?")
_DIGIT = re.compile(r"\d")
_BOLD_FONT = re.compile(rb"bold|black|heavy|demi|-medi\b|cmbx|sfbx", re.IGNORECASE)

# Its warnings are about faults that it has worked around, in a file that they do not name.
logging.getLogger("pypdfium2").setLevel(logging.ERROR)


def read_pages(data: bytes) -> list[Page]:
    with _LOCK, closing(_open(data)) as document:
        limits.PAGES.check(len(document))
        pages = []
        characters = 0
        for index in range(len(document)):
            with closing(document[index]) as page, closing(page.get_textpage()) as text:
                characters += text.count_chars()
                limits.CHARACTERS.check(characters)
                pages.append(Page(index + 1, gather_lines(_words(text))))
        if not any(page.lines for page in pages) and _has_drawing(document):
            raise DocumentError("The PDF has no text: its pages are scanned or drawn. Run OCR on it first.")
        _add_bookmarks(document, pages)
        return pages


def _open(data: bytes) -> pypdfium2.PdfDocument:
    try:
        return pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY) and b"/Encrypt" in data:
            raise DocumentError("The PDF is encrypted. Save a copy without the password.") from error
        raise


def _has_drawing(document: pypdfium2.PdfDocument) -> bool:
    for index in range(len(document)):
        with closing(document[index]) as page:
            if raw.FPDFPage_CountObjects(page):
                return True
    return False


def _add_bookmarks(document: pypdfium2.PdfDocument, pages: list[Page]) -> None:
    for bookmark in document.get_toc():
        destination = bookmark.get_dest()
        index = destination.get_index() if destination else None
        if index is not None and index < len(pages) and (key := title_key(bookmark.get_title())):
            pages[index].bookmarks[key] = bookmark.level + 1


def _words(text: pypdfium2.PdfTextPage) -> Iterator[Span]:
    # One call per character, since the page's text as a whole does not always line up with their indexes.
    codes = (raw.FPDFText_GetUnicode(text.raw, index) for index in range(text.count_chars()))
    characters = "".join(chr(code) if 0 < code <= 0x10FFFF else " " for code in codes)
    for word in _WORD.finditer(characters):
        cuts = [word.start(), *_size_changes(text.raw, word), word.end()]
        for start, end in pairwise(cuts):
            # PDFium gives a character beyond the basic plane as two halves.
            if letters := characters[start:end].encode("utf-16", "surrogatepass").decode("utf-16", "ignore"):
                yield _measure(text.raw, letters, start, end - 1, follows_space=characters[start - 1] == " ")


def _size_changes(text: object, word: re.Match[str]) -> list[int]:
    """Where a word with digits changes size, as it does at an exponent or the number of a note."""
    if not _DIGIT.search(word[0], 1):
        return []
    sizes = [raw.FPDFText_GetFontSize(text, index) for index in range(*word.span())]
    return [index for index, (before, size) in enumerate(pairwise(sizes), word.start() + 1) if size != before]


def _measure(text: object, letters: str, first: int, last: int, *, follows_space: bool) -> Span:
    matrix, box, x, y = raw.FS_MATRIX(), raw.FS_RECTF(), ctypes.c_double(), ctypes.c_double()
    raw.FPDFText_GetMatrix(text, first, matrix)
    raw.FPDFText_GetCharOrigin(text, first, x, y)
    raw.FPDFText_GetLooseCharBox(text, last, box)
    angle = math.atan2(matrix.b, matrix.a)
    cos, sin = math.cos(angle), math.sin(angle)
    start = x.value * cos + y.value * sin
    end = max(box.left * cos, box.right * cos) + max(box.bottom * sin, box.top * sin)
    size = round(abs(raw.FPDFText_GetFontSize(text, first) * (matrix.d * cos - matrix.c * sin)), 1) or 1
    baseline = x.value * sin - y.value * cos
    return Span(letters, min(start, end), max(start, end), baseline, size, _is_bold(text, first), follows_space)


def _is_bold(text: object, index: int) -> bool:
    """By the font's name, since the weight that PDFium reports is a guess from the width of its stems."""
    name = ctypes.create_string_buffer(128)
    raw.FPDFText_GetFontInfo(text, index, name, len(name), None)
    return bool(_BOLD_FONT.search(name.value))
