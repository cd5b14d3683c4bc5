"""Ingestion as a run: a child for each group of files, and then the removal of those that are gone.

The names of these steps and events are in users' journals. Rename none.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

from filelock import AsyncFileLock

from kancha.config.schema import Config, Strategy
from kancha.core.errors import KanchaError, NotFoundError, suggest
from kancha.core.principal import Principal
from kancha.knowledge.datasets import Dataset, Mirror, Outcome, Report
from kancha.knowledge.stores import Store, Stores
from kancha.workflows import Context, Workflow, step
from kancha.workflows.events import Event, StartEvent, StopEvent

FILES_PER_GROUP = 32


class Ingest(StartEvent):
    """Files of a dataset, by their `paths` below its folder; or files that were added to a store, by their ids."""

    store_id: str
    dataset: str | None = None
    paths: list[Path] = []  # noqa: RUF012
    file_ids: list[str] = []  # noqa: RUF012


class GroupDue(Event):
    files: Ingest


class GroupDone(Event):
    outcomes: list[Outcome]


class FileRead(Event):
    file: str
    status: str
    error: str | None


@dataclass(frozen=True, slots=True)
class Sources:
    """What the steps work with."""

    config: Config
    who: Principal
    stores: Stores
    mirror: Mirror
    locks: Path
    _turns: dict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))

    async def dataset(self, name: str) -> Dataset:
        if not (settings := self.config.datasets.get(name)):
            raise NotFoundError(f"There is no dataset {name!r}.{suggest(name, self.config.datasets)}")
        strategy = self.config.strategies[settings.strategy] if settings.strategy else Strategy()
        return Dataset(name, settings.path, await self.stores.get(self.who, settings.knowledge), strategy.chunk_tokens)

    @asynccontextmanager
    async def alone(self, dataset: Dataset) -> AsyncIterator[None]:
        """Another run, here or in another process, may be at the same files."""
        async with self._turns[dataset.store.id], AsyncFileLock(self.locks / f"{dataset.store.id}.lock"):
            yield


class Intake(Workflow):
    def __init__(self, sources: Sources) -> None:
        super().__init__(timeout=None)
        self._sources, self._group = sources, Group(sources)

    @step
    async def divide(self, ev: Ingest, ctx: Context) -> list[GroupDue]:
        await ctx.store.set("job", ev.model_copy(update={"paths": []}))
        await ctx.store.set("total", total := len(ev.paths) + len(ev.file_ids))
        ctx.report_progress(0, total, "files")
        parts = [slice(start, start + FILES_PER_GROUP) for start in range(0, total, FILES_PER_GROUP)]
        groups = [ev.model_copy(update={"paths": ev.paths[part], "file_ids": ev.file_ids[part]}) for part in parts]
        return [GroupDue(files=group) for group in groups]

    @step(num_workers=1)
    async def delegate(self, ev: GroupDue, ctx: Context) -> GroupDone:
        try:
            outcomes = await ctx.run_child(self._group, ev.files)
        except KanchaError as error:
            job = await ctx.store.get("job")
            await self._sources.mirror.documents.give_up(job.store_id, job.file_ids, error.message)
            raise
        async with ctx.store.edit_state() as state:
            state["done"] = state.get("done", 0) + len(ev.files.paths) + len(ev.files.file_ids)
            ctx.report_progress(state["done"], state["total"], "files")
        return GroupDone(outcomes=outcomes)

    @step
    async def conclude(self, groups: list[GroupDone], ctx: Context) -> StopEvent:
        report = Report(await ctx.store.get("job.dataset"))
        for outcome in (outcome for group in groups for outcome in group.outcomes):
            report.count(outcome)
        if report.dataset:  # Last, so that a renamed file could still take its vectors from its old self.
            report.removed = await ctx.once("remove", self._remove_gone, report.dataset)
        return StopEvent(result=report)

    async def _remove_gone(self, name: str) -> int:
        sources, dataset = self._sources, await self._sources.dataset(name)
        async with sources.alone(dataset):
            gone = (await sources.mirror.survey(dataset)).gone
            await sources.mirror.remove(sources.who, dataset.store, [old for versions in gone for old in versions])
        return len(gone)


class Group(Workflow):
    def __init__(self, sources: Sources) -> None:
        super().__init__(timeout=None, workflow_name="files")
        self._sources = sources

    @step
    async def read(self, ev: Ingest, ctx: Context) -> StopEvent:
        sources, outcomes = self._sources, []

        async def take(call: Callable[[], object]) -> None:
            if isinstance(outcome := await ctx.once("file", call), Outcome):
                outcomes.append(outcome)
                ctx.write_event_to_stream(FileRead(**asdict(outcome)))
            ctx.report_progress(len(outcomes), len(ev.paths) + len(ev.file_ids), "files")

        if ev.dataset:
            async with sources.alone(dataset := await sources.dataset(ev.dataset)):
                known = await sources.mirror.versions(dataset, ev.paths)
                for path in ev.paths:
                    await take(partial(sources.mirror.update, sources.who, dataset, path, known))
        else:
            store = await sources.stores.get(sources.who, ev.store_id)
            for file_id in ev.file_ids:
                await take(partial(self._ingest, store, file_id))
        return StopEvent(result=outcomes)

    async def _ingest(self, store: Store, file_id: str) -> Outcome | None:
        try:
            return Outcome.of(
                await self._sources.mirror.ingestion.ingest(self._sources.who, store, file_id), changed=True
            )
        except NotFoundError:
            return None  # It was deleted meanwhile.
