"""A mock provider for the gateway benchmark: `python upstream.py PORT`. It writes each token separately.

They come at once, unless the prompt ends in "[N ms]", which is then the time between them.
"""

import asyncio
import itertools
import json
import re
import sys

import uvloop
from aiohttp import web

WORDS = [f" word{number}" for number in range(100)]
TEXT = "".join(WORDS)
USAGE = {"prompt_tokens": 12, "completion_tokens": len(WORDS), "total_tokens": 12 + len(WORDS)}
numbers = itertools.count()


async def chat(request):
    body = await request.json()
    head = {"id": f"chatcmpl-{next(numbers)}", "created": 1_700_000_000, "model": body["model"]}
    if not body.get("stream"):
        choice = {"index": 0, "message": {"role": "assistant", "content": TEXT}, "finish_reason": "stop"}
        return web.json_response({**head, "object": "chat.completion", "choices": [choice], "usage": USAGE})

    reply = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await reply.prepare(request)

    async def send(**fields):
        await reply.write(f"data: {json.dumps({**head, 'object': 'chat.completion.chunk', **fields})}\n\n".encode())

    await send(choices=[{"index": 0, "delta": {"role": "assistant", "content": ""}, "finish_reason": None}])
    pace = re.search(r"\[(\d+) ms\]", str(body["messages"][-1]))
    for word in WORDS:
        if pace:
            await asyncio.sleep(int(pace[1]) / 1000)
        await send(choices=[{"index": 0, "delta": {"content": word}, "finish_reason": None}])
    await send(choices=[{"index": 0, "delta": {}, "finish_reason": "stop"}])
    if (body.get("stream_options") or {}).get("include_usage"):
        await send(choices=[], usage=USAGE)
    await reply.write_eof(b"data: [DONE]\n\n")
    return reply


async def models(_):
    return web.json_response(
        {"object": "list", "data": [{"id": "mock", "object": "model", "created": 0, "owned_by": "mock"}]}
    )


if __name__ == "__main__":
    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", chat), web.get("/v1/models", models)])
    web.run_app(
        app,
        host="127.0.0.1",
        port=int(sys.argv[1]),
        backlog=2048,
        access_log=None,
        print=None,
        loop=uvloop.new_event_loop(),
    )
