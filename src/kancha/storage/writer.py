"""The one thread that writes to the database.

Invariants:
- A job's waiter wakes only once the job's transaction is committed and synced.
- Jobs commit in the order they came. All that wait share one transaction, and so one sync.
- When a group fails, its jobs run again one by one, so a bad job fails alone. A job must therefore have no effect
  outside the database.
"""

import asyncio
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from kancha.core.errors import UnavailableError
from kancha.core.items import Json
from kancha.observability.logs import log

Statement = sa.Insert | sa.Update
# Rows that share a statement go in together, so those of one job must not depend on each other's order.
Rows = Sequence[tuple[Statement, Json]]
Work = Rows | Callable[[sa.Connection], Any]

LINGER_SECONDS = 0.1
MAX_UNAWAITED = 10_000


class BusyError(UnavailableError):
    """Another process holds the write lock. No job is to blame, so none is tried alone."""


@dataclass(slots=True)
class Job:
    work: Work
    waiter: asyncio.Future[Any] | None
    result: Any = None
    error: Exception | None = None


class Writer:
    def __init__(self, engine: sa.Engine, translate: Callable[[Exception], Exception]) -> None:
        self._engine = engine
        self._translate = translate
        self._loop = asyncio.get_running_loop()
        self._connection: sa.Connection | None = None
        self._queue: list[Job] = []
        self._wake = threading.Condition()
        self._urgent = self._closing = False
        self.last_error: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="kancha-writer", daemon=True)
        self._thread.start()

    def submit(self, work: Work) -> asyncio.Future[Any]:
        waiter = self._loop.create_future()
        with self._wake:
            if self._closing:
                raise RuntimeError("The database is closed.")
            self._queue.append(Job(work, waiter))
            self._urgent = True
            self._wake.notify()
        return waiter

    def defer(self, work: Work) -> None:
        with self._wake:
            if len(self._queue) >= MAX_UNAWAITED:
                log.error("record dropped", reason="the database is not keeping up")
                return
            self._queue.append(Job(work, None))
            if len(self._queue) == 1:
                self._wake.notify()

    def close(self) -> None:
        """Commit what is waiting, and stop."""
        with self._wake:
            self._closing = True
            self._wake.notify()
        self._thread.join()

    def _run(self) -> None:
        while group := self._next_group():
            self._commit(group)
            self.last_error = next((job.error for job in group if isinstance(job.error, UnavailableError)), None)
            if awaited := [job for job in group if job.waiter]:
                self._loop.call_soon_threadsafe(_wake_waiters, awaited)
            if lost := [job.error for job in group if job.error and not job.waiter]:
                log.error("records lost", count=len(lost), reason=str(lost[0]))
        self._disconnect()

    def _disconnect(self) -> None:
        """The connection is kept from one group to the next, unless something has gone wrong on it."""
        connection, self._connection = self._connection, None
        if connection:
            connection.invalidate() if connection.in_transaction() else connection.close()

    def _next_group(self) -> list[Job]:
        with self._wake:
            self._wake.wait_for(lambda: self._queue or self._closing)
            self._wake.wait_for(lambda: self._urgent or self._closing, LINGER_SECONDS)
            group, self._queue, self._urgent = self._queue, [], False
        return group

    def _commit(self, group: list[Job]) -> None:
        try:
            connection = self._connection = self._connection or self._engine.connect()
            with connection.begin():
                _execute(connection, group)
        except Exception as error:
            self._disconnect()
            failure = self._translate(error)
            if len(group) == 1 or isinstance(failure, BusyError):
                for job in group:
                    job.error = failure
            else:
                for job in group:
                    self._commit([job])


def _execute(connection: sa.Connection, group: list[Job]) -> None:
    batches: dict[Statement, list[Json]] = {}

    def flush() -> None:
        for statement, rows in batches.items():
            connection.execute(statement, rows)
        batches.clear()

    for job in group:
        if callable(job.work):
            flush()
            job.result = job.work(connection)
        else:
            for statement, row in job.work:
                batches.setdefault(statement, []).append(row)
    flush()


def _wake_waiters(jobs: list[Job]) -> None:
    for job in jobs:
        if job.waiter and not job.waiter.done():
            if job.error:
                job.waiter.set_exception(job.error)
            else:
                job.waiter.set_result(job.result)
