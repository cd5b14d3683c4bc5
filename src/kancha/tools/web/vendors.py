"""What each vendor is sent, and where its reply keeps the results. Nothing here does I/O."""

import html
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from kancha.core.items import Json
from kancha.core.tool import WebQuery
from kancha.tools.web.countries import BRAVE_CODES, TAVILY_NAMES

# Brave's limits. Tavily has the same on characters and results.
MAX_CHARACTERS = 400
MAX_WORDS = 50
MAX_RESULTS = 20
TAVILY_MAX_DOMAINS = 300


@dataclass(frozen=True, slots=True)
class Call:
    """A GET, or with `body` a POST."""

    path: str
    parameters: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    body: Json | None = None


@dataclass(frozen=True, slots=True)
class Vendor:
    """`read` gives the title, URL and snippet of each result, and trusts the reply to be well formed."""

    label: str
    base_url: str
    ask: Callable[[WebQuery, str], Call]
    read: Callable[[Json], list[tuple[Any, Any, Any]]]


class NoEngineError(Exception):
    """SearXNG found nothing because its engines failed."""


def _ask_brave(query: WebQuery, key: str) -> Call:
    parameters = {
        "q": _with_sites(query.text, query.domains),
        "count": str(MAX_RESULTS if query.domains else min(query.limit, MAX_RESULTS)),
        "result_filter": "web",
        "text_decorations": "false",
    }
    if query.country:
        parameters["country"] = query.country if query.country in BRAVE_CODES else "ALL"
    return Call("res/v1/web/search", parameters, {"X-Subscription-Token": key})


def _read_brave(reply: Json) -> list[tuple[Any, Any, Any]]:
    if reply["type"] != "search":
        raise ValueError
    found = reply["web"]["results"] if reply.get("web") else []
    return [(_plain(entry.get("title")), entry.get("url"), _plain(entry.get("description"))) for entry in found]


def _ask_tavily(query: WebQuery, key: str) -> Call:
    body: Json = {"query": query.text[:MAX_CHARACTERS], "max_results": min(query.limit, MAX_RESULTS)}
    if 0 < len(query.domains) <= TAVILY_MAX_DOMAINS:
        body["include_domains"] = list(query.domains)
    if query.country in TAVILY_NAMES:
        body |= {"topic": "general", "country": TAVILY_NAMES[query.country]}
    return Call("search", headers={"Authorization": f"Bearer {key}"}, body=body)


def _ask_searxng(query: WebQuery, _key: str) -> Call:
    # A word that starts with one of these is a command to SearXNG: to use an engine, a language or a timeout.
    text = re.sub(r"(?<!\S)[!:<]+", "", query.text)
    return Call("search", {"q": _with_sites(text, query.domains), "format": "json"})


def _read_results(reply: Json) -> list[tuple[Any, Any, Any]]:
    if not reply["results"] and (failed := reply.get("unresponsive_engines")):
        raise NoEngineError(", ".join(f"{engine} ({why})" for engine, why, *_ in failed))
    return [(entry.get("title"), entry.get("url"), entry.get("content")) for entry in reply["results"]]


def _with_sites(text: str, domains: Sequence[str]) -> str:
    """Cut to the limits. Domains that would take more than half of them are left to the check of the results."""
    sites = " OR ".join(f"site:{domain}" for domain in domains)
    if len(sites) > MAX_CHARACTERS // 2 or len(sites.split()) > MAX_WORDS // 2:
        sites = ""
    words = text.split()[: MAX_WORDS - len(sites.split())]
    return f"{' '.join(words)[: MAX_CHARACTERS - len(sites) - 1]} {sites}".strip()


def _plain(markup: str | None) -> str:
    return html.unescape(re.sub(r"</?(?:strong|b|em|i|mark)>", "", markup or ""))


VENDORS = {
    "brave": Vendor("Brave Search", "https://api.search.brave.com", _ask_brave, _read_brave),
    "tavily": Vendor("Tavily", "https://api.tavily.com", _ask_tavily, _read_results),
    "searxng": Vendor("SearXNG", "", _ask_searxng, _read_results),
}
