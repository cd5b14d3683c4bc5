import asyncio
import gc
import json
from contextlib import asynccontextmanager

import pytest

from kancha import Project
from kancha.runs import lookout, residents
from tests.runs import flows


@pytest.fixture(autouse=True)
async def _brisk_and_quiet(monkeypatch):
    """Runs leave memory at once, and nothing may fail unseen in a task or a callback."""
    monkeypatch.setattr(residents, "SECONDS_TO_LINGER", 0.03)
    monkeypatch.setattr(lookout, "SECONDS_BETWEEN_LOOKS", 0.01)
    monkeypatch.setattr(lookout, "SECONDS_BETWEEN_IDLE_LOOKS", 0.02)
    monkeypatch.setattr(flows, "log", [])
    monkeypatch.setattr(flows, "door", asyncio.Event())
    unseen = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: unseen.append(context))
    yield
    gc.collect(1)
    assert not unseen


@pytest.fixture
def folder(tmp_path):
    """A project that hosts each workflow of `flows` under its name in lower case."""
    workflows = {name.lower(): f"{flows.__name__}:{name}" for name in flows.names()}
    (tmp_path / "kancha.yaml").write_text(json.dumps({"version": 1, "name": "demo", "workflows": workflows}))
    return tmp_path


@pytest.fixture
def opened(folder):
    """Takes settings under `runs`, and workflows to host in place of those in the config."""

    @asynccontextmanager
    async def open_project(*, serve=False, workflows=None, **runs):
        overrides = {
            "runs": runs,
            "workflows": {name: f"{flows.__name__}:{to}" for name, to in (workflows or {}).items()},
        }
        async with Project.open(folder, overrides=overrides, on_activity=lambda _: None) as project:
            if serve:
                project._services.serve()
            yield project

    return open_project


@pytest.fixture
async def project(opened):
    async with opened() as project:
        yield project
