"""The LlamaIndex routes, with the real client."""

import json
import sys

import httpx
import pytest
from llama_agents.client import WorkflowClient
from workflows import events as theirs

from kancha.client import RemoteProject
from kancha.server.llamaindex import records
from tests.hosted import hosted, questions


class Order(theirs.StartEvent):
    item: str
    count: int = 1


class Packed(theirs.Event):
    number: int


class Verdict(theirs.HumanResponseEvent):
    approved: bool


@pytest.fixture
async def url(tmp_path):
    async with hosted(tmp_path) as url:
        yield f"{url}/v1"


@pytest.fixture
def client(url):
    return WorkflowClient(base_url=url)


@pytest.fixture
async def http(url):
    async with httpx.AsyncClient(base_url=url) as http:
        yield http


@pytest.fixture
async def waiting(client, url):
    handler = await client.run_workflow_nowait("ask")
    async with RemoteProject.open(url) as project:
        await questions(project.run(handler.handler_id))
    return handler.handler_id


async def test_workflows_are_described(client, tmp_path):
    assert (await client.is_healthy()).status == "healthy"
    assert {"echo", "shop"} <= set((await client.list_workflows()).workflows)
    schema = await client.get_workflow_schema("shop")
    assert (schema.start["required"], schema.stop["title"]) == (["item"], "Receipt")
    assert [each["title"] for each in (await client.get_workflow_events_schema("shop")).events] == ["Order", "Receipt"]
    graph = (await client.get_workflow_graph("wired")).graph
    nodes = {node.node_type: node for node in graph.nodes}
    assert (nodes["resource"].source_file, nodes["resource_config"].config_file) == ("flows.py", "settings.json")
    assert not any(private in graph.model_dump_json() for private in ("hush-hush", tmp_path.name))


@pytest.mark.parametrize("start", [Order(item="fig"), {"item": "fig"}, {"type": "Order", "value": {"item": "fig"}}])
async def test_a_run_gives_its_result(client, start):
    handler = await client.run_workflow("shop", start_event=start)
    assert (handler.status, handler.workflow_name, handler.result.value["item"]) == ("completed", "shop", "fig")
    assert (handler.result.qualified_name, handler.result.types) == ("flows.Receipt", ["StopEvent"])
    assert await client.get_handler(handler.handler_id) == await client.get_result(handler.run_id) == handler
    started = await client.run_workflow_nowait("shop", "mine", start)
    assert (await client.wait_for_handler(started.handler_id, poll_interval=0.01)).result == handler.result


async def test_dynamic_fields_travel_both_ways(client, http):
    handler = await client.run_workflow("echo", start_event=theirs.StartEvent(say="hi"))
    assert handler.result.load_event().result == "hi"
    assert (await http.get(f"/results/{handler.handler_id}")).json()["result"] == "hi"
    for body in ({"kwargs": {"value": 1}}, {"start_event": '{"value": 1}'}):
        assert (await http.post("/workflows/echo/run", json=body)).json()["result"]["value"] == {"result": {"value": 1}}


async def test_the_result_is_given_when_records_keep_no_content(tmp_path):
    async with hosted(tmp_path, runs={"content": False}) as url:
        handler = await WorkflowClient(base_url=f"{url}/v1").run_workflow("echo", start_event={"say": "hi"})
    assert handler.result.value == {"result": "hi"}


async def test_a_person_answers_from_the_stream(client):
    handler, seen = await client.run_workflow_nowait("greet"), []
    async for envelope in client.get_workflow_events(handler.handler_id, include_internal_events=True):
        seen.append(event := envelope.load_event())
        if isinstance(event, theirs.InputRequiredEvent):
            assert (await client.send_event(handler.handler_id, theirs.HumanResponseEvent(response="Ada"))).status
    assert seen[-1].result == "Hello, Ada"
    assert {theirs.StepStateChanged, theirs.InputRequiredEvent, theirs.StopEvent} <= set(map(type, seen))


async def test_a_stream_resumes(client):
    handler_id = (await client.run_workflow("shop", start_event=Order(item="fig", count=3))).handler_id
    stream = client.get_workflow_events(handler_id)
    seen = [(envelope, stream.last_sequence) async for envelope in stream]
    assert [envelope.load_event([Packed]).number for envelope, _ in seen[:3]] == [0, 1, 2]
    rest = [envelope async for envelope in client.get_workflow_events(handler_id, after_sequence=seen[1][1])]
    assert rest == [envelope for envelope, _ in seen[2:]]
    assert [envelope async for envelope in client.get_workflow_events(handler_id, after_sequence="now")] == []
    with pytest.raises(ValueError, match="not found"):
        await anext(aiter(client.get_workflow_events("nobody")))


