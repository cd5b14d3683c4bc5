"""Stored files: a row for each, over a blob that equal files share."""

import os
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO

import sqlalchemy as sa

from kancha.core.errors import NotFoundError, TooLargeError
from kancha.core.ids import new_id
from kancha.core.principal import Principal
from kancha.knowledge.tables import documents, files, stores
from kancha.storage.blobs import Blob, Blobs
from kancha.storage.database import Database
from kancha.storage.paging import Cursor, Page, read_page
from kancha.storage.schema import scope_values, select_fields, visible

MAX_FILE_BYTES = 512 * 2**20


@dataclass(frozen=True, slots=True)
class File:
    id: str
    filename: str
    purpose: str
    size: int
    sha256: str
    created_at: int


class Files:
    def __init__(self, database: Database, blobs: Blobs) -> None:
        self._database = database
        self._blobs = blobs

    async def add(
        self,
        who: Principal,
        source: BinaryIO,
        filename: str,
        purpose: str = "assistants",
        also: Callable[[sa.Connection, File], None] | None = None,
    ) -> File:
        """Store a file. `also` writes further rows in the same transaction."""
        if source.seek(0, os.SEEK_END) > MAX_FILE_BYTES:
            raise TooLargeError(f"The file is larger than {MAX_FILE_BYTES // 2**20} MB. Split it.", param="file")
        source.seek(0)

        async def refer(blob: Blob) -> File:
            file = File(new_id("file-"), filename, purpose, blob.size, blob.sha256, int(time.time()))

            def insert(connection: sa.Connection) -> None:
                connection.execute(sa.insert(files), {**asdict(file), **scope_values(who)})
                if also:
                    also(connection, file)

            await self._database.write(insert)
            return file

        return await self._blobs.add(source, refer)

    async def get(self, who: Principal, file_id: str) -> File:
        return await self._database.read(lambda connection: find_file(connection, who, file_id))

    async def page(self, who: Principal, cursor: Cursor, purpose: str | None = None) -> Page[File]:
        query = select_fields(File, files).where(visible(files, who))
        if purpose:
            query = query.where(files.c.purpose == purpose)
        page = await self._database.read(lambda connection: read_page(connection, query, files.c.id, cursor))
        return Page([File(*row) for row in page.items], page.has_more)

    def path(self, sha256: str) -> Path:
        return self._blobs.path(sha256)

    async def delete(self, who: Principal, file_id: str) -> None:
        """Remove the file, from every store too."""

        def remove(connection: sa.Connection) -> File:
            file = find_file(connection, who, file_id)
            holders = sa.select(documents.c.store_id).where(documents.c.file_id == file_id)
            connection.execute(sa.update(stores).where(stores.c.id.in_(holders)).values(version=stores.c.version + 1))
            connection.execute(sa.delete(files).where(files.c.id == file_id))
            return file

        await self._release((await self._database.write(remove)).sha256)

    async def withdraw(self, who: Principal, file_id: str, store_id: str) -> None:
        """Take the file out of one store, and delete it unless another has it."""

        def remove(connection: sa.Connection) -> str | None:
            held = documents.c.file_id == file_id
            connection.execute(sa.delete(documents).where(held, documents.c.store_id == store_id))
            connection.execute(sa.update(stores).where(stores.c.id == store_id).values(version=stores.c.version + 1))
            unheld = sa.delete(files).where(visible(files, who), files.c.id == file_id, ~sa.exists().where(held))
            return connection.execute(unheld.returning(files.c.sha256)).scalar()

        if sha256 := await self._database.write(remove):
            await self._release(sha256)

    async def _release(self, sha256: str) -> None:
        in_use = sa.select(sa.exists().where(files.c.sha256 == sha256))
        await self._blobs.release(sha256, lambda: self._database.read(lambda db: bool(db.scalar(in_use))))


def find_file(connection: sa.Connection, who: Principal, file_id: str) -> File:
    row = connection.execute(select_fields(File, files).where(visible(files, who), files.c.id == file_id)).first()
    if row is None:
        raise NotFoundError(f"There is no file {file_id!r}. Upload it first, or list the files to see their ids.")
    return File(*row)
