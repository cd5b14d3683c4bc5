"""A scripted model as an OpenAI-compatible server on loopback."""

import asyncio
import json
import re
import socket
import threading
import time
import zlib
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager

from aiohttp import web

from kancha.core.errors import UpstreamError
from kancha.core.ids import new_id
from kancha.core.items import Json
from kancha.testing.script import BrokenOffError, ScriptedModel

DIMENSIONS = 512


@contextmanager
def serve(model: ScriptedModel) -> Iterator[str]:
    """Serve `model` from a thread, under any name, and yield the base URL. The script is verified at the end.

    `/embeddings` needs no script: a text's vector counts its words, so texts are near when they share words.
    """
    app = web.Application(client_max_size=2**26)
    app.add_routes(
        [
            web.post("/v1/chat/completions", _Chat(model).answer),
            web.post("/v1/embeddings", _embed),
            web.get("/v1/models", _list),
        ]
    )
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1, access_log=None)
    loop = asyncio.new_event_loop()
    with socket.create_server(("127.0.0.1", 0)) as listener, model:
        thread = threading.Thread(target=loop.run_forever, name="kancha-scripted-server", daemon=True)
        thread.start()

        async def start() -> None:
            await runner.setup()
            await web.SockSite(runner, listener).start()

        try:
            asyncio.run_coroutine_threadsafe(start(), loop).result()
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()


class _Chat:
    def __init__(self, model: ScriptedModel) -> None:
        self._model = model

    async def answer(self, request: web.Request) -> web.StreamResponse:
        body = await request.json()
        head = {"id": new_id("chatcmpl-"), "created": int(time.time()), "model": body["model"]}
        try:
            async with aclosing(self._model._play(body)) as chunks:
                if body.get("stream"):
                    return await _stream(request, head, chunks, (body.get("stream_options") or {}).get("include_usage"))
                return web.json_response({**head, **_completion([chunk async for chunk in chunks])})
        except BrokenOffError:
            if request.transport:
                request.transport.close()
            return web.Response()
        except UpstreamError as error:
            headers = {"Retry-After": error.retry_after} if error.retry_after else None
            return web.json_response({"error": error.describe()}, status=error.status, headers=headers)
        except AssertionError as error:  # A 400, since clients would retry a 500.
            return web.json_response({"error": {"message": str(error), "type": "unscripted_call"}}, status=400)


async def _stream(
    request: web.Request, head: Json, chunks: AsyncGenerator[Json, None], with_usage: bool | None
) -> web.StreamResponse:
    reply, role = web.StreamResponse(headers={"Content-Type": "text/event-stream"}), {"role": "assistant"}

    async def send(fields: Json) -> None:
        await reply.write(f"data: {json.dumps({**head, 'object': 'chat.completion.chunk', **fields})}\n\n".encode())

    async for chunk in chunks:
        await reply.prepare(request)
        chunk["choices"][0]["delta"] |= role
        role = {}
        await send({"choices": chunk["choices"]})
        if with_usage and "usage" in chunk:
            await send({"choices": [], "usage": chunk["usage"]})
    await reply.write_eof(b"data: [DONE]\n\n")
    return reply


def _completion(chunks: list[Json]) -> Json:
    deltas = [chunk["choices"][0]["delta"] for chunk in chunks]
    calls: dict[int, Json] = {}
    for piece in (piece for delta in deltas for piece in delta.get("tool_calls", ())):
        index = piece.pop("index")
        if calls.setdefault(index, piece) is not piece:
            calls[index]["function"]["arguments"] += piece["function"]["arguments"]
    message: Json = {"role": "assistant", "content": ""}
    if calls:
        message |= {"content": None, "tool_calls": list(calls.values())}
    for field in ("content", "reasoning_content", "refusal"):
        if text := "".join(delta.get(field, "") for delta in deltas):
            message[field] = text
    choice = {"index": 0, "message": message, "finish_reason": chunks[-1]["choices"][0]["finish_reason"]}
    if tokens := [token for chunk in chunks for token in chunk["choices"][0].get("logprobs", {}).get("content", ())]:
        choice["logprobs"] = {"content": tokens}
    return {"object": "chat.completion", "choices": [choice], "usage": chunks[-1]["usage"]}


async def _embed(request: web.Request) -> web.Response:
    body = await request.json()
    texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
    data, total = [], 0
    for index, text in enumerate(texts):
        vector = [0.0] * DIMENSIONS
        for word in re.findall(r"\w+", text.lower()):
            vector[zlib.crc32(word.encode()) % DIMENSIONS] += 1
            total += 1
        data.append({"object": "embedding", "index": index, "embedding": vector})
    usage = {"prompt_tokens": total, "total_tokens": total}
    return web.json_response({"object": "list", "model": body["model"], "data": data, "usage": usage})


async def _list(_: web.Request) -> web.Response:
    return web.json_response(
        {"object": "list", "data": [{"id": "scripted", "object": "model", "created": 0, "owned_by": "kancha"}]}
    )
