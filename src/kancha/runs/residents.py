"""The families that this process has in memory: how they come in, and when they leave."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from weakref import WeakValueDictionary

import sqlalchemy as sa

from kancha.config.schema import RunsConfig
from kancha.core.errors import ConflictError, OverloadedError, RequestError, UnavailableError
from kancha.core.principal import Principal
from kancha.runs import family as families
from kancha.runs import holders
from kancha.runs.family import Family, Setting
from kancha.runs.journal import Head, read_head
from kancha.runs.served import Served
from kancha.workflows.engine.host import Gate
from kancha.workflows.errors import ContextSerdeError, JournalMismatchError
from kancha.workflows.events import StartEvent

SECONDS_TO_LINGER = 2.0
MAX_LINGERING = 128
RECOVERIES_BEFORE_QUARANTINE = 2
MAX_RECOVERIES = 3


class Residents:
    """A family that only waits lingers for a moment, in case its answer is quick, and then leaves.

    Runs that were at work in two crashes running are taken up one at a time, so that the blame falls on the right one.
    """

    def __init__(
        self,
        setting: Setting,
        served: Mapping[tuple[str, str], Served],
        limits: RunsConfig,
        processes: holders.Holders,
        left: Callable[[Family], None],
    ) -> None:
        self._setting, self._served, self._limits, self._left = setting, served, limits, left
        self.processes = processes
        self.families: dict[str, Family] = {}
        self._unserved: set[Family] = set()  # At work, or queued at any gate.
        self._admission, self._quarantine = Gate(limits.max_active), Gate(1)
        self._lingering: dict[Family, asyncio.TimerHandle] = {}
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._closed = False

    @property
    def room(self) -> int:
        return max(self._limits.max_active - self._admission.load, 0)

    def turn(self, run_id: str) -> asyncio.Lock:
        """To be held while a run is started, brought in or changed on disk."""
        return self._turns.setdefault(run_id, asyncio.Lock())

    async def present(self, run_id: str) -> Family | None:
        """The family, if it is here to stay. One that is leaving is seen out."""
        if (family := self.families.get(run_id)) and family.leaving:
            await asyncio.shield(family.gone)
            return None
        return family

    async def claim(self, who: Principal, run_id: str) -> Head | None:
        """None if another living process holds the run."""
        own, database = self.processes.enrol(), self._setting.database
        taken, head = await database.write(lambda db: (holders.claim(db, who, run_id, own), read_head(db, who, run_id)))
        if not head:
            raise ConflictError(f"The run {run_id!r} has been deleted. Start a new one.", code="run_ended")
        if not taken and head.holder and not self.processes.is_alive(head.holder):
            await database.write(partial(holders.bury, who=who, holder=head.holder))
            return await self.claim(who, run_id)
        return head if taken else None

    async def release(self, who: Principal, run_id: str, **values: object) -> None:
        """Give up a claim on a run that is not in memory."""
        await self._setting.database.write(lambda db: holders.release(db, who, run_id, self.processes.name, **values))

    async def start(
        self, who: Principal, served: Served, event: StartEvent, run_id: str, parent_id: str | None
    ) -> None:
        if not (family := self.families.get(run_id)):
            counts = _counts(served.kind, parent_id)
            if counts and (load := len(self._unserved)) >= self._limits.max_active + self._limits.max_queued:
                raise OverloadedError(f"{load} runs are at work or queued. Try again later, or raise runs.max_queued.")
            family = self._family(who, run_id, counts)
            try:
                family.start(served, event, parent_id)
            except ContextSerdeError as error:
                raise RequestError(error.message, param="start_event", code="invalid_event") from None
            self._keep(family)
        with suppress(sa.exc.IntegrityError):  # It has been started in the same moment.
            await family.written()

    async def resume(self, head: Head, *, retry: bool = False) -> Family:
        """Bring in a run that this process has claimed. If it cannot go on, it is set aside and that is raised."""
        family = self._family(head.who, head.id, _counts(head.kind, head.parent_id))
        if not (served := self._served.get((head.kind, head.name))):
            why = f"The project no longer has a workflow {head.name!r}. Put it back, and retry the run."
        elif head.recoveries > MAX_RECOVERIES and not retry:
            why = (
                f"Its process died {head.recoveries} times running while this run was at work, with no step finished "
                "in between. Find what in its steps could end a process, such as using up memory, and retry it."
            )
        else:
            if head.recoveries:
                alone = head.recoveries >= RECOVERIES_BEFORE_QUARANTINE and not head.parent_id
                family.suspect([self._quarantine] if alone else [])
            try:
                await family.resume(served, retry=retry, may_cut=retry and head.status == "set_aside")
            except JournalMismatchError as error:
                why = families.mismatch(head.name, error)
            else:
                self._keep(family)
                return family
        await families.set_aside(self._setting, head.who, head.id, why)
        raise ConflictError(f"The run {head.id!r} was set aside. {why}", code="set_aside")

    def dismiss(self) -> None:
        """Suspend every family, and let no more in."""
        self._closed = True
        for family in reversed(self.families.values()):  # The queued ones first, or they would be let in.
            family.suspend()

    async def see_out(self) -> None:
        await asyncio.gather(*(end for each in self.families.values() for end in (each.gone, each.root.runner.over)))

    def _family(self, who: Principal, run_id: str, counts: bool) -> Family:
        if self._closed:
            raise UnavailableError("The project is closing. Try again once it is open.")
        family = Family(self._setting, who, run_id, self.processes.enrol(), self._review)
        family.gates += [self._admission] if counts else []
        return family

    def _keep(self, family: Family) -> None:
        def forget(_: object) -> None:
            del self.families[family.id]
            self._unserved.discard(family)
            self._stop_lingering(family)
            self._left(family)

        self.families[family.id] = family
        family.gone.add_done_callback(forget)
        if self._closed:
            family.suspend()

    def _review(self, family: Family) -> None:
        self._stop_lingering(family)
        self._unserved.discard(family)
        if not family.root.runner.resting:
            if self._admission in family.gates:
                self._unserved.add(family)
        else:
            self._linger(family, SECONDS_TO_LINGER)
            if len(self._lingering) > MAX_LINGERING:
                self._stop_lingering(oldest := next(iter(self._lingering)))
                asyncio.get_running_loop().call_soon(self._see_off, oldest)

    def _linger(self, family: Family, seconds: float) -> None:
        self._lingering[family] = asyncio.get_running_loop().call_later(seconds, self._see_off, family)

    def _stop_lingering(self, family: Family) -> None:
        if timer := self._lingering.pop(family, None):
            timer.cancel()

    def _see_off(self, family: Family) -> None:
        self._stop_lingering(family)
        runner = family.root.runner
        if runner.resting and not family.leaving:
            is_due_soon = (runner.wake_at() or float("inf")) < time.time() + SECONDS_TO_LINGER
            if runner.can_suspend() and not is_due_soon and not self.turn(family.id).locked():
                family.suspend()
            else:
                self._linger(family, SECONDS_TO_LINGER)


def _counts(kind: str, parent_id: str | None) -> bool:
    """A run that another is waiting for takes no place of its own: were all places taken, neither could go on."""
    return kind == "workflow" and not parent_id
