"""The whole platform as a library."""

import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, Self

from kancha.agents.stored_types import STORED_TYPES
from kancha.config.loader import LoadedConfig, load_config, require_project
from kancha.config.schema import DEFAULT_EMBEDDING
from kancha.core.errors import DocumentError, RequestError
from kancha.core.events import Response
from kancha.core.items import Json
from kancha.core.model import Model
from kancha.core.plugins import Registry
from kancha.core.principal import Principal
from kancha.knowledge.datasets import Report
from kancha.knowledge.quotes import Findings
from kancha.observability.activity import Watcher
from kancha.observability.display import ProgressDisplay
from kancha.project.agent import Agent
from kancha.project.equipping import load_code
from kancha.project.services import Services
from kancha.project.wiring import Plan, open_services
from kancha.project.workflows import HostedWorkflow, Run


class Project:
    """An open project. Get one with `async with Project.open(folder) as project`."""

    __stores__ = STORED_TYPES  # What it records in the journal of a run whose step takes it.

    def __init__(self, services: Services, who: Principal | None = None) -> None:
        self._services = services
        self._who = who or services.operator
        self.name = services.config.name

    @classmethod
    def __provided_by_host__(cls, services: Services, who: Principal) -> Self:
        """What a step gets when it names this type. It acts as the owner of the run."""
        return cls(services, who)

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        path: str | os.PathLike[str] | None = None,
        *,
        overrides: Mapping[str, Any] | None = None,
        models: Mapping[str, Model] | None = None,
        on_activity: Watcher | None = None,
    ) -> AsyncIterator[Self]:
        """Open the project in the folder `path`, or else the one that the command line would find.

        `overrides` is laid over kancha.yaml. `models` answer in place of the aliases or models with their names.
        `on_activity` is told of progress and notices, from any thread; by default they go to standard error.
        """
        registry = Registry()
        loaded = load_config(require_project(None if path is None else Path(path)), registry, overrides=overrides)
        plan = Plan(loaded, registry, stand_ins=models or {})
        with ExitStack() as stack:
            stack.enter_context(plan.activity.watch(on_activity or stack.enter_context(ProgressDisplay())))
            async with open_services(plan) as services:
                yield cls(services)

    def agent(self, name: str) -> Agent:
        """An agent of the project. An alias or PROVIDER/MODEL gives one with no instructions, knowledge or tools."""
        return Agent(self._services, self._who, self._services.responder.find(name).name)

    def workflow(self, name: str) -> HostedWorkflow:
        return HostedWorkflow(self._services, self._who, self._services.engine.find(name))

    def run(self, run_id: str) -> Run:
        """The run with this id, whichever process started it."""
        return Run(self._services, self._who, run_id)

    async def search(self, query: str, *, knowledge: Sequence[str] = (), top_k: int | None = None) -> Findings:
        """The passages and sentences that best answer `query`, with no chat model. By default, from all knowledge."""
        knowledge = [knowledge] if isinstance(knowledge, str) else knowledge
        return (await self._services.quote(self._who, query, knowledge, top_k))[1]

    async def add_file(self, path: str | os.PathLike[str], *, knowledge: str) -> str:
        """Copy a file into a knowledge base, and return its id once it can be found."""
        library, file = self._services.library, Path(path)
        store = await library.stores.get(self._who, knowledge)
        try:
            with file.open("rb") as source:
                file_id = (await library.files.add(self._who, source, file.name)).id
        except OSError as error:
            raise RequestError(f"Cannot open {file}: {error.strerror}. Check the path.") from None
        await library.upkeep.report(self._who, await library.add(self._who, store, [file_id], {}) or "")
        document = await library.documents.get(store, file_id)
        if document.status == "failed":
            await library.files.delete(self._who, file_id)
            raise DocumentError(f"{file.name} was not read: {document.error}", code=document.error_code)
        return file_id

    async def delete_file(self, file_id: str) -> None:
        await self._services.library.files.delete(self._who, file_id)

    async def process(self, dataset: str) -> Report:
        """Look at a dataset's folder again. The first search of a knowledge base does this by itself."""
        return await self._services.library.upkeep.process(dataset)

    async def embed(self, texts: Sequence[str], *, model: str = DEFAULT_EMBEDDING) -> list[list[float]]:
        """One vector for each text."""
        _, embeddings = await self._services.embed(self._who, model, [texts] if isinstance(texts, str) else texts)
        vectors: list[list[float]] = embeddings.vectors.tolist()
        return vectors

    async def models(self) -> list[str]:
        return await self._services.catalog.names()

    async def get_response(self, response_id: str) -> Response:
        return (await self._services.background.get(self._who, response_id))[0]

    async def delete_response(self, response_id: str) -> None:
        await self._services.background.delete(self._who, response_id)

    async def health(self) -> Json:
        return await self._services.health()


def check(loaded: LoadedConfig) -> None:
    """Raise the `ConfigError` that opening or using the project would, without touching its data."""
    for name, dataset in loaded.config.datasets.items():
        if not dataset.path.exists():
            raise loaded.error(
                ("datasets", name, "path"), f"There is nothing at {dataset.path}. Create it, or correct the path."
            )
    load_code(loaded)
