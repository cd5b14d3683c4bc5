import json
import os
from contextlib import AsyncExitStack
from dataclasses import dataclass

import aiohttp
import openai
import pytest

from kancha import Project
from kancha.server.hosting import hosting, listen, url_of
from kancha.testing import ScriptedModel, serve
from tests.documents import pdf_bytes

LEAVE = pdf_bytes(
    ["# Annual leave", "Full-time employees get 27 days of paid annual leave each year. Unused days expire in March."],
    ["# Parental leave", "New parents get 16 weeks of parental leave on full pay. It cannot be sold or transferred."],
)
TRAVEL = "# Travel\n\nTake the train for any journey under five hours. Flights are booked in economy class.\n"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs everything, so there a skip means that something went untested by mistake."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _no_outside_config(monkeypatch):
    for name in [name for name in os.environ if name.startswith("KANCHA_") and name != "KANCHA_HOME"]:
        monkeypatch.delenv(name)


@pytest.fixture
def model():
    return ScriptedModel()


@pytest.fixture
def upstream(model):
    with serve(model) as url:
        yield url


@pytest.fixture
def write_project(tmp_path, upstream):
    """Writes a project whose provider `lab` is the scripted model. `helper` has documents, and `plain` has none."""

    def write(**sections):
        folder = tmp_path / "demo"
        if not folder.exists():
            (folder / "docs").mkdir(parents=True)
            (folder / "docs/leave.pdf").write_bytes(LEAVE)
            (folder / "docs/travel.md").write_text(TRAVEL)
        config = {
            "version": 1,
            "name": "demo",
            "providers": {"lab": {"type": "openai-compatible", "base_url": upstream}},
            "models": {"default": "lab/scripted"},
            "knowledge": {"handbook": {}},
            "datasets": {"policies": {"path": "docs", "knowledge": "handbook"}},
            "agents": {
                "helper": {"model": "default", "instructions": "Answer from the handbook.", "knowledge": ["handbook"]},
                "plain": {"model": "default", "instructions": "Be brief."},
            },
        }
        for name, section in sections.items():
            config[name] = config.get(name, {}) | section
        (folder / "kancha.yaml").write_text(json.dumps(config, indent=1))
        return folder

    return write


@pytest.fixture
async def stack(upstream):
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def open_project(stack, write_project):
    return lambda **sections: stack.enter_async_context(
        Project.open(write_project(**sections), on_activity=lambda _: None)
    )


@pytest.fixture
async def project(open_project):
    return await open_project()


@dataclass
class Server:
    url: str
    sdk: openai.AsyncOpenAI
    http: aiohttp.ClientSession

    async def get(self, path):
        async with self.http.get(f"/v1{path}", raise_for_status=True) as reply:
            return await reply.json()


@pytest.fixture
def start_server(stack, open_project):
    async def start(**sections):
        project = await open_project(**sections)
        listener = stack.enter_context(listen("127.0.0.1", 0))
        await stack.enter_async_context(hosting(project._services, listener))
        url = url_of(listener)
        sdk = openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0, _strict_response_validation=True)
        return Server(
            url, await stack.enter_async_context(sdk), await stack.enter_async_context(aiohttp.ClientSession(url))
        )

    return start


@pytest.fixture
async def server(start_server):
    return await start_server()


@pytest.fixture
def sdk(server):
    return server.sdk
