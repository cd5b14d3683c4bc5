import json

import openai
import pytest

from kancha import Project
from kancha.core.model import Text
from kancha.server.openai import chat_format
from kancha.testing import Call, Cut, Say, ScriptedModel, Think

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


@pytest.mark.parametrize("stream", [False, True])
async def test_an_agent_gives_logprobs_and_its_reasoning_makes_the_round_trip(sdk, model, stream):
    model.add([Think("Look it up."), Call("weather")], "Very cold.")
    request = {"model": "plain", "tools": [WEATHER], "extra_body": {"min_p": 0.1}}
    message = (await complete(sdk, stream, messages=LEAVE, **request)).choices[0].message
    result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "cold"}
    answer = await complete(sdk, stream, messages=[*LEAVE, message, result], logprobs=True, top_logprobs=2, **request)
    tokens = answer.choices[0].logprobs.content
    assert [(token.token, len(token.top_logprobs)) for token in tokens] == [("Very", 2), (" cold.", 2)]
    assert message.reasoning_content == model.requests[1]["messages"][-2]["reasoning_content"] == "Look it up."
    assert model.requests[1]["min_p"] == 0.1


async def test_no_part_of_an_earlier_message_is_lost(sdk, model):
    model.add("Fine.")
    await sdk.chat.completions.create(model="plain", messages=[{"role": "assistant", "refusal": "No."}])
    assert model.requests[0]["messages"][-1]["content"] == "No."
    with pytest.raises(openai.BadRequestError, match="a message's 'audio'"):
        await sdk.chat.completions.create(model="plain", messages=[{"role": "assistant", "audio": {"id": "a"}}])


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


class Talkative(ScriptedModel):
    """Says something before its first call."""

    async def stream(self, request):
        if not self.requests:
            yield [Text("Let me look.")]
        async for deltas in super().stream(request):
            yield deltas


async def test_text_before_and_after_a_servers_call_is_kept_apart(write_project):
    async with Project.open(write_project(), models={"default": Talkative(Call("look"), ANSWER)}) as project:
        events = [event async for event in project.agent("helper").stream(LEAVE)]
    response, text = events[-1].response, f"Let me look.\n\n{ANSWER}"
    [citation] = response.citations
    assert text[citation["start_index"] : citation["index"]] == ANSWER[:43]
    assert chat_format.completion(response, "")["choices"][0]["message"]["content"] == response.text == text
    chunks = chat_format.ChunkWriter("", include_usage=False).encode(events).split(b"data: ")[1:-1]
    assert "".join(json.loads(chunk)["choices"][0]["delta"].get("content", "") for chunk in chunks) == text


@pytest.mark.parametrize("fields", [{"seed": 2**63}, {"seed": "9" * 30}, {"logit_bias": {"1": "9" * 30}}])
async def test_a_number_that_no_provider_takes_is_the_callers_error(sdk, fields):
    with pytest.raises(openai.BadRequestError, match=next(iter(fields))):
        await sdk.chat.completions.create(model="plain", messages=LEAVE, **fields)
