import asyncio
import json
from contextlib import aclosing

import pydantic
import pytest

from kancha import NotFoundError, Project, RequestError, UpstreamError
from kancha.testing import Call, Cut, Fail, Hang, Say, ScriptedModel

TOOLS = '''
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b
'''
WEATHER = {"type": "function", "name": "weather", "parameters": {"type": "object"}}


class City(pydantic.BaseModel):
    name: str
    height: int


@pytest.fixture
def open_clerk(open_project, write_project):
    async def open_clerk(**settings):
        (write_project() / "tools.py").write_text(TOOLS)
        clerk = {"model": "default", "instructions": "Count.", "tools": ["add"], **settings}
        return await open_project(tools={"add": {"python": "tools.py:add"}}, agents={"clerk": clerk})

    return open_clerk


@pytest.fixture
async def clerk(open_clerk):
    return (await open_clerk()).agent("clerk")


def roles(request):
    return [entry["role"] for entry in request["messages"]]


async def test_a_request_adds_to_the_agents_instructions_and_tools(open_clerk, model):
    clerk = (await open_clerk(temperature=0.3)).agent("clerk")
    model.add("Fine.", "Fine.")
    await clerk.run(
        [{"role": "developer", "content": "No jokes."}, {"role": "user", "content": "Hi"}],
        instructions="In French.",
        tools=[WEATHER],
    )
    await clerk.run("Hi", temperature=1)
    first, second = model.requests
    assert first["messages"] == [
        {"role": "system", "content": "Count.\n\nIn French.\n\nNo jokes."},
        {"role": "user", "content": "Hi"},
    ]
    assert [tool["function"]["name"] for tool in first["tools"]] == ["add", "weather"]
    assert (first["temperature"], second["temperature"]) == (0.3, 1)


async def test_python_tools_run_and_the_model_sees_their_results(clerk, model):
    model.add([Call("add", {"a": 2, "b": 3}), Call("add", {"a": 9})], "Five and ten.", "Yes.")
    reply = await clerk.run("Sums?")
    assert [(item["type"], item.get("output")) for item in reply.output] == [
        ("mcp_call", "5"),
        ("mcp_call", "10"),
        ("message", None),
    ]
    assert roles(model.requests[1]) == ["system", "user", "assistant", "tool", "tool"]
    assert reply.usage.output_tokens == 11

    await clerk.run("Sure?", previous_response_id=reply.id)
    assert [entry["content"] for entry in model.requests[2]["messages"] if entry["role"] == "tool"] == ["5", "10"]


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (Call("add", "{oops"), "not valid JSON"),
        (Call("add", {"a": "x"}), "a: Input should be"),
        (Call("addd"), "Did you mean 'add'"),
    ],
)
async def test_a_bad_call_becomes_a_result_that_the_model_sees(clerk, model, call, told):
    model.add(call, Say("Sorry.", expect=told))
    assert (await clerk.run("Sum?")).output[0]["status"] == "failed"


async def test_a_turn_may_mix_the_servers_calls_with_the_clients(clerk, model):
    model.add([Call("weather"), Call("add", {"a": 1})], Say("Sunny, and two.", expect="Sunny"))
    first = await clerk.run("Both?", tools=[WEATHER])
    result = {"type": "function_call_output", "call_id": first.output[0]["call_id"], "output": "Sunny"}
    with pytest.raises(RequestError, match="has no output"):
        await clerk.run("Never mind", previous_response_id=first.id)
    with pytest.raises(RequestError, match="No tool call awaits"):
        await clerk.run([result])
    await clerk.run([result], previous_response_id=first.id)
    assert roles(model.requests[1]) == ["system", "user", "assistant", "tool", "tool"]


async def test_a_tool_may_not_take_the_name_of_the_agents(clerk):
    with pytest.raises(RequestError, match="two tools named 'add'"):
        await clerk.run("Hi", tools=[{**WEATHER, "name": "add"}])


async def test_a_model_that_never_stops_calling_tools_is_stopped(open_clerk, model):
    model.add(Call("add", {"a": 1}), Call("add", {"a": 2}))
    with pytest.raises(UpstreamError, match="after 2 turns"):
        await (await open_clerk(max_turns=2)).agent("clerk").run("Go")
    assert [request.get("tool_choice") for request in model.requests] == [None, "none"]


async def test_a_token_limit_covers_all_turns(clerk, model):
    model.add(Call("add", {"a": 1}), Say("Tw", finish="length"))
    assert (await clerk.run("Go", max_output_tokens=5)).status == "incomplete"
    assert [request["max_tokens"] for request in model.requests] == [5, 2]


async def test_structured_output_is_asked_for_and_parsed(project, model):
    model.add('{"name": "Cusco", "height": 3399}')
    assert (await project.agent("helper").run("Name a city", output=City)).parsed == City(name="Cusco", height=3399)
    assert model.requests[0]["response_format"]["json_schema"]["schema"] == City.model_json_schema()


