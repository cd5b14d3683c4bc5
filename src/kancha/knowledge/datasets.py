"""Datasets: folders that a knowledge base follows."""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import sqlalchemy as sa

from kancha.core.errors import TooLargeError
from kancha.core.principal import Principal
from kancha.knowledge.documents import Document, Documents, insert_document
from kancha.knowledge.files import File, Files
from kancha.knowledge.folders import Entry, Failure, base_of, entry_at, name_of, scan
from kancha.knowledge.ingestion import Ingestion
from kancha.knowledge.parsers import Parsers
from kancha.knowledge.stores import Store


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of one file."""

    file: str
    status: Literal["ingested", "unchanged", "failed"]
    error: str | None = None

    @classmethod
    def of(cls, document: Document, *, changed: bool) -> "Outcome":
        if document.status == "failed":
            return cls(document.filename, "failed", document.error)
        return cls(document.filename, "ingested" if changed else "unchanged")


@dataclass(slots=True)
class Report:
    """What one pass over a dataset did. `skipped` names the files of a type that no parser reads.

    A pass that finds something to do is a run, and `run_id` names it.
    """

    dataset: str | None
    ingested: int = 0
    unchanged: int = 0
    removed: int = 0
    failed: list[Failure] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    run_id: str | None = None

    def count(self, outcome: Outcome) -> None:
        if outcome.status == "failed":
            self.failed.append(Failure(outcome.file, outcome.error or ""))
        elif outcome.status == "ingested":
            self.ingested += 1
        else:
            self.unchanged += 1


@dataclass(frozen=True, slots=True)
class Dataset:
    name: str
    path: Path
    store: Store
    chunk_tokens: int


@dataclass(frozen=True, slots=True)
class Survey:
    """`report` counts the files that need nothing done. `changed` are the others, by their paths below the folder."""

    report: Report
    changed: list[Path]
    gone: list[list[Document]]


@dataclass(frozen=True, slots=True)
class Mirror:
    """Makes a store hold what a dataset's folder holds now. Each of these can safely be done again."""

    files: Files
    documents: Documents
    ingestion: Ingestion
    parsers: Parsers

    async def survey(self, dataset: Dataset) -> Survey:
        listing = await asyncio.to_thread(scan, dataset.path, self.parsers.supports)
        report = Report(dataset.name, failed=list(listing.unreadable), skipped=listing.skipped)
        known, changed, base = await self.versions(dataset), [], base_of(dataset.path)
        for entry in listing.entries:
            versions = known.pop(entry.name, [])
            if self._is_current(dataset, entry, versions):
                report.count(Outcome.of(versions[0], changed=False))
            else:
                changed.append(entry.path.relative_to(base))
        return Survey(report, changed, [versions for name, versions in known.items() if listing.is_gone(name)])

    async def versions(self, dataset: Dataset, paths: Sequence[Path] = ()) -> dict[str, list[Document]]:
        """By file name. A name has several while a new version is being read."""
        known: dict[str, list[Document]] = defaultdict(list)
        for document in await self.documents.all(dataset.store, dataset.name, list(map(name_of, paths))):
            known[document.filename].append(document)
        return known

    async def update(self, who: Principal, dataset: Dataset, path: Path, known: dict[str, list[Document]]) -> Outcome:
        versions = known.get(name_of(path), [])
        try:
            file_id = await self._take_in(who, dataset, entry_at(base_of(dataset.path), path), versions)
        except OSError as error:
            return Outcome(name_of(path), "failed", Failure.of("", error).error)
        except TooLargeError as error:
            return Outcome(name_of(path), "failed", error.message)
        document = await self.ingestion.ingest(who, dataset.store, file_id)
        await self.remove(who, dataset.store, [old for old in versions if old.file_id != file_id])
        return Outcome.of(document, changed=all(old.recipe != document.recipe for old in versions))

    async def remove(self, who: Principal, store: Store, versions: list[Document]) -> None:
        """A file that someone has also put in another store stays there."""
        for document in versions:
            await self.files.withdraw(who, document.file_id, store.id)

    async def drop_others(self, who: Principal, store: Store, datasets: list[str]) -> None:
        """Remove what came from datasets that no longer feed this store."""
        for name in await self.documents.datasets(store) - set(datasets):
            await self.remove(who, store, await self.documents.all(store, name))

    def _is_current(self, dataset: Dataset, entry: Entry, versions: list[Document]) -> bool:
        if len(versions) != 1 or (versions[0].stamp, versions[0].chunk_tokens) != (entry.stamp, dataset.chunk_tokens):
            return False
        return self.ingestion.is_done(dataset.store, versions[0])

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
