"""The executions of one run: which of them have a worker, which are queued for one, and which only wait."""

import asyncio
import contextvars
from collections import deque
from typing import TYPE_CHECKING, Any, Literal

from kancha.workflows.engine.execution import Execution
from kancha.workflows.engine.state import Invocation
from kancha.workflows.engine.waits import Wait
from kancha.workflows.events import StepState

if TYPE_CHECKING:
    from kancha.workflows.engine.runner import Runner


class Lane:
    """The workers of one step. `made` counts them, and `free` holds those that have nothing to do."""

    __slots__ = ("free", "made", "queue", "size")

    def __init__(self, size: int) -> None:
        self.size, self.made = size, 0
        self.free: list[int] = []
        self.queue: deque[Execution] = deque()


class Crew:
    """`working` has the ids of the invocations that are at work or queued, and of the waits whose child is."""

    def __init__(self, runner: "Runner") -> None:
        self._runner = runner
        self._variables = contextvars.copy_context()
        self._lanes = {name: Lane(step.num_workers) for name, step in runner.program.graph.steps.items()}
        self.executions: dict[int, Execution] = {}
        self.working: set[int | str] = set()
        self.unwinding: set[asyncio.Future[Any]] = set()

    def active_steps(self) -> list[str]:
        return sorted(name for name, lane in self._lanes.items() if len(lane.free) < lane.made)

    def add(self, invocation: Invocation) -> None:
        self.executions[invocation.id] = execution = Execution(self._runner, invocation)
        self.working.add(invocation.id)
        (lane := self._lanes[invocation.step.name]).queue.append(execution)
        self._seat(lane)
        if execution.worker is None and self._runner.admitted:
            self._note(execution, StepState.PREPARING)

    def remove(self, execution: Execution, mode: Literal["over", "dropped"], made: type | None = None) -> None:
        """Its worker is left free until `seat` is called."""
        if self.executions.pop(execution.invocation.id, None):
            execution.close(mode)
            self._unseat(execution, made)

    def interrupt(self, execution: Execution, mode: Literal["over", "dropped"]) -> None:
        self.remove(execution, mode)
        self.seat(execution)
        if task := execution.task:
            task.cancel()
            self.unwinding.add(task)
            task.add_done_callback(self.unwinding.discard)

    def release(self, execution: Execution) -> None:
        """The step only waits, so another may have its worker."""
        if execution.worker is not None:
            self._unseat(execution, None)
            self.seat(execution)
            self._runner.review()

    def claim(self, execution: Execution) -> None:
        """The step has something to do again."""
        if execution.worker is not None:
            execution.go_on()
        elif execution.invocation.id not in self.working:
            self.working.add(execution.invocation.id)
            self._lanes[execution.invocation.step.name].queue.appendleft(execution)
            self._runner.review()
            self.seat(execution)

    def child_works(self, wait: Wait, working: bool) -> None:
        execution = self.executions.get(wait.invocation)
        if working and not wait.outcome:
            self.working.add(wait.id)
            if execution:
                execution.busy.add(wait.id)
        else:
            self.working.discard(wait.id)
            if execution:
                execution.busy.discard(wait.id)
                execution.review()
        self._runner.review()

    def seat(self, beside: Execution | None = None) -> None:
        """Give free workers to those that are first in line: for the step of `beside`, or else for every step."""
        for lane in (self._lanes[beside.invocation.step.name],) if beside else self._lanes.values():
            if lane.queue:
                self._seat(lane)

    def _seat(self, lane: Lane) -> None:
        while self._runner.admitted and lane.queue and (lane.free or lane.made < lane.size):
            if (execution := lane.queue.popleft()).mode != "live":
                continue
            if lane.free:
                execution.worker = lane.free.pop()
            else:
                execution.worker, lane.made = lane.made, lane.made + 1
            self._note(execution, StepState.RUNNING)
            if execution.task:
                execution.go_on()
            else:
                execution.task = self._runner.loop.create_task(execution.run(), context=self._variables.copy())

    def _unseat(self, execution: Execution, made: type | None) -> None:
        self.working.discard(execution.invocation.id)
        if execution.worker is not None:
            if not self._runner.stopped:
                self._note(execution, StepState.NOT_RUNNING, made)
            self._lanes[execution.invocation.step.name].free.append(execution.worker)
            execution.worker = None

    def _note(self, execution: Execution, state: StepState, made: type | None = None) -> None:
        step = execution.invocation.step
        given = list if step.gathers else type(execution.invocation.events[-1])
        self._runner.publish((step.name, state, execution.worker, given, made))
