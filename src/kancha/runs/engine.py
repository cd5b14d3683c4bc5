"""Hosted workflows and their runs, as routes, tools and the public `Project` use them."""

import re
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import orjson
import sqlalchemy as sa

from kancha.core.errors import ConflictError, NotFoundError, RequestError, suggest
from kancha.core.ids import new_id
from kancha.core.items import Json
from kancha.core.principal import Principal
from kancha.runs import surgery
from kancha.runs.bulletin import Follower
from kancha.runs.envelopes import Envelope
from kancha.runs.family import Setting, rebuild
from kancha.runs.journal import Head, find_head, length_of, read_entries, read_events, read_head
from kancha.runs.orders import Order, has_ended
from kancha.runs.records import UNFINISHED, find_run
from kancha.runs.scheduler import Scheduler
from kancha.runs.served import Served
from kancha.runs.tables import WITH_HEADS, events, heads, in_project, journal, of_run, runs
from kancha.storage.paging import Page
from kancha.workflows.engine.copying import isolated
from kancha.workflows.errors import JournalMismatchError, WorkflowCancelledByUser, WorkflowRuntimeError
from kancha.workflows.events import Event, StartEvent, StopEvent

RUN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:-]{0,127}")


class Engine:
    """Every call returns once what it did is on disk. `served` is by kind and name, and may still be added to."""

    def __init__(self, setting: Setting, served: dict[tuple[str, str], Served], scheduler: Scheduler) -> None:
        self._database, self._bulletin = setting.database, setting.bulletin
        self._served, self.scheduler = served, scheduler

    def host(self, served: Served) -> None:
        self._served[served.kind, served.name] = served

    @property
    def workflows(self) -> Mapping[str, Served]:
        """The project's own, without those that Kancha uses itself."""
        return {name: served for (kind, name), served in self._served.items() if kind == "workflow"}

    def find(self, name: str) -> Served:
        if served := self._served.get(("workflow", name)):
            return served
        hint = suggest(name, self.workflows) or " Add it under `workflows` in kancha.yaml."
        raise NotFoundError(f"There is no workflow {name[:100]!r}.{hint}", code="workflow_not_found")

    async def start(
        self,
        who: Principal,
        served: Served,
        event: StartEvent | Envelope,
        run_id: str | None = None,
        parent_id: str | None = None,
    ) -> str:
        """With the id of a run of this workflow, it starts nothing. `parent_id` is a run that it works for."""
        start = served.start_event(event)
        if not (run_id and await self._exists(who, run_id, served.name)):
            await self.scheduler.start(who, served, isolated(start), new := run_id or new_id("run_"), parent_id)
            if run_id:
                await self._exists(who, run_id, served.name)  # Another run may have taken the id in the same moment.
            return new
        return run_id

    async def head(self, who: Principal, run_id: str) -> Head:
        return await self._database.read(lambda connection: find_head(connection, who, run_id))

    async def send(self, who: Principal, run_id: str, event: Event | Envelope, step: str | None = None) -> None:
        if (head := await self.head(who, run_id)).status not in UNFINISHED:
            raise has_ended(run_id, head.status)
        await self.scheduler.order(who, head.root_id, Order("send", run_id, event, step))

    async def cancel(self, who: Principal, run_id: str) -> None:
        """Also cancels its children, and the runs that were started for it. Cancelling twice is no error."""
        if (head := await self.head(who, run_id)).status in ("completed", "failed"):
            raise has_ended(run_id, head.status)
        try:
            if head.status != "cancelled":
                await self.scheduler.order(who, head.root_id, Order("cancel", run_id))
        except ConflictError:
            if (await self.head(who, run_id)).status != "cancelled":
                raise
        for other in await self._database.read(lambda connection: _working_for(connection, head)):
            try:
                await self.cancel(who, other)
            except ConflictError:
                continue  # It has just ended by itself.

    async def retry(self, who: Principal, run_id: str) -> None:
        """Go on with a run that failed, was cancelled or was set aside. Its finished steps do not run again."""
        await self.scheduler.order(who, (await self._root(who, run_id)).id, Order("retry", run_id))

    async def rewind(self, who: Principal, run_id: str, position: int) -> None:
        """Forget the journal after `position`, and go on from there."""
        await self._check_position(await self._root(who, run_id), position)
        await self.scheduler.order(who, run_id, Order("rewind", run_id, position=position))

    async def fork(self, who: Principal, run_id: str, position: int, new_run_id: str | None = None) -> str:
        """Start a new run from this one's journal up to `position`."""
        await self._check_position(head := await self._root(who, run_id), position)
        if not (new_run_id and await self._exists(who, new_run_id, head.name)):
            await self.scheduler.fork(head, position, who, new_run_id := new_run_id or new_id("run_"))
        return new_run_id

    async def delete(self, who: Principal, run_id: str) -> None:
        """Delete a run that has ended, with its journal and its children."""

        def erase(connection: sa.Connection) -> None:
            status = find_run(connection, who, run_id, runs.c.status).status
            head = read_head(connection, who, run_id)
            if head and head.root_id != run_id:
                raise _is_child(head)
            if status in UNFINISHED or (head and head.holder):
                raise ConflictError(f"The run {run_id!r} has not ended. Cancel it first.", code="run_active")
            surgery.erase(connection, who, [run_id])

        await self._database.write(erase)

    async def journal(self, who: Principal, run_id: str, after: int = 0, limit: int = 100) -> Page[Json]:
        await self.head(who, run_id)
        found = await self._database.read(lambda connection: read_entries(connection, who, run_id, after, limit + 1))
        return Page(found[:limit], len(found) > limit)

    async def last_sequence(self, who: Principal, run_id: str) -> int:
        await self.head(who, run_id)
        return await self._database.read(lambda connection: length_of(connection, events, who, run_id))

    async def events(
        self, who: Principal, run_id: str, after: int = 0, *, internal: bool = False, follow: bool = True
    ) -> AsyncGenerator[list[Json], None]:
        """The stream after the sequence number `after`, in lists. With `follow`, it goes on until the run has ended.

        An event is `{"sequence", "at", "type", "types", "qualified_name", "value"}`. Sequences count from 1.
        """

        def read(connection: sa.Connection) -> tuple[str | None, list[Json], int]:
            status = connection.scalar(sa.select(runs.c.status).where(of_run(runs, who, run_id)))
            return status, *read_events(connection, who, run_id, after, internal=internal)

        with self._following(await self.head(who, run_id)) as follower:
            while True:
                status, found, reached = await self._database.read(read)
                if found:
                    yield found
                if reached > after:
                    after = reached
                elif follow and status in UNFINISHED:
                    await follower.wait()
                else:
                    return

    async def settle(self, who: Principal, run_id: str) -> Head:
        """Wait until the run has ended or been set aside."""
        with self._following(await self.head(who, run_id), wants_all=False) as follower:
            while (head := await self.head(who, run_id)).status in UNFINISHED:
                await follower.wait()
        return head

    async def outcome(self, who: Principal, run_id: str) -> StopEvent:
        """Wait for the event that the run ends with. If it ends otherwise, raise what it raised."""
        head = await self.settle(who, run_id)
        if head.status == "cancelled":
            raise WorkflowCancelledByUser(f"The run {run_id!r} was cancelled.")
        if head.status == "set_aside" or not head.outcome:
            raise WorkflowRuntimeError(f"The run {run_id!r} was set aside. {head.error}", code="set_aside")
        root = head if head.root_id == run_id else await self.head(who, head.root_id)
        outcome: Any = self._served_as(root).codec.load(orjson.loads(head.outcome))
        if isinstance(outcome, Exception):
            raise outcome
        ending: StopEvent = outcome
        return ending

    @contextmanager
    def _following(self, head: Head, *, wants_all: bool = True) -> Iterator[Follower]:
        with self._bulletin.follow(head.id, wants_all=wants_all) as follower, self.scheduler.attend(head.root_id):
            yield follower

    async def _exists(self, who: Principal, run_id: str, name: str) -> bool:
        if not RUN_ID.fullmatch(run_id):
            raise RequestError(
                "Make the run's id of up to 128 ASCII letters, digits and '._:-', starting with a letter or digit.",
                param="run_id",
            )
        query = sa.select(runs.c.owner, runs.c.name).where(of_run(runs, who, run_id))
        found = await self._database.read(lambda connection: connection.execute(query).first())
        if found and tuple(found) != (who.owner, name):
            raise ConflictError(f"Another run has the id {run_id!r}. Choose another.", param="run_id")
        return found is not None

    async def _root(self, who: Principal, run_id: str) -> Head:
        if (head := await self.head(who, run_id)).root_id != run_id:
            raise _is_child(head)
        return head

    def _served_as(self, head: Head) -> Served:
        return self._served.get((head.kind, head.name)) or self.find(head.name)

    async def _check_position(self, head: Head, position: int) -> None:
        length = await self._database.read(lambda connection: length_of(connection, journal, head.who, head.id))
        if not 1 <= position <= length:
            raise RequestError(f"The journal has the positions 1 to {length}. Choose one of those.", param="position")
        try:
            _, state = await rebuild(self._database, head.who, head.id, self._served_as(head), position)
        except JournalMismatchError as error:
            message = f"The code no longer fits the journal up to there: {error.message}. Choose an earlier position."
            raise ConflictError(message, param="position", code=error.code) from None
        if state and state.status == "completed":
            raise RequestError(
                f"At position {position} the run has completed. Choose an earlier one.", param="position"
            )


def _is_child(head: Head) -> ConflictError:
    return ConflictError(
        f"The run {head.id!r} is part of the run {head.root_id!r}. Do that to the latter.", code="child_run"
    )


def _working_for(connection: sa.Connection, head: Head) -> list[str]:
    """Runs of their own that a cancelled member of the family started, such as through an agent's tool."""
    family = (in_project(heads, head.who), heads.c.root_id == head.root_id, runs.c.status == "cancelled")
    cancelled = sa.select(runs.c.id).select_from(WITH_HEADS).where(*family).correlate(None)
    query = sa.select(runs.c.id).where(in_project(runs, head.who), runs.c.parent_id.in_(cancelled))
    return list(connection.scalars(query.where(runs.c.status.in_(UNFINISHED))))
