"""Conversations, and what keeps a long one going: compaction, truncation and flat costs."""

import asyncio

import openai
import pytest
import sqlalchemy as sa

from kancha.agents.summaries import INTRODUCTION
from kancha.storage.schema import metadata
from kancha.testing import Call, Fail, Hang, Say, Think
from tests.server.streams import WEATHER, ask, heard, kinds, result_of

LONG = "The llama walked up the hill. " * 30
SUMMARY = [("user", f"{INTRODUCTION}\n\nThey talked of llamas."), ("assistant", "Understood.")]
COMPACTING = {"context_management": [{"type": "compaction", "compact_threshold": 300}]}


def said(*texts):
    return [{"role": "user", "content": text} for text in texts]


async def texts(sdk, conversation, **query):
    return [item.content[0].text async for item in sdk.conversations.items.list(conversation.id, **query)]


async def test_a_conversation_and_its_items(sdk):
    conversation = await sdk.conversations.create(items=said("a", "b"), metadata={"topic": "x"})
    key = {"conversation_id": conversation.id}
    assert await sdk.conversations.retrieve(conversation.id) == conversation
    assert (await sdk.conversations.update(conversation.id, metadata={"topic": "y"})).metadata == {"topic": "y"}
    c, d, _ = (await sdk.conversations.items.create(conversation.id, items=said("c", "d", "e"))).data
    assert await texts(sdk, conversation, limit=2) == list("edcba")
    assert await texts(sdk, conversation, limit=1, order="asc", after=c.id) == list("de")
    assert await sdk.conversations.items.retrieve(d.id, **key) == d
    with pytest.raises(openai.BadRequestError, match="already has"):
        await sdk.conversations.items.create(conversation.id, items=[d])
    await sdk.conversations.items.delete(d.id, **key)
    assert await texts(sdk, conversation, order="asc") == list("abce")
    with pytest.raises(openai.NotFoundError):
        await sdk.conversations.items.retrieve(d.id, **key)
    assert (await sdk.conversations.delete(conversation.id)).deleted
    for attempt in (texts(sdk, conversation), ask(sdk, conversation=conversation.id)):
        with pytest.raises(openai.NotFoundError):
            await attempt
    assert await texts(sdk, await sdk.conversations.create()) == []


async def test_turns_join_their_conversation_unless_they_fail(sdk, model):
    conversation = await sdk.conversations.create(items=said("Hi"))
    model.add([Think("Hm."), Call("weather")], Fail(500), "Warm.", "Branch.")
    first = await ask(sdk, "Weather?", conversation=conversation.id, tools=[WEATHER])
    with pytest.raises(openai.InternalServerError):
        await ask(sdk, [result_of(first.output[1])], conversation=conversation.id)
    second = await ask(sdk, [result_of(first.output[1])], conversation={"id": conversation.id})
    items = (await sdk.conversations.items.list(conversation.id, order="asc")).data
    assert [item.type for item in items] == [*["message"] * 2, *kinds(first), "function_call_output", "message"]
    assert (second.conversation.id, items[-1].id) == (conversation.id, second.output[0].id)
    assert [item.id for item in (await sdk.responses.input_items.list(first.id, order="asc")).data] == [
        item.id for item in items[:2]
    ]
    await ask(sdk, [result_of(first.output[1], "cold")], previous_response_id=first.id)
    assert [text for _, text in heard(model)] == ["Hi", "Weather?", None, "cold"]
    with pytest.raises(openai.BadRequestError, match="Leave one out"):
        await ask(sdk, conversation=conversation.id, previous_response_id=first.id)


async def test_items_sent_again_count_once_but_a_reused_id_loses_nothing(sdk, model):
    call = {"type": "function_call", "call_id": "c", "name": "weather", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "c", "output": "warm"}
    conversation = await sdk.conversations.create(items=[{"id": "m", **said("one")[0]}, call, output])
    known = (await sdk.conversations.items.list(conversation.id, order="asc")).data
    model.add("Fine.")
    await ask(sdk, [*known, {"id": "m", **said("two")[0]}], conversation=conversation.id)
    assert [text for _, text in heard(model)] == ["one", None, "warm", "two"]
    assert len({item.id for item in (await sdk.conversations.items.list(conversation.id)).data}) == 5


async def test_compact_gives_an_item_that_stands_for_the_conversation(sdk, model):
    model.add("Nice.", Say("They talked of llamas.", expect="Assistant: Nice."), "Llamas.")
    first = await ask(sdk, [{"role": "developer", "content": "Be brief."}, *said(LONG)])
    compacted = await sdk.responses.compact(model="default", previous_response_id=first.id)
    assert (kinds(compacted), compacted.usage.output_tokens) == (["compaction"], 4)
    await ask(sdk, [*compacted.output, *said("Of what?")])
    assert heard(model) == [("system", "Be brief."), *SUMMARY, ("user", "Of what?")]
    with pytest.raises(openai.BadRequestError, match="nothing to compact"):
        await sdk.responses.compact(model="default", instructions="Hm.")


