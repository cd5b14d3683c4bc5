"""A server over HTTP. The SDK speaks httpx2, whose requests go out through aiohttp and so pass our guard."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from io import BytesIO
from typing import Any

import aiohttp
import httpx2
import orjson
from mcp.client.sse import sse_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from mcp.types import INTERNAL_ERROR
from yarl import URL

from kancha.core.errors import KanchaError, RequestError
from kancha.tools.mcp.target import Remote, Target
from kancha.tools.network import mishap, read_at_most

MAX_REPLY_BYTES = 16 * 2**20
MAX_ERROR_BYTES = 64 * 2**10
STATUS, RETRY_AFTER = "kancha/status", "kancha/retry-after"


class WireError(httpx2.TransportError):
    """Carries our error through the SDK, which gives it back as the cause of its own."""

    def __init__(self, error: KanchaError) -> None:
        super().__init__(error.message)
        self.error = error


@asynccontextmanager
async def http_transport(target: Target, remote: Remote) -> AsyncIterator[Any]:
    async with (
        _client(remote, Wire(target, remote)) as client,
        streamable_http_client(
            str(remote.url), http_client=client, max_sse_event_size=None, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


@asynccontextmanager
async def sse_transport(target: Target, remote: Remote, on_failure: Callable[[], None]) -> AsyncIterator[Any]:
    """The older transport. When one of its POSTs fails the SDK tells nobody, so `on_failure` does."""

    class Watched(Wire):
        async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
            failed = request.method == "POST"
            try:
                reply = await super().handle_async_request(request)
                failed = failed and reply.is_error
                return reply
            finally:
                if failed:
                    on_failure()

    def client(*_: object, **__: object) -> httpx2.AsyncClient:
        return _client(remote, Watched(target, remote))

    async with sse_client(str(remote.url), httpx_client_factory=client, max_sse_event_size=None) as streams:
        yield streams


def _client(remote: Remote, wire: "Wire") -> httpx2.AsyncClient:
    client = httpx2.AsyncClient(transport=wire, headers={"User-Agent": "kancha"}, trust_env=False, max_redirects=5)
    client.headers.update({name: value.strip() for name, value in remote.headers.items()})
    return client


class Wire(httpx2.AsyncBaseTransport):
    def __init__(self, target: Target, remote: Remote) -> None:
        self._target = target
        self._remote = remote

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if request.method == "GET" and MCP_SESSION_ID in request.headers and "last-event-id" not in request.headers:
            return httpx2.Response(405)  # This stream is for news that we have no use for. It would hold a connection.
        try:
            reply = await self._remote.session().request(
                request.method,
                URL(str(request.url.copy_with(userinfo=b"")), encoded=True),
                # aiohttp decompresses, in bounded steps, so it chooses the encodings too.
                headers=[(name, value) for name, value in request.headers.items() if name != "accept-encoding"],
                data=BytesIO(body) if (body := await request.aread()) else None,
                allow_redirects=False,
            )
            if reply.status >= 400:
                return await _refusal(request, reply)
        except RequestError as error:
            raise WireError(error) from None
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise WireError(self._target.failure(mishap(error))) from None
        headers = [(name, value) for name, value in reply.raw_headers if name.lower() != b"content-encoding"]
        return httpx2.Response(reply.status, headers=headers, stream=Body(self._target, reply))


class Body(httpx2.AsyncByteStream):
    def __init__(self, target: Target, reply: aiohttp.ClientResponse) -> None:
        self._target = target
        self._reply = reply

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size, is_stream, tail = 0, self._reply.content_type == "text/event-stream", b""
        try:
            async for chunk in self._reply.content.iter_any():
                if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                    raise WireError(self._target.failure(f"sent a message of over {MAX_REPLY_BYTES // 2**20} MB"))
                yield chunk
                if is_stream and (b"\n\n" in tail + chunk or b"\n\r\n" in tail + chunk):
                    size = 0  # An event has ended.
                tail = chunk[-2:]
        except (aiohttp.ClientError, TimeoutError) as error:
            raise WireError(self._target.failure(mishap(error))) from None

    async def aclose(self) -> None:
        self._reply.release()


async def _refusal(request: httpx2.Request, reply: aiohttp.ClientResponse) -> httpx2.Response:
    """As a JSON-RPC error that holds the HTTP status, which the SDK would otherwise drop."""
    try:
        body, status = await read_at_most(reply, MAX_ERROR_BYTES) or b"", reply.status
    finally:
        reply.release()
    # Many servers answer a session that they do not know with 400, where the specification says 404.
    if status == 400 and MCP_SESSION_ID in request.headers and b"session" in body.lower():
        status = 404
    error: dict[str, Any] = {"code": INTERNAL_ERROR, "message": ""}
    with suppress(ValueError, LookupError, TypeError):
        given = orjson.loads(body)["error"]
        error = {"code": int(given["code"]), "message": str(given["message"]), "data": given.get("data")}
    if not isinstance(error.get("data"), dict):
        error["data"] = {}
    error["data"] |= {STATUS: status, RETRY_AFTER: reply.headers.get("Retry-After")}
    return httpx2.Response(status, json={"jsonrpc": "2.0", "id": None, "error": error})
