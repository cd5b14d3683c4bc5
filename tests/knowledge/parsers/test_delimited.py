import pytest

from kancha.knowledge.parsers import Block

TABLE = [Block("row", "Name | Pay"), Block("row", "Ana | 10", header="Name | Pay")]


@pytest.mark.parametrize(
    "content",
    [
        *(f"Name{separator}Pay\nAna{separator}10\n" for separator in ",;\t|"),
        "sep=:\r\nName:Pay\r\nAna:10",
        '"Name", "Pay"\r"Ana", "10"\r',
        "\n,\nName,Pay\n\n,\nAna,10\n,\n",
        ",Name,,Pay,\n,Ana,,10,\n",
    ],
)
def test_the_same_table_is_read_however_it_was_saved(parse, content):
    assert parse("a.csv", content) == TABLE


@pytest.mark.parametrize("title", ["Pay, 2024", "Pay, 2024;"])
def test_a_title_is_not_the_header(parse, title):
    assert parse("a.csv", f"{title}\n\nName;Pay\nAna;10\n") == [Block("text", "Pay, 2024"), *TABLE]


@pytest.mark.parametrize("above", ["Person,,Money", "Exported,2024-01-05"])
def test_group_names_and_notes_are_not_the_header(parse, above):
    assert parse("a.csv", f"{above}\nName,Site,Pay\nAna,Lima,10\n")[-1].header == "Name | Site | Pay"


def test_a_header_may_leave_a_column_unnamed(parse):
    assert parse("a.csv", "Name,,Pay\nAna,Lima,10\nLuz,Puno,12\n")[-1].header == "Name |  | Pay"


def test_an_empty_corner_does_not_make_the_header_a_title(parse):
    assert parse("a.csv", ",Pay\nAna,10\nLuz,12\n")[1] == Block("row", "Ana | 10", header=" | Pay")


def test_decimal_commas_are_not_separators(texts):
    assert texts("a.csv", "1,5;2,5\n3,5;4,5\n") == ["1,5 | 2,5", "3,5 | 4,5"]


def test_cells_keep_their_places(texts):
    assert texts("a.csv", 'A,B,C\n"two\nlines, ""quoted""",,x | y\n')[1] == r'two lines, "quoted" |  | x \| y'


def test_one_column_is_a_table(parse):
    assert parse("a.tsv", "Name\nAna Quispe\n")[1] == Block("row", "Ana Quispe", header="Name")


def test_a_runaway_quote_names_its_row(refusal):
    assert "Row 2" in refusal("a.csv", 'Name,Pay\n"Ana,10\n' + "Luz,12\n" * 20_000).message
