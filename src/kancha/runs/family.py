"""A run and its descendants while they are in memory. They come and go together, and share one line of writes.

Invariants:
- One write is under way at a time, and it holds all that happened before it began. So the database always holds a
  true prefix of the family's history. Two processes cannot both add to it: their rows would have the same numbers.
- When a write fails, the family leaves memory as if its process had died. If trying again cannot help, it is set aside.
"""

import asyncio
import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import sqlalchemy as sa

from kancha.core.errors import UnavailableError
from kancha.core.principal import Principal
from kancha.runs import surgery
from kancha.runs.bulletin import Bulletin
from kancha.runs.journal import Stored, read_head, read_stored
from kancha.runs.member import Member, Row
from kancha.runs.served import Served
from kancha.runs.tables import heads, key_of, update_by_key
from kancha.storage.database import Database
from kancha.workflows.engine.host import Gate
from kancha.workflows.engine.runner import Runner
from kancha.workflows.engine.state import State
from kancha.workflows.errors import JournalMismatchError
from kancha.workflows.events import StartEvent, WorkflowFailedEvent

RELEASE, ACQUIT = update_by_key(heads), update_by_key(heads)
ROWS_TO_REBUILD_INLINE = 200


@dataclass(frozen=True, slots=True)
class Setting:
    """What all the runs of a project share. `provide` gives a step what it asks for by type."""

    database: Database
    bulletin: Bulletin
    provide: Callable[[type, Principal], object]
    keep_content: bool


class Family:
    """`gone` is done once it has left memory and let go of the run. Its result is the error of a write that failed."""

    root: Member

    def __init__(
        self, setting: Setting, who: Principal, run_id: str, holder: str, review: Callable[["Family"], None]
    ) -> None:
        self.setting, self.who, self.id = setting, who, run_id
        self.holder: str | None = holder
        self.wake_at: float | None = None
        self._loop, self._review = asyncio.get_running_loop(), review
        self.gone: asyncio.Future[Exception | None] = self._loop.create_future()
        self.gates: list[Gate] = []
        self.leaving = False
        self._suspicion: list[Gate] | None = None
        self._dirty: dict[Member, None] = {}
        self._later: dict[Member, asyncio.TimerHandle] = {}
        self._extra: list[Row] = []
        self._forsaken: list[str] = []
        self._due = self._sealed = self._may_cut = False
        self._next: list[asyncio.Future[None]] = []
        self._writing: list[asyncio.Future[None]] | None = None
        self._failure: Exception | None = None
        self._departure: asyncio.Task[None] | None = None

    def start(self, served: Served, event: StartEvent, parent_id: str | None) -> None:
        self._begin(Member(self, self.id, served, None, parent_id), State(served.program.blank_values()), event, False)

    async def resume(self, served: Served, *, retry: bool, may_cut: bool) -> None:
        """Raises `JournalMismatchError`, with nothing begun, if the code does not fit.

        With `may_cut`, a journal is first cut back to the part that does.
        """
        self._may_cut = may_cut
        stored, state = await self._load(self.id, served)
        assert state is not None
        self._begin(Member(self, self.id, served, stored, None), state, None, retry)

    def suspect(self, quarantine: list[Gate]) -> None:
        """It was at work when its process died. Until it gets somewhere, it also has to pass these gates."""
        self._suspicion = quarantine
        self.gates[:0] = quarantine

    async def open_child(self, parent: Member, wait_id: str, served: Served) -> tuple[State, Member]:
        await self.written()
        stored, state = await self._load(run_id := _child_id(parent, wait_id), served)
        return state or State(served.program.blank_values()), Member(self, run_id, served, stored, parent)

    def forsake(self, parent: Member, wait_id: str) -> None:
        self._forsaken.append(_child_id(parent, wait_id))
        self._schedule()

    def touch(self, member: Member, *, progress: bool = False) -> None:
        self._dirty[member] = None
        if progress and self._suspicion is not None:
            self._acquit()
        self._schedule()

    def touch_later(self, member: Member, seconds: float) -> None:
        def ring() -> None:
            del self._later[member]
            self.touch(member)

        if member not in self._later and not self.leaving:
            self._later[member] = self._loop.call_later(seconds, ring)

    def write_too(self, row: Row) -> None:
        """In the same transaction as whatever has just happened."""
        self._extra.append(row)
        self._schedule()

    async def written(self) -> None:
        """Return once all that has happened is on disk."""
        if self._failure:
            raise self._failure
        if (waiting := self._next if self._due else self._writing) is not None:
            waiting.append(waiter := self._loop.create_future())
            await waiter

    def review(self) -> None:
        if self.root.runner.state.ending is not None:
            self._leave(None)
        elif not self.root.runner.stopped:
            if self.root.runner.resting and self._suspicion is not None:
                self._acquit()
            self._review(self)

    def suspend(self) -> None:
        """Leave memory. If it was at work, it is due again at once."""
        runner = self.root.runner
        if not self.leaving:
            wake_at = runner.wake_at() if runner.can_suspend() else time.time()
            runner.suspend()
            self._leave(wake_at)

    def set_aside(self, workflow: str, error: JournalMismatchError) -> None:
        if not self.leaving:
            self.root.runner.suspend()
            self._leave(None, mismatch(workflow, error))

    def _begin(self, root: Member, state: State, event: StartEvent | None, retry: bool) -> None:
        self.root = root
        Runner(root.served.program, state, root).begin(event, retry=retry)

    async def _load(self, run_id: str, served: Served) -> tuple[Stored | None, State | None]:
        try:
            return await rebuild(self.setting.database, self.who, run_id, served)
        except JournalMismatchError:
            if not (self._may_cut and await _cut_to_fit(self.setting.database, self.who, run_id, served)):
                raise
        return await rebuild(self.setting.database, self.who, run_id, served)

    def _acquit(self) -> None:
        quarantine, self._suspicion = self._suspicion or [], None
        self.write_too((ACQUIT, key_of(self.who, self.id) | {"recoveries": 0}))
        for gate in quarantine:
            self.gates.remove(gate)
            gate.leave(self.root.runner)

    def _schedule(self) -> None:
        if not (self._due or self._failure or self._sealed):
            self._due = True
            if self._writing is None:
                self._loop.call_soon(self._write)

    def _write(self) -> None:
        members, self._dirty, rows, self._extra = list(self._dirty), {}, self._extra, []
        self._due, self._writing, self._next = False, self._next, []
        try:
            for member in members:
                rows += member.rows(leaving=member.runner.stopped)
                if member.runner.stopped and (timer := self._later.pop(member, None)):
                    timer.cancel()
            write = self._submit(rows)
        except Exception as error:
            (write := self._loop.create_future()).set_exception(error)
        write.add_done_callback(lambda _: self._wrote(write, members))

    def _submit(self, rows: list[Row]) -> asyncio.Future[None]:
        forsaken, self._forsaken = self._forsaken, []

        def change(connection: sa.Connection) -> None:
            for statement, row in rows:
                connection.execute(statement, row)
            for run_id in forsaken:
                surgery.cancel_child(connection, self.who, run_id)

        return self.setting.database.submit(change if forsaken else rows)

    def _wrote(self, write: asyncio.Future[None], members: list[Member]) -> None:
        waiting, self._writing = self._writing or [], None
        if isinstance(error := write.exception(), Exception):
            self._failure, self._due, waiting = error, False, waiting + self._next
            self.root.runner.suspend()
            self._leave(None)
        for waiter in waiting:
            if not waiter.done():
                waiter.set_exception(error) if error else waiter.set_result(None)
        trouble = error if isinstance(error, UnavailableError) else None
        for member in {*members, self.root} if trouble else members:
            self.setting.bulletin.post(member.run_id, trouble, goes_on=not member.runner.stopped)
        if self._due:
            self._write()

    def _leave(self, wake_at: float | None, why_aside: str | None = None) -> None:
        if not self.leaving:
            self.leaving, self.wake_at = True, wake_at
            if self.root.is_new:
                self.holder = None
            elif not why_aside:
                self.write_too((RELEASE, key_of(self.who, self.id) | {"holder": None, "wake_at": wake_at}))
            self._departure = self._loop.create_task(self._depart(why_aside))

    async def _depart(self, why_aside: str | None) -> None:
        try:
            await self.written()
        except (UnavailableError, sa.exc.IntegrityError):
            why_aside = None
        except Exception as error:
            why_aside = f"What it did cannot be stored: {getattr(error, 'orig', error)!r}. Mend that, and retry it."
        self._sealed = True  # Its steps may still be unwinding, but the run is no longer ours to write.
        for timer in self._later.values():
            timer.cancel()
        try:
            if why_aside:
                await set_aside(self.setting, self.who, self.id, why_aside)
        except Exception as error:
            self._failure = error
        self.gone.set_result(self._failure)


