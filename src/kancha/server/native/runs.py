from fastapi import APIRouter, Request, Response

from kancha.server.exchange import caller, json_reply
from kancha.server.lists import Paging, listing

router = APIRouter(prefix="/v1/runs", tags=["runs"])


@router.get("")
async def list_runs(request: Request, cursor: Paging) -> Response:
    services, who = caller(request)
    page = await services.runs.page(who, cursor)
    return json_reply(listing([{"object": "run", **run} for run in page.items], page.has_more))


@router.get("/{run_id}")
async def retrieve_run(request: Request, run_id: str) -> Response:
    services, who = caller(request)
    return json_reply({"object": "run", **await services.runs.get(who, run_id)})