async def test_compact_keeps_to_the_requests_instructions_and_settings(sdk, model):
    model.add(Say("Des lamas.", expect="System: Write French."))
    settings = {"reasoning": {"effort": "low"}, "max_output_tokens": 9}
    await sdk.responses.compact(model="default", input=LONG, instructions="Write French.", extra_body=settings)
    assert (model.requests[0]["reasoning_effort"], model.requests[0]["max_tokens"]) == ("low", 9)


async def test_a_long_conversation_is_compacted_once_and_keeps_its_items(sdk, model):
    conversation = await sdk.conversations.create(items=said(LONG, LONG))
    model.add(Say("They talked of llamas.", expect="hill"), "Llamas.", "Yes.")
    first = await ask(sdk, "Of what?", conversation=conversation.id, **COMPACTING)
    assert (kinds(first), first.usage.output_tokens) == (["compaction", "message"], 5)
    assert kinds(await ask(sdk, "Sure?", conversation=conversation.id, **COMPACTING)) == ["message"]
    assert heard(model) == [*SUMMARY, ("user", "Of what?"), ("assistant", "Llamas."), ("user", "Sure?")]
    assert len((await sdk.conversations.items.list(conversation.id)).data) == 7


@pytest.mark.parametrize("background", [False, True])
async def test_compaction_in_a_tool_loop_keeps_the_task_and_the_latest_result(
    start_server, write_project, model, background
):
    (write_project() / "tools.py").write_text(f"def read(page: int): return f'{{page}} {LONG}'")
    agents = {"reader": {"model": "default", "tools": ["read"]}}
    sdk = (await start_server(tools={"read": {"python": "tools.py:read"}}, agents=agents)).sdk
    model.add(Call("read", {"page": 1}), Call("read", {"page": 2}), "They talked of llamas.", "Done.", "Yes.")
    first = await ask(sdk, "Read it", "reader", background=background, **COMPACTING)
    assert kinds(first) == ["mcp_call", "mcp_call", "compaction", "message"]
    after = [*SUMMARY, ("user", "Read it"), ("assistant", None), ("tool", f"2 {LONG}")]
    assert heard(model) == after
    await ask(sdk, [*first.output[2:], *said("Sure?")], "reader")
    assert heard(model) == [*after, ("assistant", "Done."), ("user", "Sure?")]


async def test_truncation_drops_old_turns_when_a_provider_finds_them_too_long(sdk, model):
    too_long = Fail(400, "Too long.", code="context_length_exceeded")
    model.add(too_long, too_long, "Fine.")
    with pytest.raises(openai.BadRequestError, match="Too long") as raised:
        await ask(sdk, said(LONG, "Well?"))
    assert raised.value.code == "context_length_exceeded"
    await ask(sdk, said(LONG, "Well?"), truncation="auto")
    assert heard(model) == [("user", "Well?")]


async def test_a_conversation_that_is_deleted_during_a_background_turn_stays_deleted(sdk, model):
    conversation = await sdk.conversations.create()
    model.add(Hang("One"))
    response = await sdk.responses.create(model="default", input="Go", conversation=conversation.id, background=True)
    while not model.requests:
        await asyncio.sleep(0.01)
    await sdk.conversations.delete(conversation.id)
    assert (await sdk.responses.cancel(response.id)).status == "cancelled"


@pytest.mark.parametrize("link", ["conversation", "previous_response_id"])
async def test_a_late_turn_costs_no_more_queries_or_storage_than_an_early_one(project, model, link):
    services, statements, turns = project._services, [], 60
    place = {"conversation": (await services.conversations.create(services.operator, {}, [])).id}

    def count(_connection, _cursor, statement, *_):
        if "responses" in statement or "conversation" in statement:
            statements.append(statement)

    def size(connection):
        tables = [metadata.tables[name] for name in ("responses", "conversation_items", "runs")]
        return sum(len(str(row)) for table in tables for row in connection.execute(table.select()))

    model.add(*["The same answer."] * turns)
    costs, stored = [], 0
    sa.event.listen(sa.Engine, "before_cursor_execute", count)
    try:
        for _ in range(turns):
            statements.clear()
            reply = await project.agent("default").run("The same question.", **{link: place.get(link)})
            place["previous_response_id"], queries = reply.id, len(statements)
            before, stored = stored, await services.database.read(size)
            costs.append((queries, stored - before))
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", count)
    (early_queries, early_bytes), (late_queries, late_bytes) = costs[1], costs[-1]
    assert (len(heard(model)), 0 < late_queries <= early_queries) == (2 * turns - 1, True)
    assert late_bytes < early_bytes * 1.05
