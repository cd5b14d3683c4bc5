from contextlib import aclosing
from typing import Annotated

import orjson
from fastapi import APIRouter, Header, Query, Request, Response

from kancha.core.items import Json
from kancha.server import openapi
from kancha.server.exchange import EventStream, Write, caller, json_reply, read_json
from kancha.server.following import Reading, follow
from kancha.server.llamaindex.format import HTTP_STATUSES, bare_result, envelope
from kancha.server.llamaindex.params import HandlerEventParams
from kancha.server.llamaindex.records import Handlers

router = APIRouter(prefix="/v1", tags=["workflows"])
Names = Annotated[list[str] | None, Query()]
POSITION = r"^(now|-?[0-9]{1,18})$"


@router.get("/handlers")
async def list_handlers(request: Request, status: Names = None, workflow_name: Names = None) -> Response:
    """Every run of a workflow, in one document. `/v1/runs` gives them a page at a time."""

    async def produce(write: Write) -> None:
        before = b'{"handlers":['
        async with aclosing(Handlers(*caller(request)).pages(status or (), workflow_name or ())) as pages:
            async for handlers in pages:
                await write(before + orjson.dumps(handlers)[1:-1])
                before = b","
        await write(b"]}")

    return EventStream(produce, lambda _: b"", content_type=b"application/json")


@router.get("/handlers/{handler_id}")
async def retrieve_handler(request: Request, handler_id: str) -> Response:
    """The status is 202 while it runs, 200 once it has completed, and 500 if it failed or was cancelled."""
    handler = await Handlers(*caller(request)).get(handler_id)
    return json_reply(handler, HTTP_STATUSES[handler["status"]])


@router.get("/results/{handler_id}", deprecated=True)
async def retrieve_result(request: Request, handler_id: str) -> Response:
    """The handler, with its result out of the envelope."""
    handler = await Handlers(*caller(request)).get(handler_id)
    return json_reply(handler | {"result": bare_result(handler["result"])}, HTTP_STATUSES[handler["status"]])


@router.post("/handlers/{handler_id}/cancel")
async def cancel_handler(request: Request, handler_id: str, purge: bool = False) -> Response:
    """With `purge`, the run is also deleted, and it may have ended already."""
    await Handlers(*caller(request)).cancel(handler_id, purge=purge)
    return json_reply({"status": "deleted" if purge else "cancelled"})


@router.get("/events/{handler_id}", responses={200: {"content": {"text/event-stream": {}, "application/x-ndjson": {}}}})
async def stream_handler_events(
    request: Request,
    handler_id: str,
    sse: bool = True,
    include_internal: bool = False,
    include_qualified_name: bool = True,
    after_sequence: Annotated[str, Query(pattern=POSITION)] = "now",
    last_event_id: Annotated[str | None, Header(pattern=POSITION)] = None,
) -> Response:
    """Its events until it has ended. Their numbers count from 0 here, so `after_sequence=-1` gives them all."""

    def render(event: Json) -> tuple[int, Json]:
        return event["sequence"] - 1, envelope(event, qualified=include_qualified_name)

    position = (sse and last_event_id) or after_sequence
    after = None if position == "now" else max(int(position) + 1, 0)
    return await follow(request, handler_id, Reading(after, include_internal, render, sse))


@router.post("/events/{handler_id}", openapi_extra=openapi.body(HandlerEventParams))
async def send_handler_event(request: Request, handler_id: str) -> Response:
    services, who = caller(request)
    params = HandlerEventParams.read(await read_json(request))
    await services.engine.send(who, handler_id, params.envelope(), params.step or None)
    return json_reply({"status": "sent"})
