import json

import openai
import pytest

from kancha import ConfigError, UnavailableError
from kancha.models.catalog import Catalog
from kancha.server import exchange
from kancha.server.hosting import listen


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:{port}"}, 200),
        ({"Host": "[::1]:{port}"}, 200),
        ({"Origin": "http://localhost:{port}"}, 200),
        ({"Host": "rebound.example:{port}"}, 403),
        ({"Host": "127.0.0.1.example:{port}"}, 403),
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "http://localhost:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
async def test_only_this_machines_names_and_our_own_origin_are_served(server, headers, status):
    headers = {name: value.format(port=server.url.rpartition(":")[2]) for name, value in headers.items()}
    async with server.http.get("/v1/health/live", headers=headers) as reply:
        assert (reply.status, "error" in await reply.json()) == (status, status != 200)


def test_it_listens_on_loopback_only_and_names_a_port_in_use():
    with pytest.raises(ConfigError, match="loopback only"):
        listen("0.0.0.0", 0)
    with listen("127.0.0.1", 0) as taken, pytest.raises(UnavailableError, match=r"is in use.*--port"):
        listen("127.0.0.1", taken.getsockname()[1])


@pytest.mark.parametrize(
    ("method", "path", "data", "status"),
    [
        ("GET", "/v1/nothing", None, 404),
        ("PUT", "/v1/responses", None, 405),
        ("GET", "/v1/vector_stores?limit=0", None, 400),
        ("GET", "/v1/projects/default/other/models", None, 404),
        ("POST", "/v1/responses", b"{oops", 400),
        ("POST", "/v1/responses", b"[]", 400),
        ("POST", "/v1/chat/completions", b"7", 400),
        ("POST", "/v1/chat/completions", b'{"model": "default", "messages": [{"content": "\\ud800"}]}', 400),
        (
            "POST",
            "/v1/chat/completions",
            b'{"model": "default", "messages": [{"a": ' + b"[" * 99 + b"]" * 99 + b"}]}",
            400,
        ),
        ("POST", "/v1/embeddings", b" " * 2000, 413),
    ],
)
async def test_every_error_has_openais_shape(server, monkeypatch, method, path, data, status):
    monkeypatch.setattr(exchange, "MAX_JSON_BYTES", 1000)
    async with server.http.request(method, path, data=data) as reply:
        assert (reply.status, set((await reply.json())["error"])) == (status, {"message", "type", "param", "code"})


async def test_a_bug_is_logged_but_not_shown(sdk, monkeypatch, capsys):
    monkeypatch.setattr(Catalog, "names", lambda _: {}["private detail"])
    with pytest.raises(openai.InternalServerError) as raised:
        await sdk.models.list()
    assert "private detail" not in raised.value.message
    assert "KeyError: 'private detail'" in capsys.readouterr().err


async def test_models_are_listed_also_under_the_projects_prefix(sdk, server):
    names = [
        model.id async for model in sdk.with_options(base_url=f"{server.url}/v1/projects/default/demo").models.list()
    ]
    assert {"helper", "plain", "default", "lab/scripted"} <= set(names)
    assert (await sdk.models.retrieve("lab/scripted")).owned_by == "lab"
    with pytest.raises(openai.NotFoundError, match="Did you mean 'scripted'"):
        await sdk.models.retrieve("lab/scripte")


async def test_a_provider_that_is_down_shows_in_health_and_hides_no_other(start_server):
    with listen("127.0.0.1", 0) as closed:
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
    server = await start_server(providers={"down": {"type": "openai-compatible", "base_url": url}})
    health = await server.get("/health")
    states = {component["name"]: component["status"] for component in health["components"]}
    assert (health["status"], states["provider down"], states["provider lab"]) == ("degraded", "degraded", "healthy")
    assert "lab/scripted" in [model.id async for model in server.sdk.models.list()]
    with pytest.raises(openai.InternalServerError, match=f"Provider 'down' cannot be reached at {url}. Start it"):
        await server.sdk.responses.create(model="down/x", input="Hi")


async def test_the_openapi_document_describes_bodies_and_has_no_loose_reference(server):
    async with server.http.get("/openapi.json") as reply:
        api = await reply.json()
    schemas = api["components"]["schemas"]
    assert "model" in schemas["ResponseParams"]["required"]
    assert schemas["ResponseParams"]["properties"]["session_id"]["description"]
    references = {part.partition('"')[0] for part in json.dumps(api).split("#/components/schemas/")[1:]}
    assert {"ResponseParams", "ChatParams", "Error"} <= references <= set(schemas)


@pytest.mark.parametrize(("name", "told"), [("helper", "is an agent"), ("helpr", "no model 'helpr'")])
async def test_an_agent_is_never_offered_for_embeddings(sdk, name, told):
    with pytest.raises(openai.NotFoundError, match=told) as raised:
        await sdk.embeddings.create(model=name, input="Hi")
    assert "Did you mean" not in raised.value.message


@pytest.mark.parametrize(
    ("path", "body", "param"),
    [
        ("responses", {"model": "plain", "input": "Hi", "session_id": "a\0"}, "session_id"),
        ("responses", {"model": "plain", "input": "Hi", "previous_response_id": "\0"}, "previous_response_id"),
        (
            "responses",
            {"model": "plain", "input": "Hi", "tools": [{"type": "file_search", "vector_store_ids": ["\0"]}]},
            "vector_store_ids",
        ),
        ("chat/completions", {"model": "lab/\0", "messages": [{"role": "user", "content": "Hi"}]}, "model"),
        ("embeddings", {"model": "lab/\0", "input": "Hi"}, "model"),
        ("vector_stores", {"name": "a\0"}, "name"),
        ("vector_stores", {"description": "a\0"}, "description"),
        ("vector_stores", {"file_ids": ["\0"]}, "file_ids"),
        ("vector_stores/handbook/files", {"file_id": "\0"}, "file_id"),
        ("rag/query", {"query": "Hi", "knowledge": ["\0"]}, "knowledge"),
    ],
)
async def test_a_nul_in_a_name_is_refused(server, path, body, param):
    async with server.http.post(f"/v1/{path}", json=body) as reply:
        assert reply.status == 400
        error = (await reply.json())["error"]
    assert (error["param"], "NUL" in error["message"]) == (param, True)


async def test_a_nul_is_refused_in_a_files_name_and_kept_in_a_message(server, model):
    part = '--x\r\nContent-Disposition: form-data; name="{}"{}\r\n\r\nassistants\r\n'
    form = part.format("purpose", "") + part.format("file", '; filename="a\0.txt"') + "--x--\r\n"
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    async with server.http.post("/v1/files", data=form, headers=headers) as reply:
        assert (reply.status, "NUL" in await reply.text()) == (400, True)
    model.add("Seen.")
    await server.sdk.responses.create(model="plain", input="a\0b")
    assert model.requests[0]["messages"][-1]["content"] == "a\0b"