@pytest.mark.parametrize(
    ("text", "cause"), [("Cusco!", "is not JSON"), ('{"name": "Cusco", "height": "high"}', r"\$.height")]
)
async def test_an_answer_that_does_not_fit_the_agents_schema_is_an_error(open_clerk, model, text, cause):
    model.add(text)
    with pytest.raises(UpstreamError, match=cause):
        await (await open_clerk(output_schema=City.model_json_schema())).agent("clerk").run("Name a city")


async def test_a_bad_schema_is_the_callers_error_and_is_never_fetched(project, model, upstream):
    with pytest.raises(RequestError, match="has no type 'text'"):
        await project.agent("plain").run("Hi", output={"type": "text"})
    with pytest.raises(RequestError, match="leads nowhere"):
        await project.agent("plain").run("Hi", output={"$ref": f"{upstream}/models"})
    model.add("{}")
    with pytest.raises(RequestError, match="in a circle"):
        await project.agent("plain").run("Hi", output={"$ref": "#"})


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"pattern": r"^\p{L}+$"}, "Ñusta", "R2"),
        ({"pattern": r"^(?=.*\p{Lu})(?<name>[\p{L} -]+)$"}, "José-María", "josé"),
        ({"pattern": r"^[^\p{Script=Han}]\P{L}\u{1F600}$"}, "a1😀", "山1😀"),
        ({"patternProperties": {r"^\p{Ll}+$": {}}, "additionalProperties": False}, {"año": 1}, {"AÑO": 1}),
    ],
)
async def test_a_schemas_patterns_are_read_as_ecmascript_reads_them(open_clerk, model, schema, good, bad):
    project = await open_clerk(output_schema=schema)
    model.add(json.dumps(good), json.dumps(bad))
    assert (await project.agent("plain").run("Hi", output=schema)).parsed == good
    with pytest.raises(UpstreamError, match="does not fit"):
        await project.agent("clerk").run("Hi")


async def test_a_stream_tells_of_the_same_response_as_a_plain_run(project, model):
    model.add(*["Unused days expire in March. So use them."] * 2)
    plain = await project.agent("helper").run("When do unused days expire?")
    events = [event async for event in project.agent("helper").stream("When do unused days expire?")]
    streamed = events[-1].response
    assert (events[0].type, events[-1].type) == ("response.created", "response.completed")
    assert "".join(event.delta for event in events if event.type == "response.output_text.delta") == plain.text
    assert (streamed.text, streamed.citations, streamed.usage) == (plain.text, plain.citations, plain.usage)
    assert [request.get("stream") for request in model.requests] == [None, True]


async def test_leaving_a_stream_stops_the_model(project, model):
    model.add(Hang("One two"))
    async with aclosing(project.agent("plain").stream("Count")) as events:
        await anext(events)
    assert await asyncio.to_thread(model.hung_up.wait, 10)


async def test_an_alias_tries_its_models_in_order_but_never_after_output(open_project, model):
    project = await open_project(models={"smart": {"use": ["lab/first", "lab/second"]}, "gpt-*": "smart"})
    model.add(Fail(503), "Here.", Cut("Half"))
    assert (await project.agent("gpt-5").run("Hi")).model == "lab/second"
    with pytest.raises(UpstreamError, match="stopped before its reply was complete"):
        _ = [event async for event in project.agent("smart").stream("Hi")]
    assert [request["model"] for request in model.requests] == ["first", "second", "first"]


async def test_a_deleted_turn_leaves_the_conversation_around_it(project, model):
    model.add("1", "2", "3", "4")
    turns = [await project.agent("default").run(word, session_id="s") for word in ("one", "two", "three")]
    await project.delete_response(turns[1].id)
    await project.agent("default").run("four", session_id="s")
    assert [entry["content"] for entry in model.requests[3]["messages"]] == ["one", "1", "three", "3", "four"]
    assert (await project.get_response(turns[2].id)).text == "3"
    with pytest.raises(NotFoundError):
        await project.get_response(turns[1].id)


async def test_projects_that_share_a_folder_do_not_see_each_other(project, write_project, model):
    model.add("Secret.")
    reply = await project.agent("plain").run("Hi")
    async with Project.open(write_project(), overrides={"namespace": "other"}) as other:
        with pytest.raises(NotFoundError):
            await other.get_response(reply.id)


async def test_a_scripted_model_can_stand_in_for_an_alias_in_process(write_project):
    with ScriptedModel(Say("In process.", expect="Be brief.")) as stand_in:
        async with Project.open(write_project(), models={"default": stand_in}) as project:
            assert (await project.agent("plain").run("Hi")).text == "In process."
