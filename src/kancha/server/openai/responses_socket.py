"""The WebSocket mode of the Responses API.

- A `stream_id` names a lane. The requests of a lane are answered in order, and lanes run side by side.
- Each request ends with one `error`, `response.completed`, `response.incomplete` or `response.failed`.
- The socket is read while responses are made, so that its closing is seen, and cancels them all.
- No event is queued: a response waits until the client has room for it.
"""

import asyncio
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import ClassVar

import orjson
from fastapi import APIRouter, WebSocket, WebSocketDisconnect

from kancha.agents.params.response import ResponseParams
from kancha.agents.recall import Recall
from kancha.core.errors import KanchaError, OverloadedError, RequestError
from kancha.core.events import Event, Finished
from kancha.core.items import Json
from kancha.core.params import unsupported
from kancha.server.edge import retry_headers
from kancha.server.exchange import MAX_JSON_BYTES, caller, foreseen, parse_json
from kancha.server.openai.responses_events import EventWriter

router = APIRouter()
LANE_NAME = re.compile(r"[A-Za-z0-9_.-]{1,256}")
MAX_NAMED_LANES = 32
RESPONSES_AT_ONCE = 16
MAX_UNANSWERED = 128
MAX_UNANSWERED_BYTES = 2 * MAX_JSON_BYTES
STEERING_REFUSAL = {
    "type": RequestError.type,
    "code": "steering_not_supported",
    "message": "Kancha does not support steering. Send the input with the next response.create.",
}


class CreateEvent(ResponseParams):
    HINTS: ClassVar = ResponseParams.HINTS | {"type", "stream_id"}
    generate: bool | None = None
    """With false, no model is called: the response only holds its input, for a later one to go on from."""


@router.websocket("/v1/responses")
async def converse(socket: WebSocket) -> None:
    await socket.accept()
    await Connection(socket).serve()


class Connection:
    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self._services, self._who = caller(socket)
        self._recall = Recall(self._services.history, self._who)
        self._lanes: dict[str | None, asyncio.Lock] = {None: asyncio.Lock()}
        self._slots = asyncio.Semaphore(RESPONSES_AT_ONCE)
        self._unanswered: dict[asyncio.Task[None], int] = {}

    async def serve(self) -> None:
        try:
            while (message := await self._socket.receive())["type"] != "websocket.disconnect":
                await self._take(message.get("bytes") or (message.get("text") or "").encode())
        finally:
            for task in self._unanswered:
                task.cancel()
            await asyncio.gather(*self._unanswered, return_exceptions=True)

    async def _take(self, data: bytes) -> None:
        lane = None
        try:
            if not isinstance(event := parse_json(data), dict):
                raise RequestError("An event must be a JSON object.", code="invalid_type")
            lane = _lane_of(event)
            if event.get("type") == "response.create":
                self._admit(lane, event, len(data))
            elif event.get("type") == "response.steer":
                await self._send(lane, [_steering_failed(event)])
            else:
                raise RequestError(
                    f"Kancha does not support events of the type {str(event.get('type'))[:100]!r}. "
                    "Send response.create.",
                    param="type",
                    code="unsupported_event",
                )
        except KanchaError as error:
            await self._send(lane, [_error(error)])

    def _admit(self, lane: str | None, event: Json, size: int) -> None:
        if lane not in self._lanes and len(self._lanes) > MAX_NAMED_LANES:
            raise RequestError(
                f"A connection has at most {MAX_NAMED_LANES} stream ids. Use one again, or open another connection.",
                param="stream_id",
                code="websocket_stream_limit_reached",
            )
        if len(self._unanswered) >= MAX_UNANSWERED or sum(self._unanswered.values(), size) > MAX_UNANSWERED_BYTES:
            raise OverloadedError(
                f"A connection may have {MAX_UNANSWERED} unanswered requests, of {MAX_UNANSWERED_BYTES // 2**20} MB "
                "in all. Send this one again when another has ended."
            )
        task = asyncio.create_task(self._answer(self._lanes.setdefault(lane, asyncio.Lock()), lane, event))
        self._unanswered[task] = size
        task.add_done_callback(self._unanswered.pop)

    async def _answer(self, turn: asyncio.Lock, lane: str | None, event: Json) -> None:
        """Even a wrong request waits its turn, or its error would be taken for that of the one before it."""
        async with turn, self._slots:
            try:
                await self._respond(lane, CreateEvent.read(event))
            except Exception as error:
                await self._send(lane, [_error(foreseen(error))])

    async def _respond(self, lane: str | None, params: CreateEvent) -> None:
        if params.background:
            raise unsupported("background")
        asked, thread = params.request(), params.thread()
        asked.generate, writer = params.generate is not False, EventWriter(thread)

        async def emit(happened: list[Event]) -> None:
            if before and isinstance(last := happened[-1], Finished) and last.response.status != "failed":
                self._recall.keep(lane, before, asked.items, last.response)
            await self._send(lane, writer.translate(happened))

        try:
            with self._services.runs.record(
                self._who, "response", params.model, asked.items, store=thread.store
            ) as run:
                before = await self._recall.before(thread)
                await self._services.responder.respond(run, asked, thread, emit)
        except KanchaError:
            if not writer.finished:
                raise

    async def _send(self, lane: str | None, events: Iterable[Json]) -> None:
        """A socket that has closed is left for `serve` to find."""
        for event in events:
            text = orjson.dumps(event if lane is None else {**event, "stream_id": lane}).decode()
            with suppress(WebSocketDisconnect, RuntimeError):
                await self._socket.send_text(text)


def _lane_of(event: Json) -> str | None:
    lane = event.get("stream_id")
    if lane is None or (isinstance(lane, str) and LANE_NAME.fullmatch(lane)):
        return lane
    raise RequestError(
        "A stream_id has 1 to 256 letters, digits, underscores, hyphens and full stops. Choose another.",
        param="stream_id",
        code="invalid_stream_id",
    )


def _error(error: KanchaError) -> Json:
    headers = {"headers": given} if (given := retry_headers(error)) else {}
    return {"type": "error", "status": error.status, "error": {**error.describe(), **headers}}


def _steering_failed(event: Json) -> Json:
    """Not an `error`, which a client would take for the end of the response that it is reading."""
    steer = {"input": event.get("input") or "", "previous_response_id": event.get("previous_response_id") or ""}
    return {"type": "response.steer.failed", "sequence_number": 0, "steer": steer, "error": STEERING_REFUSAL}
