from contextlib import aclosing
from typing import Annotated, ClassVar

from fastapi import APIRouter, Query, Request, Response

from kancha.agents.history import Thread
from kancha.agents.params.response import Includable, ResponseParams
from kancha.core import events
from kancha.core.items import Item, Json
from kancha.core.params import unsupported
from kancha.server import openapi
from kancha.server.exchange import EventStream, Write, caller, json_reply, read_json, while_connected
from kancha.server.lists import Paging, listing
from kancha.server.openai.items_format import listed_item
from kancha.server.openai.responses_events import EventWriter
from kancha.server.openai.responses_format import response_object, usage_object

router = APIRouter(prefix="/v1/responses", tags=["responses"])
Include = Annotated[list[Includable] | None, Query(alias="include[]")]


class CountParams(ResponseParams):
    HINTS: ClassVar = ResponseParams.HINTS | {"personality"}


@router.post("", openapi_extra=openapi.body(ResponseParams))
async def create_response(request: Request) -> Response:
    services, who = caller(request)
    params = ResponseParams.read(body := await read_json(request))
    if params.background:
        response, thread = await services.background.start(who, params, body)
        return _followed(request, response, thread) if params.stream else json_reply(response_object(response, thread))
    asked, thread = params.request(), params.thread()
    run = services.runs.record(who, "response", params.model, asked.items, store=thread.store)
    if not params.stream:
        async with while_connected(request.receive):
            with run:
                response = await services.responder.respond(run, asked, thread)
        return json_reply(response_object(response, thread), headers={"x-request-id": run.id})

    writer = EventWriter(thread)

    async def produce(write: Write) -> None:
        with run:
            await services.responder.respond(run, asked, thread, lambda happened: write(writer.encode(happened)))

    return EventStream(produce, writer.error, run.id)


@router.post("/input_tokens", openapi_extra=openapi.body(CountParams))
async def count_input_tokens(request: Request) -> Response:
    services, who = caller(request)
    params = _answered_at_once(CountParams.read(await read_json(request)))
    async with while_connected(request.receive):
        tokens = await services.responder.count(who, params.model, params.request(), params.thread())
    return json_reply({"object": "response.input_tokens", "input_tokens": tokens})


@router.post("/compact", openapi_extra=openapi.body(ResponseParams))
async def compact_conversation(request: Request) -> Response:
    services, who = caller(request)
    params = _answered_at_once(ResponseParams.read(await read_json(request)))
    asked, thread = params.request(), params.thread()
    async with while_connected(request.receive):
        with services.runs.record(who, "response", params.model, asked.items, store=thread.store) as run:
            response = await services.responder.compact(run, asked, thread)
    head = {"id": response.id, "object": "response.compaction", "created_at": int(response.created_at)}
    return json_reply(head | {"output": response.output, "usage": usage_object(response.usage)})


@router.get("/{response_id}")
async def retrieve_response(
    request: Request,
    response_id: str,
    include: Include = None,
    stream: bool = False,
    starting_after: Annotated[int, Query(ge=-1)] = -1,
) -> Response:
    services, who = caller(request)
    response, thread = await services.background.get(who, response_id)
    if include:
        thread.echo["include"] = include
    if starting_after >= 0 and not (stream and thread.echo.get("background")):
        raise unsupported("starting_after", "'starting_after' on anything but the stream of a background response")
    return (
        _followed(request, response, thread, starting_after)
        if stream
        else json_reply(response_object(response, thread))
    )


@router.get("/{response_id}/input_items")
async def list_input_items(request: Request, response_id: str, cursor: Paging, include: Include = None) -> Response:
    services, who = caller(request)
    page = await services.history.input_items(who, response_id, cursor)
    return json_reply(item_listing(page.items, page.has_more, include))


@router.post("/{response_id}/cancel")
async def cancel_response(request: Request, response_id: str) -> Response:
    services, who = caller(request)
    return json_reply(response_object(*await services.background.cancel(who, response_id)))


@router.delete("/{response_id}")
async def delete_response(request: Request, response_id: str) -> Response:
    services, who = caller(request)
    await services.background.delete(who, response_id)
    return json_reply({"id": response_id, "object": "response", "deleted": True})


def item_listing(items: list[Item], has_more: bool, include: list[Includable] | None) -> Json:
    """The SDK takes no null for the ends of a list of items."""
    shown = listing([listed_item(item, include or ()) for item in items], has_more)
    return shown | {end: shown[end] or "" for end in ("first_id", "last_id")}


def _answered_at_once(params: ResponseParams) -> ResponseParams:
    for name in ("stream", "background"):
        if getattr(params, name):
            raise unsupported(name)
    return params


def _followed(request: Request, response: events.Response, thread: Thread, after: int = -1) -> Response:
    services, who = caller(request)
    writer = EventWriter(thread, after)

    async def produce(write: Write) -> None:
        async with aclosing(services.background.follow(who, response, thread)) as stream:
            await write(writer.encode(await anext(stream)) or b": resumed\n\n")
            async for happened in stream:
                await write(writer.encode(happened))

    return EventStream(produce, writer.error, response.id)
