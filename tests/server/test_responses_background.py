import asyncio
from contextlib import asynccontextmanager

import openai
import pytest

from kancha.testing import Call, Cut, Fail, Hang, Say, Think
from tests.cli.commands import serving
from tests.server.streams import ask, checked, heard, kinds

IN_BACKGROUND = {"model": "default", "input": "Go", "background": True}


async def until(check):
    async with asyncio.timeout(60):
        while not check():
            await asyncio.sleep(0.01)


async def ended(sdk, response):
    async with asyncio.timeout(60):
        while (response := await sdk.responses.retrieve(response.id)).status in ("queued", "in_progress"):
            await asyncio.sleep(0.01)
    return response


async def events_of(sdk, response_id, **query):
    return [event async for event in await sdk.responses.retrieve(response_id, stream=True, **query)]


async def up_to(stream, is_last):
    events = [await anext(stream)]
    while not is_last(events[-1]):
        events.append(await anext(stream))
    return events


def is_text(event):
    return event.type == "response.output_text.delta"


async def test_it_is_polled_and_streamed_from_any_point(shop, model):
    sdk, tools = shop.sdk, [{**shop.mcp, "require_approval": "never"}]
    model.add([Think("Hm."), Call("note"), Call("add", {"a": 1, "b": 2})], "One two three.")
    queued = await sdk.responses.create(**IN_BACKGROUND | {"model": "cashier"}, tools=tools)
    assert (queued.status, queued.background, queued.output) == ("queued", True, [])
    response = await ended(sdk, queued)
    assert (kinds(response), response.usage.output_tokens) == (
        ["mcp_list_tools", "reasoning", "mcp_call", "mcp_call", "message"],
        11,
    )
    events = await events_of(sdk, response.id)
    assert checked(events) == response
    for after in (0, 9, len(events) - 1):
        assert await events_of(sdk, response.id, starting_after=after) == events[after + 1 :]
    async with sdk.responses.stream(response_id=response.id, starting_after=9) as stream:
        assert (await stream.get_final_response()).output_text == "One two three."
    assert (await sdk.responses.cancel(response.id)).status == "completed"

    shown = [await shop.server.get(f"/runs/{response.id}{part}") for part in ("", "/events?stream=false", "/journal")]
    assert (shown[0]["kind"], shown[0]["output_tokens"]) == ("response", 11)
    assert "hunter" not in str([events, shown])


async def test_it_outlives_its_client_and_can_be_cancelled_and_deleted(server, sdk, model):
    model.add(Hang("Secret words"))
    async with await sdk.responses.create(**IN_BACKGROUND, stream=True) as stream:
        seen = await up_to(stream, lambda event: is_text(event) and "words" in event.delta)
    key = seen[0].response.id
    assert (await sdk.responses.retrieve(key)).status == "in_progress"
    with pytest.raises(openai.ConflictError, match="still being made"):
        await ask(sdk, previous_response_id=key)
    rest = await sdk.responses.retrieve(key, stream=True, starting_after=seen[-1].sequence_number)
    cancelled = await sdk.responses.cancel(key)
    assert (cancelled.status, cancelled.output_text, cancelled.output[0].status) == (
        "cancelled",
        "Secret words",
        "incomplete",
    )
    assert checked([*seen, *[event async for event in rest]]) == cancelled == await sdk.responses.cancel(key)
    assert await asyncio.to_thread(model.hung_up.wait, 10)

    model.hung_up.clear()
    model.add(Hang())
    running = await sdk.responses.create(**IN_BACKGROUND)
    await until(lambda: len(model.requests) == 2)
    for doomed in (key, running.id):
        await sdk.responses.delete(doomed)
        for path in (f"/v1/responses/{doomed}", f"/v1/runs/{doomed}/events"):
            async with server.http.get(path) as reply:
                assert reply.status == 404
    assert await asyncio.to_thread(model.hung_up.wait, 10)


