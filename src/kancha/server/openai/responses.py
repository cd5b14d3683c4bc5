from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from kancha.agents.params import ResponseParams
from kancha.core.params import unsupported
from kancha.server import openapi
from kancha.server.exchange import EventStream, Write, caller, json_reply, read_json, while_connected
from kancha.server.openai.responses_format import EventWriter, response_object

router = APIRouter(prefix="/v1/responses", tags=["responses"])


@router.post("", openapi_extra=openapi.body(ResponseParams))
async def create_response(request: Request) -> Response:
    services, who = caller(request)
    params = ResponseParams.read(await read_json(request))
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
            await services.responder.respond(run, asked, thread, lambda events: write(writer.encode(events)))

    return EventStream(produce, writer.error, run.id)


@router.get("/{response_id}")
async def retrieve_response(
    request: Request,
    response_id: str,
    include: Annotated[list[Literal["file_search_call.results"]] | None, Query(alias="include[]")] = None,
    stream: bool = False,
) -> Response:
    if stream:
        raise unsupported("stream", "streaming a stored response")
    services, who = caller(request)
    response, thread = await services.history.get(who, response_id)
    if include:
        thread.echo["include"] = include
    return json_reply(response_object(response, thread))


@router.delete("/{response_id}")
async def delete_response(request: Request, response_id: str) -> Response:
    services, who = caller(request)
    await services.history.delete(who, response_id)
    return json_reply({"id": response_id, "object": "response", "deleted": True})
