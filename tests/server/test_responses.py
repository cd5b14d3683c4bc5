import asyncio
from itertools import groupby

import openai
import pydantic
import pytest

from kancha.testing import Call, Cut, Fail, Hang, Say

LEAVE = "How many days of annual leave do I get?"
ANSWER = "Employees get 27 days of paid annual leave. Enjoy Peru."
WEATHER = {"type": "function", "name": "weather", "parameters": {"type": "object"}, "strict": False}


async def streamed(sdk, **request):
    return [event async for event in await sdk.responses.create(stream=True, **request)]


async def test_an_answer_comes_with_citations_and_can_be_retrieved_and_deleted(sdk, server, model):
    model.add(ANSWER)
    response = await sdk.responses.create(model="helper", input=LEAVE, metadata={"team": "hr"}, temperature=0.5)
    [citation] = response.output[1].content[0].annotations
    assert (response.output_text, response.model, response.metadata) == (ANSWER, "lab/scripted", {"team": "hr"})
    assert (citation.type, citation.filename, citation.page, citation.index) == ("file_citation", "leave.pdf", 1, 43)
    assert (await sdk.files.retrieve(citation.file_id)).filename == "leave.pdf"
    assert response.output[0].results is None

    assert (await sdk.responses.retrieve(response.id)).model_dump() == response.model_dump()
    again = await sdk.responses.retrieve(response.id, include=["file_search_call.results"])
    assert again.output[0].results[0].filename == "leave.pdf"

    await sdk.responses.delete(response.id)
    with pytest.raises(openai.NotFoundError):
        await sdk.responses.retrieve(response.id)
    assert "annual leave" not in str(await server.get(f"/runs/{response.id}"))


async def test_events_come_in_order_and_agree_with_the_stored_response(sdk, model):
    model.add(ANSWER)
    events = await streamed(sdk, model="helper", input=LEAVE)
    assert [kind for kind, _ in groupby(event.type.removeprefix("response.") for event in events)] == [
        *("created", "in_progress", "output_item.added"),
        *("file_search_call.in_progress", "file_search_call.searching", "file_search_call.completed"),
        *("output_item.done", "output_item.added", "content_part.added"),
        *("output_text.delta", "output_text.annotation.added", "output_text.delta"),
        *("output_text.done", "content_part.done", "output_item.done", "completed"),
    ]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    final = events[-1].response
    assert [event.item for event in events if event.type == "response.output_item.done"] == final.output
    assert (await sdk.responses.retrieve(events[0].response.id)).model_dump() == final.model_dump()


async def test_the_sdks_stream_helper_follows_server_and_client_calls(start_server, write_project, model):
    (write_project() / "tools.py").write_text("def clock(): return 'noon'")
    server = await start_server(
        tools={"clock": {"python": "tools.py:clock"}}, agents={"a": {"model": "default", "tools": ["clock"]}}
    )
    model.add(Call("clock"), Call("weather", {"city": "Lima"}), Say("Warm at noon.", expect="warm"))
    async with server.sdk.responses.stream(model="a", input="Weather now?", tools=[WEATHER]) as stream:
        first = await stream.get_final_response()
    assert [(item.type, item.arguments) for item in first.output] == [
        ("mcp_call", "{}"),
        ("function_call", '{"city": "Lima"}'),
    ]

    result = {"type": "function_call_output", "call_id": first.output[1].call_id, "output": "warm"}
    history = [{"role": "user", "content": "Weather now?"}, *first.output, result]
    assert (await server.sdk.responses.create(model="a", input=history, store=False)).output_text == "Warm at noon."


async def test_previous_response_id_carries_the_conversation_but_not_its_instructions(sdk, model):
    model.add("Hello Ana.", "Ana.")
    first = await sdk.responses.create(model="lab/scripted", input="I am Ana.", instructions="Greet.")
    second = await sdk.responses.create(model="lab/scripted", input="Who am I?", previous_response_id=first.id)
    assert second.previous_response_id == first.id
    assert [entry["content"] for entry in model.requests[1]["messages"]] == ["I am Ana.", "Hello Ana.", "Who am I?"]


async def test_a_named_tool_is_forced_and_images_are_passed_on(sdk, model):
    model.add(Call("weather"))
    content = [
        {"type": "input_text", "text": "Here?"},
        {"type": "input_image", "image_url": "data:image/png;base64,AA=="},
    ]
    choice = {"type": "function", "name": "weather"}
    await sdk.responses.create(
        model="plain", input=[{"role": "user", "content": content}], tools=[WEATHER], tool_choice=choice
    )
    assert model.requests[0]["tool_choice"] == {"type": "function", "function": {"name": "weather"}}
    assert model.requests[0]["messages"][1]["content"][1]["image_url"]["url"] == "data:image/png;base64,AA=="


async def test_the_sdk_parses_structured_output(sdk, model):
    class Leave(pydantic.BaseModel):
        days: int

    model.add(Say('{"days": 27}', expect="27 days"))
    assert (await sdk.responses.parse(model="helper", input=LEAVE, text_format=Leave)).output_parsed == Leave(days=27)