async def test_a_failure_is_kept_and_a_bad_request_is_refused_at_once(server, sdk, model):
    model.add(Cut("Half an"), Fail(429), Say("One", finish="length"), "Fine.")
    cut, limited, short = [await ask(sdk, background=True) for _ in range(3)]
    assert (cut.status, cut.output_text, limited.error.code) == ("failed", "Half an", "rate_limit_exceeded")
    assert (short.status, (await server.get(f"/runs/{cut.id}"))["status"]) == ("incomplete", "failed")
    for fields in ({"model": "nobody"}, {"tool_choice": "required"}, {"conversation": "conv_0"}):
        with pytest.raises((openai.BadRequestError, openai.NotFoundError)):
            await sdk.responses.create(**IN_BACKGROUND | fields)
    plain = await ask(sdk)
    assert checked(await events_of(sdk, plain.id)) == plain
    with pytest.raises(openai.BadRequestError, match="Only a background"):
        await sdk.responses.cancel(plain.id)


async def test_it_takes_turns_in_a_conversation_with_approvals_documents_and_agents(shop, model):
    sdk, conversation = shop.sdk, (await shop.sdk.conversations.create()).id
    request = {"model": "cashier", "conversation": conversation, "background": True}
    model.add(Call("pay", {"amount": 5}), "Paid.")
    [asked] = (await ask(sdk, **request)).output
    await ask(sdk, [{"type": "mcp_approval_response", "approval_request_id": asked.id, "approve": True}], **request)
    assert (shop.trace(), len((await sdk.conversations.items.list(conversation)).data)) == (["pay"], 5)

    model.add("Unused days expire in March.", [Call("cashier", {"input": "Hi"})] * 2, "Hello.", "Hello.", "Both did.")
    grounded = await ask(sdk, "When do unused days expire?", "helper", background=True)
    assert grounded.output[1].content[0].annotations[0].filename == "leave.pdf"
    assert [item.output for item in (await ask(sdk, model="boss", background=True)).output[:2]] == ["Hello."] * 2


@asynccontextmanager
async def killed_afterwards(folder):
    with serving(folder) as (child, url):
        async with openai.AsyncOpenAI(base_url=url, api_key="none", _strict_response_validation=True) as sdk:
            yield sdk
            child.kill()


async def test_after_kill_9_it_carries_on_and_repeats_nothing_that_was_finished(stock, model):
    calls = [Call("note"), Call("stall_once"), Call("add", {"a": 1, "b": 2})]
    model.add(["First.", *calls], Hang("Half"), Call("add", {"a": 3, "b": 4}), "The whole answer.")
    tools = [{**stock.mcp, "require_approval": "never"}]

    async with killed_afterwards(stock.folder) as sdk:
        stream = await sdk.responses.create(**IN_BACKGROUND | {"model": "cashier"}, tools=tools, stream=True)
        seen = await up_to(stream, lambda event: getattr(getattr(event, "item", None), "name", "") == "stall_once")
        key = seen[0].response.id
        while "tool/0/2" not in (await sdk.get(f"/runs/{key}/journal?limit=100", cast_to=str)):
            await asyncio.sleep(0.01)
        await until(lambda: "stall" in stock.trace())
    async with killed_afterwards(stock.folder) as sdk:
        seen += await up_to(await sdk.responses.retrieve(key, stream=True, starting_after=len(seen) - 1), is_text)
    async with killed_afterwards(stock.folder) as sdk:
        seen += await events_of(sdk, key, starting_after=len(seen) - 1)
        final = checked(seen, remade=2)
        assert (await events_of(sdk, key))[3:] == seen[3:]
        assert await sdk.responses.retrieve(key) == final
        async with sdk.responses.stream(response_id=key) as stream:
            assert (await stream.get_final_response()).output_text == "First.The whole answer."

    closed = [event.item for event in seen if event.type == "response.output_item.done"]
    stalled, half = [item for item in closed if getattr(item, "status", "") == "incomplete"]
    assert (stalled.name, half.content[0].text) == ("stall_once", "Half")
    assert [item.output for item in final.output[2:-1]] == ["noted", "at last", "3", "7"]
    assert (sorted(stock.trace()), stock.lab.runs) == (["note", "stall", "stall"], [(1, 2), (3, 4)])
    assert heard(model, 1) == heard(model, 2)
    assert [headers.get("mcp-method") for _, headers in stock.lab.requests].count("tools/list") == 1
    assert {headers["x-key"] for _, headers in stock.lab.requests} == {"hunter2"}
