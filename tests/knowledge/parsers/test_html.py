import pytest

from kancha.knowledge.parsers import Block


def test_only_what_a_reader_sees_is_kept(parse):
    page = """<title>Site</title><style>p {}</style><nav>Home</nav><div role=navigation>Menu</div>
    <h1>Leave<a href=#>¶</a></h1><script>track()</script><!-- draft --><p style="display: none">Preview</p>
    Loose <b>te</b>xt &amp; 10<sup>6</sup><ul><li>One<ul><li>Two</ul></ul><h3>Code</h3><pre>a &lt; b\n  c<br>d</pre>"""
    assert parse("a.html", page) == [
        Block("heading", "Leave", level=1),
        Block("text", "Loose text & 10^6"),
        Block("text", "One"),
        Block("text", "Two"),
        Block("heading", "Code", level=3),
        Block("code", "a < b\n  c\nd"),
    ]


def test_the_title_stands_in_for_a_missing_top_heading(parse):
    assert parse("a.html", "<title>Leave</title><p>Ask.")[0] == Block("heading", "Leave", level=1)


def test_merged_cells_keep_the_columns_in_line(parse):
    table = """<table><caption>Rates</caption><tr><th>Team<th>Name<th>Pay
    <tr><td rowspan=2>Ops<td><p>Ana<p>Quispe<td>10<tr><td>Luz<td>12<tr><td colspan=2>Total<td>22</table>"""
    header = "Team | Name | Pay"
    assert parse("a.html", table) == [
        Block("text", "Rates"),
        Block("row", header),
        *(Block("row", text, header=header) for text in ["Ops | Ana Quispe | 10", " | Luz | 12", "Total |  | 22"]),
    ]


def test_a_table_used_for_layout_is_read_as_its_content(parse):
    blocks = parse("a.html", "<table><tr><td><h2>News</h2><td><table><tr><td>Tea<td>2</table></table>")
    assert blocks == [Block("heading", "News", level=2), Block("row", "Tea | 2")]


@pytest.mark.parametrize(
    ("label", "encoding"), [("windows-1251", "cp1251"), ("Shift_JIS", "sjis"), ("ISO-8859-1", "utf-8")]
)
def test_a_declared_charset_is_followed_unless_it_is_a_usual_mislabel(texts, label, encoding):
    assert texts("a.html", f'<meta charset="{label}"><p>Отпуск'.encode(encoding)) == ["Отпуск"]


@pytest.mark.parametrize(
    "opening", ["<div>", "<div/>", "<ul><li>", "<table><tr><td>", "<span><div></span>", "<p><div>", "<li><section>"]
)
def test_deep_nesting_is_refused(refusal, opening):
    assert "nested" in refusal("a.html", opening * 5000 + "text").message


@pytest.mark.parametrize("item", ["<p><font>x", "<li>x", "<svg><path/></svg>x<br>", "<script>'<b>'</script>x<hr>"])
def test_tags_that_close_by_themselves_are_not_nesting(texts, item):
    assert texts("a.html", item * 300) == ["x"] * 300


def test_styles_left_open_count_as_nesting(refusal):
    assert "nested" in refusal("a.html", "".join(f"<p><b id={n}>x</p>" for n in range(300))).message


def test_nesting_up_to_the_limit_is_read(texts):
    assert texts("a.html", "<div>" * 256 + "text") == ["text"]
