"""With the real MiniLM."""

from functools import reduce
from io import BytesIO

import pytest

from kancha import RequestError
from kancha.knowledge import index
from kancha.knowledge.attributes import AttributeTable
from kancha.knowledge.filters import Narrowing

FILES = {
    "a": {"year": 2023, "team": "ops", "draft": True},
    "b": {"year": 2024.0, "team": "law", "draft": False},
    "c": {"year": "2024", "draft": 1},
    "d": {},
}


def where(key, kind, value):
    return {"type": kind, "key": key, "value": value}


def group(kind, *filters):
    return {"type": kind, "filters": list(filters)}


def nested(depth):
    return reduce(lambda inner, _: group("and", inner), range(depth - 1), where("team", "eq", "ops"))


@pytest.mark.parametrize(
    ("filters", "passing"),
    [
        (where("year", "eq", 2024), "b"),
        (where("year", "eq", "2024"), "c"),
        (where("year", "ne", 2024), "ac"),
        (where("year", "gt", 2023), "b"),
        (where("year", "gte", 2023), "ab"),
        (where("year", "lt", 2024), "a"),
        (where("year", "lte", 2024), "ab"),
        (where("team", "gt", "m"), "a"),
        (where("year", "in", [2023, "2024"]), "ac"),
        (where("team", "nin", ["ops"]), "b"),
        (where("team", "in", []), ""),
        (where("draft", "eq", True), "a"),
        (where("draft", "eq", 1), "c"),
        (where("other", "ne", 1), ""),
        (group("or", where("draft", "eq", 1), group("and", where("year", "gt", 0), where("team", "ne", "ops"))), "bc"),
        (group("and"), "abcd"),
        (nested(10), "a"),
    ],
)
def test_filters_choose_files_and_keep_their_shape(filters, passing):
    narrowing = Narrowing.read({"filters": filters, "ranking_options": None})
    mask = AttributeTable(list(FILES.values())).passing(narrowing.filters)
    assert "".join(name for name, passes in zip(FILES, mask, strict=True) if passes) == passing
    assert narrowing.model_dump(exclude_none=True) == {"filters": filters}


@pytest.mark.parametrize(
    ("body", "param", "cause"),
    [
        ({"filters": where("a", "like", 1)}, "filters", "'eq'"),
        ({"filters": group("or", {"type": "eq", "value": 1})}, "filters.filters[0].key", "required"),
        ({"filters": where("a", "in", 1)}, "filters", "a list of values"),
        ({"filters": where("a", "eq", [1])}, "filters", "one value"),
        ({"filters": where("a", "gt", True)}, "filters", "not a boolean"),
        ({"filters": where("a", "eq", None)}, "filters.value", "invalid"),
        ({"filters": nested(11)}, "filters", "10 levels"),
        ({"filters": group("or", *[nested(1)] * 200)}, "filters", "200 filters"),
        ({"filters": where("a", "in", [1] * 1001)}, "filters", "1000 values"),
        ({"ranking_options": {"ranker": "best-of-all"}}, "ranking_options.ranker", "best-of-all"),
        (
            {"ranking_options": {"hybrid_search": {"embedding_weight": 0, "text_weight": 0}}},
            "ranking_options.hybrid_search",
            "above 0",
        ),
    ],
)
def test_what_cannot_be_honoured_is_named(body, param, cause):
    with pytest.raises(RequestError, match=cause) as raised:
        Narrowing.read(body)
    assert raised.value.param == param


@pytest.fixture
async def shelve(project):
    """A store whose file `puma.txt` is the worst match for trains, and the only one of its team."""
    library, who = project._services.library, project._services.operator
    store = await library.stores.create(who, "notes", None, {})
    texts = {f"train{n}.txt": f"Train {n} is a fast train." for n in range(4)}
    texts["puma.txt"] = "The puma hunts at dusk in the hills, far from any town, road or train."
    for name, text in texts.items():
        file = await library.files.add(who, BytesIO(text.encode()), name)
        await library.add(who, store, [file.id], {"team": name[:4], "name": name})
    return lambda top_k, **body: library.shelf(who, [store.id], top_k, {store.id: Narrowing.read(body)})


def weights(embedding, text):
    return {"hybrid_search": {"embedding_weight": embedding, "text_weight": text}}


def names(found):
    return sorted(passage.filename for passage in found.passages)


async def test_a_filter_comes_before_the_best_are_chosen(shelve, monkeypatch):
    everything = {p.filename: p.score for p in (await (await shelve(5)).search("fast train")).passages}
    monkeypatch.setattr(index, "CANDIDATES", 2)
    for ranking in (weights(0, 1), weights(1, 0), None):
        shelf = await shelve(1, filters=where("team", "eq", "puma"), ranking_options=ranking)
        assert names(found := await shelf.search("fast train")) == ["puma.txt"]
        shelf = await shelve(1, filters=where("team", "ne", "puma"), ranking_options=ranking)
        assert names(await shelf.search("puma train"))[0].startswith("train")
    assert found.score == everything["puma.txt"]
    assert names(await (await shelve(1, filters=where("team", "eq", "none"))).search("train")) == []


async def test_weights_mix_the_scores_and_a_threshold_cuts_them(shelve):
    async def search(ranking):
        return await (await shelve(5, ranking_options=ranking)).search("Where does the puma hunt?")

    meaning, words, mixed = [(await search(weights(*pair))).score for pair in ((1, 0), (0, 1), (3, 1))]
    assert meaning != words
    assert mixed == pytest.approx(0.75 * meaning + 0.25 * words, abs=1e-3)
    assert names(await search({**weights(3, 1), "score_threshold": mixed, "ranker": "auto"})) == ["puma.txt"]


async def test_an_overview_is_of_the_files_that_pass(shelve):
    found = await (await shelve(1, filters=where("team", "eq", "puma"))).overview("Summarise the documents")
    assert [source["filename"] for source in found.sources] == ["puma.txt"]


async def test_a_store_under_two_references_has_one_narrowing(project):
    library, who = project._services.library, project._services.operator
    references = ["handbook", (await library.stores.get(who, "handbook")).id]
    one, other = (Narrowing.read({"filters": where("team", "eq", team)}) for team in ("ops", "law"))
    assert names(await (await library.shelf(who, references, 5, {"handbook": one})).search("leave")) == []
    with pytest.raises(RequestError, match="named twice"):
        await library.shelf(who, references, 5, dict(zip(references, (one, other), strict=True)))
