"""The tools that the server runs, and approvals."""

import asyncio
import json
import re
import sys

import openai
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from kancha.testing import Call, Fail, Hang, Say, Think
from tests.server.streams import WEATHER, ask, heard, kinds, offered, result_of
from tests.server.test_responses_background import is_text, up_to

PAGES = {
    "https://peru.example/cusco": "Cusco stands 3,399 metres above the sea.",
    "https://other.example/lima": "Lima lies on the coast.",
}
ADD = Call("add", {"a": 1, "b": 2})


def answer(request, approve=True, **more):
    return {"type": "mcp_approval_response", "approval_request_id": request.id, "approve": approve, **more}


async def test_file_search_is_filtered_and_cited(sdk, model):
    store = await sdk.vector_stores.create()
    for year, days in (2024, 20), (2025, 25):
        file = await sdk.files.create(
            file=(f"{year}.txt", f"Staff get {days} days of leave.".encode()), purpose="assistants"
        )
        await sdk.vector_stores.files.create_and_poll(file.id, vector_store_id=store.id, attributes={"year": year})
    search = {
        "type": "file_search",
        "vector_store_ids": [store.id],
        "filters": {"type": "gt", "key": "year", "value": 2024},
    }
    model.add("Staff get 25 days of leave.", "Hello.", "Hello.")
    question = "How many days of leave do staff get?"
    response = await ask(sdk, question, tools=[search], include=["file_search_call.results"])
    [found], [cited] = response.output[0].results, response.output[1].content[0].annotations
    assert (found.attributes, cited.file_id, "20 days" in str(heard(model))) == ({"year": 2025}, file.id, False)
    await ask(sdk, [*response.output, {"role": "user", "content": "Hi"}])
    assert kinds(await ask(sdk, question, tools=[search], tool_choice="none")) == ["message"]
    with pytest.raises(openai.NotFoundError):
        await ask(sdk, question, tools=[{**search, "vector_store_ids": ["vs_0"]}])
    with pytest.raises(openai.BadRequestError, match="has no web search"):
        await ask(sdk, tools=[{"type": "web_search"}])


async def test_web_search_has_results_sources_and_citations(stack, start_server, model):
    async def vendor(request):
        results = [{"title": "Peru", "url": url, "content": text} for url, text in PAGES.items()]
        return web.json_response({"results": results}, status=500 if "broken" in request.query["q"] else 200)

    port = (await stack.enter_async_context(RawTestServer(vendor, host="127.0.0.1"))).port
    sdk = (await start_server(web_search={"type": "searxng", "base_url": f"http://127.0.0.1:{port}"})).sdk
    (url, fact), _ = PAGES.items()
    tools = [{"type": "web_search", "filters": {"allowed_domains": ["peru.example"]}}]
    for background in (False, True):
        model.add(Call("web_search", {"query": "Cusco"}), Say(f"Well. {fact}", expect=fact))
        include = ["web_search_call.results", "web_search_call.action.sources"]
        first = await ask(sdk, tools=tools, include=include, tool_choice={"type": "web_search"}, background=background)
        search, [cited] = first.output[0], first.output[1].content[0].annotations
        assert (search.action.query, [s.url for s in search.action.sources], len(search.results)) == ("Cusco", [url], 1)
        assert (cited.url, first.output_text[cited.start_index : cited.end_index]) == (url, fact)
    assert [request.get("tool_choice") for request in model.requests[:2]] == [
        {"type": "function", "function": {"name": "web_search"}},
        None,
    ]
    model.add(Say("Yes.", expect=url), Say("Yes.", expect=url))
    await ask(sdk, previous_response_id=first.id)
    await ask(sdk, first.output)
    model.add([Call("web_search", {"query": q}) for q in ("Lima", "broken", "")], "Sorry.")
    found, broken, empty, _ = (await ask(sdk, tools=[{"type": "web_search_preview"}])).output
    assert (found.results, found.action.sources, broken.status, empty.status) == (None, None, "failed", "failed")


async def test_a_requests_mcp_server_is_listed_once_and_its_keys_are_not_kept(shop, model):
    sdk, tools = shop.sdk, [{**shop.mcp, "require_approval": "never", "allowed_tools": ["add"]}]
    model.add([Think("Add."), ADD], Call("add", {"a": "x"}), Say("Three.", expect="valid integer"), ADD, "Three.")
    first = await ask(sdk, tools=tools, tool_choice={"type": "mcp", "server_label": "lab", "name": "add"})
    listing, _, good, bad, _ = first.output
    assert ([tool.name for tool in listing.tools], offered(model)) == (["add"], ["add"])
    assert (good.server_label, good.output, good.error, bad.status) == ("lab", "3", None, "failed")
    assert model.requests[1]["messages"][1]["reasoning_content"] == "Add."
    assert kinds(await ask(sdk, first.output, tools=tools)) == ["mcp_call", "message"]
    assert [headers.get("mcp-method") for _, headers in shop.lab.requests].count("tools/list") == 1
    assert {(h["authorization"], h["x-key"]) for _, h in shop.lab.requests} == {("Bearer hunter1", "hunter2")}
    assert "hunter" not in first.to_json()
    assert not [path for path in shop.folder.glob(".kancha/kancha.db*") if b"hunter" in path.read_bytes()]


