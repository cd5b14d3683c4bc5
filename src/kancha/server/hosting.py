"""Runs the server on a socket."""

import asyncio
import errno
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from kancha.core.errors import ConfigError, UnavailableError
from kancha.project.services import Services
from kancha.server.app import create_app
from kancha.server.edge import is_loopback
from kancha.server.exchange import MAX_JSON_BYTES

SECONDS_TO_FINISH = 3
KEEP_ALIVE_SECONDS = 75  # Longer than clients keep an idle connection, so that they are the ones to close it.
BACKLOG = 2048


def listen(host: str, port: int, option: str = "--port") -> socket.socket:
    if not is_loopback(host):
        raise ConfigError(f"The server has no keys, so it listens on loopback only, not on {host!r}. Use 127.0.0.1.")
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=BACKLOG
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise UnavailableError(
                f"Port {port} is in use. Stop what uses it, or choose another with {option}."
            ) from None
        raise UnavailableError(f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another.") from None
    # Connections inherit this. asyncio's own loop would not set it on them, and each reply would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def hosting(services: Services, listener: socket.socket) -> AbstractAsyncContextManager[None]:
    return hosting_app(create_app(services), listener)


@asynccontextmanager
async def hosting_app(app: ASGIApp, listener: socket.socket) -> AsyncIterator[None]:
    """Serve while the block runs. At its end, requests get a moment to finish and are then cut off."""
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http="httptools",
        ws=_websocket,  # type: ignore[arg-type]
        ws_max_size=MAX_JSON_BYTES,
        ws_per_message_deflate=False,
        ws_ping_timeout=None,  # A client that is slow to read its events is also slow to answer a ping.
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=BACKLOG,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        await server.stop(serving)


def _websocket(**connection: Any) -> asyncio.Protocol:
    """Imported for the first WebSocket, so that a server which gets none does not pay for it."""
    from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

    return WebSocketsSansIOProtocol(**connection)


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Signals belong to whoever runs the event loop.

    async def stop(self, serving: asyncio.Task[None]) -> None:
        self.should_exit = True
        try:
            await asyncio.wait([serving], timeout=SECONDS_TO_FINISH)
        finally:
            # To a request, a dropped connection is a client that left: it stops its work and records that.
            for connection in list(self.server_state.connections):
                connection.transport.abort()
            await asyncio.wait([serving], timeout=SECONDS_TO_FINISH)
            serving.cancel()
