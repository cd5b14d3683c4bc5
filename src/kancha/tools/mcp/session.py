"""One connection to one server, from its handshake to its end. It is never reopened.

The SDK's client must be entered and left by the same task, so a task of its own holds it. A caller that is cancelled
therefore disturbs neither the handshake nor the other callers. Every foreign error is translated here.
"""

import asyncio
import contextvars
import logging
import math
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from importlib.metadata import version
from typing import Any, Self

import anyio
import orjson
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from kancha.core.errors import KanchaError
from kancha.core.items import Json
from kancha.core.tool import ListedTool, ToolResult
from kancha.tools.mcp import results
from kancha.tools.mcp.remote import RETRY_AFTER, STATUS, WireError, http_transport, sse_transport
from kancha.tools.mcp.stdio import Stderr, child_transport
from kancha.tools.mcp.target import Command, Remote, Target

START_SECONDS = 60
LIST_SECONDS = 30
MAX_PAGES = 100
MAX_TOOLS = 1000
MAX_LISTING_BYTES = 4 * 2**20
NOT_STREAMABLE = (400, 404, 405)
KANCHA = types.Implementation(name="kancha", version=version("kancha"))

for _logger in ("mcp", "client"):  # With no handler, the SDK's tracebacks, and the URLs in them, go to the terminal.
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class Session:
    """Once `spent`, it should take no new request."""

    def __init__(self, target: Target) -> None:
        self.spent = False
        self._target = target
        self._stderr = Stderr(target)
        self._client: Client | None = None
        self._error: BaseException | None = None
        self._settled = asyncio.Event()
        self._life = anyio.CancelScope(deadline=anyio.current_time() + START_SECONDS)
        self.task = asyncio.create_task(self._live(), context=contextvars.Context())

    def end(self) -> None:
        self.spent = True
        self._life.cancel()

    async def list_tools(self) -> list[ListedTool]:
        client = await self._ready()
        try:
            async with asyncio.timeout(LIST_SECONDS):
                tools = await _pages(client)
        except Exception as error:
            raise await self._translate(error, unsent=isinstance(error, ConnectionClosedError)) from None
        if tools is None:
            raise self._target.failure(
                f"lists more than {MAX_TOOLS} tools, {MAX_PAGES} pages or {MAX_LISTING_BYTES // 2**20} MB"
            )
        return tools

    async def call(self, name: str, arguments: Json) -> ToolResult:
        client = await self._ready()
        try:
            return results.result(await client.call_tool(name, arguments))
        except Exception as error:
            if isinstance(error, MCPError) and _is_about_the_call(error):
                return ToolResult(self._target.quote(error.message), failed=True)
            raise await self._translate(error) from None

    async def _ready(self) -> Client:
        await self._settled.wait()
        if self._client:
            return self._client
        raise await self._translate(self._error) from None

    async def _live(self) -> None:
        try:
            with self._life:
                place = self._target.place
                await (self._start(place) if isinstance(place, Command) else self._connect(place))
        except Exception as error:
            self._error = _first(error)
        finally:
            if self._error is None and anyio.current_time() >= self._life.deadline:
                self._error = TimeoutError()
            self.spent = True
            self._settled.set()

    async def _start(self, command: Command) -> None:
        """The older handshake comes first, since servers on early SDKs crash when asked for the newer one."""
        try:
            await self._hold(child_transport(command, self._stderr), "legacy")
        except Exception as error:
            if self._client or type(_first(error)) is not MCPError:
                raise
            self._stderr = Stderr(self._target)
            await self._hold(child_transport(command, self._stderr), "auto")

    async def _connect(self, remote: Remote) -> None:
        try:
            await self._hold(http_transport(self._target, remote), "auto")
        except Exception as error:
            if self._client or _status(_first(error)) not in NOT_STREAMABLE:
                raise
            try:
                await self._hold(sse_transport(self._target, remote, self.end), "legacy")
            except Exception:
                raise error from None

    async def _hold(self, transport: AbstractAsyncContextManager[Any], mode: str) -> None:
        ended = anyio.Event()

        def on_end() -> None:
            self.spent = self.spent or self._client is not None
            ended.set()

        watched = _watched(transport, on_end)
        async with Client(watched, mode=mode, client_info=KANCHA, cache=None, validate_tool_results=False) as client:
            self._client, self._life.deadline = client, math.inf
            self._settled.set()
            await ended.wait()

    async def _translate(self, error: BaseException | None, *, unsent: bool = False) -> KanchaError:
        """The code `session_lost` says that the request may be sent again, in a new session."""
        self.spent = self.spent or isinstance(error, ConnectionClosedError | SessionNotFoundError)
        target, cause = self._target, error and error.__cause__
        lost = "session_lost" if unsent or isinstance(error, SessionNotFoundError) else None
        if isinstance(wire := cause or error, WireError):
            return wire.error
        if error is None or isinstance(error, ConnectionClosedError):
            words = await self._stderr.last_words() if isinstance(target.place, Command) else ""
            return target.failure(f"stopped before it answered{words and f': {words}'}", code=lost)
        if isinstance(error, TimeoutError):
            return target.failure("took too long to answer", status=504)
        if isinstance(error, OSError):
            return target.failure(f"could not be started: {error.strerror}")
        if not isinstance(error, MCPError) or error.code == types.PARSE_ERROR:
            return target.failure("answered outside the protocol")
        status, words = _status(error), target.quote(error.message)
        if status in (401, 403):
            return target.failure(f"refused the credentials (HTTP {status})")
        if status == 429:
            return target.failure("is limiting its rate (HTTP 429)", status=429, retry_after=error.data[RETRY_AFTER])
        return target.failure(
            f"answered {f'HTTP {status}' if status else 'an error'}{words and f': {words}'}", code=lost
        )


async def _pages(client: Client) -> list[ListedTool] | None:
    """None if there is too much."""
    tools: dict[str, ListedTool] = {}
    cursor, size = None, 0
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        if len(tools) + len(page.tools) > MAX_TOOLS:
            break
        fresh = {tool.name: results.listed(tool) for tool in page.tools}
        if (size := size + len(orjson.dumps(fresh))) > MAX_LISTING_BYTES:
            break
        tools |= fresh
        if not (cursor := page.next_cursor):
            return list(tools.values())
    return None


def _is_about_the_call(error: MCPError) -> bool:
    """Whether a sound server turned this call down, as it may one of an unknown tool or with bad arguments."""
    broken = type(error) is not MCPError or error.code in (types.PARSE_ERROR, types.INVALID_REQUEST)
    return not broken and bool(error.message) and _status(error) in (None, 400, 404)


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _status(error: BaseException) -> int | None:
    return error.data.get(STATUS) if isinstance(error, MCPError) and isinstance(error.data, dict) else None


@asynccontextmanager
async def _watched(transport: AbstractAsyncContextManager[Any], on_end: Callable[[], None]) -> AsyncIterator[Any]:
    async with transport as (incoming, outgoing):
        yield _Incoming(incoming, on_end), outgoing


class _Incoming:
    """A transport's stream of messages, which tells of its end. The SDK would tell only the next request."""

    def __init__(self, stream: Any, on_end: Callable[[], None]) -> None:
        self._stream = stream
        self._on_end = on_end

    def __aiter__(self) -> Any:
        return aiter(self._stream)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._on_end()
        await self._stream.aclose()
