"""With the real MiniLM."""

import pytest

from kancha import RequestError


def files(findings):
    return [source["filename"] for source in findings.sources]


async def test_the_quotes_are_the_sentences_that_answer(project):
    found = await project.search("How long is the time off for a new baby?")
    assert found.relevant
    assert len(found.quotes) == 2
    assert (found.quotes[0]["text"], found.quotes[0]["page"]) == (
        "New parents get 16 weeks of parental leave on full pay.",
        2,
    )


@pytest.mark.parametrize(("mode", "by_meaning"), [("hybrid", True), ("dense", True), ("bm25", False)])
async def test_modes_search_by_meaning_by_words_or_by_both(open_project, mode, by_meaning):
    project = await open_project(knowledge={"handbook": {"retrieval": {"mode": mode, "top_k": 1}}})
    assert files(await project.search("railway versus aeroplane")) == (["travel.md"] if by_meaning else [])
    assert files(await project.search("economy flights")) == ["travel.md"]


async def test_exact_words_find_what_meaning_cannot(project, tmp_path):
    (tmp_path / "demo/docs/staff.txt").write_text(
        "The building is looked after by Huarancca, who waters the plants on Fridays."
    )
    (tmp_path / "demo/docs/zh.txt").write_text("公司食堂每天中午十二点开门。停车场在大楼后面。")
    for query, name in {"Huarancca": "staff.txt", "停车场": "zh.txt"}.items():
        found = await project.search(query)
        assert (files(found)[0], found.relevant) == (name, True)


async def test_scores_mean_the_same_from_query_to_query(project):
    near, far = [await project.search(query) for query in ("days of annual leave", "How do volcanoes form?")]
    assert 0 <= max(source["score"] for source in far.sources) < 0.2 < 0.6 < near.sources[0]["score"] <= 1
    assert (near.relevant, far.relevant) == (True, False)


async def test_a_row_is_quoted_with_its_header(project, tmp_path):
    (tmp_path / "demo/docs/hotels.csv").write_text("City,Hotel limit\nLisbon,130\nLondon,190\nLima,110\n")
    quote = (await project.search("What is the hotel limit in London?")).quotes[0]
    assert (quote["header"], quote["text"]) == ("City | Hotel limit", "London | 190")


@pytest.mark.parametrize("query", ['train AND "(', "text:* -^~", "???", "train " * 100_000])
async def test_a_query_is_only_ever_text(project, query):
    assert len((await project.search(query)).sources) == 3


async def test_an_empty_query_is_refused(project):
    with pytest.raises(RequestError, match="query is empty"):
        await project.search("  ")
