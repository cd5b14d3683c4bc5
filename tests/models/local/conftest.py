import asyncio
import shutil
import tempfile
from pathlib import Path

import pytest

from kancha.models.local.library import Library
from kancha.models.local.provider import LocalProvider
from kancha.models.provider import ProviderContext
from kancha.observability.activity import Activity
from tests.models.local.hub import serve_hub
from tests.models.local.probes import SMOL


@pytest.fixture(scope="session")
def gguf():
    """The real SmolLM2, in the user's own store."""
    return Path(asyncio.run(Library(Activity()).pull(SMOL)).path)


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def reports():
    return []


@pytest.fixture
async def build(root, reports):
    activity, providers = Activity(), []

    def build(**settings):
        providers.append(LocalProvider(LocalProvider.Settings(**settings), ProviderContext("local", root, activity)))
        return providers[-1]

    with activity.watch(reports.append):
        yield build
        for provider in providers:
            await provider.close()


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with serve_hub(monkeypatch, tmp_path / "home") as hub:
        yield hub


@pytest.fixture
def temp(monkeypatch):
    """An empty temporary folder, with a path short enough for a socket."""
    folder = tempfile.mkdtemp(dir="/tmp")
    monkeypatch.setenv("TMPDIR", folder)
    monkeypatch.setattr(tempfile, "tempdir", folder)
    yield Path(folder)
    shutil.rmtree(folder)
