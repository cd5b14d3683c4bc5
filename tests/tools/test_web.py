"""Against a loopback server that answers in each vendor's format."""

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from kancha.config.schema import WebSearchConfig
from kancha.core.errors import RequestError, UpstreamError
from kancha.core.tool import WebQuery
from kancha.tools.web import web_search

KINDS = ["brave", "tavily", "searxng"]


def reply_of(kind, *urls):
    if kind == "brave":
        entries = [{"title": "Q&amp;A", "url": url, "description": "a <strong>b</strong>\n&lt; c"} for url in urls]
        return {"type": "search", **({"web": {"type": "search", "results": entries}} if urls else {})}
    return {"query": "q", "results": [{"title": "Q&A", "url": url, "content": "a b\n< c"} for url in urls]}


@pytest.fixture
def vendor(stack):
    async def start(kind, body, status=200):
        seen = []

        async def handle(request):
            seen.append((request, await request.json() if request.method == "POST" else dict(request.query)))
            content = {"text": body} if isinstance(body, str) else {"data": body}
            return web.json_response(**content, status=status, headers={"Retry-After": "7"})

        server = await stack.enter_async_context(RawTestServer(handle, host="127.0.0.1"))
        key = None if kind == "searxng" else "hunter2"
        search = web_search(WebSearchConfig(type=kind, api_key=key, base_url=f"http://127.0.0.1:{server.port}/at/"))
        stack.push_async_callback(search.close)
        search.server = server
        return search, seen

    return start


@pytest.mark.parametrize(
    ("kind", "line", "header", "sent"),
    [
        (
            "brave",
            "GET /at/res/v1/web/search",
            ("X-Subscription-Token", "hunter2"),
            {
                "q": "!g a&b site:gob.pe OR site:xn--and-boa.cl",
                "count": "20",
                "country": "CL",
                "result_filter": "web",
                "text_decorations": "false",
            },
        ),
        (
            "tavily",
            "POST /at/search",
            ("Authorization", "Bearer hunter2"),
            {
                "query": "!g a&b",
                "max_results": 2,
                "include_domains": ["gob.pe", "xn--and-boa.cl"],
                "topic": "general",
                "country": "chile",
            },
        ),
        (
            "searxng",
            "GET /at/search",
            ("Accept", "application/json"),
            {"q": "g a&b site:gob.pe OR site:xn--and-boa.cl", "format": "json"},
        ),
    ],
)
async def test_a_search_is_sent_in_the_vendors_shape_and_kept_to_its_domains(vendor, kind, line, header, sent):
    wanted = ["https://www.GOB.pe/a", "https://andú.cl/b"]
    others = ["https://notgob.pe/", "https://gob.pe.example.com/", "https://gob.pe@example.com/", "ftp://gob.pe", None]
    search, seen = await vendor(kind, reply_of(kind, *others, wanted[0], *wanted, "https://gob.pe/third"))
    results = await search.search(WebQuery("!g a&b", 2, ("https://Gob.pe/", "andú.cl"), "cl"))
    assert results == [{"title": "Q&A", "url": url, "snippet": "a b < c"} for url in wanted]
    [(request, parameters)] = seen
    assert (f"{request.method} {request.path}", request.headers[header[0]], parameters) == (line, header[1], sent)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("domains", [0, 3, 100])
@pytest.mark.parametrize("word", ["a", "abcdefghijkl"])
async def test_a_search_stays_within_the_vendors_limits(vendor, kind, domains, word):
    search, seen = await vendor(kind, reply_of(kind))
    assert await search.search(WebQuery(f"{word} " * 500, 50, tuple(f"d{n}.pe" for n in range(domains)), "AQ")) == []
    sent = seen[0][1]
    text = sent.get("q") or sent["query"]
    assert (text.startswith(word), len(text) <= 400, kind == "tavily" or len(text.split()) <= 50) == (True,) * 3
    assert int(sent.get("count") or sent.get("max_results", 0)) <= 20
    assert sent.get("country") == ("ALL" if kind == "brave" else None)


@pytest.mark.parametrize(
    ("kind", "status", "body", "message"),
    [
        ("brave", 422, {"error": {"code": "SUBSCRIPTION_TOKEN_INVALID"}}, r"credentials.*web_search\.api_key"),
        ("brave", 422, {"error": {"code": "VALIDATION", "detail": "Bad hunter2."}}, r"HTTP 422: Bad \*+\. Try"),
        ("brave", 200, {"results": []}, "other than search results"),
        ("tavily", 401, {"detail": {"error": "Unauthorized"}}, r"web_search\.api_key"),
        ("tavily", 432, {"detail": {"error": "Over the limit"}}, "Over the limit. Check the limits of your plan"),
        ("tavily", 200, {"results": [1]}, "other than search results"),
        ("searxng", 403, "<html>", r"search\.formats"),
        ("searxng", 200, "<html>", "other than search results"),
        ("searxng", 200, {"results": [], "unresponsive_engines": [["qwant", "timeout"]]}, r"qwant \(timeout\)"),
    ],
)
async def test_a_failure_names_the_next_step(vendor, kind, status, body, message):
    search, _ = await vendor(kind, body, status)
    with pytest.raises(UpstreamError, match=message) as raised:
        await search.search(WebQuery("q"))
    assert raised.value.status == 502


async def test_a_rate_limit_stays_one_and_a_stopped_vendor_is_named(vendor):
    search, _ = await vendor("tavily", {}, 429)
    with pytest.raises(UpstreamError) as raised:
        await search.search(WebQuery("q"))
    assert (raised.value.status, raised.value.retry_after) == (429, "7")
    await search.server.close()
    with pytest.raises(UpstreamError, match=r"^Tavily .* check web_search\.base_url"):
        await search.search(WebQuery("q"))


@pytest.mark.parametrize("domain", ["", "a.pe OR b.pe", "a.pe/news"])
async def test_a_domain_is_only_ever_a_domain(vendor, domain):
    search, seen = await vendor("brave", {})
    with pytest.raises(RequestError, match="is not a domain"):
        await search.search(WebQuery("q", domains=(domain,)))
    assert seen == []
