"""A pass over a workbook's XML for two things that calamine does not tell us.

One is the size of each sheet. Calamine allocates the whole rectangle around the values and copies a shared string
into every cell that uses it, so a tiny file could abort the process. The other is each number's format.
"""

import posixpath
from collections.abc import Iterator
from functools import lru_cache
from xml.etree.ElementTree import Element, fromstring, iterparse
from zipfile import ZipFile

from kancha.knowledge.parsers import limits

Formats = dict[tuple[int, int], str]
"""Number formats by row and column, counted from 0."""

_BUILT_IN_FORMATS = {"1": "0", "2": "0.00", "3": "#,##0", "4": "#,##0.00", "9": "0%", "10": "0.00%"}


def survey(archive: ZipFile) -> dict[str, Formats]:
    """The number formats of each sheet, by its name. Refuses a workbook that is over the limits."""
    styles = _styles(_part(archive, "xl/styles.xml"))
    lengths = [sum(map(len, string.itertext())) for string in _part(archive, "xl/sharedStrings.xml")]
    sheets: dict[str, Formats] = {}
    area = characters = 0
    for name, path in _sheet_paths(archive):
        formats = sheets[name] = {}
        rows, columns = set(), set()
        for row, column, cell in _cells(archive, path):
            rows.add(row)
            columns.add(column)
            if cell.get("t") == "s":
                characters += lengths[int(cell.findtext("{*}v") or 0)]
            elif style := styles.get(cell.get("s", "")):
                formats[row, column] = style
        area += _extent(rows) * _extent(columns)
        limits.CELLS.check(area)
        limits.CHARACTERS.check(characters)
    return sheets


def _part(archive: ZipFile, path: str) -> Element:
    found = [name for name in archive.namelist() if name.lower() == path.lower()]
    return fromstring(archive.read(found[0])) if found else Element("missing")


def _styles(root: Element) -> dict[str, str]:
    codes = _BUILT_IN_FORMATS | {
        entry.attrib["numFmtId"]: entry.get("formatCode", "") for entry in root.iterfind("{*}numFmts/*")
    }
    styles = root.iterfind("{*}cellXfs/*")
    return {str(index): codes.get(style.get("numFmtId", ""), "") for index, style in enumerate(styles)}


def _sheet_paths(archive: ZipFile) -> Iterator[tuple[str, str]]:
    links = {link.get("Id"): link.attrib["Target"] for link in _part(archive, "xl/_rels/workbook.xml.rels")}
    for sheet in fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/*"):
        link = next(value for key, value in sheet.items() if key.endswith("}id"))
        if link in links:
            yield sheet.attrib["name"], posixpath.normpath(posixpath.join("/xl", links[link])).lstrip("/")


def _cells(archive: ZipFile, path: str) -> Iterator[tuple[int, int, Element]]:
    """The cells that hold something. A row or cell that does not give its place follows the one before."""
    row = -1
    with archive.open(path) as stream:
        for _, element in iterparse(stream):
            if element.tag.rpartition("}")[2] != "row":
                continue
            row, column = int(element.get("r", row + 2)) - 1, -1
            for cell in element:
                place = cell.get("r", "")
                letters = place.rstrip("0123456789")
                column = _column(letters) if letters else column + 1
                if len(cell):
                    yield int(place[len(letters) :] or row + 1) - 1, column, cell
            element.clear()


@lru_cache(maxsize=1024)
def _column(letters: str) -> int:
    return sum((int(letter, 36) - 9) * int(26**place) for place, letter in enumerate(reversed(letters[-7:]))) - 1


def _extent(places: set[int]) -> int:
    return max(places) - min(places) + 1 if places else 0
