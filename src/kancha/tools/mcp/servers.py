"""The MCP servers of a project, and the sessions that are kept with them.

- A server has one session that takes requests. A spent one is replaced at the next request, and ends when the last of
  its own has.
- A call is sent again only if the server refused it for an unknown session, and so did not run it.
- Sessions with servers that requests name are bounded in number, and end when idle.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import aiohttp
from yarl import URL

from kancha.config.headers import header_flaw
from kancha.config.schema import McpConfig
from kancha.core.errors import KanchaError, OverloadedError, RequestError, UnavailableError, UpstreamError
from kancha.core.health import Component
from kancha.core.items import Json
from kancha.core.principal import Principal
from kancha.core.tool import ListedTool, ToolResult, ToolServer
from kancha.tools.mcp.target import Command, Remote, Target, secrets_of
from kancha.tools.network import Network, open_session, web_url

if TYPE_CHECKING:
    from kancha.tools.mcp.session import Session

T = TypeVar("T")

MAX_SESSIONS = 100
IDLE_SECONDS = 300
MAX_HEADERS = 50
MAX_HEADER_CHARACTERS = 32 * 1024


@dataclass(frozen=True, slots=True)
class Server:
    """`key` is the name of a configured server, and a tuple for one that a request named."""

    sessions: "Sessions"
    key: Hashable
    locate: Callable[[], Target]

    async def list_tools(self) -> list[ListedTool]:
        return await self._ask(lambda session: session.list_tools())

    async def call(self, name: str, arguments: Json) -> ToolResult:
        return await self._ask(lambda session: session.call(name, arguments))

    async def _ask(self, request: Callable[["Session"], Awaitable[T]]) -> T:
        try:
            return await self.sessions.use(self, request)
        except UpstreamError as error:
            if error.code != "session_lost":
                raise
        return await self.sessions.use(self, request)


class McpServers:
    def __init__(self, network: Network, root: Path, *, log_stderr: bool = True) -> None:
        self._network = network
        self._root = root
        self._log_stderr = log_stderr
        self._sessions = Sessions()
        self._unguarded: aiohttp.ClientSession | None = None

    def configured(self, name: str, settings: McpConfig) -> ToolServer:
        """The operator wrote its address, which may therefore be private. Nothing starts until it is used."""
        return Server(self._sessions, name, lambda: self._from_config(name, settings))

    def at(self, url: str, headers: dict[str, str], who: Principal) -> ToolServer:
        key = (url, frozenset((name.lower(), value) for name, value in headers.items()), who)
        return Server(self._sessions, key, lambda: self._from_request(url, headers))

    async def check(self) -> list[Component]:
        """How each configured server that has been used was when last heard from."""
        return [
            Component(f"mcp:{name}", "degraded" if trouble else "healthy", trouble or "Connected.")
            for name, trouble in self._sessions.troubles().items()
        ]

    async def close(self) -> None:
        await self._sessions.close()
        if self._unguarded:
            await self._unguarded.close()

    def _from_config(self, name: str, settings: McpConfig) -> Target:
        label, where = f"The MCP server {name!r}", f"tools.{name}.mcp in kancha.yaml"
        if settings.url is None:
            env = {key: value.reveal() for key, value in settings.env.items()}
            command = Command(settings.command or [], env, self._root, self._log_stderr)
            return Target(label, where, command, secrets_of(command))
        headers = {key: value.reveal() for key, value in settings.headers.items()}
        remote = Remote(URL(settings.url.reveal()), headers, self._unguarded_session)
        hidden = [remote.url.host or "", remote.url.raw_path.strip("/")] if settings.url.reference else []
        return Target(label, f"that it is up, and {where}", remote, secrets_of(remote, hidden))

    def _from_request(self, url: str, headers: dict[str, str]) -> Target:
        if len(headers) > MAX_HEADERS or sum(map(len, [*headers, *headers.values()])) > MAX_HEADER_CHARACTERS:
            limits = f"{MAX_HEADERS} headers, of {MAX_HEADER_CHARACTERS:,} characters in all"
            raise RequestError(f"An MCP server takes at most {limits}. Send fewer.", param="headers")
        for name, value in headers.items():
            if flaw := header_flaw(name, value):
                raise RequestError(flaw, param="headers")
        remote = Remote(web_url(url), dict(headers), lambda: self._network.session)
        label = f"The MCP server at {remote.url.origin()}"  # Hosted servers often have their key in the path.
        return Target(label, "that it is up, and its server_url and headers", remote, secrets_of(remote))

    def _unguarded_session(self) -> aiohttp.ClientSession:
        self._unguarded = self._unguarded or open_session()
        return self._unguarded


class Sessions:
    def __init__(self) -> None:
        self._open: Callable[[Target], Session] | None = None
        self._current: dict[Hashable, Session] = {}
        self._living: set[Session] = set()
        self._users: Counter[Session] = Counter()
        self._idle: dict[Hashable, asyncio.TimerHandle] = {}  # The longest idle comes first.
        self._failures: dict[str, str | None] = {}
        self._closed = False

    async def use(self, server: Server, request: Callable[["Session"], Awaitable[T]]) -> T:
        if self._open is None:
            self._open = (await asyncio.to_thread(import_module, "kancha.tools.mcp.session")).Session
        session = self._take(server, self._open)
        try:
            answer = await request(session)
        except KanchaError as error:
            self._note(server.key, error.message)
            raise
        finally:
            self._give_back(server.key, session)
        self._note(server.key, None)
        return answer

    def troubles(self) -> dict[str, str | None]:
        stopped = "It has stopped. The next call starts it again."
        return {
            name: failure or (stopped if self._current[name].spent else None)
            for name, failure in self._failures.items()
        }

    async def close(self) -> None:
        self._closed = True
        for timer in self._idle.values():
            timer.cancel()
        for session in self._living:
            session.end()
        if self._living:
            await asyncio.wait([session.task for session in self._living])

    def _take(self, server: Server, open_one: Callable[[Target], "Session"]) -> "Session":
        if self._closed:
            raise UnavailableError("The project is closing. Try again once it is open.")
        session = self._current.get(server.key)
        if session is None or session.spent:
            target = server.locate()
            if session is None and not isinstance(server.key, str):
                self._make_room()
            session = self._current[server.key] = open_one(target)
            self._living.add(session)
            session.task.add_done_callback(lambda _: self._living.discard(session))
        if timer := self._idle.pop(server.key, None):
            timer.cancel()
        self._users[session] += 1
        return session

    def _give_back(self, key: Hashable, session: "Session") -> None:
        self._users[session] -= 1
        if self._users[session]:
            return
        del self._users[session]
        if session.spent:
            session.end()
        if not isinstance(key, str) and self._current.get(key) is session and not self._closed:
            self._idle[key] = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._drop, key)
            if session.spent:
                self._drop(key)

    def _make_room(self) -> None:
        if sum(not isinstance(key, str) for key in self._current) < MAX_SESSIONS:
            return
        if not self._idle:
            raise OverloadedError(f"{MAX_SESSIONS} MCP servers are in use at once, which is the most. Try again soon.")
        self._drop(next(iter(self._idle)))

    def _drop(self, key: Hashable) -> None:
        self._idle.pop(key).cancel()
        self._current.pop(key).end()

    def _note(self, key: Hashable, failure: str | None) -> None:
        if isinstance(key, str):
            self._failures[key] = failure
