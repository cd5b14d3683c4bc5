"""The `runs` routes, for runs of workflows."""

import json

import aiohttp
import pytest

from kancha.client import RemoteProject
from kancha.server import following
from tests.hosted import hosted, questions


@pytest.fixture
async def url(tmp_path):
    async with hosted(tmp_path) as url:
        yield url


@pytest.fixture
async def http(url):
    async with aiohttp.ClientSession(f"{url}/v1/") as session:
        yield session


@pytest.fixture
async def remote(url):
    async with RemoteProject.open(url) as project:
        yield project


async def call(http, method, path, body=None, status=200):
    async with http.request(method, path, json=body) as reply:
        assert reply.status == status, await reply.text()
        return await reply.json()


async def frames(http, path, **headers):
    async with http.get(path, headers=headers) as reply:
        assert reply.content_type == "text/event-stream"
        blocks = [block.split("\n") for block in (await reply.text()).split("\n\n") if block.startswith("id: ")]
    return [(int(number[4:]), json.loads(data[6:])) for number, data in blocks]


async def test_one_id_starts_once_and_belongs_to_one_workflow(http, remote):
    body = {"workflow": "shop", "input": {"item": "fig"}, "id": "order-1"}
    first, second = [await call(http, "POST", "runs", body) for _ in range(2)]
    assert (first["object"], first["id"], first["started_at"]) == ("run", "order-1", second["started_at"])
    assert (await remote.run("order-1").result())["item"] == "fig"
    assert len((await call(http, "GET", "runs"))["data"]) == 1
    assert (await call(http, "POST", "runs", {"workflow": "echo", "id": "order-1"}, 409))["error"]["param"] == "id"


async def test_lists_are_filtered(http, remote):
    await remote.workflow("shop").run(item="fig")
    await questions(parent := await remote.workflow("twice").start(), 2)

    async def names(query):
        return [run["name"] for run in (await call(http, "GET", f"runs?{query}"))["data"]]

    assert await names("kind=workflow") == ["twice", "shop"]
    assert await names("kind=chat") == []
    assert await names("status=completed&status=failed") == await names("name=shop") == ["shop"]
    assert await names(f"parent_id={parent.id}") == ["Ask", "Ask"]
    assert await names("children=true&status=waiting") == ["Ask", "Ask", "twice"]
    assert (await call(http, "GET", "runs?status=done", status=400))["error"]["param"] == "status"


async def test_a_stream_resumes_by_header_or_parameter(http, remote):
    run = await remote.workflow("shop").start(item="fig", count=3)
    path = f"runs/{run.id}/events"
    every = await frames(http, path)
    assert [event["type"] for _, event in every] == ["Packed"] * 3 + ["Receipt"]
    assert all(number == event["sequence"] for number, event in every)
    assert await frames(http, f"{path}?after={every[0][0]}") == every[1:]
    assert await frames(http, f"{path}?after=1", **{"Last-Event-ID": str(every[2][0])}) == every[3:]
    assert "StepStateChanged" in [event["type"] for _, event in await frames(http, f"{path}?internal=true")]
    async with http.get(f"{path}?after={every[-1][0]}") as reply:
        assert reply.status == 204

    first = await call(http, "GET", f"{path}?stream=false&limit=3")
    rest = await call(http, "GET", f"{path}?stream=false&after={first['last_id']}")
    assert (first["has_more"], rest["has_more"], rest["last_sequence"]) == (True, False, every[-1][0])
    assert first["data"] + rest["data"] == [event for _, event in every]


async def test_a_waiting_run_gives_headers_and_heartbeats_and_then_its_news(http, remote, monkeypatch):
    monkeypatch.setattr(following, "SECONDS_BETWEEN_HEARTBEATS", 0.01)
    await questions(run := await remote.workflow("ask").start())
    last = (await call(http, "GET", f"runs/{run.id}/events?stream=false"))["last_sequence"]
    async with http.get(f"runs/{run.id}/events?after={last}") as reply:
        assert [await reply.content.readuntil(b"\n\n") for _ in range(3)] == [b": heartbeat\n\n"] * 3
        await call(http, "POST", f"runs/{run.id}/events", {"type": "Verdict", "value": {"approved": True}})
        assert '"result":[true,""]' in await reply.text()