async def test_a_bare_model_answers_from_the_stores_that_the_request_names(sdk, model):
    model.add(Say(ANSWER, expect="27 days"))
    search = {"type": "file_search", "vector_store_ids": ["handbook"], "max_num_results": 1}
    response = await sdk.responses.create(
        model="default", input=LEAVE, tools=[search], include=["file_search_call.results"]
    )
    assert len(response.output[0].results) == len(response.output[1].content[0].annotations) == 1


async def test_a_truncated_answer_is_incomplete(sdk, model):
    model.add(Say("One two", finish="length"))
    last = (await streamed(sdk, model="plain", input="Count", max_output_tokens=2))[-1]
    assert (last.type, last.response.incomplete_details.reason) == ("response.incomplete", "max_output_tokens")
    assert last.response.output[0].status == "incomplete"


async def test_a_cut_upstream_is_failed_in_the_stream_in_storage_and_in_the_run(sdk, server, model):
    model.add(Cut("Half an"), Cut("Half an"))
    last = (await streamed(sdk, model="plain", input="Go"))[-1]
    assert (last.type, last.response.output_text, last.response.output[0].status) == (
        "response.failed",
        "Half an",
        "incomplete",
    )
    assert "stopped before its reply was complete" in last.response.error.message
    assert (await sdk.responses.retrieve(last.response.id)).status == "failed"
    with pytest.raises(openai.InternalServerError, match="stopped before"):
        await sdk.responses.create(model="plain", input="Go")
    assert [run["status"] for run in (await server.get("/runs"))["data"]] == ["failed", "failed"]


@pytest.mark.parametrize("stream", [False, True])
async def test_an_upstream_refusal_keeps_its_status(sdk, model, stream):
    model.add(Fail(429, "Slow down.", retry_after=7))
    with pytest.raises(openai.RateLimitError, match=r"Provider 'lab'.*Slow down") as raised:
        await sdk.responses.create(model="plain", input="Go", stream=stream)
    assert raised.value.response.headers["retry-after"] == "7"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("path", "name"), [("responses", "plain"), ("chat/completions", "plain"), ("chat/completions", "default")]
)
async def test_a_client_that_leaves_stops_the_upstream_call(server, model, path, name, stream):
    model.add(Hang("One two"))
    body = {"input": "Go"} if path == "responses" else {"messages": [{"role": "user", "content": "Go"}]}

    async def call():
        async with server.http.post(f"/v1/{path}", json={"model": name, "stream": stream, **body}) as reply:
            await reply.read()

    calling = asyncio.create_task(call())
    while not model.requests:
        await asyncio.sleep(0.01)
    calling.cancel()
    assert await asyncio.to_thread(model.hung_up.wait, 10)
    assert [run["status"] for run in (await server.get("/runs"))["data"]] == ["cancelled"]


