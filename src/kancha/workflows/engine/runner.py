"""The runner: it feeds records to the reducer, and turns its signals into tasks and timers.

Invariants:
- The state changes only in `commit`, on the loop's thread. The runner holds nothing that the state cannot give again.
- The run is `resting` exactly when no step and no child is at work or queued.
- Once `stopped`, it commits nothing more.
"""

import asyncio
import os
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar
from weakref import WeakSet, finalize

from kancha.workflows.engine import records
from kancha.workflows.engine.children import Children
from kancha.workflows.engine.crew import Crew
from kancha.workflows.engine.execution import Execution
from kancha.workflows.engine.flow import Lost
from kancha.workflows.engine.host import Gate, Host, Note, Program
from kancha.workflows.engine.reducer import Reducer
from kancha.workflows.engine.state import Invocation, State
from kancha.workflows.engine.timers import Clock, Timers
from kancha.workflows.engine.verbose import tell
from kancha.workflows.engine.waits import Wait, addressed
from kancha.workflows.events import (
    Event,
    InputRequiredEvent,
    InternalDispatchEvent,
    StartEvent,
    StopEvent,
    WorkflowIdleEvent,
)

T = TypeVar("T")
SECONDS_TO_UNWIND = 0.5


class Runner:
    """`over` is done once the run has ended or been suspended, and its steps have had a moment to unwind.

    `waiting` is shared by a whole family, and says whose each open wait is. `contexts` are those of a library run's
    steps that something still refers to.
    """

    def __init__(
        self, program: Program, state: State, host: Host, parent: "Runner | None" = None, wait: Wait | None = None
    ) -> None:
        self.program, self.state, self.host, self.durable = program, state, host, host.durable
        self.loop, self.thread = asyncio.get_running_loop(), threading.get_ident()
        self.over: asyncio.Future[object] = self.loop.create_future()
        self.children, self.crew = Children(self), Crew(self)
        self.waiting: dict[str, Runner] = parent.waiting if parent else {}
        self.contexts: WeakSet[object] = WeakSet()
        self.stopped = self.resting = self.retried = self.admitted = False
        self._parent, self._wait = parent, wait
        self._reducer = Reducer(program.graph, state)
        self._delayed: set[int] = set()
        self._timers = Timers(self.loop)
        self._clock = Clock(self._timers, program.timeout, self._time_out)
        host.attach(self)

    def begin(self, event: StartEvent | None, *, retry: bool = False) -> None:
        """Start a new run with `event`, or go on with one that has begun."""
        state, salt, self.retried = self.state, os.urandom(8).hex(), retry
        if state.status == "new" and event is not None:
            self._apply(records.Started(event, salt))
        else:
            self._apply(records.Resumed(time.time(), salt, retry))
            self._reducer.signals += state.waits.open.values()
            self._reducer.signals += [invocation for invocation in state.invocations.values() if _is_due(invocation)]
            for wait in state.waits.open.values():
                if wait.kind == "child":
                    self.children.expect(wait)
        self._clock.spent = state.spent
        self._react()
        if not (self.stopped or self.resting):
            self._enter()

    def commit(self, record: records.Record) -> Any:
        result = self._apply(record)
        if self._reducer.signals or self.state.ending is not None:
            self._react()
        return result

    def publish(self, event: Event | Note) -> None:
        self.host.publish(event)
        if self.program.verbose:
            tell(event)
        if self._parent and isinstance(event, Event) and not isinstance(event, InternalDispatchEvent | StopEvent):
            questions = reversed(self.state.questions.items()) if isinstance(event, InputRequiredEvent) else ()
            key = next((key for key, (_, question) in questions if question is event), None)
            self._parent.publish(addressed(event, key) if key else event)

    def cancel(self) -> None:
        if not self.stopped:
            self.commit(records.Cancelled())
            if self._parent and self._wait:  # At once, so that no crash can keep the one record without the other.
                self._parent.children.settle(self._wait, self.state.error)

    def suspend(self) -> None:
        """Leave memory. Steps that are at work are interrupted, as by a crash."""
        if not self.stopped:
            if not self.resting:
                self._clock.stop()
                self._note_clock()
            self._stop(suspend=True)
            self.host.review()

    def can_suspend(self) -> bool:
        """Whether suspending would interrupt nothing."""
        blocked = all(execution.is_blocked() for execution in self.crew.executions.values())
        return self.resting and blocked and all(child.can_suspend() for child in self.children)

    def wake_at(self) -> float | None:
        times = [self._timers.earliest(), *(child.wake_at() for child in self.children)]
        return min((when for when in times if when is not None), default=None)

    def from_thread(self, action: Callable[[], T]) -> T:
        async def act() -> T:
            return action()

        return asyncio.run_coroutine_threadsafe(act(), self.loop).result()

    def finish(self, execution: Execution, record: records.Returned | records.Raised) -> None:
        """Raises if the record cannot be kept. The caller then finishes with that error."""
        self.crew.remove(execution, "over", None if isinstance(record, records.Raised) else type(record.result))
        self._apply(record)
        self._react()
        self.crew.seat(execution)

    def review(self) -> None:
        """Notice if the run has come to rest or woken."""
        if self.resting != bool(self.crew.working) or self.stopped:
            return
        self.resting = not self.resting
        self._rest() if self.resting else self._enter()
        if self._parent and self._wait:
            self._parent.crew.child_works(self._wait, not self.resting)

    def _apply(self, record: records.Record) -> Any:
        return self.host.commit(record, self._reducer.apply) if self.durable else self._reducer.apply(record)

    def _react(self) -> None:
        signals, self._reducer.signals = self._reducer.signals, []
        ending = self.state.ending
        for signal in signals:
            if isinstance(signal, Invocation):
                if ending is None:
                    self._schedule(signal)
            elif isinstance(signal, Wait):
                if ending is None:
                    self._follow(signal)
            elif isinstance(signal, Lost):
                self._lose(signal.invocation)
            else:
                self.publish(signal)
        if ending is None:
            if not self.state.invocations:
                self._check_joins()
            self.review()
        elif not self.stopped:
            self._stop(suspend=False)
            self.publish(ending)
            self.host.review()

    def _schedule(self, invocation: Invocation) -> None:
        if invocation.id not in self.state.invocations or invocation.id in self.crew.executions:
            return
        if invocation.failures and invocation.failures.retry_at > time.time():
            self._delayed.add(invocation.id)
            self._timers.set(invocation.id, invocation.failures.retry_at, partial(self._retry, invocation))
        else:
            self.crew.add(invocation)

    def _retry(self, invocation: Invocation) -> None:
        self._delayed.discard(invocation.id)
        self.crew.add(invocation)
        self.review()

    def _follow(self, wait: Wait) -> None:
        if not wait.outcome:
            self.waiting[wait.id] = self
            if wait.deadline is not None:
                expiry = records.Settled(wait.id, "expired", None)
                self._timers.set(wait.id, wait.deadline, partial(self.commit, expiry))
            return
        self.waiting.pop(wait.id, None)
        self._timers.cancel(wait.id)
        if wait.outcome != "abandoned":
            if execution := self.crew.executions.get(wait.invocation):
                execution.wake(wait)
            elif invocation := self.state.invocations.get(wait.invocation):
                self._schedule(invocation)
        if wait.kind == "child":
            self.children.forget(wait)
            self.crew.child_works(wait, False)

    def _lose(self, invocation: Invocation) -> None:
        self._timers.cancel(invocation.id)
        self._delayed.discard(invocation.id)
        if execution := self.crew.executions.get(invocation.id):
            self.crew.interrupt(execution, "over")

    def _check_joins(self) -> None:
        """Whatever holds a step's context may yet send the missing event, so then look again once it has let go."""
        if not self.stopped and (stuck := self._reducer.stuck_join()):
            if (context := next(iter(self.contexts), None)) is None:
                self.commit(stuck)
            else:
                finalize(context, self._check_joins_soon).atexit = False

    def _check_joins_soon(self) -> None:
        if not self.loop.is_closed():
            self.loop.call_soon_threadsafe(self._check_joins)

    def _rest(self) -> None:
        state = self.state
        if not self._delayed:
            self.publish(WorkflowIdleEvent())
        if self.durable and not self._delayed and (state.waits.open or state.questions or self.program.graph.entrances):
            self._clock.stop()
        else:
            self._clock.start()
        if self.durable:
            self._note_clock()
            self._leave()
        self.host.review()

    def _enter(self) -> None:
        if self.state.since is not None:  # Should the process die from here on, the time until it is back is not spent.
            self._clock.stop()
            self._note_clock()
        self.admitted = all(gate.enter(self, self._enter) for gate in self._gates())
        if self.admitted:
            self._clock.start()
            self.crew.seat()
        self.host.review()

    def _leave(self) -> None:
        self.admitted = False
        for gate in self._gates():
            gate.leave(self)

    def _gates(self) -> list[Gate]:
        return [*filter(None, [self.program.gate]), *self.host.gates]

    def _note_clock(self) -> None:
        if self.durable and (self._clock.spent, self._clock.since) != (self.state.spent, self.state.since):
            self._apply(records.Clocked(self._clock.spent, self._clock.since))

    def _time_out(self) -> None:
        self.commit(records.TimedOut(self.program.timeout or 0, self.crew.active_steps()))

    def _stop(self, *, suspend: bool) -> None:
        self.stopped, self.admitted = True, False
        self._timers.clear()
        for wait_id in self.state.waits.open:
            self.waiting.pop(wait_id, None)
        for execution in list(self.crew.executions.values()):
            self.crew.interrupt(execution, "dropped" if suspend else "over")
        self._leave()
        if unwinding := [*self.crew.unwinding, *self.children.stop(suspend=suspend)]:
            waiting = self.loop.create_task(asyncio.wait(unwinding, timeout=SECONDS_TO_UNWIND))
            waiting.add_done_callback(lambda _: self.over.set_result(None))
        else:
            self.over.set_result(None)


def _is_due(invocation: Invocation) -> bool:
    """One that is known to be waiting need not run again until its wait ends, unless that is for a child."""
    waits = [wait for wait in invocation.waits.values() if not wait.outcome]
    return any(wait.kind == "child" for wait in waits) or not any(wait.main for wait in waits)
