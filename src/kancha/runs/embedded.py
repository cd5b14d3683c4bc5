"""The scheduler of one machine.

A run stays with the process that starts it or wakes it. A server also takes up those whose process has died, and those
whose time has come. Any other process does so only for the runs that it started or is waiting for.
"""

import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from contextvars import Context
from pathlib import Path

import sqlalchemy as sa

from kancha.config.schema import RunsConfig
from kancha.core.errors import ConflictError, KanchaError, UnavailableError
from kancha.core.principal import Principal
from kancha.core.tasks import SharedTasks
from kancha.runs import inbox, orders, surgery
from kancha.runs.family import Family, Setting
from kancha.runs.holders import Holders
from kancha.runs.journal import Head, find_head
from kancha.runs.lookout import Lookout
from kancha.runs.orders import Order
from kancha.runs.residents import Residents
from kancha.runs.retention import keep_tidy
from kancha.runs.served import Served
from kancha.workflows.events import StartEvent, WorkflowCancelledEvent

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
        self._served, self._holders = served, Holders(locks)
        self._residents = Residents(setting, served, limits, self._holders, self._left)
        self._lookout = Lookout(setting, who, self._residents, self._answer_soon)
        self._tasks = SharedTasks()
        self._closed = False

    async def start(
        self, who: Principal, served: Served, event: StartEvent, run_id: str, parent_id: str | None
    ) -> None:
        self._watch()
        async with self._residents.turn(run_id):
            await self._residents.start(who, served, event, run_id, parent_id)

    async def order(self, who: Principal, root_id: str, order: Order) -> None:
        self._watch()
        # A caller that leaves must not leave a run claimed and not running.
        await self._tasks.join(object(), lambda: self._order(who, root_id, order))

    async def fork(self, source: Head, position: int, who: Principal, run_id: str) -> None:
        async def copy() -> None:
            async with self._residents.turn(run_id):
                holder = self._holders.enrol()
                with suppress(sa.exc.IntegrityError):  # It has been made in the same moment.
                    await self._database.write(lambda db: surgery.fork(db, source, position, who, run_id, holder))
                    if head := await self._residents.claim(who, run_id):
                        await self._order_claimed(head, Order("retry", run_id))

        self._watch()
        await self._tasks.join(object(), copy)

    def attend(self, root_id: str) -> AbstractContextManager[None]:
        self._watch()
        return self._lookout.attend(root_id)

    def serve(self) -> None:
        self._lookout.serving = True
        self._watch()
        self._tasks.start("tidy", lambda: keep_tidy(self._database, self._who, self._limits))

    async def close(self) -> None:
        self._closed = True
        self._residents.dismiss()  # First, so that no step takes the closing for a failure of its own.
        await self._tasks.close()
        await self._residents.see_out()
        self._setting.bulletin.close()
        self._holders.close()

    async def _order(self, who: Principal, root_id: str, order: Order) -> None:
        deadline = time.monotonic() + SECONDS_FOR_A_REPLY
        while time.monotonic() < deadline:
            async with self._residents.turn(root_id):
                if family := await self._residents.present(root_id):
                    done = await self._order_here(family, order)
                elif head := await self._residents.claim(who, root_id):
                    await self._check(head, order)
                    done = await self._order_claimed(head, order)
                else:  # For a rewind, the holder only lets go.
                    root = await self._database.read(lambda db: find_head(db, who, root_id))
                    request = order.to_json(self._served.get((root.kind, root.name)))
                    replied = await inbox.ask(self._database, who, root_id, request, self._holders, deadline)
                    done = replied and order.action != "rewind"
            if done:
                return
        raise UnavailableError(f"The process that holds the run {root_id!r} does not answer. End it, and try again.")

    async def _order_here(self, family: Family, order: Order, request_id: str | None = None) -> bool:
        """False if the family is leaving, so that the order must be given anew."""
        if order.action in ("send", "cancel"):
            await orders.gather(family, order)
        if family.leaving:
            return False
        if order.action == "retry":
            raise orders.is_going_on(family.id)
        family.suspend() if order.action == "rewind" else orders.carry_out(family, order)
        if request_id:
            family.write_too(inbox.reply_row(family.who, family.id, request_id, None))
        await family.written()
        return order.action != "rewind"

    async def _check(self, head: Head, order: Order) -> None:
        try:
            orders.check(head, order)
        except ConflictError:
            await self._residents.release(head.who, head.id)
            raise

    async def _order_claimed(self, head: Head, order: Order) -> bool:
        try:
            if order.action == "cancel" and order.run_id == head.id:
                why, ending = "The run was cancelled.", WorkflowCancelledEvent()
                await self._database.write(lambda db: surgery.end_family(db, head, "cancelled", why, ending))
                self._setting.bulletin.post(head.id)
                self._lookout.expect(head.id, None)
                return True
            if order.action == "rewind":
                await self._database.write(lambda db: surgery.rewind(db, head, order.position))
            family = await self._residents.resume(head, retry=(revives := order.action in ("retry", "rewind")))
        except UnavailableError:
            self._lookout.stranded.add(head.id)
            raise
        if not revives:
            return await self._order_here(family, order)
        await family.written()
        return True

    def _answer_soon(self, family: Family, request_id: str, order: Order) -> None:
        async def answer() -> None:
            async with self._residents.turn(family.id):
                waiting = await self._database.read(lambda db: inbox.unanswered(db, self._who, self._holders.name))
                try:
                    if any(request_id == found for _, found, _ in waiting):
                        await self._order_here(family, order, request_id)
                except KanchaError as refusal:
                    await self._database.insert([inbox.reply_row(family.who, family.id, request_id, refusal)])

        self._tasks.start(request_id, answer)

    def _left(self, family: Family) -> None:
        self._lookout.expect(family.id, family.wake_at)
        if family.gone.result():
            self._lookout.stranded.add(family.id)

    def _watch(self) -> None:
        if self._closed:
            raise UnavailableError("The project is closing. Try again once it is open.")
        Context().run(self._tasks.start, "watch", self._lookout.keep_looking)
