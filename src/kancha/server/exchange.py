"""One HTTP exchange: the body that comes in, the reply that goes out, and a client that leaves in between."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import orjson
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from kancha.core.errors import KanchaError, RequestError, TooLargeError
from kancha.core.principal import Principal
from kancha.observability.logs import log
from kancha.project.services import Services

MAX_JSON_BYTES = 32 * 2**20
MAX_JSON_DEPTH = 64
STREAM_HEADERS = [(b"cache-control", b"no-cache"), (b"x-accel-buffering", b"no")]
Write = Callable[[bytes], Awaitable[None]]


def caller(request: HTTPConnection) -> tuple[Services, Principal]:
    """The project that a request is for, and who makes it, as the edge settled them."""
    found: tuple[Services, Principal] = request.scope["kancha.caller"]
    return found


async def read_limited(request: Request, limit: int) -> AsyncGenerator[bytes, None]:
    refusal = f"The request is larger than {limit // 2**20} MB. Send less at once."
    if int(request.headers.get("content-length", 0)) > limit:
        raise TooLargeError(refusal)
    async for chunk in request.stream():
        limit -= len(chunk)
        if limit < 0:
            raise TooLargeError(refusal)
        yield chunk


async def read_json(request: Request) -> Any:
    return parse_json(b"".join([chunk async for chunk in read_limited(request, MAX_JSON_BYTES)]))


def parse_json(data: bytes) -> Any:
    try:
        body = orjson.loads(data or b"{}")
    except orjson.JSONDecodeError as error:
        raise RequestError(f"The body is not valid JSON: {error}.", code="invalid_json") from None
    if data.count(b"{") + data.count(b"[") > MAX_JSON_DEPTH:
        _check_depth(body)
    return body


def _check_depth(body: Any) -> None:
    level = [body] if isinstance(body, dict | list) else []
    for _ in range(MAX_JSON_DEPTH):
        inner = (value for outer in level for value in (outer.values() if isinstance(outer, dict) else outer))
        if not (level := [value for value in inner if isinstance(value, dict | list)]):
            return
    raise RequestError(f"The body is nested more than {MAX_JSON_DEPTH} levels deep. Flatten it.", code="invalid_json")


def json_reply(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY), status, headers, "application/json")


def event(*values: Any) -> bytes:
    """A server-sent event for each value."""
    return b"data: %b\n\n" % b"\n\ndata: ".join(map(orjson.dumps, values))


@contextmanager
def renaming(**names: str) -> Iterator[None]:
    """An error that blames an argument of a service blames the route's own name for it instead."""
    try:
        yield
    except KanchaError as error:
        error.param = names.get(error.param or "", error.param)
        raise


def foreseen(error: Exception) -> KanchaError:
    """What a client is told. An error that we did not foresee is logged, and its details stay here."""
    if isinstance(error, KanchaError):
        return error
    log.error("unexpected error", exc_info=error)
    return KanchaError("Kancha met an error of its own. The server's log has the details.")


@asynccontextmanager
async def while_connected(receive: Receive) -> AsyncIterator[None]:
    """Cancel the block, and with it any upstream call, when the client leaves. The body must have been read."""

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        patience.reschedule(0)

    try:
        async with asyncio.timeout(None) as patience:
            watcher = asyncio.create_task(watch())
            try:
                yield
            finally:
                watcher.cancel()
    except TimeoutError:
        if patience.expired():
            raise ClientDisconnect from None
        raise


class EventStream(Response):
    """Runs `produce`, which writes events. Headers go out with the first, so an error before it is an HTTP status.

    An error after it ends the stream with what `on_error` makes of it. With `at_once`, headers wait for nothing.
    """

    def __init__(
        self,
        produce: Callable[[Write], Awaitable[None]],
        on_error: Callable[[KanchaError], bytes] = lambda error: event({"error": error.describe()}),
        run_id: str | None = None,
        *,
        content_type: bytes = b"text/event-stream; charset=utf-8",
        at_once: bool = False,
    ) -> None:
        self._produce, self._on_error, self._at_once = produce, on_error, at_once
        self.raw_headers = [(b"content-type", content_type), *STREAM_HEADERS]
        self.raw_headers += [(b"x-request-id", run_id.encode())] if run_id else []
        self.background = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, last = False, b""

        async def start() -> None:
            nonlocal started
            started = True
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})

        async def write(data: bytes) -> None:
            if data:
                if not started:
                    await start()
                await send({"type": "http.response.body", "body": data, "more_body": True})

        if self._at_once:
            await start()
        try:
            async with while_connected(receive):
                await self._produce(write)
        except Exception as error:
            if not started or isinstance(error, ClientDisconnect):
                raise
            last = self._on_error(foreseen(error))
        await send({"type": "http.response.body", "body": last})
