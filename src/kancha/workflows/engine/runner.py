"""The runner: it feeds records to the reducer, and turns its signals into tasks and timers.

Invariants:
- The state changes only in `commit`, on the loop's thread. The runner holds nothing that the state cannot give again.
- The run is `resting` exactly when no step and no child is at work or queued.
- Once `stopped`, it commits nothing more.
"""

import asyncio
import contextvars
import os
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from kancha.workflows.engine import records
from kancha.workflows.engine.children import Children
from kancha.workflows.engine.execution import Execution
from kancha.workflows.engine.flow import Lost
from kancha.workflows.engine.host import Gate, Host, Note, Program
from kancha.workflows.engine.lanes import Lane
from kancha.workflows.engine.reducer import Reducer
from kancha.workflows.engine.state import Invocation, State
from kancha.workflows.engine.timers import Clock, Timers
from kancha.workflows.engine.verbose import tell
from kancha.workflows.engine.waits import Wait, addressed
from kancha.workflows.events import Event, InternalDispatchEvent, StartEvent, StepState, StopEvent, WorkflowIdleEvent

T = TypeVar("T")
SECONDS_TO_UNWIND = 0.5


class Runner:
    """`over` is done once the run has ended or been suspended, and its steps have had a moment to unwind."""

    def __init__(
        self, program: Program, state: State, host: Host, parent: "Runner | None" = None, wait: Wait | None = None
    ) -> None:
        self.program, self.state, self.host, self.durable = program, state, host, host.durable
        self.loop, self.thread = asyncio.get_running_loop(), threading.get_ident()
        self.over: asyncio.Future[object] = self.loop.create_future()
        self.children = Children(self)
        self.stopped = self.resting = self.retried = self.admitted = False
        self._parent, self._wait = parent, wait
        self._reducer = Reducer(program.graph, state)
        self._variables = contextvars.copy_context()
        self._lanes = {name: Lane(step.num_workers) for name, step in program.graph.steps.items()}
        self._executions: dict[int, Execution] = {}
        self._working: set[int | str] = set()
        self._delayed: set[int] = set()
        self._unwinding: set[asyncio.Future[Any]] = set()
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
            asked = (key for key, (_, question) in reversed(self.state.questions.items()) if question is event)
            self._parent.publish(addressed(event, key) if (key := next(asked, None)) else event)

    def cancel(self) -> None:
        if not self.stopped:
            self.commit(records.Cancelled())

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
        blocked = all(execution.is_blocked() for execution in self._executions.values())
        return self.resting and blocked and all(child.can_suspend() for child in self.children)

    def wake_at(self) -> float | None:
        times = [self._timers.earliest(), *(child.wake_at() for child in self.children)]
        return min((when for when in times if when is not None), default=None)

    def active_steps(self) -> list[str]:
        at_work = (execution for execution in self._executions.values() if execution.worker is not None)
        return sorted({execution.invocation.step.name for execution in at_work})

    def from_thread(self, action: Callable[[], T]) -> T:
        async def act() -> T:
            return action()

        return asyncio.run_coroutine_threadsafe(act(), self.loop).result()

    def finish(self, execution: Execution, record: records.Returned | records.Raised) -> None:
        """Raises if the record cannot be kept. The caller then finishes with that error."""
        invocation, lane = execution.invocation, self._lanes[record.step]
        if self._executions.pop(invocation.id, None):
            made = None if isinstance(record, records.Raised) else type(record.result)
            self._note(invocation, StepState.NOT_RUNNING, execution.worker, made)
        execution.close("over")
        lane.vacate(execution)
        self._apply(record)
        self._working.discard(invocation.id)
        self._react()
        if lane.queue:
            self._seat(lane)

    def release(self, execution: Execution) -> None:
        """The step only waits, so another may have its worker."""
        if execution.worker is not None:
            self._note(execution.invocation, StepState.NOT_RUNNING, execution.worker, None)
            self._unseat(execution)
            self._review()

    def claim(self, execution: Execution) -> None:
        invocation = execution.invocation
        if execution.worker is not None:
            execution.go_on()
        elif invocation.id not in self._working:
            self._working.add(invocation.id)
            self._lanes[invocation.step.name].queue.appendleft(execution)
            self._review()
            self._seat(self._lanes[invocation.step.name])

    def drop(self, execution: Execution) -> None:
        """Stop a step that waits. It runs again when one of its waits ends."""
        self._interrupt(execution, "dropped")
        self._review()

    def child_works(self, wait: Wait, working: bool) -> None:
        execution = self._executions.get(wait.invocation)
        if working and not wait.outcome:
            self._working.add(wait.id)
            if execution:
                execution.busy.add(wait)
        else:
            self._working.discard(wait.id)
            if execution:
                execution.busy.discard(wait)
                execution.review()
        self._review()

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
            self._review()
        elif not self.stopped:
            self._stop(suspend=False)
            self.publish(ending)
            self.host.review()

    def _schedule(self, invocation: Invocation) -> None:
        if invocation.id not in self.state.invocations or invocation.id in self._executions:
            return
        if invocation.failures and invocation.failures.retry_at > time.time():
            self._delayed.add(invocation.id)
            self._timers.set(invocation.id, invocation.failures.retry_at, partial(self._retry, invocation))
        else:
            self._enqueue(invocation)

    def _retry(self, invocation: Invocation) -> None:
        self._delayed.discard(invocation.id)
        self._enqueue(invocation)
        self._review()

    def _enqueue(self, invocation: Invocation) -> None:
        self._executions[invocation.id] = execution = Execution(self, invocation)
        self._working.add(invocation.id)
        lane = self._lanes[invocation.step.name]
        lane.queue.append(execution)
        self._seat(lane)
        if execution.worker is None and self.admitted:
            self._note(invocation, StepState.PREPARING, None, None)

    def _seat(self, lane: Lane) -> None:
        if self.admitted:
            for execution in lane.seat():
                self._note(execution.invocation, StepState.RUNNING, execution.worker, None)
                if execution.task:
                    execution.go_on()
                else:
                    execution.task = self.loop.create_task(execution.run(), context=self._variables.copy())

    def _unseat(self, execution: Execution) -> None:
        lane = self._lanes[execution.invocation.step.name]
        self._working.discard(execution.invocation.id)
        lane.vacate(execution)
        self._seat(lane)

    def _follow(self, wait: Wait) -> None:
        if not wait.outcome:
            if wait.deadline is not None:
                self._timers.set(
                    wait.id, wait.deadline, partial(self.commit, records.Settled(wait.id, "expired", None))
                )
            return
        self._timers.cancel(wait.id)
        if wait.outcome != "abandoned":
            if execution := self._executions.get(wait.invocation):
                execution.wake(wait)
            elif invocation := self.state.invocations.get(wait.invocation):
                self._schedule(invocation)
        if wait.kind == "child":
            self.children.forget(wait)
            self.child_works(wait, False)

    def _lose(self, invocation: Invocation) -> None:
        self._timers.cancel(invocation.id)
        self._delayed.discard(invocation.id)
        if execution := self._executions.get(invocation.id):
            if execution.worker is not None:
                self._note(invocation, StepState.NOT_RUNNING, execution.worker, None)
            self._interrupt(execution, "over")

    def _interrupt(self, execution: Execution, mode: Any) -> None:
        del self._executions[execution.invocation.id]
        execution.close(mode)
        self._unseat(execution)
        if task := execution.task:
            task.cancel()
            self._unwinding.add(task)
            task.add_done_callback(self._unwinding.discard)

    def _note(self, invocation: Invocation, state: StepState, worker: int | None, made: type | None) -> None:
        given = list if invocation.step.gathers else type(invocation.events[-1])
        self.publish((invocation.step.name, state, worker, given, made))

    def _review(self) -> None:
        if self.resting != bool(self._working) or self.stopped:
            return
        self.resting = not self.resting
        if not self.resting:
            self._enter()
        else:
            self._rest()
        if self._parent and self._wait:
            self._parent.child_works(self._wait, not self.resting)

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
        self.admitted = all(gate.enter(self, self._enter) for gate in self._gates())
        if self.admitted:
            self._clock.start()
            for lane in self._lanes.values():
                self._seat(lane)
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
        self.commit(records.TimedOut(self.program.timeout or 0, self.active_steps()))

    def _stop(self, *, suspend: bool) -> None:
        self.stopped, self.admitted = True, False
        self._timers.clear()
        for execution in list(self._executions.values()):
            self._interrupt(execution, "dropped" if suspend else "over")
        self._leave()
        if unwinding := [*self._unwinding, *self.children.stop(suspend=suspend)]:
            waiting = self.loop.create_task(asyncio.wait(unwinding, timeout=SECONDS_TO_UNWIND))
            waiting.add_done_callback(lambda _: self.over.set_result(None))
        else:
            self.over.set_result(None)


def _is_due(invocation: Invocation) -> bool:
    """One that is known to be waiting need not run again until its wait ends, unless that is for a child."""
    waits = [wait for wait in invocation.waits.values() if not wait.outcome]
    return any(wait.kind == "child" for wait in waits) or not any(wait.main for wait in waits)
