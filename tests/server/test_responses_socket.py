import asyncio
import json

import agents
import openai
import pytest
from openai.types.responses import ResponsesServerEvent
from pydantic import TypeAdapter
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from kancha.agents import recall
from kancha.server.exchange import MAX_JSON_BYTES
from kancha.server.openai.responses_socket import MAX_NAMED_LANES, MAX_UNANSWERED
from kancha.testing import Call, Cut, Fail, Hang, Say

EVENT = TypeAdapter(ResponsesServerEvent)
ENDS = ("response.completed", "response.incomplete", "response.failed", "error")


async def read(connection, until=ENDS):
    """The SDK does not validate what comes over a socket, so that is done here."""
    events = []
    async with asyncio.timeout(30):
        while not (events and events[-1].type in until):
            events.append(EVENT.validate_json(await connection.recv_bytes()))
    return events


async def turn(connection, **body):
    await connection.send({"type": "response.create", "model": "default", **body})
    return (await read(connection))[-1]


def said(model):
    return [message["content"] for message in model.requests[-1]["messages"]]


def address(server, path="/v1/responses"):
    return server.url.replace("http", "ws") + path


async def test_the_events_are_those_of_http_and_stored_turns_chain_across_both(sdk, model):
    model.add("One two.", "One two.", "Three.")
    over_http = [event async for event in await sdk.responses.create(model="default", input="A", stream=True)]
    async with sdk.responses.connect() as connection:
        await connection.response.create(model="default", input="B", previous_response_id=over_http[-1].response.id)
        events = await read(connection)
        assert [(e.type, e.sequence_number) for e in events] == [(e.type, e.sequence_number) for e in over_http]
        stored = await sdk.responses.retrieve(events[-1].response.id)
        assert stored.output == events[-1].response.output
        await turn(connection, input="C", previous_response_id=stored.id, store=False)
    assert said(model) == ["A", "One two.", "B", "One two.", "C"]


async def test_a_connection_remembers_what_is_not_stored(sdk, model, monkeypatch):
    model.add("One.", Fail(429, retry_after=7), "Two.", "Fork.", "Long.")
    async with sdk.responses.connect() as connection, sdk.responses.connect() as other:
        warm = (await turn(connection, input="A", generate=False, store=False)).response
        assert (warm.status, warm.output, model.requests) == ("completed", [], [])
        first = (await turn(connection, input="B", previous_response_id=warm.id, store=False)).response
        after = {"input": "C", "previous_response_id": first.id, "store": False}
        limited = await turn(connection, **after)
        assert (limited.status, limited.error.headers) == (429, {"retry-after": "7"})
        assert (await turn(other, **after)).error.code == "previous_response_not_found"
        assert (await turn(connection, **after | {"store": True})).error.param == "store"
        assert (await turn(connection, **after, stream_id="fork")).stream_id == "fork"
        second = (await turn(connection, **after)).response
        assert (said(model), second.previous_response_id) == (["A", "B", "One.", "C"], first.id)
        with pytest.raises(openai.NotFoundError):
            await sdk.responses.retrieve(second.id)

        monkeypatch.setattr(recall, "MAX_BYTES", 5000)
        long = (await turn(connection, input="x" * 5000, store=False)).response
        for forgotten in (first, long):
            gone = await turn(connection, **after | {"previous_response_id": forgotten.id})
            assert gone.error.code == "previous_response_not_found"


async def test_lanes_run_side_by_side_each_in_order_and_closing_stops_them(server, model):
    model.add(Hang("Let me"), "First.", "Third.")
    async with server.sdk.responses.connect() as connection:
        await connection.response.create(model="default", input="Think.", stream_id="slow")
        stuck = (await read(connection, ["response.created"]))[0].response
        for name in ("default", "nobody", "default"):
            await connection.response.create(model=name, input="Quick.", stream_id="quick")
        ends = [(await read(connection))[-1] for _ in range(3)]
        assert [(end.stream_id, end.type) for end in ends] == [("quick", ENDS[at]) for at in (0, 3, 0)]
        for _ in range(MAX_UNANSWERED):
            await connection.response.create(model="default", input="Never.", stream_id="slow")
        assert (await read(connection))[-1].status == 429
    assert await asyncio.to_thread(model.hung_up.wait, 10)
    assert (await server.get(f"/runs/{stuck.id}"))["status"] == "cancelled"


