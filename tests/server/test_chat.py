import openai
import pytest

from kancha.testing import Call, Cut, Say

ANSWER = "Employees get 27 days of paid annual leave. Enjoy Peru."
LEAVE = [{"role": "user", "content": "How many days of annual leave do I get?"}]
WEATHER = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}, "strict": True}}


async def complete(sdk, stream, **request):
    if not stream:
        return await sdk.chat.completions.create(**request)
    async with sdk.chat.completions.stream(**request, stream_options={"include_usage": True}) as chunks:
        return await chunks.get_final_completion()


@pytest.mark.parametrize("stream", [False, True])
async def test_an_agents_answer_links_to_the_page_that_supports_it(sdk, server, model, stream):
    model.add(ANSWER)
    completion = await complete(sdk, stream, model="helper", messages=LEAVE, seed=3, max_completion_tokens=50)
    message = completion.choices[0].message
    [link] = [annotation.url_citation for annotation in message.annotations]
    assert (message.content, completion.model, completion.usage.completion_tokens) == (ANSWER, "lab/scripted", 10)
    assert (link.title, ANSWER[link.start_index : link.end_index]) == ("leave.pdf, page 1", ANSWER[:43])
    assert (model.requests[0]["seed"], model.requests[0]["max_tokens"]) == (3, 50)
    async with server.http.get(link.url.removeprefix(server.url)) as reply:
        assert (await reply.read()).startswith(b"%PDF")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", ["plain", "default"])
async def test_client_tools_make_the_round_trip(sdk, model, name, stream):
    model.add([Call("weather", {"city": "Lima"}), Call("weather", {"city": "Puno"})], Say("Mixed.", expect="cold"))
    choice = (await complete(sdk, stream, model=name, messages=LEAVE, tools=[WEATHER])).choices[0]
    calls = choice.message.tool_calls
    assert choice.finish_reason == "tool_calls"
    assert [call.function.arguments for call in calls] == ['{"city": "Lima"}', '{"city": "Puno"}']
    results = [{"role": "tool", "tool_call_id": call.id, "content": "cold"} for call in calls]
    await complete(sdk, stream, model=name, messages=[*LEAVE, choice.message, *results])
    assert [entry["role"] for entry in model.requests[1]["messages"]][-3:] == ["assistant", "tool", "tool"]


async def test_a_bare_model_is_relayed_with_the_fields_that_we_do_not_know(sdk, model):
    model.add("Fine.")
    completion = await sdk.chat.completions.create(model="default", messages=LEAVE, extra_body={"top_k": 3})
    assert model.requests == [{"model": "scripted", "messages": LEAVE, "top_k": 3}]
    assert (completion.model, completion.choices[0].message.content) == ("lab/scripted", "Fine.")


async def test_an_agent_refuses_what_it_cannot_honour(sdk):
    with pytest.raises(openai.BadRequestError) as raised:
        await sdk.chat.completions.create(model="plain", messages=LEAVE, n=2)
    assert raised.value.param == "n"


@pytest.mark.parametrize("name", ["plain", "default"])
async def test_a_cut_stream_ends_in_an_error_and_never_in_done(server, model, name):
    model.add(Cut("Half an"), Cut("Half an"))
    async with server.http.post(
        "/v1/chat/completions", json={"model": name, "messages": LEAVE, "stream": True}
    ) as reply:
        text = await reply.text()
    assert "Half" in text
    assert not any(sign in text for sign in ("[DONE]", '"stop"'))
    with pytest.raises(openai.APIError, match="stopped before its reply was complete"):
        await complete(server.sdk, True, model=name, messages=LEAVE)
