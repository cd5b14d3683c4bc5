"""A thin client for a Kancha server. The server's errors are raised again as our own."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Any, Self

import aiohttp
import orjson

from kancha.core.errors import (
    ConfigError,
    ConflictError,
    KanchaError,
    NotFoundError,
    OverloadedError,
    RequestError,
    UnavailableError,
)
from kancha.core.items import Json
from kancha.core.sse import SseDecoder

CONNECT_SECONDS = 10
BY_STATUS: dict[int, type[RequestError]] = {404: NotFoundError, 409: ConflictError}


class Client:
    """`url` is the server's, with or without `/v1`, or a project's. With `socket`, that is where to connect."""

    def __init__(self, url: str, *, api_key: str | None = None, socket: Path | None = None) -> None:
        if not url.startswith(("http://", "https://")):
            raise RequestError(f"{url!r} is not a server's URL. Write it like http://127.0.0.1:8321.")
        url = url.rstrip("/")
        self.is_private, self.has_answered = socket is not None, False
        self._base = url if url.endswith("/v1") or "/v1/projects/" in url else f"{url}/v1"
        self._session = aiohttp.ClientSession(
            # A terminal may wait at a prompt for longer than any server keeps a connection.
            connector=aiohttp.UnixConnector(str(socket), force_close=True)
            if socket
            else aiohttp.TCPConnector(force_close=True),
            headers={"Content-Type": "application/json"} | ({"Authorization": f"Bearer {api_key}"} if api_key else {}),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def call(self, path: str, body: Json | None = None, method: str | None = None) -> Json:
        """POST `body`, or GET without one."""
        async with self._request(path, body, method) as reply:
            return await self._json(reply)

    @asynccontextmanager
    async def stream(
        self, path: str, body: Json | None = None, silence: float | None = None
    ) -> AsyncIterator[AsyncGenerator[Json, None]]:
        """Like `call`, for a route that answers with events. The block starts once the server has begun to.

        A server that says nothing for `silence` seconds counts as stopped.
        """
        timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=silence)
        async with self._request(path, body, timeout=timeout) as reply:
            if reply.content_type != "text/event-stream" and reply.status != 204:
                await self._json(reply)
                raise self._not_kancha(reply)
            async with aclosing(_events(reply)) as events:
                yield events

    @asynccontextmanager
    async def _request(
        self, path: str, body: Json | None, method: str | None = None, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        usual, data = ("GET", None) if body is None else ("POST", _encode(body))
        try:
            async with self._session.request(
                method or usual, self._base + path, data=data, allow_redirects=False, **options
            ) as reply:
                self.has_answered = True
                yield reply
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.InvalidURL):
            raise UnavailableError(
                f"No server answers at {self._base}. Start one with `kancha serve`, or check the URL."
            ) from None
        except aiohttp.ClientError:
            raise UnavailableError(
                "The server stopped before its reply was complete. Check its log, and try again."
            ) from None

    async def _json(self, reply: aiohttp.ClientResponse) -> Json:
        try:
            value = orjson.loads(await reply.read())
        except orjson.JSONDecodeError:
            raise self._not_kancha(reply) from None
        if not isinstance(value, dict):
            raise self._not_kancha(reply)
        if reply.status != 200 and "status" not in value:
            error = value.get("error")
            raise error_from(error, reply.status) if isinstance(error, dict) else self._not_kancha(reply)
        return value

    def _not_kancha(self, reply: aiohttp.ClientResponse) -> KanchaError:
        return UnavailableError(
            f"What answers at {self._base} (HTTP {reply.status}) is not a Kancha server. Check the URL."
        )


def error_from(error: Json, status: int = 0) -> KanchaError:
    code = error.get("code")
    kind: type[KanchaError]
    if error.get("type") == RequestError.type or code == "invalid_prompt":
        kind = BY_STATUS.get(status, RequestError)
    else:
        kind = next((kind for kind in (ConfigError, OverloadedError) if kind.code == code), UnavailableError)
    return kind(str(error.get("message")), param=error.get("param"), code=code)


def _encode(body: Json) -> bytes:
    try:
        return orjson.dumps(body, default=_dump_model)
    except TypeError as error:
        raise RequestError(f"That cannot be sent as JSON: {error}. Give JSON values or pydantic models.") from None


def _dump_model(value: Any) -> Any:
    return value.model_dump(mode="json")


async def _events(reply: aiohttp.ClientResponse) -> AsyncGenerator[Json, None]:
    decoder = SseDecoder()
    async for chunk in reply.content.iter_any():
        for data in decoder.feed(chunk):
            yield orjson.loads(data)