async def test_ndjson_begins_at_once_and_by_default_from_now(client, http, waiting):
    async with http.stream("GET", f"/events/{waiting}?sse=false&include_qualified_name=false") as reply:
        assert reply.headers["content-type"] == "application/x-ndjson"
        await client.send_event(waiting, Verdict(approved=True))
        lines = [json.loads(line) async for line in reply.aiter_lines()]
    assert lines == [{"value": {"result": [True, ""]}, "qualified_name": None, "type": "StopEvent", "types": None}]
    resumed = await http.get(f"/events/{waiting}?include_internal=true", headers={"Last-Event-ID": "-1"})
    assert "id: 0\n" in resumed.text


async def test_a_failure_is_a_500_with_the_handler_and_an_event_that_loads(client, http):
    reply = await http.post("/workflows/gated/run", json={"handler_id": "shut"})
    assert (reply.status_code, reply.json()["status"], "is shut" in reply.json()["error"]) == (500, "failed", True)
    *_, ending = [envelope.load_event() async for envelope in client.get_workflow_events("shut")]
    assert (type(ending), type(ending.exception)) == (theirs.WorkflowFailedEvent, ValueError)


async def test_handlers_are_listed_cancelled_and_purged(client, http, waiting, monkeypatch):
    monkeypatch.setattr(records, "HANDLERS_AT_ONCE", 2)
    done = [(await client.run_workflow("echo")).handler_id for _ in range(3)]
    busy = (await client.run_workflow_nowait("gated", start_event={"hold": True})).handler_id

    async def listed(**only):
        return [handler.handler_id for handler in (await client.get_handlers(**only)).handlers]

    assert await listed() == [waiting, *done, busy]
    assert await listed(status=["running"]) == await listed(workflow_name=["ask", "gated"]) == [waiting, busy]
    assert (await http.get(f"/handlers/{waiting}")).status_code == 202
    assert (await http.get("/handlers?status=waiting")).status_code == 400
    assert (await client.cancel_handler(waiting)).status == "cancelled"
    assert await listed(status=["cancelled"]) == [waiting]
    for handler_id in (busy, waiting, *done):
        assert (await client.cancel_handler(handler_id, purge=True)).status == "deleted"
    assert await listed() == []


@pytest.mark.parametrize(
    ("body", "status", "told"),
    [
        ({"start_event": {"count": 2}}, 400, "'item' is required"),
        ({"start_event": {"type": "Packed", "value": {"number": 1}}}, 400, "starts with a Order, not a Packed"),
        ({"start_event": {"type": 7, "value": {}}}, 400, "type is a name"),
        ({"start_event": "[1]"}, 400, "not a JSON object"),
        ({"start_event": {"item": "fig"}, "context": {"state": {}}}, 400, "does not support 'context'"),
        ({"start_event": {"item": "fig"}, "handler_id": "used"}, 409, "starts only once"),
    ],
)
async def test_a_wrong_start_is_refused(client, http, body, status, told):
    await client.run_workflow("shop", "used", {"item": "lime"})
    reply = await http.post("/workflows/shop/run", json=body)
    assert (reply.status_code, told in reply.json()["detail"]) == (status, True), reply.text
    assert [each.result.value["item"] for each in (await client.get_handlers()).handlers] == ["lime"]


async def test_a_qualified_name_is_looked_up_and_never_imported(client, waiting):
    for event, told in [
        ({"qualified_name": "not_a_module.Thing", "value": {}}, "declares no event 'Thing'"),
        ({"approved": True}, "needs its type"),
    ]:
        with pytest.raises(httpx.HTTPStatusError, match=f"400 .*{told}"):
            await client.send_event(waiting, event)
    await client.send_event(waiting, answer := {"qualified_name": "not_a_module.Verdict", "data": {"approved": True}})
    assert (await client.wait_for_handler(waiting, poll_interval=0.01)).result.value == {"result": [True, ""]}
    with pytest.raises(httpx.HTTPStatusError, match=r"409 .*has completed"):
        await client.send_event(waiting, answer)
    assert "not_a_module" not in sys.modules