@pytest.mark.parametrize(
    ("body", "status", "param", "told"),
    [
        ({"workflow": "shop"}, 400, "input", "'item' is required"),
        ({"workflow": "shop", "input": {"item": "fig", "count": "many"}}, 400, "input", "'count' is invalid"),
        ({"workflow": "shop", "input": ["fig"]}, 400, "input", "'input' is invalid"),
        ({"workflow": "shop", "inputs": {}}, 400, "inputs", "Did you mean 'input'"),
        ({"workflow": "echo", "id": "a/b"}, 400, "id", "ASCII letters"),
        ({"workflow": "shopp"}, 404, None, "Did you mean 'shop'"),
    ],
)
async def test_a_wrong_start_is_named_and_starts_nothing(http, body, status, param, told):
    error = (await call(http, "POST", "runs", body, status))["error"]
    assert (error["param"], told in error["message"]) == (param, True), error
    assert (await call(http, "GET", "runs"))["data"] == []


async def test_a_wrong_event_is_named_and_leaves_the_run_unharmed(http, remote):
    await questions(run := await remote.workflow("ask").start())
    path, journal = f"runs/{run.id}/events", await run.journal()
    for body, status, told in [
        ({"type": "Verdikt"}, 400, "declares no event 'Verdikt'. Did you mean 'Verdict'"),
        ({"type": "Verdict"}, 400, "'approved' is required"),
        ({"value": {}}, 400, "'type' is required"),
        ({"type": "Packed", "value": {"number": 1}}, 409, "no open step or wait"),
        ({"type": "Verdict", "value": {"approved": True, "wait_id": "wait_0"}}, 409, "no open wait 'wait_0'"),
        ({"type": "Verdict", "value": {"approved": True}, "step": "nowhere"}, 400, "no step 'nowhere'"),
    ]:
        assert told in (await call(http, "POST", path, body, status))["error"]["message"]
    assert await run.journal() == journal
    await call(http, "POST", path, answer := {"type": "Verdict", "value": {"approved": False}})
    assert await run.result() == [False, ""]
    assert "has completed" in (await call(http, "POST", path, answer, 409))["error"]["message"]
    assert await run.result() == [False, ""]


@pytest.mark.parametrize("path", ["events?after=-1", f"events?after={2**64}", "journal?limit=0", "journal?after=x"])
async def test_a_wrong_position_is_refused(http, remote, path):
    run = await remote.workflow("echo").start()
    assert (await call(http, "GET", f"runs/{run.id}/{path}", status=400))["error"]["code"] == "invalid_value"


async def test_too_many_runs_get_a_429_that_says_when_to_return(tmp_path):
    body = {"workflow": "gated", "input": {"hold": True}}
    async with hosted(tmp_path, runs={"max_active": 1, "max_queued": 0}) as url, aiohttp.ClientSession(url) as http:
        await call(http, "POST", "/v1/runs", body)
        async with http.post("/v1/runs", json=body) as reply:
            assert (reply.status, reply.headers["Retry-After"]) == (429, "1")


async def test_the_openapi_document_describes_what_the_routes_give(http, remote, url):
    api = await call(http, "GET", f"{url}/openapi.json")
    schemas, events = api["components"]["schemas"], api["paths"]["/v1/runs/{run_id}/events"]
    assert {"text/event-stream", "application/json"} == set(events["get"]["responses"]["200"]["content"])
    assert "EventParams" in json.dumps(events["post"]["requestBody"])
    (wait,) = await questions(run := await remote.workflow("ask").start(needs={"note": "x"}))
    for name, given in [
        ("RunRecord", await run.record()),
        ("RunWait", wait),
        ("RunEvent", await anext(run.events(follow=False))),
        ("JournalEntry", (await run.journal())[0]),
    ]:
        assert set(schemas[name]["properties"]) == set(given)
