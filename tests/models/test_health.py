import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from kancha.models.local.sources import SMOL
from kancha.server.hosting import listen, url_of
from tests.cli.commands import kancha


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("KANCHA_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def down():
    with listen("127.0.0.1", 0) as closed:
        return {"down": {"type": "openai-compatible", "base_url": f"{url_of(closed)}/v1"}}


@pytest.fixture
def check(open_project):
    """The project's status, and the status and detail of the agent `plain`, when it runs on these models."""

    async def check(*models, **sections):
        health = await (await open_project(models={"default": list(models)}, **sections)).health()
        agent = next((part for part in health["components"] if part["name"] == "agent plain"), {})
        return health["status"], agent.get("status"), agent.get("detail")

    return check


def test_an_agent_with_no_model_that_answers_makes_the_project_unhealthy(write_project, down):
    report = kancha("health", cwd=write_project(providers=down, models={"default": "down/x"}), status=1).stdout
    assert report.startswith("unhealthy\n")
    assert "agent plain unhealthy It cannot answer. Provider 'down' cannot be reached" in " ".join(report.split())


async def test_an_agent_that_can_fall_back_is_degraded(check, down):
    assert (await check("down/x", "lab/scripted", providers=down))[:2] == ("degraded", "degraded")


async def test_a_model_that_its_provider_does_not_list_is_named(check):
    project, agent, detail = await check("lab/scriptd")
    assert (project, agent) == ("degraded", "degraded")
    assert "does not list 'scriptd'. Did you mean 'scripted'?" in detail


@pytest.mark.parametrize(
    ("reply", "status", "expected"),
    [
        ({"data": [{"id": "m:latest"}]}, 200, "healthy"),
        ({"data": [{"id": "models/m"}]}, 200, "healthy"),
        ({"error": "No such route"}, 404, "degraded"),
        ({"error": "Wrong key"}, 401, "unhealthy"),
    ],
)
async def test_a_listing_is_read_as_providers_write_it(stack, check, reply, status, expected):
    async def listing(_):
        return web.json_response(reply, status=status)

    app = web.Application()
    app.router.add_get("/models", listing)
    url = str((await stack.enter_async_context(TestServer(app, host="127.0.0.1"))).make_url("/"))
    found = await check("odd/m", providers={"odd": {"type": "openai-compatible", "base_url": url}})
    assert found[:2] == (expected, expected)


@pytest.mark.parametrize(("name", "expected"), [("lab/scripted", "healthy"), ("local/auto", "degraded")])
async def test_the_stand_in_matters_only_to_a_project_that_uses_it(check, home, name, expected):
    (home / "models" / SMOL.repo).mkdir(parents=True)
    (home / "models" / SMOL.repo / SMOL.wanted).touch()
    (home / "models/.auto-refused").touch()
    assert (await check(name))[:2] == (expected, expected)


@pytest.mark.parametrize("name", ["auto", "Qwen3-0.6B"])
async def test_a_local_model_that_is_not_here_and_may_not_be_downloaded_cannot_answer(check, name):
    project, _, detail = await check(f"local/{name}", providers={"local": {"download": False}})
    assert (project, f"kancha models pull {name}" in detail) == ("unhealthy", True)
