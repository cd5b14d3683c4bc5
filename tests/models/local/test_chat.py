import asyncio
import json
from pathlib import Path

import pytest
import pytest_asyncio

from kancha.core.errors import RequestError
from kancha.core.items import message
from kancha.core.model import OutputFormat, Profile, ToolChoice
from kancha.core.tool import ToolSpec
from kancha.models.local.provider import LocalProvider
from kancha.models.provider import ProviderContext
from kancha.observability.activity import Activity
from tests.models.local.probes import ENDLESS, QUESTION, SMOL, ask, children, request

pytestmark = pytest.mark.asyncio(loop_scope="module")

PLACE = {
    "type": "object",
    "properties": {"city": {"$ref": "#/$defs/City"}},
    "required": ["city"],
    "$defs": {"City": {"enum": ["Paris", "Lima"]}},
}
WEATHER = ToolSpec("weather", "Get the weather in a city.", PLACE)
HOTELS = ToolSpec("hotels", "Find hotels in a city.", PLACE)
CLOCK = ToolSpec("clock", None, None)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def model(gguf):
    provider = LocalProvider(LocalProvider.Settings(), ProviderContext("local", Path(), Activity()))
    yield provider.chat(SMOL)
    await provider.close()


async def test_it_answers(model):
    text, [finish] = await ask(model)
    assert "Paris" in text
    assert (finish.reason, finish.usage.input_tokens, finish.usage.output_tokens) == ("length", 37, 8)
    assert await model.profile() == Profile(
        f"local/{SMOL}", passage_tokens=300, needs_opening=True, context_tokens=4096
    )
    assert not hasattr(model, "relay")


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("opening", ["According to the text,", "Its capital is "])
async def test_the_opening_begins_the_reply_once(model, opening, stream):
    text, _ = await ask(model, opening=opening, stream=stream)
    assert text.startswith(opening)
    assert text.count(opening.strip()) == 1
    assert " Paris" in text
    assert "  " not in text


async def test_a_conversation_may_end_with_the_assistant(model):
    text, _ = await ask(model, [message("user", QUESTION), message("assistant", "Hm."), message("assistant", "Well.")])
    assert text


async def test_json_fits_its_schema_even_with_an_opening(model):
    text, _ = await ask(model, output=OutputFormat(PLACE), opening="According to the text,", options={})
    assert json.loads(text) == {"city": "Paris"}


async def test_a_model_that_goes_round_in_circles_is_stopped(model):
    text, [finish] = await ask(model, "Repeat forever: " + "la di da " * 20, opening="la di da la di da", options={})
    assert finish.reason == "length"
    assert 200 <= len(text) < 300
    assert finish.usage.input_tokens > 60
    assert 40 < finish.usage.output_tokens < 100


async def test_tools_are_never_dropped_silently(model):
    with pytest.raises(RequestError, match=f"local/{SMOL} cannot choose") as caught:
        await ask(model, tools=[WEATHER])
    assert caught.value.param == "tools"
    assert "Paris" in (await ask(model, tools=[WEATHER], tool_choice=ToolChoice("none")))[0]


@pytest.mark.parametrize(
    ("tools", "name", "names", "keys"),
    [
        ([CLOCK, WEATHER], "weather", {"weather"}, ["city"]),
        ([CLOCK, WEATHER], "clock", {"clock"}, []),
        ([WEATHER, HOTELS], None, {"weather", "hotels"}, ["city"]),
    ],
)
async def test_a_call_can_be_forced(model, tools, name, names, keys):
    choice = ToolChoice("required", name)
    text, [call, finish] = await ask(model, "Weather in Paris?", tools=tools, tool_choice=choice, options={})
    assert (text, finish.reason) == ("", "stop")
    assert call.name in names
    assert list(json.loads(call.arguments)) == keys


async def test_half_a_forced_call_is_not_a_call(model):
    text, [finish] = await ask(model, tools=[WEATHER], tool_choice=ToolChoice("required"), options={"max_tokens": 2})
    assert (text, finish.reason) == ("", "length")


async def test_a_tools_result_reaches_the_model(model):
    turns = [
        message("user", "What is the password?"),
        {"type": "function_call", "call_id": "1", "name": "password", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "The password is walrus."},
    ]
    assert "walrus" in (await ask(model, turns, opening="The password is"))[0]


async def test_a_prompt_longer_than_the_context_is_refused_before_the_opening(model):
    with pytest.raises(RequestError, match=r"5\d\d\d tokens.*at most 4096.*context_tokens") as caught:
        await anext(model.stream(request("hi " * 5000, opening="Well,")))
    assert (caught.value.status, caught.value.code) == (400, "context_length_exceeded")


async def test_an_image_is_refused(model):
    image = {"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "auto"}
    with pytest.raises(RequestError, match="reads only text"):
        await ask(model, [{"type": "message", "role": "user", "content": [image]}])


async def test_closing_the_stream_stops_the_engine(model):
    stream = model.stream(request(options=ENDLESS))
    await anext(stream)
    await stream.aclose()
    [engine] = children()
    async with asyncio.timeout(5):
        engine.cpu_percent()
        await asyncio.sleep(0.3)
        while engine.cpu_percent() > 5:
            await asyncio.sleep(0.3)
