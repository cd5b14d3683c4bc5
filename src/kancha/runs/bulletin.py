"""Tells those who follow a run that there is more to read, whichever process wrote it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from kancha.core.errors import UnavailableError
from kancha.core.principal import Principal
from kancha.runs.surgery import IDS_AT_ONCE
from kancha.runs.tables import events, in_project, of_run, runs


class Follower:
    def __init__(self, wants_all: bool) -> None:
        self.wants_all = wants_all
        self.news = asyncio.Event()
        self.failure: Exception | None = None

    async def wait(self) -> None:
        """Return if there has been news since the last call. Raises if the run cannot go on for now."""
        await self.news.wait()
        self.news.clear()
        if self.failure:
            raise self.failure


class Bulletin:
    def __init__(self) -> None:
        self._followers: dict[str, set[Follower]] = {}
        self._marks: dict[str, object] = {}
        self._closing: Exception | None = None

    @property
    def followed(self) -> list[str]:
        return list(self._followers)

    @contextmanager
    def follow(self, run_id: str, *, wants_all: bool = True) -> Iterator[Follower]:
        """One that does not want all is told only of what may be the run's end."""
        self._followers.setdefault(run_id, set()).add(follower := Follower(wants_all))
        try:
            yield follower
        finally:
            self._followers[run_id].discard(follower)
            if not self._followers[run_id]:
                del self._followers[run_id]

    def post(self, run_id: str, failure: Exception | None = None, *, goes_on: bool = False) -> None:
        for follower in self._followers.get(run_id, ()):
            if follower.wants_all or not goes_on:
                follower.failure = self._closing or failure or follower.failure
                follower.news.set()

    def close(self) -> None:
        self._closing = UnavailableError("The project is closing. Open it again, and the run will go on.")
        for run_id in self._followers:
            self.post(run_id)

    def compare(self, marks: dict[str, object]) -> None:
        """Post for each run whose mark has changed, which is how a write by another process shows."""
        for run_id, mark in marks.items():
            if run_id not in self._marks or self._marks[run_id] != mark:
                self.post(run_id)
        self._marks = marks


def read_marks(connection: sa.Connection, who: Principal, run_ids: list[str]) -> dict[str, object]:
    length = sa.select(sa.func.max(events.c.last)).where(in_project(events, who), events.c.run_id == runs.c.id)
    marks: dict[str, object] = dict.fromkeys(run_ids)
    for start in range(0, len(run_ids), IDS_AT_ONCE):
        some = of_run(runs, who, *run_ids[start : start + IDS_AT_ONCE])
        query = sa.select(runs.c.id, runs.c.status, length.scalar_subquery()).where(some)
        marks |= {row[0]: tuple(row[1:]) for row in connection.execute(query)}
    return marks
