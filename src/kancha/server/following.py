"""A run's stream on its way to a reader, in whichever dialect.

A reply ends cleanly only when the run has ended. A server that stops cuts the connection instead, so that readers know
to come back.
"""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass

import orjson
from starlette.requests import Request
from starlette.responses import Response

from kancha.core.errors import KanchaError
from kancha.core.items import Json
from kancha.runs.records import UNFINISHED
from kancha.server.exchange import EventStream, Write, caller

SECONDS_BETWEEN_HEARTBEATS = 15.0
MAX_SEQUENCE = 2**62


@dataclass(frozen=True, slots=True)
class Reading:
    """`after` is None to read from now on. `render` gives an event's id and data. Without `sse`, a line for each."""

    after: int | None
    internal: bool
    render: Callable[[Json], tuple[int, Json]]
    sse: bool = True


async def follow(request: Request, run_id: str, reading: Reading) -> Response:
    """The status is 204 if the run has ended and nothing is left to read, which tells a browser not to reconnect."""
    services, who = caller(request)
    has_ended = (await services.engine.head(who, run_id)).status not in UNFINISHED
    last = await services.engine.last_sequence(who, run_id)
    after = last if reading.after is None else reading.after
    if has_ended and after >= last:
        return Response(status_code=204)

    def frame(event: Json) -> bytes:
        number, data = reading.render(event)
        return b"id: %d\ndata: %b\n\n" % (number, orjson.dumps(data)) if reading.sse else orjson.dumps(data) + b"\n"

    def on_error(error: KanchaError) -> bytes:
        return (b"data: %b\n\n" if reading.sse else b"%b\n") % orjson.dumps({"error": error.describe()})

    async def produce(write: Write) -> None:
        heart = asyncio.create_task(_beat(write)) if reading.sse else None
        try:
            async with aclosing(services.engine.events(who, run_id, after, internal=reading.internal)) as stream:
                async for events in stream:
                    await write(b"".join(map(frame, events)))
        finally:
            if heart:
                heart.cancel()

    content_type = b"text/event-stream; charset=utf-8" if reading.sse else b"application/x-ndjson"
    return EventStream(produce, on_error, content_type=content_type, at_once=True)


async def _beat(write: Write) -> None:
    while True:
        await write(b": heartbeat\n\n")
        await asyncio.sleep(SECONDS_BETWEEN_HEARTBEATS)
