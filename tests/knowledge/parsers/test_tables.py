import pytest


@pytest.mark.parametrize(
    "content",
    [
        "Ana,Lima,10,4.5\nLuz,Puno,12,3\nEva,Ica,7,2.25\n",
        "2024-01-05,Rent,$900.00\n2024-01-09,Power,$61.20\n",
        "Ana,1990\nLuz,1985\n",
        "Ana,Lima\nLuz,Puno\nEva,Lima\nSol,Lima\n",
        "\n".join(f"Town {row}," + ",".join(str((row + 3) * column % 97) for column in range(80)) for row in range(3)),
    ],
)
def test_a_first_row_that_is_like_the_others_is_no_header(parse, content):
    assert [(block.kind, block.header) for block in parse("a.csv", content)] == [("row", "")] * len(
        content.splitlines()
    )


@pytest.mark.parametrize(
    "content",
    [
        "Name,Site\nAna,Lima\nLuz,Puno\n",
        "Country,2019,2020\nPeru,31,32\n",
        "Country,2020,2019\nPeru,1999,2050\n",
        "Site,2024-01-01,2024-02-01\nLima,31,32\n",
        "Grade,1,2,5\nLima,31,32,30\n",
        "Grade,7,Total\nLima,31,32\n",
        ",7,3\nLima,31,32\n",
        "Name,Site\nAna,Lima\nName,Site\nLuz,Puno\nName,Site\nEva,Ica\n",
    ],
)
def test_a_header_may_hold_figures_or_be_repeated(parse, content):
    blocks = parse("a.csv", content)
    assert blocks[-1].header == blocks[0].text


def test_a_header_that_the_file_marks_is_believed(parse):
    assert parse("a.md", "| Lima | 7 |\n|---|---|\n| Puno | 9 |\n")[-1].header == "Lima | 7"
