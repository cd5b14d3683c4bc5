from fastapi import APIRouter, Request, Response

from kancha.runs.served import Served
from kancha.server import openapi
from kancha.server.exchange import caller, json_reply, read_json, while_connected
from kancha.server.llamaindex import descriptions
from kancha.server.llamaindex.format import HTTP_STATUSES
from kancha.server.llamaindex.params import HandlerParams
from kancha.server.llamaindex.records import Handlers

router = APIRouter(prefix="/v1/workflows", tags=["workflows"])


@router.get("")
async def list_workflows(request: Request) -> Response:
    return json_reply({"workflows": list(caller(request)[0].engine.workflows)})


@router.post("/{name}/run", openapi_extra=openapi.body(HandlerParams))
async def run_workflow(request: Request, name: str) -> Response:
    """Start a run, and give its handler once it has ended: with 500 unless it completed. It outlives the request."""
    handlers = Handlers(*caller(request))
    handler_id = await handlers.start(name, HandlerParams.read(await read_json(request)))
    async with while_connected(request.receive):
        handler = await handlers.wait(handler_id)
    return json_reply(handler, HTTP_STATUSES[handler["status"]])


@router.post("/{name}/run-nowait", openapi_extra=openapi.body(HandlerParams))
async def start_workflow(request: Request, name: str) -> Response:
    """Start a run, and give its handler once it is on disk."""
    handlers = Handlers(*caller(request))
    return json_reply(await handlers.get(await handlers.start(name, HandlerParams.read(await read_json(request)))))


@router.get("/{name}/schema")
async def describe_workflow(request: Request, name: str) -> Response:
    """The JSON Schemas of its `start` and `stop` events."""
    graph = _find(request, name).program.graph
    return json_reply({"start": descriptions.schema_of(graph.start), "stop": descriptions.schema_of(graph.stop)})


@router.get("/{name}/events")
async def list_workflow_events(request: Request, name: str) -> Response:
    """The JSON Schemas of the events that its steps take or return."""
    return json_reply({"events": descriptions.event_schemas(_find(request, name))})


@router.get("/{name}/events/{event_type}")
async def describe_workflow_event(request: Request, name: str, event_type: str) -> Response:
    """The JSON Schema of any event that it declares, such as one that a step waits for."""
    return json_reply(descriptions.event_schema(_find(request, name), event_type))


@router.get("/{name}/representation")
async def draw_workflow(request: Request, name: str) -> Response:
    """Its graph. Files appear by name alone, without their folders or contents."""
    return json_reply({"graph": descriptions.graph_of(_find(request, name))})


def _find(request: Request, name: str) -> Served:
    return caller(request)[0].engine.find(name)
