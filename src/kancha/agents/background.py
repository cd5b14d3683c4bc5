"""Background responses: the same loop, inside a run that has the response's id.

The run's stream holds the loop's events, and the stored response holds its end. The names here are in users' journals.
"""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any

from pydantic import Field

from kancha.agents.history import UNFINISHED, History, Thread
from kancha.agents.loop import Loop
from kancha.agents.mending import Mender
from kancha.agents.output import retell
from kancha.agents.params.response import ResponseParams
from kancha.agents.responder import Responder, complete
from kancha.agents.stored_types import STORED_TYPES
from kancha.agents.work import Listener
from kancha.core import events
from kancha.core.caller import Caller
from kancha.core.errors import ConflictError, KanchaError, NotFoundError, RequestError
from kancha.core.events import Event, Finished, Response, Started
from kancha.core.ids import new_id
from kancha.core.items import Json
from kancha.core.principal import Principal
from kancha.runs.engine import Engine
from kancha.runs.member import current_member
from kancha.runs.served import Served
from kancha.workflows import Context, Workflow, step
from kancha.workflows import events as flow

_PIECES = ("ItemAdded", "ItemDone", "TextDelta", "RefusalDelta", "ReasoningDelta", "ArgumentsDelta", "CitationAdded")


class Respond(flow.StartEvent):
    """`body` is the request without its input, which is stored with the response. It may hold keys, so is not shown."""

    model: str
    body: dict[str, Any] = Field(exclude=True)


class Made(flow.Event):
    pieces: list[Any]


class Responding(Workflow):
    def __init__(self, responder: Responder, history: History) -> None:
        super().__init__(timeout=None)
        self._responder, self._history = responder, history

    @step
    async def respond(self, ev: Respond, ctx: Context) -> flow.StopEvent:
        member = current_member()
        assert member is not None
        who = member.family.who
        stored, thread, items = await self._history.turn(who, member.run_id)
        response, request = Response(stored.id, ev.model, stored.created_at), ResponseParams.read(ev.body).request()
        request.items = items

        async def emit(happened: list[Event]) -> None:
            if pieces := [[type(e).__name__, *_fields(e)] for e in happened if type(e).__name__ in _PIECES]:
                ctx.write_event_to_stream(Made(pieces=pieces))

        async def keep() -> None:
            await self._history.conclude(who, request.items, response, thread)

        work = await self._responder.prepare(
            Caller(who, stored.id, ctx.once), response, request, thread, Listener(emit, True)
        )
        try:
            await complete(work, keep, keep_any_failure=True)
        finally:
            if response.status not in UNFINISHED:
                member.add_usage(response.usage)
        return flow.StopEvent(result={"status": response.status, "model": response.model, "output": response.output})


class Background:
    def __init__(self, responder: Responder, history: History, engine: Engine) -> None:
        self._responder, self._history, self._engine = responder, history, engine
        self._served = Served("background", Responding(responder, history), STORED_TYPES, kind="response")
        engine.host(self._served)

    async def start(self, who: Principal, params: ResponseParams, body: Json) -> tuple[Response, Thread]:
        """What can be found wrong with the request at once is raised here."""
        request, thread = params.request(), params.thread()
        response = Response(new_id("resp_"), params.model, time.time(), "queued")
        await Loop(await self._responder.prepare(Caller(who, response.id), response, request, thread, None)).check()
        await self._history.reserve(who, request.items, response, thread)
        settled = {"input": None, "prompt": None, "instructions": request.instructions}
        job = Respond(model=params.model, body=body | settled)
        try:
            await self._engine.start(who, self._served, job, response.id)
        except KanchaError:
            await self._history.delete(who, response.id)
            raise
        return response, thread

    async def get(self, who: Principal, response_id: str) -> tuple[Response, Thread]:
        """Any stored response. One that is yet to be concluded takes its status from its run."""
        response, thread, items = await self._history.turn(who, response_id)
        if response.status not in UNFINISHED:
            return response, thread
        try:
            status, why = (head := await self._engine.head(who, response_id)).status, head.error
        except (ConflictError, NotFoundError):
            status, why = "in_progress" if time.time() - response.created_at < 60 else "failed", "Its run is gone."
        if status in ("queued", "in_progress", "waiting"):
            response.status = "queued" if status == "queued" else "in_progress"
            return response, thread
        if status != "completed" and (await self._history.get(who, response_id))[0].status in UNFINISHED:
            response.status = "cancelled" if status == "cancelled" else "failed"
            response.error = None if status == "cancelled" else KanchaError(why or "").describe()
            response.output = await self._output_so_far(who, response_id)
            await self._history.conclude(who, items, response, thread)
        return await self._history.get(who, response_id)

    async def cancel(self, who: Principal, response_id: str) -> tuple[Response, Thread]:
        """One that has ended is given back as it is."""
        response, thread = await self.get(who, response_id)
        if not thread.echo.get("background"):
            raise RequestError("Only a background response can be cancelled. To stop another, close its connection.")
        if response.status in UNFINISHED:
            with suppress(ConflictError):  # It has just ended.
                await self._engine.cancel(who, response_id)
        return await self.get(who, response_id)

    async def delete(self, who: Principal, response_id: str) -> None:
        _, thread = await self._history.get(who, response_id)
        if thread.echo.get("background"):
            await self.cancel(who, response_id)
            with suppress(ConflictError, NotFoundError):  # Its time was over already.
                await self._engine.settle(who, response_id)
                await self._engine.delete(who, response_id)
        await self._history.delete(who, response_id)

    async def follow(self, who: Principal, response: Response, thread: Thread) -> AsyncGenerator[list[Event], None]:
        """The events of a stored response, from its first. For a background one they are the same every time."""
        if not thread.echo.get("background"):
            yield [*retell(response), Finished(response)]
            return
        try:
            head = await self._engine.head(who, response.id)
        except (ConflictError, NotFoundError):
            raise ConflictError("The response's stream is no longer kept. Retrieve it without `stream`.") from None
        yield [Started(Response(response.id, response.model, response.created_at, "queued"))]
        mender = Mender()
        async with aclosing(self._made(who, head.id, follow=True)) as stream:
            async for happened in stream:
                yield mender.take(happened)
        yield [*mender.close(), Finished((await self.get(who, response.id))[0])]

    async def _output_so_far(self, who: Principal, response_id: str) -> list[Any]:
        mender = Mender()
        with suppress(ConflictError, NotFoundError):
            async for happened in self._made(who, response_id, follow=False):
                mender.take(happened)
        mender.close()
        return mender.output

    async def _made(self, who: Principal, run_id: str, *, follow: bool) -> AsyncGenerator[list[Event], None]:
        async with aclosing(self._engine.events(who, run_id, follow=follow)) as stream:
            async for stored in stream:
                pieces = (
                    piece for entry in stored if entry["type"] == Made.__name__ for piece in entry["value"]["pieces"]
                )
                yield [getattr(events, name)(*fields) for name, *fields in pieces if name in _PIECES]


def _fields(event: Event) -> list[Any]:
    return [getattr(event, name) for name in event.__slots__ if name != "type"]
