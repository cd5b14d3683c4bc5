"""With servers built on the SDK, which these tests start on loopback."""

import asyncio
import socket
from base64 import b64encode
from contextlib import asynccontextmanager
from dataclasses import replace

import anyio
import pytest
import uvicorn
from mcp import types
from mcp.server import Server
from mcp.server.mcpserver import MCPServer
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse

from kancha.config.schema import McpConfig, NetworkConfig
from kancha.core.errors import OverloadedError, RequestError, UpstreamError
from kancha.core.principal import Principal
from kancha.core.tool import ToolResult
from kancha.tools.mcp import McpServers, remote
from kancha.tools.mcp import servers as pool
from kancha.tools.network import Network

ANA = Principal("default", "demo", "ana")
DATA = b64encode(b"1234").decode()
ERAS = ["stateless", "sessions", "sse"]


class Lab:
    """Speaks the protocol of one era. `before` may answer a request in the server's place."""

    def __init__(self, era):
        self.era, self.before, self.requests, self.runs = era, None, [], []
        self.waiting, self.cancelled = asyncio.Event(), asyncio.Event()
        self.server = MCPServer("lab", log_level="CRITICAL")
        for tool in (self.add, self.wait, self.show):
            self.server.tool(structured_output=False)(tool)
        self.app = self.server.sse_app(sse_path="/mcp") if era == "sse" else self.server.streamable_http_app()

    async def add(self, a: int, b: int):
        self.runs.append((a, b))
        return str(a + b)

    async def wait(self):
        self.waiting.set()
        try:
            await anyio.sleep_forever()
        finally:
            self.cancelled.set()

    async def show(self, result: dict):
        return types.CallToolResult.model_validate(result)

    async def __call__(self, scope, receive, send):
        app = self.app
        if scope["type"] == "http":
            self.requests.append((scope["method"], headers := Headers(scope=scope)))
            if self.era == "sessions" and headers.get("mcp-method") == "server/discover":
                app = PlainTextResponse("Missing session ID", 400)
            app = (self.before and self.before(headers)) or app
        await app(scope, receive, send)

    @property
    def sessions(self):
        return {headers["mcp-session-id"] for _, headers in self.requests if "mcp-session-id" in headers}

    async def ended(self, count):
        async with asyncio.timeout(30):
            while [method for method, _ in self.requests].count("DELETE") < count:
                await asyncio.sleep(0.01)


@asynccontextmanager
async def hosted(app, port=0):
    with socket.create_server(("127.0.0.1", port)) as listener:
        config = uvicorn.Config(app, log_config=None, log_level="critical", interface="asgi3", ws="none")
        config.timeout_graceful_shutdown = 0.1
        config.load()
        server = uvicorn.Server(config)
        server.lifespan = config.lifespan_class(config)
        await server.startup([listener])
        try:
            yield listener.getsockname()[1]
        finally:
            await server.shutdown()


@pytest.fixture
def connect(stack, tmp_path):
    def connect(*ports):
        network = Network(NetworkConfig(allow_private=[f"127.0.0.1:{port}" for port in ports]))
        stack.push_async_callback(network.close)
        stack.push_async_callback((servers := McpServers(network, tmp_path)).close)
        return servers

    return connect


@pytest.fixture
def start(stack, connect):
    async def start(era="stateless", app=None):
        lab = Lab(era)
        lab.app = app or lab.app
        lab.port = await stack.enter_async_context(hosted(lab))
        lab.url, lab.servers = f"http://127.0.0.1:{lab.port}/mcp", connect(lab.port)
        lab.client = lab.servers.at(f"{lab.url}?key=hunter3", {"Authorization": "Bearer hunter2"}, ANA)
        return lab

    return start


@pytest.mark.parametrize("era", ERAS)
async def test_tools_are_listed_called_and_cancelled(start, era):
    lab = await start(era)
    assert [tool["name"] for tool in await lab.client.list_tools()] == ["add", "wait", "show"]
    call = asyncio.create_task(lab.client.call("wait", {}))
    await lab.waiting.wait()
    assert await lab.client.call("add", {"a": 1, "b": 2}) == ToolResult("3")
    call.cancel()
    await asyncio.wait_for(lab.cancelled.wait(), 30)
    assert [(await lab.client.call(name, {"a": "x"})).failed for name in ("add", "other")] == [True, True]
    assert {headers["authorization"] for _, headers in lab.requests} == {"Bearer hunter2"}
    assert len(lab.sessions) == (era == "sessions")


