"""Keeps stores up to date: with their datasets, and with the files that were added to them."""

import asyncio
from contextlib import suppress
from pathlib import Path

from filelock import AsyncFileLock

from kancha.config.schema import Config, Strategy
from kancha.core.errors import KanchaError, NotFoundError, suggest
from kancha.core.health import Component
from kancha.core.principal import Principal
from kancha.core.tasks import SharedTasks
from kancha.knowledge.datasets import Dataset, Mirror, Report
from kancha.knowledge.documents import Document
from kancha.knowledge.stores import Store, Stores


class Upkeep:
    """A store is brought up to date once in each process, before its first search, and again when asked."""

    def __init__(self, config: Config, who: Principal, stores: Stores, mirror: Mirror, locks: Path) -> None:
        self._config = config
        self._who = who
        self._stores = stores
        self._mirror = mirror
        self._locks = locks
        self._tasks = SharedTasks()
        self._ready: set[str] = set()
        self._outcomes: dict[str, Report | KanchaError] = {}

    def start(self) -> None:
        """Begin on every store, without waiting for a search to need it."""
        self._tasks.start("start", self._prepare_all)

    async def ready(self, store: Store) -> None:
        if store.id not in self._ready:
            await self._tasks.join(store.id, lambda: self._prepare(store))

    async def process(self, name: str) -> Report:
        """Look at a dataset's folder now."""
        if name not in self._config.datasets:
            raise NotFoundError(f"There is no dataset {name!r}.{suggest(name, self._config.datasets)}")
        report: Report = await self._tasks.join(("dataset", name), lambda: self._sync(name))
        return report

    def ingest(self, store: Store, file_id: str) -> asyncio.Task[Document]:
        return self._tasks.start((store.id, file_id), lambda: self._mirror.ingestion.ingest(self._who, store, file_id))

    def check(self) -> list[Component]:
        return [_describe(name, self._outcomes.get(name)) for name in self._config.datasets]

    async def close(self) -> None:
        await self._tasks.close()

    async def _prepare_all(self) -> None:
        for store in await self._stores.all(self._who):
            try:
                await self.ready(store)
            except KanchaError as error:
                self._mirror.activity.notice(f"Knowledge {store.name!r} is not ready: {error.message}")

    async def _prepare(self, store: Store) -> None:
        datasets = [name for name, dataset in self._config.datasets.items() if dataset.knowledge == store.declared_as]
        for name in datasets:
            if not isinstance(self._outcomes.get(name), Report):
                for failure in (await self.process(name)).failed:
                    self._mirror.activity.notice(f"{failure.file} was not read: {failure.error}")
        await self._mirror.drop_others(self._who, store, datasets)
        for document in await self._mirror.documents.all(store, dataset=None):
            if not self._mirror.ingestion.is_done(store, document):
                with suppress(NotFoundError):  # It was deleted meanwhile.
                    await self.ingest(store, document.file_id)
        self._ready.add(store.id)

    async def _sync(self, name: str) -> Report:
        settings = self._config.datasets[name]
        strategy = self._config.strategies[settings.strategy] if settings.strategy else Strategy()
        try:
            store = await self._stores.get(self._who, settings.knowledge)
            async with AsyncFileLock(self._locks / f"{store.id}.lock"):  # Another process may be at it too.
                report = await self._mirror.sync(self._who, Dataset(name, settings.path, store, strategy.chunk_tokens))
        except KanchaError as error:
            self._outcomes[name] = error
            raise
        self._outcomes[name] = report
        return report


def _describe(name: str, outcome: Report | KanchaError | None) -> Component:
    name = f"dataset {name}"
    if outcome is None:
        return Component(name, "healthy", "Its folder has not been read through yet.")
    if isinstance(outcome, KanchaError):
        return Component(name, "degraded", outcome.message)
    if failed := outcome.failed:
        others = f" ({len(failed) - 1} more files failed.)" if len(failed) > 1 else ""
        return Component(name, "degraded", f"{failed[0].file} was not read: {failed[0].error}{others}")
    return Component(name, "healthy", f"Files: {outcome.ingested + outcome.unchanged}.")