async def test_a_server_is_listed_again_for_a_tool_that_its_earlier_list_left_out(shop, model):
    model.add("One.", "Two.")
    first = await ask(shop.sdk, tools=[{**shop.mcp, "allowed_tools": ["add"]}])
    await ask(shop.sdk, tools=[{**shop.mcp, "allowed_tools": ["add", "show"]}], previous_response_id=first.id)
    assert sorted(offered(model)) == ["add", "show"]


async def test_a_failed_listing_is_a_424_or_a_failed_item(shop, model):
    shop.lab.before = lambda _: shop.refusal
    with pytest.raises(openai.APIStatusError) as raised:
        await shop.sdk.responses.create(model="default", input="Go", tools=[shop.mcp])
    assert (raised.value.status_code, "hunter" in raised.value.message) == (424, False)
    failed = await ask(shop.sdk, tools=[shop.mcp])
    assert (failed.status, "401" in failed.output[0].error, "hunter" in failed.to_json()) == ("failed", True, False)
    shop.lab.before = None
    model.add("Fine.", Fail(429, retry_after=3))
    assert kinds(await ask(shop.sdk, tools=[shop.mcp], previous_response_id=failed.id))[0] == "mcp_list_tools"
    with pytest.raises(openai.RateLimitError) as raised:
        await ask(shop.sdk, tools=[shop.mcp])
    assert raised.value.response.headers["retry-after"] == "3"


async def test_the_real_time_server_as_an_agents_tool_and_as_a_connector(start_server, model):
    clock = {"mcp": {"command": [sys.executable, "-m", "mcp_server_time"]}}
    sdk = (await start_server(tools={"clock": clock}, agents={"timer": {"model": "default", "tools": ["clock"]}})).sdk
    script = (Call("get_current_time", {"timezone": "America/Lima"}), Say("Late.", expect="-05:00"))
    model.add(*script * 3)
    assert kinds(await ask(sdk, model="timer")) == ["mcp_call", "message"]
    for naming in ({"server_label": "clock"}, {"server_label": "time", "connector_id": "clock"}):
        tool = {"type": "mcp", "require_approval": {"never": {"read_only": True}}, **naming}
        _, call, _ = (await ask(sdk, tools=[tool])).output
        assert (call.server_label, json.loads(call.output)["timezone"]) == (naming["server_label"], "America/Lima")
    with pytest.raises(openai.BadRequestError, match="Did you mean 'clock'"):
        await ask(sdk, tools=[{"type": "mcp", "server_label": "clok"}])


async def test_an_mcp_call_waits_for_approval_and_runs_once(shop, model):
    sdk, tools = shop.sdk, [shop.mcp]
    model.add([ADD, Call("add", {"a": 5, "b": 5}), Call("add", {"a": 7, "b": 7})])
    first = await ask(sdk, tools=tools, tool_choice="required")
    _, yes, no, _ = first.output
    assert (kinds(first)[1:], first.status, shop.lab.runs) == (["mcp_approval_request"] * 3, "completed", [])

    answers = [answer(yes), answer(no, False, reason="Too much.")]
    model.add("Three.", "Yes.", "Yes.", "Yes.")
    second = await ask(sdk, answers, tools=tools, tool_choice="required", previous_response_id=first.id)
    assert (kinds(second), second.output[0].approval_request_id) == (["mcp_call", "message"], yes.id)
    assert [text for role, text in heard(model) if role == "tool"] == [
        "The user declined this call, so it was not made. Too much.",
        "The user did not approve this call, so it was not made.",
        "3",
    ]
    assert "tool_choice" not in model.requests[-1]
    await ask(sdk, "Sure?", tools=tools, previous_response_id=second.id)
    await ask(sdk, [answer(yes)], tools=tools, previous_response_id=second.id)
    await ask(sdk, [*first.output, *answers, *second.output, {"role": "user", "content": "Sure?"}], tools=tools)
    assert shop.lab.runs == [(1, 2)]
    for request, cause in ({}, "No request for approval"), ({"previous_response_id": first.id}, "same tools"):
        with pytest.raises(openai.BadRequestError, match=cause):
            await ask(sdk, answers, **request)


async def test_a_request_may_raise_the_configs_demand_for_approval_but_not_lower_it(shop, model):
    for label, rule, waits in [
        ("guarded", "never", True),
        ("open", "never", False),
        ("open", None, True),
        ("open", {"never": {"tool_names": ["add"]}}, False),
        ("open", {"never": {"tool_names": ["show"]}}, True),
        ("open", {"never": {"tool_names": ["add"]}, "always": {"tool_names": ["add"]}}, True),
    ]:
        model.add(ADD, *([] if waits else ["Three."]))
        response = await ask(shop.sdk, tools=[{"type": "mcp", "server_label": label, "require_approval": rule}])
        assert kinds(response)[1] == ("mcp_approval_request" if waits else "mcp_call")
    assert len(shop.lab.runs) == 2


