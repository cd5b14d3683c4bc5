"""What a step does to its run. Each effect is replayed if the invocation has done it before, and recorded if not.

The tasks that a step makes take turns in another order on a rerun, and have no names. So the effects of such a task
are kept apart by its strand: the `once` call or the wait that it last came out of.
"""

import asyncio
import hashlib
import inspect
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from kancha.workflows.engine import records
from kancha.workflows.engine.copying import isolated
from kancha.workflows.engine.execution import CURRENT, Execution
from kancha.workflows.engine.host import Program
from kancha.workflows.engine.records import Origin
from kancha.workflows.engine.replay import describe
from kancha.workflows.engine.state import Entry, Kind
from kancha.workflows.engine.values import Change, Path
from kancha.workflows.engine.waits import Wait
from kancha.workflows.errors import ContextStateError, WorkflowRuntimeError
from kancha.workflows.events import Event, StartEvent

T = TypeVar("T")
OUTSIDE = Origin(0, "", "", False)


class Strand(NamedTuple):
    execution: Execution
    scope: str
    key: str
    task: object


STRAND: ContextVar[Strand] = ContextVar("kancha_strand")


class Effects:
    __slots__ = ("_callers", "_calls", "_held", "_waits_in", "execution", "runner")

    def __init__(self, execution: Execution) -> None:
        self.execution, self.runner = execution, execution.runner
        self._calls: dict[str, int] = {}
        self._callers: dict[str, object] = {}
        self._waits_in: dict[str, int] = {}  # For the scope of each `once` call that is going on.
        self._held: list[tuple[Event, str | None]] | None = None

    def copy(self, value: T) -> T:
        """What crosses between a step and a durable run is copied, so that only recorded changes reach the run."""
        return isolated(value) if self.runner.durable else value

    def read(self, path: Path) -> Any:
        if entry := self.replayed("read", path):
            return entry.result
        if self.execution.mode != "live":
            return self.runner.state.values.read(path)
        return self.runner.commit(records.Read(self._origin(), path))

    def write(self, path: Path, changes: list[Change]) -> None:
        self._record(records.Wrote(self._origin("write", path), path, changes))

    def edit(self, seen: list[str] | None, changes: list[Change]) -> None:
        self._record(records.Edited(self._origin("edit"), seen, changes))

    @contextmanager
    def holding_sends(self) -> Iterator[None]:
        """For an edit. Were a send recorded before the edit that it tells of, a crash could keep one and not both."""
        self._held = []
        try:
            yield
        finally:
            self._send_held()

    def send(self, event: Event, step: str | None) -> None:
        if threading.get_ident() != self.runner.thread:
            self.runner.from_thread(lambda: self.send(event, step))
        elif self._held is not None and self.runner.state.values.editor is asyncio.current_task():
            self._held.append((self.copy(event), step))
        elif not self.replayed("send", name := type(event).__name__):
            self._record(records.Sent(self._origin("send", name), self.copy(event), step))

    def stream(self, event: Event) -> None:
        runner, execution = self.runner, self.execution
        if threading.get_ident() != runner.thread:
            runner.from_thread(lambda: self.stream(event))
        elif execution.mode != "dropped" and not runner.stopped:
            digest = runner.host.digest(event)
            if execution.mode == "live":
                if execution.replay and execution.replay.was_streamed(self._place(), digest):
                    return
                runner.commit(records.Streamed(self._origin(), digest))
            runner.publish(event)

    def announce(self, event: Event) -> None:
        """Publish news that does no harm when it is repeated."""
        if threading.get_ident() != self.runner.thread:
            self.runner.from_thread(lambda: self.announce(event))
        elif self.execution.mode == "live":
            self.runner.publish(event)

    def collect(self, event: Event, expected: list[type[Event]], buffer: str) -> list[Event] | None:
        if threading.get_ident() != self.runner.thread:
            return self.runner.from_thread(lambda: self.collect(event, expected, buffer))
        if entry := self.replayed("collect", buffer):
            events = entry.result
        elif self.execution.mode == "live":
            need = self._need(event, expected, buffer)
            events = self.runner.commit(records.Collected(self._origin(), buffer, self.copy(event), need))
        else:
            return None
        if events is None:
            return None
        by_type: dict[type[Event], list[Event]] = {}
        for member in reversed(self.copy(events)):
            by_type.setdefault(type(member), []).append(member)
        return [by_type[kind].pop() for kind in expected]

    async def once(self, name: str, call: Callable[[], Any], about: bytes | None = None) -> Any:
        """In a task that the step made, calls of one name are told apart by what they are `about`, if that is given.
        Those that are about the same may then be swapped."""
        self._require_live()
        execution, scope = self.execution, self._scope()
        if about is not None and asyncio.current_task() is not execution.task:
            name = f"{name} {hashlib.sha256(about).hexdigest()[:16]}"
            self._callers.pop(f"{scope}/{name}", None)
        key = self._number(name)
        if entry := self.replayed("once", key):
            result, error = self.copy(entry.result[0]), entry.result[1]
        else:
            by = self._origin("once", key)
            result, error = await self._call(f"{scope}/{key}", call)
            if execution.mode == "live":
                self.runner.commit(records.Kept(by, key, self.copy(result), error))
                await self.runner.host.sync()
        self._begin_strand(key)
        if error:
            raise error
        return result

    async def wait_for(
        self,
        kind: type[Event],
        question: Event | None,
        name: str | None,
        requirements: dict[str, Any],
        timeout: float | None,  # noqa: ASYNC109
    ) -> Wait:
        key = f"{kind.__name__} {name or ''} {sorted(requirements.items()) or ''}".strip()
        deadline = None if timeout is None else time.time() + timeout
        details = (kind, self.copy(requirements), self.copy(question), name)
        wait = self._open(key, lambda by: records.Waited(by, key, "event", deadline, *details))
        if not wait.outcome and self.runner.state.values.editor is asyncio.current_task():
            self.runner.crew.interrupt(self.execution, "dropped")  # Unlock the store. It runs again with the answer.
            self.runner.review()
        return await self._await(wait)

    async def sleep(self, seconds: float) -> None:
        await self._await(self._open("a time", lambda by: records.Waited(by, "a time", "timer", time.time() + seconds)))

    async def run_child(self, program: Program, event: StartEvent) -> Wait:
        key = f"the child {type(program.instance).__name__}"
        wait = self._open(key, lambda by: records.Waited(by, key, "child"))
        if not wait.outcome:
            self.runner.children.start(wait, program, self.copy(event))
        return await self._await(wait)

    def replayed(self, kind: Kind, key: object) -> Entry | None:
        replay = self.execution.replay
        return replay.take(self._place(kind), kind, key) if replay else None

    def _scope(self) -> str:
        execution, scope = CURRENT.get((None, ""))
        return scope if execution is self.execution else ""

    def _strand(self) -> Strand | None:
        strand = STRAND.get(None)
        return strand if strand and strand.execution is self.execution and strand.scope == self._scope() else None

    def _begin_strand(self, key: str) -> None:
        if (task := asyncio.current_task()) is not self.execution.task:
            STRAND.set(Strand(self.execution, self._scope(), key, task))

    def _place(self, kind: Kind | None = None) -> str:
        """Where an effect is logged. A `once` call is known by its name, whichever task makes it."""
        return f"{strand.scope}~{strand.key}" if kind != "once" and (strand := self._strand()) else self._scope()

    def _number(self, name: str) -> str:
        """Calls of one name are told apart by their order, so that must not depend on which task was quicker."""
        full, strand = f"{self._scope()}/{name}", self._strand()
        if (caller := strand.task if strand else asyncio.current_task()) is not self.execution.task:
            if strand and self._callers.get(full, caller) is not caller:
                raise WorkflowRuntimeError(
                    f"Several tasks of the step {self.execution.invocation.step.name!r} call once({name!r}), and a "
                    "rerun could mix up their results. Give each call a name of its own."
                )
            self._callers[full] = caller
        self._calls[full] = count = self._calls.get(full, 0) + 1
        return f"{name}#{count}"

    def _origin(self, kind: Kind | None = None, key: object = None) -> Origin:
        """With a `kind`, the effect is one that a rerun may not make before it has caught up."""
        execution = self.execution
        if execution.mode != "live":
            return OUTSIDE
        by = Origin(
            execution.invocation.id,
            execution.invocation.step.name,
            self._place(kind),
            asyncio.current_task() is execution.task,
        )
        if kind and execution.replay and by.main and not by.scope:
            execution.check_path(describe(kind, key))
        return by

    def _record(self, record: records.Wrote | records.Edited | records.Sent) -> None:
        runner = self.runner
        if self.execution.mode == "dropped":
            return
        if not runner.stopped:
            runner.commit(record)
        elif not (runner.durable or isinstance(record, records.Sent)):
            runner.state.values.apply(record.changes)

    def _send_held(self) -> None:
        held, self._held = self._held, None
        for event, step in held or ():
            self.send(event, step)

    def _need(self, event: Event, expected: list[type[Event]], buffer: str) -> dict[type[Event], int]:
        """Counting `expected` for each event would make a large join quadratic, so do it only where it decides."""
        known = self.runner.state.joins.buffers.get((self.execution.invocation.step.name, buffer))
        if known and sum(known.need.values()) == len(expected):
            missing = known.missing()
            if type(event) in missing and sum(missing.values()) > 1:
                return known.need
        return dict(Counter(expected))

    async def _call(self, scope: str, call: Callable[[], Any]) -> tuple[Any, Exception | None]:
        token = CURRENT.set((self.execution, scope))
        self.execution.busy.add(scope)
        self._waits_in[scope] = 0
        try:
            result = call()
            return await result if inspect.isawaitable(result) else result, None
        except Exception as error:
            return None, error
        finally:
            CURRENT.reset(token)
            self.execution.busy.discard(scope)
            del self._waits_in[scope]
            self.runner.loop.call_soon(self.execution.review)

    def _open(self, key: str, record: Callable[[Origin], records.Waited]) -> Wait:
        self._require_live()
        if self.runner.state.values.editor is asyncio.current_task():
            self._send_held()
        entry = self.replayed("wait", key)
        wait_id = entry.result if entry else self.runner.commit(record(self._origin("wait", key)))
        return self.execution.invocation.waits[wait_id]

    async def _await(self, wait: Wait) -> Wait:
        """A `once` call that is only waiting is not at work, and nor are the calls around it."""
        execution, parts = self.execution, self._scope().split("/")
        around = ["/".join(parts[:end]) for end in range(2, len(parts) + 1)]
        self._count_wait(around, 1)
        try:
            await execution.pause(wait)
        finally:
            self._count_wait(around, -1)
            if execution.mode == "live" and not wait.outcome:
                self.runner.commit(records.Settled(wait.id, "abandoned", None))
        self._begin_strand(wait.id)
        return wait

    def _count_wait(self, scopes: list[str], change: int) -> None:
        for scope in filter(self._waits_in.__contains__, scopes):
            self._waits_in[scope] += change
            self.execution.busy.discard(scope) if self._waits_in[scope] else self.execution.busy.add(scope)

    def _require_live(self) -> None:
        if self.execution.mode != "live":
            raise ContextStateError(
                f"Step {self.execution.invocation.step.name!r} has ended, so its context cannot wait or record calls. "
                "Await the task that does this before the step returns."
            )
