"""The adapter against servers that answer as real ones do on a bad day."""

import asyncio
import json

import openai
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from kancha import UpstreamError

KEY = "sk-planted-key"
PARTS = [{"type": "thinking", "thinking": []}, {"type": "text", "text": "One, "}, {"type": "text", "text": "two."}]
CALLS = [{"id": "c", "type": "function", "function": {"name": "a", "arguments": {"city": "Lima"}}}]


def chunk(finish=None, **delta):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
    return f"data: {json.dumps({'object': 'chat.completion.chunk', 'created': 0, 'choices': choices})}\n\n"


@pytest.fixture
def ask(stack, open_project, monkeypatch):
    async def ask(handler, kind="openai-compatible", **options):
        app = web.Application()
        app.router.add_post("/private/chat/completions", handler)
        server = await stack.enter_async_context(TestServer(app, host="127.0.0.1"))
        monkeypatch.setenv("ODD_URL", str(server.make_url("/private/?version=1")))
        project = await open_project(
            providers={"odd": {"type": kind, "base_url": "env:ODD_URL", "api_key": KEY, "timeout": 0.5}}
        )
        return [event async for event in project.agent("odd/m").stream("Hi", **options)][-1].response

    return ask


@pytest.fixture
def relayed(stack, start_server):
    async def relayed(text, **options):
        app = web.Application()
        app.router.add_post("/chat/completions", answering(text))
        url = str((await stack.enter_async_context(TestServer(app, host="127.0.0.1"))).make_url("/"))
        server = await start_server(providers={"odd": {"type": "openai-compatible", "base_url": url}})
        messages = [{"role": "user", "content": "Hi"}]
        return await server.sdk.chat.completions.create(model="odd/m", messages=messages, **options)

    return relayed


def completion(finish, **message):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    return json.dumps({"object": "chat.completion", "created": 0, "choices": [choice]})


def answering(text, status=200):
    async def handler(_):
        return web.Response(text=text, status=status)

    return handler


@pytest.mark.parametrize(
    ("text", "status", "told", "our_status"),
    [
        (chunk(content="Half"), 200, "stopped before its reply was complete", 502),
        (chunk(content="Half") + "data: [DONE]\n\n", 200, "stopped before its reply was complete", 502),
        (chunk(content="Half") + 'data: {"error": {"message": "Overloaded"}}\n\n', 200, "failed: Overloaded", 502),
        ("data: {oops\n\n", 200, "something other than a JSON object", 502),
        ('data: {"choices": [7]}\n\n', 200, "not a chat completion", 502),
        (chunk(content=7), 200, "not a chat completion", 502),
        ("<html>Not found</html>", 404, "check that env:ODD_URL is its API's base URL", 502),
        ('{"error": "Wrong key"}', 401, "refused Kancha's credentials", 502),
        (f'{{"error": {{"message": "Too long for {KEY}"}}}}', 400, r"Too long for \*+$", 400),
        ('{"error": {"message": "No such model"}}', 404, "No such model.*GET /models.*pull", 404),
        ('{"error": {"message": "Bad\\u0000byte"}}', 400, "Bad byte", 400),
        *(
            (chunk(content="Half") + chunk(reason) + "data: [DONE]\n\n", 200, f"broke off its reply .{reason}", 502)
            for reason in ("abort", "error", "insufficient_system_resource")
        ),
    ],
)
async def test_a_failure_names_the_provider_and_keeps_its_secrets(ask, text, status, told, our_status):
    with pytest.raises(UpstreamError, match=f"^Provider 'odd' .*{told}") as raised:
        await ask(answering(text, status))
    assert raised.value.status == our_status
    assert not any(secret in raised.value.message for secret in (KEY, "private"))


async def test_silence_ends_at_the_timeout(ask):
    async def silent(_):
        await asyncio.sleep(2)

    with pytest.raises(UpstreamError, match=r"sent nothing for 0\.5 s") as raised:
        await ask(silent)
    assert raised.value.status == 504


async def test_empty_chunks_and_calls_without_numbers_or_ids_are_understood(ask):
    def call(**fields):
        return chunk(tool_calls=[{"function": {"name": "a", "arguments": "{}"}, **fields}])

    text = (
        ': ping\n\ndata: {"choices": []}\n\n'
        + chunk(content=None)
        + call()
        + call(index=0, id="second")
        + chunk("stop")
    )
    response = await ask(answering(text), tools=[{"type": "function", "name": "a"}])
    assert [(item["arguments"], item["call_id"][:5]) for item in response.output] == [("{}", "call_"), ("{}", "secon")]


@pytest.mark.parametrize(("kind", "field"), [("openai-compatible", "max_tokens"), ("openai", "max_completion_tokens")])
async def test_the_key_the_query_and_the_token_limit_are_sent_as_the_provider_wants(ask, kind, field):
    async def echo(request):
        said = f"{request.headers['Authorization']} {request.query_string} {(await request.json())[field]}"
        return web.Response(text=chunk("stop", content=said))

    assert (await ask(echo, kind, max_output_tokens=9)).text == f"Bearer {KEY} version=1 9"


async def test_a_full_context_is_an_answer_cut_short(ask):
    response = await ask(answering(chunk("model_length", content="Half")))
    assert (response.status, response.finish_reason) == ("incomplete", "length")


async def test_content_in_parts_and_arguments_as_an_object_are_understood(ask):
    text = chunk(content=PARTS) + chunk("tool_calls", tool_calls=CALLS)
    response = await ask(answering(text), tools=[{"type": "function", "name": "a"}])
    assert (response.text, json.loads(response.output[-1]["arguments"])) == ("One, two.", {"city": "Lima"})


async def test_a_relayed_reply_reaches_the_client_as_openai_spells_it(relayed):
    [choice] = (await relayed(completion("model_length", content=PARTS, tool_calls=CALLS))).choices
    assert (choice.finish_reason, choice.message.content) == ("length", "One, two.")
    assert json.loads(choice.message.tool_calls[0].function.arguments) == {"city": "Lima"}


async def test_a_relayed_reply_that_was_aborted_is_an_error(relayed):
    with pytest.raises(openai.InternalServerError, match="broke off"):
        await relayed(completion("abort", content="Half"))
    stream = await relayed(chunk("abort", content="Half") + "data: [DONE]\n\n", stream=True)
    [choice] = (await anext(stream)).choices
    assert (choice.delta.content, choice.finish_reason) == ("Half", None)
    with pytest.raises(openai.APIError, match="broke off"):
        await anext(stream)
