import io
from concurrent.futures import ThreadPoolExecutor

import pytest
from reportlab.pdfgen.canvas import Canvas

from kancha.knowledge.parsers import Block
from tests.documents import encrypted_pdf_bytes, pdf_bytes, scanned_pdf_bytes

PROSE = "Every employee has 25 days of paid leave a year, counted from January in Cusco and Lima. " * 4 + "Ask first."
GRID = [["Name", "Site", "Days"], ["Ana Quispe", "Cusco", "25"], ["Luz", "", "30"], ["Rumi", "Lima", "20"]]


def drawn(*pages, prepare=lambda canvas: None):
    """Each page lists (x, distance from the top, text) in the order of drawing, with an optional font and size."""
    canvas = Canvas(io.BytesIO())
    for page in pages:
        prepare(canvas)
        for x, y, text, *font in page:
            canvas.setFont(*font or ("Helvetica", 10))
            canvas.drawString(x, 800 - y, text)
        canvas.showPage()
    return canvas.getpdfdata()


def column(x, *lines, top=100):
    return [(x, top + 12 * index, line) for index, line in enumerate(lines)]


def test_paragraphs_keep_their_page_and_headings_their_level(parse):
    assert parse("a.pdf", pdf_bytes(["# Handbook", "## Leave", PROSE, PROSE], [], "Über 5 €.")) == [
        Block("heading", "Handbook", 1, level=1),
        Block("heading", "Leave", 1, level=2),
        Block("text", PROSE, 1),
        Block("text", PROSE, 1),
        Block("text", "Über 5 €.", 3),
    ]


def test_a_bold_line_is_a_heading_unless_it_is_a_sentence(parse):
    bold = "Helvetica-Bold", 10
    page = [(50, 50, "Leave", *bold), (50, 62, PROSE[:88]), (50, 90, "Never skip it.", *bold)]
    assert [block.kind for block in parse("a.pdf", drawn(page))] == ["heading", "text", "text"]


def test_the_outline_names_headings_that_look_like_text(parse):
    def bookmark(canvas):
        canvas.bookmarkPage("here")
        canvas.addOutlineEntry("Sick leave", "here")

    blocks = parse("a.pdf", drawn(column(50, "2 Sick Leave", "Call us by nine."), prepare=bookmark))
    assert blocks == [Block("heading", "2 Sick Leave", 1, level=1), Block("text", "Call us by nine.", 1)]


def test_columns_are_read_one_after_the_other(texts):
    left = ["The left column begins with this", "line and goes on to", "its foot, where it"]
    right = ["runs over into the right column", "and then comes to", "an end."]
    assert texts("a.pdf", drawn(column(50, *left) + column(300, *right))) == [" ".join(left + right)]


def test_broken_words_are_mended_and_compounds_kept(texts):
    page = column(50, "Each full-time em-", "ployee and each full-", "time contractor in the Asia-", "Pacific region.")
    assert texts("a.pdf", drawn(page)) == [
        "Each full-time employee and each full-time contractor in the Asia-Pacific region."
    ]


def test_list_items_are_neither_joined_nor_a_table(parse):
    page = [(50, 100, "1."), (75, 100, "Ask"), (50, 112, "2."), (75, 112, "Book")]
    assert parse("a.pdf", drawn(page)) == [Block("text", "1. Ask", 1), Block("text", "2. Book", 1)]


def test_a_raised_digit_does_not_change_a_number(texts):
    assert texts("a.pdf", drawn([(50, 100, "Pay 750"), (86.7, 97, "1", "Helvetica", 6)])) == ["Pay 750^1"]


@pytest.mark.parametrize("order", ["rows", "columns"])
def test_a_table_is_read_by_rows_however_it_was_drawn(parse, order):
    cells = [(50 + 120 * x, 100 + 18 * y, text) for y, row in enumerate(GRID) for x, text in enumerate(row)]
    blocks = parse("a.pdf", drawn(sorted(cells) if order == "columns" else cells))
    header, *rows = map(" | ".join, GRID)
    assert blocks == [Block("row", header, 1), *(Block("row", row, 1, header=header) for row in rows)]


def test_a_table_keeps_its_header_on_the_next_page(parse):
    blocks = parse("a.pdf", pdf_bytes([GRID[:2]], [GRID[2:]]))
    assert blocks[-1] == Block("row", "Rumi | Lima | 20", 2, header="Name | Site | Days")


def test_wrapped_cells_stay_in_their_rows(texts):
    table = [
        ["Plan", "Terms", "Days"],
        ["Full\ntime", "Paid from\nthe first day", "25"],
        ["Part", "Unpaid", "10 or\n12"],
    ]
    page = [
        (50 + 120 * x, 100 + 30 * y + 12 * line, text)
        for y, row in enumerate(table)
        for x, cell in enumerate(row)
        for line, text in enumerate(cell.splitlines())
    ]
    assert texts("a.pdf", drawn(page)) == [" | ".join(row).replace("\n", " ") for row in table]


def test_wide_spaces_after_sentences_are_not_cells(parse):
    page = [
        (50, 100, "Ask us first.  Then book it", "Courier", 10),
        (50, 112, "in good time.  Then go.", "Courier", 10),
    ]
    assert [block.kind for block in parse("a.pdf", drawn(page))] == ["text"]


def test_a_wider_table_below_another_has_its_own_columns(parse):
    rows = [["Name", "Days"], *[["Ana", "25"]] * 5, ["Site", "Staff", "Rooms"], ["Cusco", "9", "4"]]
    cells = [(50 + 120 * x, 100 + 18 * y, text) for y, row in enumerate(rows) for x, text in enumerate(row)]
    assert parse("a.pdf", drawn(cells))[-1] == Block("row", "Cusco | 9 | 4", 1, header="Site | Staff | Rooms")


def test_page_numbers_and_repeats_of_a_running_header_are_dropped(texts):
    pages = [[(50, 10, "Acme handbook"), (50, 100, f"Rule {n}."), (280, 760, f"Page {n} of 3")] for n in (1, 2, 3)]
    assert texts("a.pdf", drawn(*pages)) == ["Acme handbook", "Rule 1.", "Rule 2.", "Rule 3."]


def test_turned_text_is_read_along_its_own_direction(texts):
    def turn(canvas):
        canvas.translate(850, 0)
        canvas.rotate(90)

    page = column(50, "This page was printed", "on its side.", top=300)
    assert texts("a.pdf", drawn(page, prepare=turn)) == ["This page was printed on its side."]


def test_encrypted_and_scanned_files_are_named_as_such(refusal):
    assert "encrypted" in refusal("a.pdf", encrypted_pdf_bytes()).message
    assert "scanned" in refusal("a.pdf", scanned_pdf_bytes()).message


def test_a_file_that_opens_without_a_password_is_read(texts):
    assert texts("a.pdf", encrypted_pdf_bytes("Open to all.", password="")) == ["Open to all."]


def test_threads_may_parse_at_once(parsers, tmp_path):
    blob = tmp_path / "blob"
    blob.write_bytes(pdf_bytes(PROSE, PROSE))
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: parsers.parse(blob, "a.pdf"), range(40)))
    assert results == [[Block("text", PROSE, 1), Block("text", PROSE, 2)]] * 40
