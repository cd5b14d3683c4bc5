"""The embedded database: SQLite in WAL mode, synced at each commit, and shared safely between processes."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeVar

import orjson
import sqlalchemy as sa

from kancha.core.errors import DiskFullError, UnavailableError, from_os_error
from kancha.core.health import Component
from kancha.storage.upgrade import upgrade
from kancha.storage.writer import BusyError, Rows, Work, Writer

T = TypeVar("T")
BUSY_SECONDS = 30
READERS = 4


class Database:
    """Reads and writes are functions of a connection. Each runs in one transaction, off the event loop."""

    def __init__(self, path: Path, writing: sa.Engine, reading: sa.Engine) -> None:
        self._path = path
        self._writing, self._reading = writing, reading
        self._writer = Writer(writing, lambda error: _translate(error, path))
        self._readers = ThreadPoolExecutor(READERS, "kancha-reader")
        self._closed = False

    @classmethod
    async def open(cls, path: Path) -> Self:
        """Create the database or bring it up to date. One from a newer release is refused, untouched."""
        writing, reading = _engine(path, "BEGIN IMMEDIATE"), _engine(path, "BEGIN")
        try:
            await asyncio.to_thread(upgrade, path, writing)
        except (OSError, sqlite3.Error, sa.exc.DBAPIError) as error:
            writing.dispose()
            raise _translate(error, path) from None
        return cls(path, writing, reading)

    async def read(self, query: Callable[[sa.Connection], T]) -> T:
        if self._closed:
            raise UnavailableError("The project is closing or closed. Open it again.")
        return await asyncio.get_running_loop().run_in_executor(self._readers, self._read, query)

    async def write(self, change: Callable[[sa.Connection], T]) -> T:
        """Return once `change` is on disk. It may be run more than once, so it must touch only the database."""
        result: T = await self._writer.submit(change)
        return result

    def insert(self, rows: Rows) -> asyncio.Future[None]:
        """Like `write`, but cheaper: rows of concurrent callers that share a statement go in together."""
        return self._writer.submit(rows)

    def submit(self, work: Work) -> asyncio.Future[Any]:
        """Either of those, with its place in the order of writes taken at once."""
        return self._writer.submit(work)

    def insert_soon(self, rows: Rows) -> None:
        """Insert within a tenth of a second, without waiting. For records whose loss in a crash breaks no promise."""
        self._writer.defer(rows)

    async def flush(self) -> None:
        await self._writer.submit(())

    async def check(self) -> Component:
        failure = None
        try:
            if self._writer.last_error:  # It may have been mended since, and only a write can tell.
                await self.write(_probe)
            await self.read(lambda connection: connection.scalar(sa.text("SELECT version_num FROM alembic_version")))
        except UnavailableError as error:
            failure = error
        return (
            Component("database", "unhealthy", str(failure)) if failure else Component("database", "healthy", "SQLite.")
        )

    async def close(self) -> None:
        self._closed = True
        await asyncio.to_thread(self._close)

    def _close(self) -> None:
        self._readers.shutdown()
        self._writer.close()
        self._reading.dispose()
        self._writing.dispose()

    def _read(self, query: Callable[[sa.Connection], T]) -> T:
        try:
            with self._reading.connect() as connection:
                return query(connection)
        except (sqlite3.Error, sa.exc.DBAPIError) as error:
            raise _translate(error, self._path) from None


def _probe(connection: sa.Connection) -> None:
    """A write that needs room, and leaves nothing behind."""
    connection.exec_driver_sql("CREATE TABLE probe AS SELECT zeroblob(262144)")
    connection.exec_driver_sql("DROP TABLE probe")


def _engine(path: Path, begin: str) -> sa.Engine:
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        # The driver's own transactions start late and leave out schema changes, so we issue BEGIN ourselves.
        connect_args={"isolation_level": None, "timeout": BUSY_SECONDS},
        json_serializer=lambda value: orjson.dumps(value).decode(),
        json_deserializer=orjson.loads,
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(driver: sqlite3.Connection, _: Any) -> None:
        driver.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")

    @sa.event.listens_for(engine, "begin")
    def start(connection: sa.Connection) -> None:
        connection.connection.cursor().execute(begin)

    return engine


def _translate(error: Exception, path: Path) -> Exception:
    """Name the faults that an operator can mend. Any other is a job's own error, or our bug, and stays as it is."""
    if isinstance(error, OSError):
        return from_os_error(error, path)
    cause = error.orig if isinstance(error, sa.exc.DBAPIError) else error
    match getattr(cause, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_FULL:
            return DiskFullError(path)
        case sqlite3.SQLITE_BUSY:
            return BusyError(f"Another process has kept {path} locked for {BUSY_SECONDS} s. Stop it, or try again.")
        case sqlite3.SQLITE_NOTADB | sqlite3.SQLITE_CORRUPT:
            return UnavailableError(f"{path} is damaged ({cause}). Restore a copy, or move it away to start afresh.")
        case sqlite3.SQLITE_IOERR | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
            return UnavailableError(f"Cannot use {path}: {cause}. Check that the disk is not full and can be written.")
    return error
