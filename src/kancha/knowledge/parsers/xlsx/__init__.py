"""Workbooks: each sheet is a table under its name."""

from collections.abc import Iterator
from zipfile import ZipFile

from python_calamine import CalamineSheet, CalamineWorkbook

from kancha.knowledge.parsers import Block, Source
from kancha.knowledge.parsers.office import checked_archive
from kancha.knowledge.parsers.tables import sheet_blocks
from kancha.knowledge.parsers.xlsx.survey import Formats, survey
from kancha.knowledge.parsers.xlsx.values import display


def parse(source: Source) -> Iterator[Block]:
    stream = checked_archive(source.data)
    with ZipFile(stream) as archive:
        sheets = survey(archive)
    stream.seek(0)
    with CalamineWorkbook.from_filelike(stream) as workbook:
        for name, formats in sheets.items():
            if blocks := list(sheet_blocks(_rows(workbook.get_sheet_by_name(name), formats))):
                yield Block("heading", name, level=1)
                yield from blocks


def _rows(sheet: CalamineSheet, formats: Formats) -> list[list[str]]:
    top, left = sheet.start or (0, 0)
    return [
        [display(value, formats.get((row, column), "")) for column, value in enumerate(values, left)]
        for row, values in enumerate(sheet.to_python(), top)
    ]
