"""The real SmolLM2 behind the Responses API, through the official client."""

import json
import sys
from contextlib import AsyncExitStack

import openai
import pytest
import pytest_asyncio

from kancha import Project
from kancha.server.hosting import hosting, listen, url_of
from tests.models.local.probes import QUESTION, SMOL, with_template

pytestmark = pytest.mark.asyncio(loop_scope="module")

MODEL = f"local/{SMOL}"
CITY = {"type": "object", "properties": {"city": {"enum": ["Paris", "Lima"]}}, "required": ["city"]}
WEATHER, HOTELS = ({"type": "function", "name": name, "parameters": CITY} for name in ("weather", "hotels"))
TOOLS = [WEATHER, HOTELS, {"type": "custom", "name": "echo"}, {"type": "shell"}, {"type": "apply_patch"}]
LOGPROBS = ["message.output_text.logprobs"]
THINKING = """{% for tool in tools or [] %}{{ tool | tojson }}{% endfor %}\
{% for m in messages %}<|im_start|>{{ m.role }}
{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content or '' }}\
{% for call in m.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% if enable_thinking %}<think>{% endif %}{% endif %}"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def sdk(gguf, tmp_path_factory):
    """`local/thinker` is the same model, with a template that has tools and that opens a thought when asked to."""
    folder = tmp_path_factory.mktemp("local")
    with_template(gguf, folder / "thinker.gguf", THINKING)
    clock = {"mcp": {"command": [sys.executable, "-m", "mcp_server_time"]}}
    (folder / "kancha.yaml").write_text(json.dumps({"version": 1, "name": "demo", "tools": {"clock": clock}}))
    async with AsyncExitStack() as stack:
        project = await stack.enter_async_context(Project.open(folder, on_activity=lambda _: None))
        listener = stack.enter_context(listen("127.0.0.1", 0))
        await stack.enter_async_context(hosting(project._services, listener))
        options = {"api_key": "none", "max_retries": 0, "_strict_response_validation": True}
        yield await stack.enter_async_context(openai.AsyncOpenAI(base_url=f"{url_of(listener)}/v1", **options))
    (folder / "thinker.gguf").unlink()


@pytest.mark.parametrize(
    ("prompt", "choice", "kind", "name"),
    [
        ("Weather in Paris?", {"type": "function", "name": "hotels"}, "function_call", "hotels"),
        (
            "Weather in Paris?",
            {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "weather"}]},
            "function_call",
            "weather",
        ),
        ("Echo the word hello.", {"type": "custom", "name": "echo"}, "custom_tool_call", "echo"),
    ],
)
async def test_a_function_or_a_bridged_tool_can_be_forced(sdk, prompt, choice, kind, name):
    response = await sdk.responses.create(model=MODEL, input=prompt, tools=TOOLS, tool_choice=choice)
    call = response.output[-1]
    assert (response.status, call.type, call.name) == ("completed", kind, name)


async def test_the_result_of_a_required_call_is_answered_and_both_turns_are_counted_exactly(sdk):
    body = {"model": MODEL, "tools": [WEATHER, HOTELS], "input": "Weather in Paris?", "tool_choice": "required"}
    first = await sdk.responses.create(**body)
    assert (await sdk.responses.input_tokens.count(**body)).input_tokens == first.usage.input_tokens
    result = {"type": "function_call_output", "call_id": first.output[0].call_id, "output": "Fog."}
    body |= {"input": [result], "previous_response_id": first.id, "tool_choice": "auto"}
    second = await sdk.responses.create(**body, max_output_tokens=8)
    assert second.output_text
    assert (await sdk.responses.input_tokens.count(**body)).input_tokens == second.usage.input_tokens
    with pytest.raises(openai.BadRequestError, match="cannot choose"):
        await sdk.responses.create(**body | {"input": "And Lima?", "previous_response_id": second.id})
    assert (await sdk.responses.input_tokens.count(model=MODEL, input="hi " * 5000)).input_tokens > 5000


async def test_a_forced_mcp_call_is_made_and_then_answered(sdk):
    response = await sdk.responses.create(
        model=MODEL,
        input="What time is it in Europe/London?",
        tools=[{"type": "mcp", "server_label": "clock", "connector_id": "clock", "require_approval": "never"}],
        tool_choice={"type": "mcp", "server_label": "clock", "name": "get_current_time"},
        max_output_tokens=40,
    )
    assert [item.type for item in response.output] == ["mcp_list_tools", "mcp_call", "message"]
    assert "timezone" in json.loads(response.output[1].arguments)


@pytest.mark.parametrize(
    ("model", "top", "tools"), [(MODEL, 0, []), (MODEL, 3, []), ("local/thinker.gguf", 1, [WEATHER])]
)
async def test_each_token_has_its_logprob_and_as_many_others_as_were_asked_for(sdk, model, top, tools):
    body = {"model": model, "input": QUESTION, "tools": tools, "top_logprobs": top, "max_output_tokens": 4}
    [part] = (await sdk.responses.create(**body, include=LOGPROBS)).output[0].content
    assert "".join(token.token for token in part.logprobs) == part.text
    assert [(token.logprob <= 0, len(token.top_logprobs)) for token in part.logprobs] == [(True, top)] * 4


async def test_thinking_is_off_until_an_effort_is_asked_for(sdk):
    body = {"model": "local/thinker.gguf", "input": QUESTION, "max_output_tokens": 6}
    assert [item.type for item in (await sdk.responses.create(**body)).output] == ["message"]
    for forcing in ({}, {"tools": [WEATHER], "tool_choice": "required"}):
        stream = await sdk.responses.create(**body, **forcing, reasoning={"effort": "low"}, stream=True)
        events = [event async for event in stream]
        thought = "".join(event.delta for event in events if event.type == "response.reasoning_text.delta")
        assert thought
        assert thought == events[-1].response.output[0].content[0].text