@pytest.mark.parametrize(
    ("content", "rest", "text"),
    [
        ([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}], {"structuredContent": {"c": 1}}, "a\nb"),
        ([], {"structuredContent": {"año": 1}}, '{"año": 1}'),
        ([{"type": "text", "text": "no"}], {"isError": True}, "no"),
        ([{"type": "image", "mimeType": "image/png", "data": DATA}], {}, "[image: image/png, 4 bytes]"),
        ([{"type": "audio", "mimeType": "audio/wav", "data": DATA}], {}, "[audio: audio/wav, 4 bytes]"),
        ([{"type": "resource", "resource": {"uri": "a://b", "text": "inside"}}], {}, "inside"),
        ([{"type": "resource", "resource": {"uri": "a://b", "blob": DATA}}], {}, "[resource a://b: binary, 4 bytes]"),
        ([{"type": "resource_link", "uri": "a://b", "name": "notes"}], {}, "[resource a://b: notes]"),
    ],
)
async def test_every_kind_of_result_becomes_text(start, content, rest, text):
    result = await (await start()).client.call("show", {"result": {"content": content, **rest}})
    assert result == ToolResult(text, failed="isError" in rest)


@pytest.mark.parametrize("era", ERAS)
async def test_a_message_has_a_limit(start, era, monkeypatch):
    lab, result = await start(era), {"content": [{"type": "text", "text": "x" * 1_500_000}]}
    assert len((await lab.client.call("show", {"result": result})).text) == 1_500_000
    monkeypatch.setattr(remote, "MAX_REPLY_BYTES", 2**20)
    with pytest.raises(UpstreamError, match="stopped before" if era == "sse" else "over 1 MB"):
        await lab.client.call("show", {"result": result})
    assert (await lab.client.call("add", {"a": 1, "b": 2})).text == "3"


async def test_a_listing_follows_pages_but_not_for_ever(start, monkeypatch):
    last = 2

    async def list_tools(_, params):
        page = int(params.cursor or 0)
        tool = types.Tool(name=f"t{page}", input_schema={"type": "object"})
        return types.ListToolsResult(tools=[tool], next_cursor=None if page == last else str(page + 1))

    lab = await start(app=Server("pages", on_list_tools=list_tools).streamable_http_app())
    assert [tool["name"] for tool in await lab.client.list_tools()] == ["t0", "t1", "t2"]
    last = None
    monkeypatch.setattr("kancha.tools.mcp.session.MAX_PAGES", 5)
    with pytest.raises(UpstreamError, match="5 pages"):
        await lab.client.list_tools()


async def test_a_session_is_shared_only_by_one_caller_with_the_same_headers(start):
    lab = await start("sessions")
    users = [({"A": "1"}, ANA), ({"a": "1"}, ANA), ({"A": "2"}, ANA), ({"A": "1"}, replace(ANA, owner="bo"))]
    await asyncio.gather(*(lab.servers.at(lab.url, *user).list_tools() for user in users * 3))
    assert (len(lab.sessions), await lab.servers.check()) == (3, [])
    await lab.servers.close()
    await lab.ended(3)


async def test_sessions_are_bounded_and_end_when_idle(start, monkeypatch):
    lab = await start("sessions")
    monkeypatch.setattr(pool, "MAX_SESSIONS", 1)
    other = lab.servers.at(lab.url, {}, ANA)
    await other.list_tools()
    call = asyncio.create_task(lab.client.call("wait", {}))
    await lab.waiting.wait()
    await lab.ended(1)
    with pytest.raises(OverloadedError, match="1 MCP servers are in use"):
        await other.list_tools()
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0)
    call.cancel()
    await lab.ended(2)