async def test_errors_leave_the_connection_usable(sdk, model):
    create = {"type": "response.create", "model": "default", "input": "Hi", "generate": False, "store": False}
    wrong = [
        ("{", 400, "invalid_json"),
        ("[]", 400, "invalid_type"),
        ("[" * 70 + "]" * 70, 400, "invalid_json"),
        ({"type": "content_part_buffer.create"}, 400, "unsupported_event"),
        (create | {"stream_id": "a b"}, 400, "invalid_stream_id"),
        (create | {"background": True}, 400, "unsupported_parameter"),
        (create | {"temprature": 1}, 400, "unknown_parameter"),
        (create | {"model": "nobody"}, 404, "model_not_found"),
    ]
    model.add(Cut("Half"), "Fine.")
    async with sdk.responses.connect() as connection:
        for event, status, code in wrong:
            await connection.send_raw(event if isinstance(event, str) else json.dumps(event))
            [error] = await read(connection)
            assert (error.status, error.error.code) == (status, code)
        await connection.response.steer(input="No, wait.", previous_response_id="resp_1")
        [refusal] = await read(connection, ["response.steer.failed"])
        assert (refusal.error.code, refusal.steer.input) == ("steering_not_supported", "No, wait.")
        ends = [await turn(connection, **create, stream_id=f"s{n}") for n in range(MAX_NAMED_LANES + 1)]
        assert (ends[-2].type, ends[-1].error.code) == ("response.completed", "websocket_stream_limit_reached")
        assert (await turn(connection, input="Hi")).type == "response.failed"
        assert (await turn(connection, input="Hi")).response.output_text == "Fine."


async def test_the_edge_guards_a_socket_as_it_does_a_request(server):
    host, port = server.url.removeprefix("http://").split(":")
    for url, options, status in [
        (address(server), {"origin": "http://localhost:1"}, 403),
        (f"ws://other.test:{port}/v1/responses", {"host": host, "port": int(port), "proxy": None}, 403),
        (address(server, "/v1/projects/default/other/responses"), {}, 404),
    ]:
        with pytest.raises(InvalidStatus) as caught:
            await connect(url, **options)
        assert caught.value.response.status_code == status
        assert json.loads(caught.value.response.body)["error"]["message"]
    async with connect(address(server, "/v1/projects/default/demo/responses"), origin=server.url) as socket:
        await socket.send(b'{"type": "response.create", "model": "plain", "generate": false}')
        assert json.loads(await socket.recv())["type"] == "response.created"

        async def overfill():
            await socket.send("x" * (MAX_JSON_BYTES + 1))
            async for _ in socket:
                pass

        with pytest.raises(ConnectionClosed):
            await overfill()


async def test_a_client_that_does_not_read_holds_its_responses_back(server, model):
    create = {"type": "response.create", "model": "default", "generate": False, "instructions": "x" * 2**20}
    async with connect(address(server), max_size=None, max_queue=1) as socket:
        for _ in range(20):
            await socket.send(json.dumps(create))
        await asyncio.sleep(0.5)
        assert len((await server.get("/runs"))["data"]) < 20
        kinds = [json.loads(await socket.recv())["type"] for _ in range(60)]
    assert kinds.count("response.completed") == 20


@pytest.mark.parametrize("store", [True, False])
async def test_the_agents_sdk_runs_its_tools_over_a_socket(server, model, store):
    @agents.function_tool
    def weather(city: str) -> str:
        return f"Fog in {city}."

    model.add(Call("weather", {"city": "Lima"}), Say("It is foggy.", expect="Fog in Lima."))
    provider = agents.OpenAIProvider(openai_client=server.sdk, use_responses_websocket=True)
    agent = agents.Agent("guide", model="default", tools=[weather], model_settings=agents.ModelSettings(store=store))
    config = agents.RunConfig(model_provider=provider, tracing_disabled=True)
    try:
        result = await agents.Runner.run(agent, "Weather?", run_config=config, auto_previous_response_id=True)
    finally:
        await provider.aclose()
    assert (result.final_output, said(model)[0]) == ("It is foggy.", "Weather?")
