"""HTTP to a model provider. Every way in which a call can fail is translated here, once."""

import asyncio
import ssl
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import aiohttp
import orjson

from kancha.core.errors import UpstreamError
from kancha.core.items import Json
from kancha.core.sse import SseDecoder

CONNECT_SECONDS = 10
DRAIN_SECONDS = 0.1
MAX_REPLY_BYTES = 256 * 2**20
MAX_ERROR_BYTES = 64 * 2**10
CALLERS_FAULT = (400, 404, 413, 422, 429)


@dataclass(frozen=True, slots=True)
class Address:
    """Where a provider is. Messages name it by `label` and `shown_url`, and never hold `url` or `api_key`."""

    label: str
    url: str
    shown_url: str
    api_key: str | None = None
    timeout: float = 300


class Endpoint:
    def __init__(self, address: Address, connector: Callable[[], aiohttp.BaseConnector] | None = None) -> None:
        self.address = address
        self._connector = connector or (lambda: aiohttp.TCPConnector(limit=0))
        self._base, mark, query = address.url.partition("?")
        self._base, self._query = self._base.rstrip("/"), mark + query
        self._session: aiohttp.ClientSession | None = None

    async def call(self, path: str, body: Json | None = None) -> Json:
        """POST `body`, or GET without one, and return the JSON reply."""
        try:
            async with await self._send(path, body) as reply:
                return self._decode(await _read(reply, MAX_REPLY_BYTES))
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._broken(error) from None

    async def events(self, path: str, body: Json) -> AsyncGenerator[list[Json], None]:
        """POST `body` and yield the events of the reply as they arrive, up to `[DONE]` or the end of the stream."""
        try:
            async with await self._send(path, body) as reply:
                decoder, done = SseDecoder(), False
                async for chunk in reply.content.iter_any():
                    events, failure = [], None
                    try:
                        for data in decoder.feed(chunk):
                            done = done or data == b"[DONE]"
                            if data and not done:
                                events.append(self._decode(data))
                    except UpstreamError as error:
                        failure = error
                    if events:
                        yield events
                    if failure:
                        raise failure
                    if done:
                        await _drain(reply)
                        return
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._broken(error) from None

    def failure(self, what: str, **details: Any) -> UpstreamError:
        return UpstreamError(f"{self.address.label} {what}", **details)

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _send(self, path: str, body: Json | None) -> aiohttp.ClientResponse:
        self._session = self._session or self._connect()
        reply = await self._session.request(
            "GET" if body is None else "POST",
            f"{self._base}{path}{self._query}",
            data=None if body is None else orjson.dumps(body),
            allow_redirects=False,
        )
        if reply.status != 200:
            async with reply:
                raise self._refusal(reply, await _read(reply, MAX_ERROR_BYTES), body)
        return reply

    def _connect(self) -> aiohttp.ClientSession:
        headers = {"Content-Type": "application/json", "User-Agent": "kancha"}
        if self.address.api_key:
            headers["Authorization"] = f"Bearer {self.address.api_key}"
        return aiohttp.ClientSession(
            connector=self._connector(),
            headers=headers,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=self.address.timeout),
        )

    def _decode(self, data: bytes) -> Json:
        try:
            value = orjson.loads(data)
        except orjson.JSONDecodeError:
            value = None
        if not isinstance(value, dict):
            raise self.failure(f"sent something other than a JSON object. Check its URL, {self.address.shown_url}.")
        if value.get("error"):
            raise self.failure(f"failed: {self._explain(value)[0]}")
        return value

    def _refusal(self, reply: aiohttp.ClientResponse, data: bytes, sent: Json | None) -> UpstreamError:
        status = reply.status
        if status in (401, 403):
            return self.failure(f"refused Kancha's credentials (HTTP {status}). Check its api_key.")
        try:
            reason, code = self._explain(orjson.loads(data))
        except orjson.JSONDecodeError:
            reason, code = f"check that {self.address.shown_url} is its API's base URL, and that it is up.", None
            status = 429 if status == 429 else 502
        if status == 404 and sent and "model" in sent:
            reason = (
                f"{reason.rstrip('.')}. Use a name that GET /models lists at {self.address.shown_url}, "
                "or fetch the model there first (`ollama pull NAME` on Ollama)."
            )
        return self.failure(
            f"answered HTTP {reply.status}: {reason}",
            status=status if status in CALLERS_FAULT else 502,
            code=code,
            retry_after=reply.headers.get("Retry-After"),
        )

    def _explain(self, body: Any) -> tuple[str, str | None]:
        """The provider's own message and code, on one line and without our key."""
        error = body.get("error") or body if isinstance(body, dict) else body
        details = error if isinstance(error, dict) else {}
        reason = " ".join(str(details.get("message") or details.get("detail") or error).replace("\0", " ").split())
        if self.address.api_key:
            reason = reason.replace(self.address.api_key, "********")
        code = details.get("code")
        return reason[:500], code if isinstance(code, str) else None

    def _broken(self, error: Exception) -> UpstreamError:
        # aiohttp's own messages hold the URL, which may be a secret.
        where = self.address.shown_url
        if isinstance(error, aiohttp.ClientSSLError | ssl.SSLError):
            return self.failure(f"failed the TLS handshake at {where}. Check its URL and its certificate.")
        if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError | aiohttp.InvalidURL):
            return self.failure(f"cannot be reached at {where}. Start it, or correct its base_url.")
        if isinstance(error, TimeoutError):
            return self.failure(
                f"sent nothing for {self.address.timeout:g} s. Try again, or raise its timeout.", status=504
            )
        return self.cut_off()

    def cut_off(self) -> UpstreamError:
        return self.failure("stopped before its reply was complete. Try again.")


async def _read(reply: aiohttp.ClientResponse, limit: int) -> bytes:
    """The body, or as much of it as first exceeds `limit`."""
    chunks, size = [], 0
    while size <= limit and (chunk := await reply.content.readany()):
        chunks.append(chunk)
        size += len(chunk)
    return b"".join(chunks)


async def _drain(reply: aiohttp.ClientResponse) -> None:
    """Wait a moment for the end of the body, without which the connection cannot be used again."""
    if not reply.content.is_eof():
        with suppress(aiohttp.ClientError, TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                await reply.content.wait_eof()
