"""The way out for every URL that comes from a request.

- An address is checked where it is connected to: a name's in the resolver, whose answer is the only one that the
  connector sees, and a numeric one before each request, redirects included.
- No proxy is used, since a proxy would resolve the name again.
- A message shows a URL without its user, password and query, and never what a name resolved to.
"""

import asyncio
import socket
import ssl
from ipaddress import IPv4Address, IPv6Address, ip_network

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from kancha.config.addresses import Address, Allowance, numeric
from kancha.config.schema import NetworkConfig
from kancha.core.errors import RequestError
from kancha.core.tool import Download

MAX_URL_LENGTH = 8192
MAX_REDIRECTS = 5
CONNECT_SECONDS = 10
DOWNLOAD_SECONDS = 30
KEEP_ALIVE_SECONDS = 4  # Node and uvicorn hang up after 5, and a POST that crosses that cannot be sent again.

# From IANA's special-purpose registries. What `ipaddress` calls global differs between releases of Python.
NOT_ROUTED = [
    ip_network(block)
    for block in (
        *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"),
        *("192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24"),
        *("203.0.113.0/24", "224.0.0.0/3", "2001::/23", "2001:db8::/32", "3fff::/20"),
        "168.63.129.16/32",  # Looks public, but on Azure it is the machine's own host.
    )
]
GLOBAL_UNICAST = ip_network("2000::/3")
NAT64 = ip_network("64:ff9b::/96")


def is_public(address: Address) -> bool:
    """Whether it is globally routable. An IPv6 address that stands for an IPv4 one is as public as that is."""
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(inner)
        if address not in GLOBAL_UNICAST:
            return False
    return not any(address in block for block in NOT_ROUTED)


class Guard(AbstractResolver):
    """Resolves a host to those of its addresses that may be reached, and raises `RequestError` if none may."""

    def __init__(self, config: NetworkConfig, resolver: AbstractResolver | None = None) -> None:
        self._allowances = [Allowance.parse(written) for written in config.allow_private]
        self._resolver = resolver

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        found = await (self._resolver or aiohttp.ThreadedResolver()).resolve(host, port, family)
        if allowed := [entry for entry in found if self._allows(host, port, numeric(entry["host"]))]:
            return allowed
        raise _private(host, port)

    def check(self, url: URL) -> None:
        """Refuse a numeric host, which the connector does not resolve."""
        host, port = url.raw_host or "", url.port or 0
        address = numeric(host)
        if (address or ":" in host or host.replace(".", "").isdigit()) and not self._allows(host, port, address):
            raise _private(host, port)

    async def close(self) -> None:
        pass

    def _allows(self, host: str, port: int, address: Address | None) -> bool:
        if address is None:
            return False
        return is_public(address) or any(allowance.covers(host, port, address) for allowance in self._allowances)


class Network:
    def __init__(self, config: NetworkConfig, resolver: AbstractResolver | None = None) -> None:
        self._guard = Guard(config, resolver)
        self._session: aiohttp.ClientSession | None = None

    @property
    def session(self) -> aiohttp.ClientSession:
        """Its requests raise `RequestError` rather than reach an address that is not allowed."""
        self._session = self._session or open_session(self._guard)
        return self._session

    async def get(self, url: str, max_bytes: int) -> Download:
        target = web_url(url)
        try:
            async with asyncio.timeout(DOWNLOAD_SECONDS):
                # aiohttp counts the first request among the redirects, and drops credentials at another origin.
                async with self.session.get(target, max_redirects=MAX_REDIRECTS + 1) as reply:
                    if reply.status != 200:
                        raise _not_fetched(target, f"it answered HTTP {reply.status}. Check the URL")
                    if (data := await read_at_most(reply, max_bytes)) is None:
                        raise _not_fetched(target, f"it is larger than {max_bytes:,} bytes. Use a smaller file")
                    return Download(data, reply.content_type, _filename(reply))
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise _not_fetched(target, f"it {mishap(error)}. Check the URL, or send the content itself") from None

    async def close(self) -> None:
        if self._session:
            await self._session.close()


def open_session(guard: Guard | None = None) -> aiohttp.ClientSession:
    """One that keeps no cookies. Without `guard`, it is only for URLs that the operator wrote."""

    async def check(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        if guard:
            guard.check(request.url)
        return await send(request)

    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            resolver=guard, use_dns_cache=False, limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS
        ),
        middlewares=[check],
        headers={"User-Agent": "kancha"},
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
        trust_env=False,
    )


def web_url(written: str) -> URL:
    """Raises `RequestError` unless it is an http or https URL."""
    if len(written) > MAX_URL_LENGTH:
        raise RequestError(f"A URL is longer than {MAX_URL_LENGTH} characters. Use a shorter one.", code="invalid_url")
    try:
        url = URL(written.strip())
        if url.scheme in ("http", "https") and url.host and url.port and url.host.isprintable():
            return url
    except ValueError:
        pass
    raise RequestError(
        "A URL is not valid. Write a whole one that starts with http:// or https://.", code="invalid_url"
    )


async def read_at_most(reply: aiohttp.ClientResponse, limit: int) -> bytes | None:
    """The body, decompressed, or None as soon as it is known to be over `limit`."""
    if (reply.content_length or 0) > limit and "Content-Encoding" not in reply.headers:
        return None
    body = bytearray()
    async for chunk in reply.content.iter_any():
        body += chunk
        if len(body) > limit:
            return None
    return bytes(body)


def mishap(error: Exception) -> str:
    """What a server did, to follow its name. aiohttp's own messages hold the URL, which may be a secret."""
    causes: list[tuple[type[Exception] | tuple[type[Exception], ...], str]] = [
        (aiohttp.TooManyRedirects, f"redirects more than {MAX_REDIRECTS} times"),
        (aiohttp.RedirectClientError, "redirects to something other than an http or https URL"),
        ((aiohttp.ClientSSLError, ssl.SSLError), "failed the TLS handshake"),
        (aiohttp.ClientConnectorDNSError, "has a host name that is not known"),
        ((aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError), "cannot be reached"),
        (TimeoutError, "took too long to answer"),
        (ValueError, "has an address that is not valid"),
    ]
    return next((words for kind, words in causes if isinstance(error, kind)), "sent a reply that is broken or cut off")


def _filename(reply: aiohttp.ClientResponse) -> str:
    name = (reply.content_disposition and reply.content_disposition.filename) or reply.url.name
    return "".join(filter(str.isprintable, name.replace("\\", "/").rpartition("/")[2]))[-200:] or "download"


def _private(host: str, port: int) -> RequestError:
    place = f"[{host[:200]}]:{port}" if ":" in host else f"{host[:200]}:{port}"
    return RequestError(
        f"{place} is a private address, which a URL in a request may not reach. "
        "Use a public one, or add it to network.allow_private in kancha.yaml.",
        code="private_address",
    )


def _not_fetched(url: URL, why: str) -> RequestError:
    shown = f"{url.origin()}{url.raw_path}"[:200]
    return RequestError(f"Cannot fetch {shown}: {why}.", code="fetch_failed")
