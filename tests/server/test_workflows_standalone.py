import asyncio
import re
from contextlib import asynccontextmanager

import httpx
import pytest
from llama_agents.client import WorkflowClient
from starlette.applications import Starlette
from starlette.routing import Mount

import kancha.server
from kancha import ConfigError, Project, WorkflowServer
from kancha.client import RemoteProject
from kancha.workflows import Workflow, step
from kancha.workflows.events import Event, StartEvent, StopEvent
from tests.flows import Ask, Echo
from tests.hosted import questions


class Named(Workflow):
    @step
    async def tell(self, ev: StartEvent, project: Project) -> StopEvent:
        return StopEvent(result=await project.workflow("echo").run(say=project.name))


@pytest.fixture
def make(tmp_path):
    def make(**workflows):
        server = WorkflowServer(state=tmp_path / "runs")
        for name, workflow in workflows.items():
            server.add_workflow(name, workflow)
        return server

    return make


@asynccontextmanager
async def serving(server, capsys):
    task = asyncio.create_task(server.serve(port=0))
    while not (found := re.search(r"http://\S+", capsys.readouterr().err)):
        assert not (await asyncio.wait([task], timeout=0.02))[0], task.result()
    try:
        yield found[0]
    finally:
        task.cancel()
        await asyncio.wait([task])


def through(app, prefix="", **options):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app, **options), base_url=f"http://localhost{prefix}")


async def test_a_run_outlives_the_server_and_both_clients_reach_it(make, capsys):
    async with serving(make(ask=Ask()), capsys) as url, RemoteProject.open(url) as project:
        client = WorkflowClient(base_url=url)
        assert (await client.is_healthy()).status == "healthy"
        await questions(project.run((await client.run_workflow_nowait("ask", "one")).handler_id))
    async with serving(make(ask=Ask()), capsys) as url:
        client = WorkflowClient(base_url=url)
        await client.send_event("one", {"type": "Verdict", "value": {"approved": True}})
        assert [each.type async for each in client.get_workflow_events("one")] == ["InputRequiredEvent", "StopEvent"]


async def test_the_app_can_be_mounted_and_a_step_can_take_the_project(make):
    class Extra(Event):
        pass

    server = make(named=Named())
    async with through(Starlette(routes=[Mount("/flows", server.app)]), "/flows") as http:
        client = WorkflowClient(httpx_client=http)
        assert "not been started" in (await http.get("/workflows")).json()["detail"]
        async with server.contextmanager():
            server.add_workflow("echo", echo := Echo(), additional_events=[Extra])
            assert server.get_workflows()["echo"] is echo
            assert (await client.get_workflow_events_schema("echo")).events[-1]["title"] == "Extra"
            assert (await client.run_workflow("named")).result.value == {"result": "default"}
        assert (await http.get("/health")).status_code == 503


async def test_the_apps_lifespan_starts_it_and_it_answers_only_this_machine(make):
    server = make(echo=Echo())
    near, far = through(server.app), through(server.app, client=("192.0.2.1", 1))  # In this process: no socket.
    async with server.app.router.lifespan_context(server.app), near, far:
        assert [(await http.get("/v1/workflows")).status_code for http in (near, far)] == [200, 403]
    with pytest.raises(ConfigError, match="loopback only"):
        await server.serve("0.0.0.0", 0)


@pytest.mark.parametrize(
    ("name", "workflow", "told"), [("a/b", Echo(), "valid name"), ("echo", Echo(), "already"), ("x", Echo, "instance")]
)
def test_a_wrong_workflow_is_refused(make, name, workflow, told):
    assert kancha.server.WorkflowServer is WorkflowServer
    with pytest.raises(ConfigError, match=told):
        make(echo=Echo()).add_workflow(name, workflow)
