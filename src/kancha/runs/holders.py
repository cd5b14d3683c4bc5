"""Which process has a run in memory. A holder is alive for as long as it keeps its lock file locked."""

import time
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout

from kancha.core.errors import from_os_error
from kancha.core.ids import new_id
from kancha.core.principal import Principal
from kancha.runs.tables import WITH_HEADS, heads, in_project, key_of, of_run, runs, update_by_key


class Holders:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.name = new_id("")
        self._lock = self._lock_of(self.name)

    def enrol(self) -> str:
        """This process's name, to be written only after this call."""
        if not self._lock.is_locked:
            try:
                self._lock.acquire()
                self._tidy()
            except OSError as error:
                raise from_os_error(error, self._folder) from None
        return self.name

    def is_alive(self, holder: str) -> bool:
        lock = self._lock_of(holder)
        try:
            with lock.acquire(blocking=False):
                Path(lock.lock_file).unlink(missing_ok=True)
        except Timeout:
            return True
        return False

    def close(self) -> None:
        Path(self._lock.lock_file).unlink(missing_ok=True)
        self._lock.release()

    def _tidy(self) -> None:
        """Remove the files of processes that died holding no run. A new file may be one that is about to be locked."""
        for path in self._folder.glob("*.lock"):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - 60:
                    self.is_alive(path.stem)

    def _lock_of(self, holder: str) -> FileLock:
        return FileLock(self._folder / f"{holder}.lock", thread_local=False)


def others(connection: sa.Connection, who: Principal, own: str) -> list[str]:
    held = (heads.c.holder.is_not(None), heads.c.holder != own, in_project(heads, who))
    return list(connection.scalars(sa.select(heads.c.holder).where(*held).distinct()))


def bury(connection: sa.Connection, who: Principal, holder: str) -> None:
    """Free the runs of a process that died. Those that were at work may have been the cause."""
    held = (heads.c.holder == holder, in_project(heads, who))
    at_work = sa.select(runs.c.id).select_from(WITH_HEADS).where(*held, runs.c.status == "in_progress")
    if keys := [key_of(who, run_id) for run_id in connection.scalars(at_work)]:
        connection.execute(update_by_key(heads).values(recoveries=heads.c.recoveries + 1), keys)
        connection.execute(update_by_key(runs).values(status="queued"), keys)  # Or the next crash would count too.
    connection.execute(sa.update(heads).where(*held).values(holder=None, wake_at=time.time()))


def claim(connection: sa.Connection, who: Principal, run_id: str, own: str) -> bool:
    free = sa.or_(heads.c.holder.is_(None), heads.c.holder == own)
    return bool(
        connection.execute(sa.update(heads).where(of_run(heads, who, run_id), free).values(holder=own)).rowcount
    )


def release(connection: sa.Connection, who: Principal, run_id: str, own: str, **values: object) -> None:
    mine = (of_run(heads, who, run_id), heads.c.holder == own)
    connection.execute(sa.update(heads).where(*mine).values(holder=None, **values))


def due(connection: sa.Connection, who: Principal, by: float, among: list[str] | None, limit: int) -> list[str]:
    query = sa.select(heads.c.run_id).where(heads.c.wake_at <= by, heads.c.holder.is_(None), in_project(heads, who))
    if among is not None:
        query = query.where(heads.c.run_id.in_(among))
    return list(connection.scalars(query.order_by(heads.c.wake_at).limit(limit)))
