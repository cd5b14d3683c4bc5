"""The parts of an open project. The server and the public `Project` are two faces of these."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from kancha.agents.background import Background
from kancha.agents.conversations import Conversations
from kancha.agents.definition import Connector
from kancha.agents.history import History
from kancha.agents.prompts import Prompts
from kancha.agents.responder import Responder
from kancha.config.schema import Config
from kancha.core.errors import RequestError
from kancha.core.items import Json
from kancha.core.model import Embeddings
from kancha.core.principal import Principal
from kancha.core.usage import Usage
from kancha.knowledge.filters import Narrowing
from kancha.knowledge.library import Library
from kancha.knowledge.quotes import Findings
from kancha.knowledge.search import Passage
from kancha.models.catalog import Catalog
from kancha.observability.activity import Activity
from kancha.runs.engine import Engine
from kancha.runs.records import Runs
from kancha.storage.database import Database
from kancha.tools.mcp import McpServers


@dataclass(frozen=True, slots=True)
class Services:
    config: Config
    state: Path
    operator: Principal
    activity: Activity
    database: Database
    catalog: Catalog
    runs: Runs
    engine: Engine
    library: Library
    servers: McpServers
    connectors: Mapping[str, Connector]
    history: History
    conversations: Conversations
    prompts: Prompts
    responder: Responder
    background: Background

    def serve(self) -> None:
        """Do what a server does unasked: read the datasets, and take up the runs that are due."""
        self.library.upkeep.start()
        self.engine.scheduler.serve()

    async def embed(self, who: Principal, model: str, texts: Sequence[str]) -> tuple[str, Embeddings]:
        """The name of the model that made the vectors, and the vectors."""
        with self.runs.record(who, "embedding", model, list(texts)) as run:
            if not texts or not all(texts):
                raise RequestError(
                    "There is nothing to embed. Give at least one text, and no empty one.", param="input"
                )
            embedder = self.catalog.embedder(model)
            run.model, embeddings = embedder.name, await embedder.embed(texts)
            run.usage = Usage(embeddings.tokens)
        return embedder.name, embeddings

    async def search(
        self, who: Principal, store: str, query: str, top_k: int, narrowing: Narrowing | None = None
    ) -> list[Passage]:
        with self.runs.record(who, "search", store, query) as run:
            run.output = passages = (
                await self.library.search(await self.library.stores.get(who, store), query, top_k, narrowing)
            ).passages
        return passages

    async def quote(
        self, who: Principal, query: str, knowledge: Sequence[str], top_k: int | None
    ) -> tuple[str, Findings]:
        """Answer from the documents alone; by default, from all that the config declares. Also gives the run's id."""
        knowledge = knowledge or list(self.config.knowledge)
        with self.runs.record(who, "search", ", ".join(knowledge), query) as run:
            if not knowledge:
                raise RequestError(
                    "There are no documents to search. Declare `knowledge` and a dataset, or use --docs."
                )
            findings = await (await self.library.shelf(who, knowledge, top_k)).find(query)
            run.output = findings.sources
        return run.id, findings

    async def health(self) -> Json:
        database, providers = await asyncio.gather(self.database.check(), self.catalog.check())
        components = [database, *providers, *await self.servers.check(), *await self.library.upkeep.check()]
        statuses = {component.status for component in components}
        status = next((status for status in ("unhealthy", "degraded") if status in statuses), "healthy")
        return {"status": status, "components": [asdict(component) for component in components]}
