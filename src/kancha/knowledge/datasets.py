"""Datasets: folders that a knowledge base follows."""

import asyncio
import hashlib
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import sqlalchemy as sa

from kancha.core.errors import TooLargeError
from kancha.core.principal import Principal
from kancha.knowledge.documents import Document, Documents, insert_document
from kancha.knowledge.files import File, Files
from kancha.knowledge.folders import Entry, Failure, scan
from kancha.knowledge.ingestion import Ingestion
from kancha.knowledge.parsers import Parsers
from kancha.knowledge.stores import Store
from kancha.observability.activity import Activity


@dataclass(slots=True)
class Report:
    """What one pass over a dataset did. `skipped` names the files of a type that no parser reads."""

    dataset: str
    ingested: int = 0
    unchanged: int = 0
    removed: int = 0
    failed: list[Failure] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Dataset:
    name: str
    path: Path
    store: Store
    chunk_tokens: int


@dataclass(frozen=True, slots=True)
class Mirror:
    """Makes a store hold what a dataset's folder holds now."""

    files: Files
    documents: Documents
    ingestion: Ingestion
    parsers: Parsers
    activity: Activity

    async def sync(self, who: Principal, dataset: Dataset) -> Report:
        listing = await asyncio.to_thread(scan, dataset.path, self.parsers.supports)
        report = Report(dataset.name, failed=list(listing.unreadable), skipped=listing.skipped)
        known: dict[str, list[Document]] = defaultdict(list)
        for document in await self.documents.all(dataset.store, dataset.name):
            known[document.filename].append(document)

        changed = []
        for entry in listing.entries:
            versions = known.pop(entry.name, [])
            if len(versions) == 1 and self._is_current(dataset, entry, versions[0]):
                _count(report, versions[0], changed=False)
            else:
                changed.append((entry, versions))
        if changed:
            with self.activity.task("Reading documents", len(changed), "files") as advance:
                for entry, versions in changed:
                    await self._update(who, dataset, entry, versions, report)
                    advance(1)

        # Last, so that a renamed file could still take its vectors from its old self.
        for name, versions in known.items():
            if listing.is_gone(name):
                await self._remove(who, versions)
                report.removed += 1
        return report

    async def drop_others(self, who: Principal, store: Store, datasets: list[str]) -> None:
        """Remove what came from datasets that no longer feed this store."""
        for name in await self.documents.datasets(store) - set(datasets):
            await self._remove(who, await self.documents.all(store, name))

    def _is_current(self, dataset: Dataset, entry: Entry, document: Document) -> bool:
        same = (document.stamp, document.chunk_tokens) == (entry.stamp, dataset.chunk_tokens)
        return same and self.ingestion.is_done(dataset.store, document)

    async def _update(
        self, who: Principal, dataset: Dataset, entry: Entry, versions: list[Document], report: Report
    ) -> None:
        try:
            file_id = await self._take_in(who, dataset, entry, versions)
        except OSError as error:
            report.failed.append(Failure.of(entry.name, error))
        except TooLargeError as error:
            report.failed.append(Failure(entry.name, error.message))
        else:
            document = await self.ingestion.ingest(who, dataset.store, file_id)
            await self._remove(who, [old for old in versions if old.file_id != file_id])
            _count(report, document, changed=all(old.recipe != document.recipe for old in versions))

    async def _take_in(self, who: Principal, dataset: Dataset, entry: Entry, versions: list[Document]) -> str:
        """The id of the stored file that has the entry's content."""
        values = {"dataset": dataset.name, "stamp": entry.stamp, "chunk_tokens": dataset.chunk_tokens}

        def attach(connection: sa.Connection, file: File) -> None:
            insert_document(connection, who, dataset.store, file.id, **values)

        with entry.path.open("rb") as source:
            if versions:
                digest = await asyncio.to_thread(hashlib.file_digest, source, "sha256")
                if same := next((old for old in versions if old.sha256 == digest.hexdigest()), None):
                    await self.documents.update(dataset.store, same.file_id, **values)
                    return same.file_id
            return (await self.files.add(who, source, entry.name, also=attach)).id

    async def _remove(self, who: Principal, versions: list[Document]) -> None:
        for document in versions:
            await self.files.delete(who, document.file_id)


def _count(report: Report, document: Document, *, changed: bool) -> None:
    if document.status == "failed":
        report.failed.append(Failure(document.filename, document.error or ""))
    elif changed:
        report.ingested += 1
    else:
        report.unchanged += 1
