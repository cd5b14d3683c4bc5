"""Keeps stores up to date: with their datasets, and with the files that were added to them."""

from collections.abc import Sequence
from contextlib import aclosing

from kancha.core.errors import KanchaError
from kancha.core.health import Component
from kancha.core.principal import Principal
from kancha.core.tasks import SharedTasks
from kancha.knowledge.datasets import Report
from kancha.knowledge.intake import FileRead, Ingest, Intake, Sources
from kancha.knowledge.stores import Store
from kancha.observability.activity import Activity
from kancha.runs.engine import Engine
from kancha.runs.served import Served


class Upkeep:
    """A store is brought up to date once in each process, before its first search, and again when asked."""

    def __init__(self, sources: Sources, engine: Engine, activity: Activity) -> None:
        self._sources, self._engine, self._activity = sources, engine, activity
        self._who, self._mirror, self._datasets = sources.who, sources.mirror, sources.config.datasets
        self._intake = Served("ingest", Intake(sources), kind="ingestion")
        engine.host(self._intake)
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
        report: Report = await self._tasks.join(("dataset", name), lambda: self._sync(name))
        return report

    async def ingest(self, who: Principal, store: Store, file_ids: Sequence[str]) -> str:
        """Start a run that reads files which have been put in a store, and return its id."""
        return await self._engine.start(who, self._intake, Ingest(store_id=store.id, file_ids=list(file_ids)))

    async def report(self, who: Principal, run_id: str) -> Report:
        """Wait for such a run. Raises if it failed for a reason that is no fault of a file."""
        report: Report = (await self._engine.outcome(who, run_id)).result
        return report

    async def check(self) -> list[Component]:
        return [await self._describe(name) for name in self._datasets]

    async def close(self) -> None:
        await self._tasks.close()

    async def _prepare_all(self) -> None:
        for store in await self._sources.stores.all(self._who):
            try:
                await self.ready(store)
            except KanchaError as error:
                self._activity.notice(f"Knowledge {store.name!r} is not ready: {error.message}")

    async def _prepare(self, store: Store) -> None:
        datasets = [name for name, dataset in self._datasets.items() if dataset.knowledge == store.declared_as]
        for name in datasets:
            if not isinstance(self._outcomes.get(name), Report):
                for failure in (await self.process(name)).failed:
                    self._activity.notice(f"{failure.file} was not read: {failure.error}")
        await self._mirror.drop_others(self._who, store, datasets)
        added = await self._mirror.documents.all(store, dataset=None)
        if unread := [document.file_id for document in added if not self._mirror.ingestion.is_done(store, document)]:
            try:
                await self.report(self._who, await self.ingest(self._who, store, unread))
            except KanchaError as error:  # Their status says so, and the rest of the store can be searched.
                self._activity.notice(f"Some files of {store.name!r} were not read: {error.message}")
        self._ready.add(store.id)

    async def _sync(self, name: str) -> Report:
        dataset = await self._sources.dataset(name)
        try:
            survey = await self._mirror.survey(dataset)
            report = survey.report
            if survey.changed or survey.gone:
                job = Ingest(store_id=dataset.store.id, dataset=name, paths=survey.changed)
                report.run_id = await self._engine.start(self._who, self._intake, job)
                done = await self._watch(report.run_id, len(survey.changed))
                report.ingested, report.removed = done.ingested, done.removed
                report.unchanged += done.unchanged
                report.failed += done.failed
        except KanchaError as error:
            self._outcomes[name] = error
            raise
        self._outcomes[name] = report
        return report

    async def _watch(self, run_id: str, total: int) -> Report:
        if total:
            with self._activity.task("Reading documents", total, "files") as advance:
                async with aclosing(self._engine.events(self._who, run_id)) as stream:
                    async for events in stream:
                        advance(sum(event["type"] == FileRead.__name__ for event in events))
        return await self.report(self._who, run_id)

    async def _describe(self, name: str) -> Component:
        label, outcome, unread = f"dataset {name}", self._outcomes.get(name), ""
        try:
            if outcome is None:  # This process has made no pass, but what earlier ones did is stored.
                survey = await self._mirror.survey(await self._sources.dataset(name))
                outcome, unread = survey.report, f" Yet to be read: {len(survey.changed)}." * bool(survey.changed)
        except KanchaError as error:
            outcome = error
        if isinstance(outcome, KanchaError):
            return Component(label, "degraded", outcome.message)
        if failed := outcome.failed:
            others = f" ({len(failed) - 1} more files failed.)" if len(failed) > 1 else ""
            return Component(label, "degraded", f"{failed[0].file} was not read: {failed[0].error}{others}")
        return Component(label, "healthy", f"Files: {outcome.ingested + outcome.unchanged}.{unread}")
