from contextlib import aclosing
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response
from pydantic import Field

from kancha.client.shapes import JournalEntry, RunEvent, RunRecord
from kancha.core.items import Json
from kancha.core.params import Params
from kancha.runs.envelopes import Envelope
from kancha.runs.records import Filter, Kind, Status
from kancha.server import openapi
from kancha.server.exchange import caller, json_reply, read_json, renaming
from kancha.server.following import MAX_SEQUENCE, Reading, follow
from kancha.server.lists import Paging, listing

router = APIRouter(prefix="/v1/runs", tags=["runs"])
After = Annotated[int, Query(ge=0, le=MAX_SEQUENCE)]
Limit = Annotated[int, Query(ge=1, le=1000)]


class RunParams(Params):
    workflow: str
    input: dict[str, Any] | None = None
    """The fields of the workflow's start event."""
    id: str | None = None
    """With the id of an earlier run of this workflow, nothing is started, and that run is returned."""


class EventParams(Params):
    type: str
    """The name of an event class that the workflow declares."""
    value: dict[str, Any] | None = None
    """The event's fields. `wait_id` addresses it to one wait."""
    step: str | None = None
    """Send it to this step alone."""


class RewindParams(Params):
    position: int = Field(strict=True)
    """The last position of the journal to keep."""


class ForkParams(RewindParams):
    id: str | None = None
    """The new run's id. It starts once, however often it is asked for."""


@router.get("", openapi_extra=openapi.reply(RunRecord, listed=True))
async def list_runs(
    request: Request,
    cursor: Paging,
    kind: Annotated[list[Kind] | None, Query()] = None,
    name: Annotated[list[str] | None, Query()] = None,
    status: Annotated[list[Status] | None, Query()] = None,
    parent_id: str | None = None,
    children: bool = False,
) -> Response:
    """Records, without their input and output. Runs that have a parent need `parent_id` or `children`."""
    services, who = caller(request)
    page = await services.runs.page(who, cursor, Filter(kind or (), name or (), status or (), parent_id, children))
    return json_reply(listing([{"object": "run", **run} for run in page.items], page.has_more))


@router.post("", openapi_extra=openapi.reply(RunRecord, to=RunParams))
async def create_run(request: Request) -> Response:
    """Start a workflow. The reply comes once the run is on disk."""
    services, who = caller(request)
    params = RunParams.read(await read_json(request))
    served = services.engine.find(params.workflow)
    with renaming(start_event="input", run_id="id"):
        run_id = await services.engine.start(who, served, Envelope(None, params.input or {}), params.id)
    return await retrieve_run(request, run_id)


@router.get("/{run_id}", openapi_extra=openapi.reply(RunRecord))
async def retrieve_run(request: Request, run_id: str) -> Response:
    services, who = caller(request)
    return json_reply({"object": "run", **await services.runs.get(who, run_id)})


@router.delete("/{run_id}")
async def delete_run(request: Request, run_id: str) -> Response:
    """Delete a run that has ended, with its journal and its children."""
    services, who = caller(request)
    await services.engine.delete(who, run_id)
    return json_reply({"id": run_id, "object": "run.deleted", "deleted": True})


@router.get("/{run_id}/events", openapi_extra=openapi.reply(RunEvent, listed=True, streamed=True))
async def read_run_events(
    request: Request,
    run_id: str,
    after: After = 0,
    internal: bool = False,
    stream: bool = True,
    limit: Limit = 100,
    last_event_id: Annotated[int | None, Header(ge=0, le=MAX_SEQUENCE)] = None,
) -> Response:
    """Server-sent events from the sequence number after `Last-Event-ID`, or else `after`, until the run has ended.

    With `stream=false`, a list of at most `limit` of the events that there are now, and the stream's `last_sequence`.
    """
    services, who = caller(request)
    after = after if last_event_id is None else last_event_id
    if stream:
        return await follow(request, run_id, Reading(after, internal, lambda event: (event["sequence"], event)))
    found: list[Json] = []
    async with aclosing(services.engine.events(who, run_id, after, internal=internal, follow=False)) as batches:
        while len(found) <= limit and (events := await anext(batches, None)):
            found += events
    last = await services.engine.last_sequence(who, run_id)
    return json_reply(listing(found[:limit], len(found) > limit, "sequence") | {"last_sequence": last})


@router.post("/{run_id}/events", openapi_extra=openapi.reply(RunRecord, to=EventParams))
async def send_run_event(request: Request, run_id: str) -> Response:
    """Send an event into a run. One that no step or wait takes is refused, and the run stays as it was."""
    services, who = caller(request)
    params = EventParams.read(await read_json(request))
    await services.engine.send(who, run_id, Envelope(params.type, params.value or {}), params.step)
    return await retrieve_run(request, run_id)


@router.post("/{run_id}/cancel", openapi_extra=openapi.reply(RunRecord))
async def cancel_run(request: Request, run_id: str) -> Response:
    """Cancel a run and its children."""
    services, who = caller(request)
    await services.engine.cancel(who, run_id)
    return await retrieve_run(request, run_id)


@router.post("/{run_id}/retry", openapi_extra=openapi.reply(RunRecord))
async def retry_run(request: Request, run_id: str) -> Response:
    """Go on with a run that failed, was cancelled or was set aside. Its finished steps do not run again."""
    services, who = caller(request)
    await services.engine.retry(who, run_id)
    return await retrieve_run(request, run_id)


@router.post("/{run_id}/fork", openapi_extra=openapi.reply(RunRecord, to=ForkParams))
async def fork_run(request: Request, run_id: str) -> Response:
    """Start a new run from this one's journal up to `position`."""
    services, who = caller(request)
    params = ForkParams.read(await read_json(request))
    with renaming(run_id="id"):
        return await retrieve_run(request, await services.engine.fork(who, run_id, params.position, params.id))


@router.post("/{run_id}/rewind", openapi_extra=openapi.reply(RunRecord, to=RewindParams))
async def rewind_run(request: Request, run_id: str) -> Response:
    """Forget the journal after `position`, and go on from there."""
    services, who = caller(request)
    await services.engine.rewind(who, run_id, RewindParams.read(await read_json(request)).position)
    return await retrieve_run(request, run_id)


@router.get("/{run_id}/journal", openapi_extra=openapi.reply(JournalEntry, listed=True))
async def read_run_journal(request: Request, run_id: str, after: After = 0, limit: Limit = 100) -> Response:
    """What happened, an entry for each position."""
    services, who = caller(request)
    page = await services.engine.journal(who, run_id, after, limit)
    return json_reply(listing(page.items, page.has_more, "position"))