@pytest.mark.parametrize(
    ("fields", "status", "param"),
    [
        ({"model": "helpr"}, 404, "model"),
        ({"model": "nobody/x"}, 404, "model"),
        ({"model": None}, 400, "model"),
        ({"input": 7}, 400, "input"),
        ({"input": []}, 400, "input"),
        ({"input": [{"role": "boss", "content": "x"}]}, 400, "input[0].role"),
        ({"input": [{"role": "user", "content": [{"type": "input_text"}]}]}, 400, "input[0].content[0].text"),
        ({"input": [{"type": "computer_call"}]}, 400, "input[0]"),
        ({"temperature": 9}, 400, "temperature"),
        ({"temprature": 1}, 400, "temprature"),
        ({"moderation": {"model": "m"}}, 400, "moderation"),
        ({"tools": [{"type": "image_generation"}]}, 400, "tools[0]"),
        ({"tools": [{"type": "custom", "name": "a", "format": {"type": "grammar"}}]}, 400, "tools[0].format"),
        ({"input": [{"role": "assistant", "content": [{"type": "input_file", "file_data": "YQ=="}]}]}, 400, "input"),
        ({"tool_choice": "required"}, 400, "tool_choice"),
        ({"previous_response_id": "resp_0"}, 404, "previous_response_id"),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
async def test_a_bad_request_names_its_parameter(server, fields, status, param, stream):
    async with server.http.post(
        "/v1/responses", json={"model": "plain", "input": "Hi", "stream": stream, **fields}
    ) as reply:
        error = (await reply.json())["error"]
    assert (reply.status, error["param"], error["type"]) == (status, param, "invalid_request_error")


async def test_nulls_hints_and_defaults_are_accepted(sdk, model):
    model.add("Fine.")
    extras = {"background": False, "conversation": None, "truncation": "disabled", "user": "u", "tools": None}
    assert (await sdk.responses.create(model="plain", input="Hi", extra_body=extras)).output_text == "Fine."


async def test_the_settings_come_back_whole_and_well_typed(sdk, model):
    model.add("Fine.")
    failed = {"type": "mcp_call", "server_label": "a", "name": "b", "arguments": "{}", "error": {"why": "No."}}
    response = await sdk.responses.create(
        model="plain",
        input=[failed, {"role": "user", "content": "Hi"}],
        tools=[{"type": "function", "name": "clock"}, {"type": "local_shell"}],
        tool_choice={"type": "local_shell"},
        reasoning={"summary": "auto"},
        text={"verbosity": "low"},
        extra_body={"user": 5, "safety_identifier": "s", "conversation": ""},
    )
    shown = response.to_dict()
    assert [shown[name] for name in ("temperature", "top_p", "frequency_penalty", "presence_penalty")] == [1, 1, 0, 0]
    assert not model.requests[0].keys() & {"temperature", "top_p"}
    assert shown["tools"][0] == {
        "type": "function",
        "name": "clock",
        "description": None,
        "parameters": None,
        "strict": None,
    }
    assert (shown["reasoning"], shown["text"]["format"]) == ({"effort": None, "summary": None}, {"type": "text"})
    assert (response.tool_choice.tools, response.safety_identifier) == ([{"type": "local_shell"}], "s")
    assert (await sdk.responses.input_items.list(response.id)).data[-1].error.content == {"why": "No."}


OFF_TOPIC = "What is the capital of Mongolia?"
SEARCH = {"type": "file_search", "vector_store_ids": ["handbook"]}


@pytest.mark.parametrize(
    "fields",
    [
        {"model": "default", "tools": [SEARCH]},
        {"model": "default", "tools": [SEARCH], "tool_choice": "required"},
        {"model": "helper", "instructions": "Mongolia's capital is Ulaanbaatar."},
        {
            "model": "helper",
            "input": [{"role": "system", "content": "Know it all."}, {"role": "user", "content": OFF_TOPIC}],
        },
    ],
)
async def test_only_an_agent_that_has_only_documents_refuses(sdk, model, fields):
    model.add(Say("Ulaanbaatar.", expect="found nothing"))
    assert (await sdk.responses.create(**{"input": OFF_TOPIC, **fields})).output_text == "Ulaanbaatar."


async def test_choosing_file_search_means_only_the_documents(sdk, model):
    fields = {"model": "default", "tools": [SEARCH], "tool_choice": {"type": "file_search"}, "instructions": "Be kind."}
    refusal = await sdk.responses.create(input=OFF_TOPIC, **fields)
    assert (refusal.output_text[:15], refusal.tool_choice.type) == ("I found nothing", "file_search")
    model.add(Say(ANSWER, expect="27 days"), "Hello.")
    assert (await sdk.responses.create(input=LEAVE, **fields)).output_text == ANSWER
    assert (await sdk.responses.create(input="Hi", **fields)).output_text == "Hello."
    with pytest.raises(openai.BadRequestError, match="nothing to search"):
        await sdk.responses.create(input=LEAVE, **fields | {"tools": []})


async def test_a_required_tool_may_be_the_search(sdk, model):
    model.add("Hello.")
    response = await sdk.responses.create(model="default", input="Hi", tools=[SEARCH], tool_choice="required")
    assert [item.type for item in response.output] == ["file_search_call", "message"]


@pytest.mark.parametrize("question", [LEAVE, "Summarise this"])
async def test_max_num_results_covers_all_stores_together(sdk, model, question):
    file = await sdk.files.create(file=("more.txt", b"Interns get ten days of annual leave."), purpose="assistants")
    store = await sdk.vector_stores.create(file_ids=[file.id])
    search = {**SEARCH, "vector_store_ids": ["handbook", store.id], "max_num_results": 2}
    model.add("Fine.")
    response = await sdk.responses.create(
        model="default", input=question, tools=[search], include=["file_search_call.results"]
    )
    filenames = [result.filename for result in response.output[0].results]
    assert (len(filenames), "more.txt" in filenames) == (2, True)


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"$schema": []}, "not of type 'string'"),
        ({"$id": "http://[", "properties": {"a": {"$id": "b"}}}, "Invalid IPv6 URL"),
        ({"pattern": "a{99999999999999999999}"}, "too large"),
        ({"pattern": "(" * 5000}, "nested too deeply"),
        ({"pattern": r"\p{Nonsense}"}, "not a regular expression"),
        ({"type": "object", "$ref": "#/type"}, "leads nowhere"),
    ],
)
async def test_an_invalid_output_schema_is_a_400_that_names_the_cause(sdk, schema, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        await sdk.responses.create(
            model="plain", input="Hi", text={"format": {"type": "json_schema", "name": "x", "schema": schema}}
        )


@pytest.mark.parametrize("text", ["The cat sat on the mat. ", "Кошка сидела на ковре. ᚠᚢᚦᚨᚱᚲ "])
async def test_truncation_lets_a_long_conversation_go_on_with_a_local_model(start_server, text):
    sdk = (await start_server(providers={"local": {"type": "local", "context_tokens": 512}})).sdk
    turns = [{"role": role, "content": text * 2} for _ in range(30) for role in ("user", "assistant")]
    fields = {"model": "local/SmolLM2-135M-Instruct", "input": turns[:-1], "max_output_tokens": 4}
    with pytest.raises(openai.BadRequestError, match="reads at most 512"):
        await sdk.responses.create(**fields)
    response = await sdk.responses.create(**fields, truncation="auto")
    assert (response.truncation, 100 < response.usage.input_tokens < 512) == ("auto", True)
