import openai
import pytest

from kancha.testing import Call

HI = [{"role": "user", "content": "My secret is cuy."}]


async def test_every_request_leaves_a_record(sdk, server, model):
    model.add("One two.", Call("weather", {"city": "Lima"}))
    response = await sdk.responses.create(model="plain", input="Hi")
    completion = await sdk.chat.completions.create(model="default", messages=HI)
    await sdk.embeddings.create(model="lab/words", input="one two three", encoding_format="float")
    await sdk.vector_stores.search("handbook", query="leave")
    with pytest.raises(openai.NotFoundError):
        await sdk.chat.completions.create(model="nobody", messages=HI)

    runs = [run for run in (await server.get("/runs?order=asc"))["data"] if run["kind"] != "ingestion"]
    assert [(run["kind"], run["name"], run["model"], run["status"]) for run in runs] == [
        ("response", "plain", "lab/scripted", "completed"),
        ("chat", "default", "lab/scripted", "completed"),
        ("embedding", "lab/words", "lab/words", "completed"),
        ("search", "handbook", None, "completed"),
        ("chat", "nobody", None, "failed"),
    ]
    assert {(run["namespace"], run["project"], run["owner"]) for run in runs} == {("default", "demo", "operator")}
    assert (runs[0]["id"], runs[0]["output_tokens"]) == (response.id, 2)
    assert [run["id"] for run in (await server.get(f"/runs?limit=2&after={runs[3]['id']}"))["data"]] == [
        runs[2]["id"],
        runs[1]["id"],
    ]
    record = await server.get(f"/runs/{completion.id}")
    assert (record["input"], record["output"][0]["arguments"]) == (HI, '{"city": "Lima"}')


@pytest.mark.parametrize(("settings", "options"), [({}, {"store": False}), ({"content": False}, {})])
async def test_content_can_be_kept_off_the_disk(start_server, model, tmp_path, settings, options):
    server = await start_server(runs=settings)
    model.add("Your secret is cuy.", "Your secret is cuy.", "Your secret is cuy.")
    await server.sdk.chat.completions.create(model="default", messages=HI, **options)
    await server.sdk.chat.completions.create(model="plain", messages=HI, **options)
    response = await server.sdk.responses.create(model="plain", input=HI, store=False)
    with pytest.raises(openai.NotFoundError):
        await server.sdk.responses.retrieve(response.id)
    assert [run["output_tokens"] for run in (await server.get("/runs"))["data"]] == [4, 4, 4]
    assert not any(b"is cuy" in file.read_bytes() for file in (tmp_path / "demo/.kancha").glob("kancha.db*"))
