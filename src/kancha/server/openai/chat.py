from fastapi import APIRouter, Request, Response

from kancha.agents.history import Thread
from kancha.agents.relay import relay
from kancha.core.items import Json
from kancha.models.catalog import Route
from kancha.runs.records import Run
from kancha.server import openapi
from kancha.server.exchange import EventStream, Write, caller, event, json_reply, read_json, while_connected
from kancha.server.openai.chat_format import DONE, ChunkWriter, completion
from kancha.server.openai.chat_params import ChatParams, Envelope

router = APIRouter(prefix="/v1/chat/completions", tags=["chat"])


@router.post("", openapi_extra=openapi.body(ChatParams))
async def create_chat_completion(request: Request) -> Response:
    services, who = caller(request)
    body = await read_json(request)
    envelope = Envelope.read(body)
    run = services.runs.record(who, "chat", envelope.model, body["messages"], store=envelope.store is not False)
    with run.preparing():
        if route := services.responder.relay_route(envelope.model):
            await services.responder.inputs.inline(body["messages"])
    return await (_relayed(request, run, route, body) if route else _answered(request, run, body))


async def _relayed(request: Request, run: Run, route: Route, body: Json) -> Response:
    body.pop("retrieval", None)  # Ours, and a bare model has nothing to retrieve.

    async def produce(write: Write) -> None:
        with run:
            await relay(run, route, body, lambda chunks: write(event(*chunks)))
        await write(DONE)

    if body.get("stream"):
        return EventStream(produce, run_id=run.id)
    replies: list[Json] = []

    async def keep(completions: list[Json]) -> None:
        replies.extend(completions)

    async with while_connected(request.receive):
        with run:
            await relay(run, route, body, keep)
    return json_reply(replies[0], headers={"x-request-id": run.id})


async def _answered(request: Request, run: Run, body: Json) -> Response:
    responder, base_url = caller(request)[0].responder, f"{request.base_url}v1"
    with run.preparing():
        params = ChatParams.read(body)
    if not params.stream:
        async with while_connected(request.receive):
            with run:
                response = await responder.respond(run, params.request(), Thread(store=False))
        return json_reply(completion(response, base_url), headers={"x-request-id": run.id})

    writer = ChunkWriter(base_url, include_usage=bool(params.stream_options and params.stream_options.include_usage))

    async def produce(write: Write) -> None:
        with run:
            await responder.respond(
                run, params.request(), Thread(store=False), lambda events: write(writer.encode(events))
            )

    return EventStream(produce, run_id=run.id)
