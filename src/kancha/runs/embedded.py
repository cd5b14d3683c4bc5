"""The scheduler of one machine.

A run stays with the process that starts it or wakes it. A server also takes up those whose process has died, and those
whose time has come. Any other process does so only for the runs that it started or is waiting for.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import Context
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from kancha.config.schema import RunsConfig
from kancha.core.errors import ConflictError, KanchaError, UnavailableError
from kancha.core.principal import Principal
from kancha.core.tasks import SharedTasks
from kancha.observability.logs import log
from kancha.runs import holders, inbox, orders, surgery
from kancha.runs.bulletin import read_marks
from kancha.runs.family import Family, Setting
from kancha.runs.journal import Head, read_head
from kancha.runs.orders import Order
from kancha.runs.records import UNFINISHED
from kancha.runs.residents import Residents
from kancha.runs.retention import keep_tidy
from kancha.runs.served import Served
from kancha.workflows.events import StartEvent, WorkflowCancelledEvent

SECONDS_BETWEEN_LOOKS = 0.25
SECONDS_BETWEEN_IDLE_LOOKS = 1.0
SECONDS_FOR_A_REPLY = 40


class EmbeddedScheduler:
    def __init__(
        self,
        setting: Setting,
        who: Principal,
        served: Mapping[tuple[str, str], Served],
        limits: RunsConfig,
        locks: Path,
    ) -> None:
        self._setting, self._database, self._who, self._limits = setting, setting.database, who, limits
        self._holders = holders.Holders(locks)
        self._residents = Residents(setting, served, limits, self._left)
        self._tasks = SharedTasks()
        self._attended: Counter[str] = Counter()
        self._asleep: dict[str, float] = {}
        self._stranded: set[str] = set()
        self._serving = self._closed = False

    async def start(
        self, who: Principal, served: Served, event: StartEvent, run_id: str, parent_id: str | None
    ) -> None:
        async with self._residents.turn(run_id):
            if family := self._residents.families.get(run_id):
                return await family.written()
            self._watch()
            return await self._residents.start(who, served, event, run_id, parent_id, self._holders.enrol())

    async def order(self, who: Principal, root_id: str, order: Order) -> None:
        # A caller that leaves must not leave a run claimed and not running.
        await self._tasks.join(object(), lambda: self._order(who, root_id, order))

    async def fork(self, source: Head, position: int, who: Principal, run_id: str) -> None:
        async def copy() -> None:
            async with self._residents.turn(run_id):
                holder = self._holders.enrol()
                await self._database.write(lambda db: surgery.fork(db, source, position, who, run_id, holder))
                await self._revive(await self._claim(run_id))

        await self._tasks.join(object(), copy)

    @contextmanager
    def attend(self, root_id: str) -> Iterator[None]:
        self._attended[root_id] += 1
        self._watch()
        try:
            yield
        finally:
            self._attended[root_id] -= 1
            if not self._attended[root_id]:
                del self._attended[root_id]

    def serve(self) -> None:
        self._serving = True
        self._watch()
        self._tasks.start("tidy", lambda: keep_tidy(self._database, self._who, self._limits))

    async def close(self) -> None:
        self._closed = True
        await self._tasks.close()
        await self._residents.close()
        self._holders.close()

    async def _order(self, who: Principal, root_id: str, order: Order) -> None:
        deadline = time.monotonic() + SECONDS_FOR_A_REPLY
        while time.monotonic() < deadline:
            async with self._residents.turn(root_id):
                family = await self._residents.present(root_id)
                if await (
                    self._order_here(family, order) if family else self._order_absent(who, root_id, order, deadline)
                ):
                    return
        raise UnavailableError(f"The process that holds the run {root_id!r} does not answer. End it, and try again.")

    async def _order_here(self, family: Family, order: Order, request_id: str | None = None) -> bool:
        """False if the family is leaving, so that the order must be given anew."""
        if order.action == "rewind":
            family.suspend()
        elif order.action == "retry" and not family.leaving:
            raise _is_going_on(family.id)
        else:
            await orders.gather(family, order)
        if family.leaving:
            return False
        orders.carry_out(family, order)
        if request_id:
            family.write_too(inbox.reply_row(family.who, family.id, request_id, None))
        await family.written()
        return True

    async def _order_absent(self, who: Principal, root_id: str, order: Order, deadline: float) -> bool:
        if not (head := await self._claim(root_id)):
            return await self._order_elsewhere(who, root_id, order, deadline)
        try:
            _check(head, order)
        except KanchaError:
            await self._release(root_id)
            raise
        cancelled = WorkflowCancelledEvent()
        if order.action == "cancel" and order.run_id == root_id:
            await self._database.write(
                lambda db: surgery.end_family(db, head, "cancelled", "The run was cancelled.", cancelled)
            )
            self._setting.bulletin.post(root_id)
        elif order.action in ("retry", "rewind"):
            if order.action == "rewind":
                await self._database.write(lambda db: surgery.rewind(db, head, order.position, cancelled))
            await self._revive(head)
        else:
            return await self._order_here(await self._residents.resume(head, self._holders.name), order)
        return True

    async def _order_elsewhere(self, who: Principal, root_id: str, order: Order, deadline: float) -> bool:
        request_id = await self._database.write(lambda db: inbox.post(db, who, root_id, order))
        try:
            while time.monotonic() < deadline:
                await asyncio.sleep(SECONDS_BETWEEN_LOOKS / 5)
                head, reply = await self._database.read(
                    lambda db: (read_head(db, who, root_id), inbox.read_reply(db, who, root_id, request_id))
                )
                if reply or not (head and head.holder and self._holders.is_alive(head.holder)):
                    break
        finally:
            reply = await self._database.write(lambda db: inbox.withdraw(db, who, root_id, request_id))
        if reply:
            inbox.raise_refusal(reply)
        return bool(reply)

    async def _answer(self, family: Family, request_id: str, order: Order) -> None:
        async with self._residents.turn(family.id):
            waiting = await self._database.read(lambda db: inbox.unanswered(db, self._who, self._holders.name))
            try:
                if not family.leaving and any(request_id == found for _, found, _ in waiting):
                    await self._order_here(family, order, request_id)
            except KanchaError as refusal:
                await self._database.insert([inbox.reply_row(family.who, family.id, request_id, refusal)])

    async def _revive(self, head: Head | None) -> None:
        if head:
            await (await self._residents.resume(head, self._holders.name, retry=True)).written()

    async def _claim(self, run_id: str) -> Head | None:
        """None if a living process holds the run."""
        who, own = self._who, self._holders.enrol()

        def take(connection: sa.Connection) -> tuple[bool, Head | None]:
            return holders.claim(connection, who, run_id, own), read_head(connection, who, run_id)

        self._watch()
        taken, head = await self._database.write(take)
        if not head:
            raise ConflictError(f"The run {run_id!r} has been deleted. Start a new one.", code="run_ended")
        if not taken and (holder := head.holder) and not self._holders.is_alive(holder):
            await self._database.write(lambda db: holders.bury(db, who, holder))
            return await self._claim(run_id)
        return head if taken else None

    async def _release(self, run_id: str, **values: object) -> None:
        await self._database.write(lambda db: holders.release(db, self._who, run_id, self._holders.name, **values))

    async def _take_up(self, run_id: str) -> None:
        async with self._residents.turn(run_id):
            self._asleep.pop(run_id, None)
            if not await self._residents.present(run_id) and (head := await self._claim(run_id)):
                if head.status not in UNFINISHED:
                    return await self._release(run_id, wake_at=None)
                try:
                    await self._residents.resume(head, self._holders.name)
                except ConflictError as error:
                    log.error("run set aside", reason=error.message)
                except KanchaError:
                    self._stranded.add(run_id)
        return None

    def _left(self, family: Family) -> None:
        if family.gone.result():
            self._stranded.add(family.id)
        elif family.wake_at is not None and not self._serving:
            self._asleep[family.id] = family.wake_at

    def _watch(self) -> None:
        if not self._closed:
            Context().run(self._tasks.start, "watch", self._keep_looking)

    async def _keep_looking(self) -> None:
        while True:
            is_busy = bool(self._residents.families or self._attended)
            with suppress(UnavailableError):  # The database's health tells of that. Look again later.
                if (self._serving or is_busy or self._asleep or self._stranded) and await self._look():
                    continue
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS if is_busy or not self._serving else SECONDS_BETWEEN_IDLE_LOOKS)

    async def _look(self) -> bool:
        """One round of what only the database can tell. True if more runs may be due."""
        who, own, families = self._who, self._holders.name, self._residents.families
        followed = [run_id for run_id in self._setting.bulletin.followed if run_id not in families]
        for run_id in self._stranded - families.keys():
            async with self._residents.turn(run_id):
                if run_id not in families:
                    await self._release(run_id, wake_at=time.time() + SECONDS_BETWEEN_IDLE_LOOKS * 2)
            self._stranded.discard(run_id)
            self._asleep |= {} if self._serving else {run_id: 0}
        others, asked, marks = await self._database.read(
            lambda db: (holders.others(db, who, own), inbox.unanswered(db, who, own), read_marks(db, who, followed))
        )
        self._setting.bulletin.compare(marks)
        for root_id, request_id, order in asked:
            if family := families.get(root_id):
                self._tasks.start(request_id, partial(self._answer, family, request_id, order))
        for holder in others:
            if not self._holders.is_alive(holder):
                await self._database.write(partial(holders.bury, who=who, holder=holder))
        return await self._take_up_due()

    async def _take_up_due(self) -> bool:
        """A little early, so that the run's own timer can ring on time."""
        soon, room = time.time() + SECONDS_BETWEEN_IDLE_LOOKS, self._residents.room
        own = [run_id for run_id, when in self._asleep.items() if when <= soon][:room]
        among = None if self._serving else list(self._attended)[: surgery.IDS_AT_ONCE]
        due = await self._database.read(lambda db: holders.due(db, self._who, soon, among, room)) if room else []
        async with asyncio.TaskGroup() as group:
            for run_id in {*own, *due}:
                group.create_task(self._try_to_take_up(run_id))
        return 0 < room == len(due)

    async def _try_to_take_up(self, run_id: str) -> None:
        with suppress(ConflictError):
            try:
                await self._take_up(run_id)
            except UnavailableError:
                await asyncio.sleep(SECONDS_BETWEEN_IDLE_LOOKS)


def _check(head: Head, order: Order) -> None:
    if order.action == "retry" and head.status in UNFINISHED:
        raise _is_going_on(head.id)
    allowed = {"send": UNFINISHED, "cancel": (*UNFINISHED, "set_aside"), "retry": ("failed", "cancelled", "set_aside")}
    if head.status not in allowed.get(order.action, (head.status,)):
        raise orders.has_ended(head.id, head.status)


def _is_going_on(run_id: str) -> ConflictError:
    return ConflictError(
        f"The run {run_id!r} has not ended, so it cannot be retried. Cancel it first.", code="run_active"
    )
