"""Watches the database for what nothing in this process can tell: due runs, dead holders, others' orders and news."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from kancha.core.errors import ConflictError, UnavailableError
from kancha.core.principal import Principal
from kancha.observability.logs import log
from kancha.runs import holders, inbox
from kancha.runs.bulletin import read_marks
from kancha.runs.family import Family, Setting
from kancha.runs.orders import Order
from kancha.runs.records import UNFINISHED
from kancha.runs.residents import Residents
from kancha.runs.surgery import IDS_AT_ONCE

SECONDS_BETWEEN_LOOKS = 0.25
SECONDS_BETWEEN_IDLE_LOOKS = 1.0


class Lookout:
    """One that is `serving` takes up every run that is due; any other, only its own and those that are attended.

    `stranded` are runs that this process may still have a claim on, since a read or a write failed.
    """

    def __init__(
        self, setting: Setting, who: Principal, residents: Residents, answer: Callable[[Family, str, Order], object]
    ) -> None:
        self._database, self._bulletin, self._who = setting.database, setting.bulletin, who
        self._residents, self._answer = residents, answer
        self._attended: Counter[str] = Counter()
        self._asleep: dict[str, float] = {}
        self.stranded: set[str] = set()
        self.serving = False

    @contextmanager
    def attend(self, root_id: str) -> Iterator[None]:
        self._attended[root_id] += 1
        try:
            yield
        finally:
            self._attended[root_id] -= 1
            if not self._attended[root_id]:
                del self._attended[root_id]

    def expect(self, run_id: str, wake_at: float | None) -> None:
        """A run has left this process, or has ended."""
        self._asleep.pop(run_id, None)
        if wake_at is not None and not self.serving:
            self._asleep[run_id] = wake_at

    async def keep_looking(self) -> None:
        while True:
            is_busy = bool(self._residents.families or self._attended)
            with suppress(UnavailableError):  # The database's health tells of that. Look again later.
                if (self.serving or is_busy or self._asleep or self.stranded) and await self._look():
                    continue
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS if is_busy or not self.serving else SECONDS_BETWEEN_IDLE_LOOKS)

    async def _look(self) -> bool:
        """True if more runs may be due."""
        who, processes, families = self._who, self._residents.processes, self._residents.families
        for run_id in list(self.stranded):
            await self._free(run_id)
        own, followed = processes.name, [run_id for run_id in self._bulletin.followed if run_id not in families]
        others, asked, marks = await self._database.read(
            lambda db: (holders.others(db, who, own), inbox.unanswered(db, who, own), read_marks(db, who, followed))
        )
        self._bulletin.compare(marks)
        for root_id, request_id, order in asked:
            if family := families.get(root_id):
                self._answer(family, request_id, order)
        for holder in others:
            if not processes.is_alive(holder):
                await self._database.write(partial(holders.bury, who=who, holder=holder))
        return await self._take_up_due()

    async def _free(self, run_id: str) -> None:
        """It is due again only after a pause, since whatever failed may well fail again."""
        async with self._residents.turn(run_id):
            if run_id not in self._residents.families:
                wake_at = time.time() + SECONDS_BETWEEN_IDLE_LOOKS * 2
                await self._residents.release(self._who, run_id, wake_at=wake_at)
                self.expect(run_id, wake_at)
            self.stranded.discard(run_id)

    async def _take_up_due(self) -> bool:
        """A little early, so that the run's own timer can ring on time. One that is attended does not wait for room."""
        who, soon, room = self._who, time.time() + SECONDS_BETWEEN_IDLE_LOOKS, self._residents.room
        awaited = [run_id for run_id in self._attended if run_id not in self._residents.families]
        due = [run_id for run_id, when in self._asleep.items() if when <= soon][:room]
        if self.serving and room:
            due += await self._database.read(lambda db: holders.due(db, who, soon, None, room))
        is_more = 0 < room <= len(due)
        for start in range(0, len(awaited), IDS_AT_ONCE):
            some = awaited[start : start + IDS_AT_ONCE]
            due += await self._database.read(partial(holders.due, who=who, by=soon, among=some, limit=len(some)))
        await asyncio.gather(*map(self._take_up, set(due)))
        return is_more and not self.stranded

    async def _take_up(self, run_id: str) -> None:
        residents = self._residents
        async with residents.turn(run_id):
            self._asleep.pop(run_id, None)
            try:
                if not await residents.present(run_id) and (head := await residents.claim(self._who, run_id)):
                    if head.status in UNFINISHED:
                        await residents.resume(head)
                    else:
                        await residents.release(self._who, run_id, wake_at=None)
            except ConflictError as error:
                if error.code == "set_aside":
                    log.error("run set aside", reason=error.message)
            except UnavailableError:
                self.stranded.add(run_id)