async def test_a_python_tool_waits_for_approval_beside_other_calls(shop, model):
    conversation = (await shop.sdk.conversations.create()).id
    request = {"model": "cashier", "conversation": conversation, "tools": [WEATHER]}
    model.add([Call("pay", {"amount": 5}), Call("note"), Call("weather")], Say("Paid.", expect="paid 5"))
    first = await ask(shop.sdk, **request)
    call, _, approval = first.output
    assert shop.trace() == ["note"]
    await ask(shop.sdk, [answer(approval), result_of(call)], **request)
    assert shop.trace() == ["note", "pay"]
    assert len((await shop.sdk.conversations.items.list(conversation)).data) == 8


@pytest.mark.parametrize("link", ["conversation", "session_id", "previous_response_id"])
async def test_an_approved_call_is_not_repeated_when_the_model_then_fails(shop, model, link):
    sdk = shop.sdk.with_options(max_retries=2)
    place = {link: {"conversation": (await sdk.conversations.create()).id, "session_id": "s"}.get(link)}
    model.add(Call("pay", {"amount": 5}), Fail(429, retry_after=1), Say("Paid.", expect="paid 5"))
    first = await ask(sdk, model="cashier", extra_body=place)
    place[link] = place[link] or first.id
    request = {"model": "cashier", "input": [answer(first.output[0])], "extra_body": place}
    with pytest.raises(openai.RateLimitError, match="approved call had been made") as raised:
        await sdk.responses.create(**request)
    assert raised.value.response.headers["retry-after"] == "1"
    if link == "previous_response_id":
        place[link] = re.search(r"resp_\w+", raised.value.message)[0]
    assert ((await sdk.responses.create(**request)).output_text, shop.trace()) == ("Paid.", ["pay"])


async def test_an_approved_call_is_remembered_when_its_client_leaves_or_its_run_is_retried(shop, model):
    async def approving():
        request = {"model": "cashier", "conversation": (await shop.sdk.conversations.create()).id}
        return {**request, "input": [answer((await ask(shop.sdk, **request)).output[0])]}

    async def calls_in(request):
        items = await shop.sdk.conversations.items.list(request["conversation"], order="asc")
        return [item.type for item in items.data][2:]

    model.add(Call("pay", {"amount": 5}), Hang("One"), Call("pay", {"amount": 6}), Hang("One"), "Paid.")
    async with await shop.sdk.responses.create(**(request := await approving()), stream=True) as stream:
        await up_to(stream, is_text)
    async with asyncio.timeout(10):
        while await calls_in(request) != ["mcp_approval_response", "mcp_call"]:
            await asyncio.sleep(0.01)

    async with await shop.sdk.responses.create(
        **(request := await approving()), stream=True, background=True
    ) as stream:
        stopped = await shop.sdk.responses.cancel((await up_to(stream, is_text))[0].response.id)
    assert await calls_in(request) == ["mcp_approval_response", "mcp_call"]
    await shop.sdk.post(f"/runs/{stopped.id}/retry", cast_to=object)
    async with asyncio.timeout(10):
        while (await shop.sdk.responses.retrieve(stopped.id)).status != "completed":
            await asyncio.sleep(0.01)
    assert (await calls_in(request), shop.trace()) == (["mcp_approval_response", "mcp_call", "message"], ["pay"] * 2)


async def test_those_who_cannot_approve_never_run_the_tool(shop, model):
    refused = (Call("pay", {"amount": 5}), Say("I may not.", expect="needs a person's approval"))
    model.add(*refused, Call("cashier", {"input": "Pay."}), *refused, "It may not.")
    await shop.sdk.chat.completions.create(model="cashier", messages=[{"role": "user", "content": "Pay."}])
    assert (await ask(shop.sdk, model="boss")).output[0].output == "I may not."
    assert shop.trace() == []


async def test_max_tool_calls_covers_the_servers_calls_and_not_the_clients(shop, model):
    model.add([Call("note")] * 3, Say("Two.", expect="limit on tool calls"), Call("note"), Call("weather"))
    assert kinds(await ask(shop.sdk, model="cashier", max_tool_calls=2)) == ["mcp_call", "mcp_call", "message"]
    assert model.requests[-1]["tool_choice"] == "none"
    assert kinds(await ask(shop.sdk, model="cashier", max_tool_calls=1, tools=[WEATHER]))[1] == "function_call"
    assert (offered(model), shop.trace()) == (["weather"], ["note"] * 3)


async def test_a_tool_has_limits_and_a_blocking_one_stalls_nothing(shop, model):
    model.add([Call("stall"), Call("ramble"), Call("nothing"), Call("note", "[1]")], "Oh.")
    *calls, _ = (await ask(shop.sdk, model="cashier")).output
    assert [call.status for call in calls] == ["failed", "completed", "failed", "failed"]
    for call, told in zip(calls, ["after 0.05 s", "had 500 characters", "no tool named", "JSON object"], strict=True):
        assert told in call.output