def _child_id(parent: Member, wait_id: str) -> str:
    return f"run_{hashlib.sha256(f'{parent.run_id} {wait_id}'.encode()).hexdigest()[:34]}"


async def rebuild(
    database: Database, who: Principal, run_id: str, served: Served, position: int | None = None
) -> tuple[Stored | None, State | None]:
    stored = await database.read(lambda connection: read_stored(connection, who, run_id, position))
    if stored and len(stored.rows) > ROWS_TO_REBUILD_INLINE:
        return stored, await asyncio.to_thread(stored.rebuild, served)
    return stored, stored.rebuild(served) if stored else None


async def _cut_to_fit(database: Database, who: Principal, run_id: str, served: Served) -> bool:
    """False if not even the start event fits."""
    head, stored = await database.read(
        lambda db: (read_head(db, who, run_id), read_stored(db, who, run_id, snapshot=False))
    )
    if not (head and stored):
        return False
    with suppress(JournalMismatchError):
        await asyncio.to_thread(stored.rebuild, served)
    if stored.fits:
        await database.write(lambda connection: surgery.rewind(connection, head, stored.fits))
    return stored.fits > 0


async def set_aside(setting: Setting, who: Principal, run_id: str, why: str) -> None:
    def change(connection: sa.Connection) -> None:
        if head := read_head(connection, who, run_id):
            ending = WorkflowFailedEvent(step_name="", exception=JournalMismatchError(why))
            surgery.end_family(connection, head, "set_aside", why, ending)

    await setting.database.write(change)
    setting.bulletin.post(run_id)


def mismatch(workflow: str, error: JournalMismatchError) -> str:
    return (
        f"The code of the workflow {workflow!r} no longer fits this run's journal: {error.message}. Put the code back "
        "and retry the run to go on from where it stopped, or retry it now to run again from the first thing that "
        "does not fit."
    )