@pytest.mark.parametrize("era", ERAS)
async def test_a_server_that_was_restarted_is_reconnected(connect, era):
    servers = connect()
    async with hosted(Lab(era)) as port:
        client = servers.configured("lab", McpConfig(url=f"http://127.0.0.1:{port}/mcp"))
        await client.list_tools()
    async with asyncio.timeout(30):
        while era == "sse" and (await servers.check())[0].status == "healthy":
            await asyncio.sleep(0.01)
    async with hosted(lab := Lab(era), port):
        assert ((await client.call("add", {"a": 1, "b": 2})).text, lab.runs) == ("3", [(1, 2)])
    with pytest.raises(UpstreamError, match=r"'lab' cannot be reached. Check that it is up, and tools\.lab\.mcp"):
        await client.list_tools()
    assert [component.status for component in await servers.check()] == ["degraded"]


async def test_a_session_that_is_refused_with_400_is_replaced(start):
    lab = await start("sessions")
    await lab.client.list_tools()
    [old] = lab.sessions
    lab.before = lambda headers: headers.get("mcp-session-id") == old and PlainTextResponse("No valid session ID", 400)
    assert ((await lab.client.call("add", {"a": 1, "b": 2})).text, len(lab.sessions)) == ("3", 2)


@pytest.mark.parametrize("era", ERAS)
async def test_a_call_whose_answer_is_lost_is_not_sent_again(start, era):
    async def cut_off(scope, receive, send):
        await send({"type": "http.response.start", "status": 500 if era == "sse" else 200, "headers": headers})
        raise ConnectionError

    lab, headers = await start(era), [(b"content-type", b"application/json")]
    await lab.client.list_tools()
    lab.before, lab.requests = lambda _: cut_off, []
    with pytest.raises(UpstreamError):
        await lab.client.call("add", {"a": 1, "b": 2})
    assert [method for method, _ in lab.requests].count("POST") == 1
    lab.before = None
    assert (await lab.client.call("add", {"a": 1, "b": 2})).text == "3"


@pytest.mark.parametrize(
    ("reply", "message", "status"),
    [
        (PlainTextResponse("hunter2", 401), r"refused the credentials \(HTTP 401\). Check .* headers", 502),
        (PlainTextResponse("", 429, {"Retry-After": "7"}), "HTTP 429", 429),
        (PlainTextResponse("", 404), "answered HTTP 404", 502),
        (JSONResponse({"error": {"code": 1, "message": "hunter2\nor hunter3"}}, 500), r"HTTP 500: \*+ or \*+\.", 502),
        (PlainTextResponse("a page"), "content type: text/plain", 502),
        (JSONResponse({"hunter2": 1}), "outside the protocol", 502),
    ],
)
async def test_a_failure_names_the_server_and_no_secret(start, reply, message, status):
    lab = await start()
    lab.before = lambda _: reply
    for request in (lab.client.list_tools, lambda: lab.client.call("add", {})):
        with pytest.raises(
            UpstreamError, match=rf"^The MCP server at http://127.0.0.1:{lab.port} .*{message}"
        ) as raised:
            await request()
        error = raised.value
        assert ("hunter" in error.message, error.status, error.retry_after) == (
            False,
            status,
            reply.headers.get("retry-after"),
        )
        lab.before = None
        await lab.client.list_tools()
        lab.before = lambda _: reply


async def test_a_request_reaches_no_private_server_unless_it_is_allowed(start):
    allowed, other = await start(), await start()
    for url in (other.url, f"http://localhost:{other.port}/mcp"):
        with pytest.raises(RequestError, match="private address"):
            await allowed.servers.at(url, {}, ANA).list_tools()
    allowed.before = lambda _: RedirectResponse(other.url)
    with pytest.raises(UpstreamError, match="not followed"):
        await allowed.client.list_tools()
    assert other.requests == []


@pytest.mark.parametrize(
    ("headers", "cause"),
    [({"A": "hunter2\r\nB: 1"}, "line break"), ({"Host": "a"}, "sets the header"), ({"a b": ""}, "name is not valid")],
)
async def test_a_header_is_only_ever_a_header(start, headers, cause):
    lab = await start()
    with pytest.raises(RequestError, match=cause):
        await lab.servers.at(lab.url, headers, ANA).list_tools()
    assert lab.requests == []
