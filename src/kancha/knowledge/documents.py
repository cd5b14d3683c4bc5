"""Documents: the files in a store, and how far each has come."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Literal

import sqlalchemy as sa

from kancha.core.errors import NotFoundError
from kancha.core.items import Json
from kancha.core.principal import Principal
from kancha.knowledge.files import find_file
from kancha.knowledge.stores import Store, advance_version
from kancha.knowledge.tables import documents, files
from kancha.storage.database import Database
from kancha.storage.paging import Cursor, Page, read_page
from kancha.storage.schema import scope_values, select_fields

# Raise it when parsers or chunking change what a file becomes, so that files are read again.
READER_VERSION = 1


@dataclass(frozen=True, slots=True)
class Document:
    store_id: str
    file_id: str
    filename: str
    sha256: str
    owner: str
    attributes: Json
    chunk_tokens: int
    dataset: str | None
    stamp: str | None
    status: Literal["in_progress", "completed", "failed"]
    error_code: str | None
    error: str | None
    recipe: str | None
    usage_bytes: int
    created_at: int

    def recipe_with(self, embedder: str) -> str:
        """Everything that decides its chunks and vectors. Equal recipes give equal results."""
        kind = PurePosixPath(self.filename).suffix.lower()
        return f"{self.sha256} {kind} {READER_VERSION} {self.chunk_tokens} {embedder}"


class Documents:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def attach(self, who: Principal, store: Store, file_id: str, attributes: Json, chunk_tokens: int) -> None:
        """Put a file in a store, to be ingested. Doing so again only updates its attributes."""

        def change(connection: sa.Connection) -> None:
            find_file(connection, who, file_id)
            version = advance_version(connection, store.id)
            update = sa.update(documents).where(one_document(store, file_id))
            if not connection.execute(update.values(attributes=attributes, version=version)).rowcount:
                insert_document(connection, who, store, file_id, attributes=attributes, chunk_tokens=chunk_tokens)

        await self._database.write(change)

    async def get(self, store: Store, file_id: str) -> Document:
        query = _select().where(one_document(store, file_id))
        row = await self._database.read(lambda connection: connection.execute(query).first())
        if row is None:
            raise _missing(store, file_id)
        return Document(*row)

    async def all(self, store: Store, dataset: str | None, names: Sequence[str] = ()) -> list[Document]:
        """Those that come from `dataset`, or with None, those that were added through the API."""
        query = _select().where(documents.c.store_id == store.id, documents.c.dataset == dataset)
        if names:
            query = query.where(files.c.filename.in_(names))
        return await self._database.read(lambda connection: [Document(*row) for row in connection.execute(query)])

    async def datasets(self, store: Store) -> set[str]:
        query = sa.select(documents.c.dataset).where(documents.c.store_id == store.id, documents.c.dataset.is_not(None))
        return await self._database.read(lambda connection: set(connection.scalars(query.distinct())))

    async def page(self, store: Store, cursor: Cursor, status: str | None = None) -> Page[Document]:
        query = _select().where(documents.c.store_id == store.id)
        if status:
            query = query.where(documents.c.status == status)
        page = await self._database.read(lambda connection: read_page(connection, query, documents.c.file_id, cursor))
        return Page([Document(*row) for row in page.items], page.has_more)

    async def update(self, store: Store, file_id: str, **values: object) -> None:
        change = sa.update(documents).where(one_document(store, file_id)).values(values)
        await self._database.write(lambda connection: connection.execute(change))

    async def give_up(self, store_id: str, file_ids: Sequence[str], error: str) -> None:
        """Mark as failed those of the files that are still to be read. A later run will try them again."""
        unread = (documents.c.store_id == store_id, documents.c.status == "in_progress")
        change = sa.update(documents).where(*unread, documents.c.file_id == sa.bindparam("id"))
        failed = {"status": "failed", "error_code": "server_error", "error": error}
        await self._database.insert([(change, {"id": file_id, **failed}) for file_id in file_ids])

    async def detach(self, store: Store, file_id: str) -> None:
        def change(connection: sa.Connection) -> None:
            if not connection.execute(sa.delete(documents).where(one_document(store, file_id))).rowcount:
                raise _missing(store, file_id)
            advance_version(connection, store.id)

        await self._database.write(change)


def insert_document(connection: sa.Connection, who: Principal, store: Store, file_id: str, **values: object) -> None:
    waiting = {"status": "in_progress", "version": 0, "usage_bytes": 0, "created_at": int(time.time())}
    row = {"store_id": store.id, "file_id": file_id, "attributes": {}, **waiting, **scope_values(who), **values}
    connection.execute(sa.insert(documents), row)


def one_document(store: Store, file_id: str, table: sa.Table = documents) -> sa.ColumnElement[bool]:
    return sa.and_(table.c.store_id == store.id, table.c.file_id == file_id)


def _select() -> sa.Select[*tuple[Any, ...]]:
    return select_fields(Document, documents, files).join_from(documents, files)


def _missing(store: Store, file_id: str) -> NotFoundError:
    return NotFoundError(f"The vector store {store.id!r} has no file {file_id!r}. List its files to see their ids.")
