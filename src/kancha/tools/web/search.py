"""The call to a search vendor. Every way in which it can fail is translated here."""

import asyncio
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import aiohttp
import orjson
from yarl import URL

from kancha.config.schema import WebSearchConfig
from kancha.config.values import MASK
from kancha.core.errors import RequestError, UpstreamError
from kancha.core.tool import WebQuery, WebResult
from kancha.tools.network import mishap, open_session, read_at_most, web_url
from kancha.tools.web.vendors import VENDORS, Call, NoEngineError

SEARCH_SECONDS = 30
MAX_REPLY_BYTES = 8 * 2**20
LONGEST_TITLE = 300
LONGEST_SNIPPET = 2000
OUT_OF_CREDIT = (402, 432, 433)


def web_search(config: WebSearchConfig) -> "Search":
    return Search(config)


class Search:
    def __init__(self, config: WebSearchConfig) -> None:
        self._config = config
        self._vendor = VENDORS[config.type]
        self._key = config.api_key.reveal() if config.api_key else ""
        self._session: aiohttp.ClientSession | None = None

    async def search(self, query: WebQuery) -> list[WebResult]:
        """Raises `RequestError` for a domain that is not one. `country` is only a hint."""
        domains = tuple(dict.fromkeys(map(_domain, query.domains)))
        query = replace(query, text=query.text.strip(), domains=domains, country=(query.country or "").upper())
        if not query.text or query.limit < 1:
            return []
        body = await self._send(self._vendor.ask(query, self._key))
        results: dict[str, WebResult] = {}
        try:
            for title, url, snippet in self._vendor.read(orjson.loads(body)):
                if isinstance(url, str) and url not in results and _is_within(url, domains):
                    title, snippet = _line(title or url, LONGEST_TITLE), _line(snippet or "", LONGEST_SNIPPET)
                    results[url] = {"title": title, "url": url, "snippet": snippet}
        except NoEngineError as error:
            raise self._failure(f"found nothing, and engines failed: {self._quote(error)}. Try again later") from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self._failure("sent something other than search results. Check web_search.base_url") from None
        return list(results.values())[: query.limit]

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _send(self, call: Call) -> bytes:
        self._session = self._session or open_session()
        base = URL(self._config.base_url.reveal() if self._config.base_url else self._vendor.base_url)
        url = (base / call.path).with_query(base.query).update_query(call.parameters)
        method, headers = "POST" if call.body else "GET", {"Accept": "application/json", **call.headers}
        try:
            async with (
                asyncio.timeout(SEARCH_SECONDS),
                self._session.request(method, url, headers=headers, json=call.body, allow_redirects=False) as reply,
            ):
                body = await read_at_most(reply, MAX_REPLY_BYTES) or b""
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            status = 504 if isinstance(error, TimeoutError) else 502
            raise self._failure(f"{mishap(error)}. Try again, or check web_search.base_url", status=status) from None
        if reply.status != 200:
            raise self._refusal(reply, body)
        return body

    def _refusal(self, reply: aiohttp.ClientResponse, body: bytes) -> UpstreamError:
        status = reply.status
        if status == 429:
            wait = reply.headers.get("Retry-After")
            return self._failure("is limiting its rate (HTTP 429). Try again later", status=429, retry_after=wait)
        if status == 403 and not self._key:
            return self._failure("refused to answer in JSON (HTTP 403). Add json to search.formats in its settings.yml")
        if status in (401, 403) or b"SUBSCRIPTION_TOKEN_INVALID" in body:
            key = "api_key" if self._key else "base_url"
            return self._failure(f"refused Kancha's credentials (HTTP {status}). Check web_search.{key}")
        reason = ""
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            given = orjson.loads(body)
            inner = given.get("detail") or given["error"]
            reason = f": {self._quote(inner.get('detail') or inner['error'] if isinstance(inner, dict) else inner)}"
        advice = "Check the limits of your plan" if status in OUT_OF_CREDIT else "Try again, or check web_search"
        return self._failure(f"answered HTTP {status}{reason}. {advice}")

    def _quote(self, words: object) -> str:
        return _line(str(words).replace(self._key, MASK) if self._key else str(words), LONGEST_TITLE).rstrip(".")

    def _failure(self, what: str, **details: Any) -> UpstreamError:
        return UpstreamError(f"{self._vendor.label} {what}.", **details)


def _domain(written: str) -> str:
    with suppress(ValueError):
        url = URL(f"http://{written.strip().rpartition('://')[2].removeprefix('*.').strip('./')}")
        if url.path == "/" and re.fullmatch(r"[\w-]+(\.[\w-]+)*", url.raw_host or ""):
            return url.raw_host or ""
    raise RequestError(f"{written[:100]!r} is not a domain. Write one such as example.com.", param="allowed_domains")


def _is_within(url: str, domains: tuple[str, ...]) -> bool:
    try:
        host = (web_url(url).raw_host or "").removesuffix(".")
    except RequestError:
        return False
    return not domains or any(f".{host}".endswith(f".{domain}") for domain in domains)


def _line(text: str, limit: int) -> str:
    return " ".join(text.replace("\0", " ").split())[:limit]
