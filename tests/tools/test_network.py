"""Only servers that these tests start are ever connected to. Other addresses are classified, or resolved by a fake."""

import asyncio
import gzip
import socket
from base64 import b64encode

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from yarl import URL

from kancha.config.addresses import numeric
from kancha.config.schema import NetworkConfig
from kancha.core.errors import RequestError
from kancha.core.tool import Download
from kancha.tools import network
from kancha.tools.network import Guard, Network, is_public


class Names:
    """A resolver that gives each of its answers once."""

    def __init__(self, *answers):
        self.answers = list(answers)

    async def resolve(self, host, port, family):
        if not (addresses := self.answers.pop(0)):
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        entry = {"hostname": host, "port": port, "family": socket.AF_INET, "proto": 0, "flags": 0}
        return [{**entry, "host": address} for address in addresses]


async def answer(request):
    match request.path:
        case "/go":
            return web.Response(status=302, headers={"Location": request.query["to"], "Set-Cookie": "a=b"})
        case "/hops" if left := int(request.query["left"]):
            return web.Response(status=307, headers={"Location": f"/hops?left={left - 1}"})
        case "/packed":
            return web.Response(body=gzip.compress(bytes(1_000_000)), headers={"Content-Encoding": "gzip"})
        case "/named":
            return web.Response(headers={"Content-Disposition": "attachment; filename*=UTF-8''..%2Fa%C3%B1o.pdf"})
        case "/missing":
            return web.Response(status=404)
        case "/stalls" | "/cut":
            reply = web.StreamResponse(headers={"Content-Length": "10"})
            await reply.prepare(request)
            await reply.write(b"half")
            if request.path == "/cut":
                request.transport.close()
            await asyncio.Event().wait()
    return web.Response(text="hello")


@pytest.fixture
def site(stack):
    async def start():
        async def handle(request):
            server.seen.append(request)
            return await answer(request)

        server = await stack.enter_async_context(RawTestServer(handle, host="127.0.0.1"))
        server.seen, server.place, server.url = [], f"127.0.0.1:{server.port}", f"http://127.0.0.1:{server.port}"
        return server

    return start


@pytest.fixture
def allowing(stack):
    def build(*allowed, resolver=None):
        built = Network(NetworkConfig(allow_private=list(allowed)), resolver)
        stack.push_async_callback(built.close)
        return built

    return build


PRIVATE = """
    0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 169.254.1.1 172.31.255.255 192.0.0.8 192.168.1.1 198.18.0.1 224.0.0.1
    255.255.255.255 :: ::1 fe80::1 fe80::1%eth0 fec0::1 fd00::1 ff0e::1 2001:db8::1 2001::1 ::10.0.0.1 ::ffff:10.0.0.1
    ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::8.8.8.8 2002:a00:1:: 2130706433 0x7f000001 0177.0.0.1
    127.1 0 10.0.0.1.
"""
PUBLIC = "8.8.8.8 100.128.0.1 172.32.0.1 2606:4700::1111 ::ffff:8.8.8.8 64:ff9b::8.8.8.8 2002:808:808::"


def test_only_what_is_globally_routable_is_public():
    assert [host for host in PRIVATE.split() if is_public(numeric(host))] == []
    assert [host for host in PUBLIC.split() if not is_public(numeric(host))] == []


@pytest.mark.parametrize("host", [*PRIVATE.split(), "1.2.3.4.5", "999.1.1.1"])
def test_a_numeric_host_is_refused_before_any_connection(host):
    with pytest.raises(RequestError, match="private address"):
        Guard(NetworkConfig()).check(URL(f"http://[{host}]/" if ":" in host else f"http://{host}/"))


