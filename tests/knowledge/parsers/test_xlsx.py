from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
from openpyxl.chart import BarChart

from kancha.knowledge.parsers import Block
from tests.documents import saved, xlsx_bytes


def test_every_sheet_is_a_table_under_its_name(parse):
    workbook = xlsx_bytes(Leave=[["Days by plan"], [], ["Plan", "Days"], ["Full", 25]], Blank=[], Sites=[["Cusco"]])
    assert parse("a.xlsx", workbook) == [
        Block("heading", "Leave", level=1),
        Block("text", "Days by plan"),
        Block("row", "Plan | Days"),
        Block("row", "Full | 25", header="Plan | Days"),
        Block("heading", "Sites", level=1),
        Block("row", "Cusco"),
    ]


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (25.0, "General", "25"),
        (0.1 + 0.2, "General", "0.3"),
        (0.00001, "General", "0.00001"),
        (123456789012345, "General", "123456789012345"),
        (0.15, "0%", "15%"),
        (0.1234, "0.0%", "12.3%"),
        (2.5, "0", "3"),
        (501, "00000", "00501"),
        (1234.5, '"$"#,##0.00', "$1,234.50"),
        (-1234.5, r"#,##0.00\ [$€-407];[Red]\-#,##0.00", "-1,234.50 €"),
        (1200, '_("$"* #,##0_);_("$"* (#,##0)', "$1,200"),
        (15, '0"%"', "15%"),
        (1500, "0.00E+00", "1500"),
        (True, "General", "TRUE"),
        (date(2024, 2, 1), "dd/mm/yyyy", "2024-02-01"),
        (datetime(2024, 2, 1, 9, 30), "yyyy-mm-dd h:mm", "2024-02-01 09:30"),
        (time(9, 30), "h:mm", "09:30"),
        (timedelta(hours=37, minutes=30), "[h]:mm:ss", "37:30:00"),
    ],
)
def test_values_read_as_a_person_sees_them(texts, value, number_format, shown):
    workbook = openpyxl.Workbook()
    workbook.active.cell(3, 28, value).number_format = number_format
    assert texts("a.xlsx", saved(workbook))[1] == shown


def test_a_far_off_value_is_refused_before_the_grid_is_allocated(refusal):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = 1
    assert "far-off cells" in refusal("a.xlsx", saved(workbook)).message


def test_far_off_formatting_and_chart_sheets_do_no_harm(texts):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = "Leave"
    workbook.active["XFD1048576"].number_format = "0%"
    workbook.create_chartsheet("Chart").add_chart(BarChart())
    assert texts("a.xlsx", saved(workbook)) == ["Sheet", "Leave"]