@pytest.mark.parametrize(
    ("allowed", "kept"),
    [
        ([], []),
        (["Wiki.Corp"], ["10.0.0.5", "fd00::5"]),
        (["wiki.corp:443"], ["10.0.0.5", "fd00::5"]),
        (["wiki.corp:80", "corp", "10.0.0.5:80", "10.1.0.0/16"], []),
        (["10.0.0.0/8"], ["10.0.0.5"]),
        (["[fd00::5]:443"], ["fd00::5"]),
    ],
)
async def test_a_name_resolves_only_to_what_may_be_reached(allowed, kept):
    guard = Guard(NetworkConfig(allow_private=allowed), Names(["10.0.0.5", "8.8.8.8", "fd00::5"]))
    assert {entry["host"] for entry in await guard.resolve("wiki.corp.", 443)} == {"8.8.8.8", *kept}


async def test_a_private_server_is_reached_only_when_allowed(site, allowing):
    server = await site()
    for host in ("127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"):
        with pytest.raises(RequestError, match=r"private address.*network\.allow_private"):
            await allowing().get(f"http://{host}:{server.port}/a.txt", 100)
    assert server.seen == []
    assert await allowing(server.place).get(f"{server.url}/a%20b.txt", 5) == Download(b"hello", "text/plain", "a b.txt")
    assert (await allowing(server.place).get(f"{server.url}/named", 5)).filename == "año.pdf"


async def test_a_redirect_is_checked_too(site, allowing):
    allowed, other = await site(), await site()
    for target in (other.url, f"http://localhost:{other.port}"):
        with pytest.raises(RequestError, match=f":{other.port} is a private address"):
            await allowing(allowed.place).get(f"{allowed.url}/go?to={target}", 100)
    assert (len(allowed.seen), other.seen) == (2, [])


async def test_the_address_that_was_checked_is_the_one_connected_to(site, allowing, monkeypatch):
    server, proxy, names = await site(), await site(), Names(["127.0.0.1"], [])
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    fetcher = allowing(server.place, resolver=names)
    await fetcher.get(f"http://files.test:{server.port}/", 100)
    assert (server.seen[0].host, len(names.answers), proxy.seen) == (f"files.test:{server.port}", 1, [])
    with pytest.raises(RequestError, match="host name that is not known"):
        await fetcher.get(f"http://other.test:{server.port}/", 100)


async def test_credentials_stay_with_their_origin(site, allowing):
    first, second = await site(), await site()
    await allowing(first.place, second.place).get(f"http://ana:pw@{first.place}/go?to=/go?to={second.url}", 100)
    assert [seen.headers["Authorization"] for seen in first.seen] == [f"Basic {b64encode(b'ana:pw').decode()}"] * 2
    assert not {"Authorization", "Cookie"} & set(second.seen[0].headers)


@pytest.mark.parametrize(
    ("path", "limit", "cause"),
    [
        ("/missing?", 100, "HTTP 404"),
        ("/?", 4, "larger than 4 bytes"),
        ("/packed?", 10_000, "larger than 10,000 bytes"),
        ("/hops?left=6&", 100, "more than 5 times"),
        ("/go?to=file:///a.txt&", 100, "other than an http"),
        ("/cut?", 100, "cut off"),
    ],
)
async def test_a_failure_names_its_cause_and_no_secret(site, allowing, path, limit, cause):
    server = await site()
    with pytest.raises(RequestError, match=cause) as raised:
        await allowing(server.place).get(f"http://ana:hunter2@{server.place}{path}token=hunter2", limit)
    assert "hunter2" not in raised.value.message


async def test_what_is_within_the_limits_arrives_and_what_stalls_is_given_up(site, allowing, monkeypatch):
    server = await site()
    fetcher = allowing(server.place)
    assert (await fetcher.get(f"{server.url}/hops?left=5", 100)).data == b"hello"
    assert (await fetcher.get(f"{server.url}/packed", 1_000_000)).data == bytes(1_000_000)
    monkeypatch.setattr(network, "DOWNLOAD_SECONDS", 0.05)
    with pytest.raises(RequestError, match="took too long"):
        await fetcher.get(f"{server.url}/stalls", 100)


@pytest.mark.parametrize(
    "url", ["", "a.png", "file:///a", "ws://a.test", "http://", "http://[x", "http://a.test:99999"]
)
async def test_only_http_urls_are_taken(allowing, url):
    with pytest.raises(RequestError, match="URL is not valid"):
        await allowing(resolver=Names()).get(url, 100)
