"""The context: a step's way to its run, and a caller's way to a run's state."""

import asyncio
import time
import warnings
from collections.abc import AsyncGenerator, Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, overload

from kancha.workflows.context import saving
from kancha.workflows.context.local import LocalRun
from kancha.workflows.context.serializers import BaseSerializer, JsonSerializer
from kancha.workflows.context.state_store import MODEL_T, InMemoryStateStore, StateStore
from kancha.workflows.engine.delivery import check_target
from kancha.workflows.engine.effects import Effects
from kancha.workflows.engine.execution import CURRENT, Execution
from kancha.workflows.engine.host import Program, ProgressReported
from kancha.workflows.engine.memory import MemoryHost
from kancha.workflows.engine.state import State
from kancha.workflows.errors import ContextStateError, WorkflowRuntimeError
from kancha.workflows.events import Event, StartEvent, StopEvent
from kancha.workflows.retry_policy import RetryInfo

if TYPE_CHECKING:
    from kancha.workflows.workflow import Workflow

T = TypeVar("T")
E = TypeVar("E", bound=Event)


class _UnlessHosted(float):
    """A default that a hosted run does without."""


WAIT_SECONDS = _UnlessHosted(2000)


class Context(Generic[MODEL_T]):
    """A step gets one by naming the type; `Context[MyState]` also gives the store a type.

    Make one yourself, and pass it to `Workflow.run`, to keep the store from run to run or to save a run.
    """

    __is_context__ = True
    _effects: Effects | None = None
    _run: LocalRun | None = None

    def __init__(
        self,
        workflow: "Workflow",
        previous_context: dict[str, Any] | None = None,
        serializer: BaseSerializer | None = None,
    ) -> None:
        self._program = program = workflow._program(checked=False)
        self._serializer = serializer or workflow.serializer or JsonSerializer()
        if previous_context is None:
            self._state, self._host = State(program.blank_values()), MemoryHost()
        else:
            self._state, self._host = saving.restore(program, previous_context, self._serializer)

    @classmethod
    def _of(cls, execution: Execution) -> Self:
        context = cls.__new__(cls)
        context._effects, context._state = Effects(execution), execution.runner.state
        return context

    @staticmethod
    def get_step_context() -> "Context[Any]":
        """The context of the step that is calling, for code that it was not passed to."""
        if not (current := CURRENT.get(None)):
            raise WorkflowRuntimeError("No step is running here. Call get_step_context from inside one.")
        context: Context[Any] = current[0].context
        return context

    @property
    def store(self) -> StateStore[MODEL_T]:
        return InMemoryStateStore._over(self._state.values, self._effects)

    @property
    def is_running(self) -> bool:
        """Before a run: whether this context was saved in the middle of one, which `Workflow.run` will go on with."""
        return not self._run.ending.done() if self._run else self._state.status in saving.UNFINISHED

    def send_event(self, message: Event, step: str | None = None) -> None:
        """Hand an event to every step that takes it, or only to `step`."""
        if self._effects:
            check_target(self._effects.runner.program.graph, message, step)
            self._effects.send(message, step)
        else:
            self._started("send_event").send(message, step)

    def write_event_to_stream(self, ev: Event | None) -> None:
        """Show an event to whoever reads the run's stream. No step gets it."""
        effects = self._in_step("write_event_to_stream")
        if ev is not None:
            check_target(effects.runner.program.graph, ev, None)
            effects.stream(ev)

    def collect_events(
        self, ev: Event, expected: list[type[Event]], buffer_id: str | None = None
    ) -> list[Event] | None:
        """Hold `ev`, and return None, until there is an event for each type in `expected`; then those, in order."""
        return self._in_step("collect_events").collect(ev, expected, buffer_id or "default") if expected else []

    async def wait_for_event(
        self,
        event_type: type[E],
        waiter_event: Event | None = None,
        waiter_id: str | None = None,
        requirements: dict[str, Any] | None = None,
        timeout: float | None = WAIT_SECONDS,  # noqa: ASYNC109
    ) -> E:
        """Wait for an event whose fields have the values in `requirements`. Raises `TimeoutError` after `timeout`.

        `waiter_event` goes to the stream, once, with a `wait_id`. An answer that carries that `wait_id`, or the
        `waiter_id`, goes to this wait alone. In a hosted run there is no timeout unless one is given.
        """
        effects = self._in_step("wait_for_event")
        if not (isinstance(event_type, type) and isinstance(waiter_event, Event | None)):
            raise WorkflowRuntimeError(
                "`wait_for_event` takes an event class, and an event as its question: "
                'ctx.wait_for_event(HumanResponseEvent, InputRequiredEvent(prefix="Go on?")).'
            )
        seconds = None if timeout is WAIT_SECONDS and effects.runner.durable else timeout
        wait = await effects.wait_for(event_type, waiter_event, waiter_id, dict(requirements or {}), seconds)
        if wait.outcome == "expired":
            raise TimeoutError(f"No {event_type.__name__} came within {timeout:g} seconds.")
        return effects.copy(wait.answer)  # type: ignore[return-value]

    @overload
    async def once(self, key: str, call: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any) -> T: ...
    @overload
    async def once(self, key: str, call: Callable[..., T], /, *args: Any, **kwargs: Any) -> T: ...
    async def once(self, key: str, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call `call`, and record what it returns or raises. If the step runs again, it gets that without the call.

        `key` names the call within the step. A retry after an exception starts afresh, and makes the call again.
        """
        if not (isinstance(key, str) and callable(call)):
            raise WorkflowRuntimeError('`once` takes a name and a function to call: ctx.once("charge", charge, order).')
        return await self._in_step("once").once(key, partial(call, *args, **kwargs))

    async def sleep(self, seconds: float) -> None:
        """Wait until a time that is recorded. A hosted run leaves memory meanwhile, and a restart does not reset it."""
        await self._in_step("sleep").sleep(seconds)

    async def run_child(self, workflow: "Workflow", start_event: StartEvent | None = None, **kwargs: Any) -> Any:
        """Run another workflow as part of this run, and return its result. A rerun of the step gets the same child.

        Its events and questions appear in this run's stream, and answers sent to this run reach it. Its store is its
        own. Cancelling the step cancels it.
        """
        effects = self._in_step("run_child")
        if isinstance(workflow, type):
            raise WorkflowRuntimeError(f"`run_child` takes an instance, not a class. Pass {workflow.__name__}().")
        wait = await effects.run_child(workflow._program(), workflow._start_event(start_event, kwargs))
        if isinstance(wait.answer, Exception):
            raise wait.answer
        return result_of(effects.copy(wait.answer))

    def report_progress(self, done: int, total: int | None = None, unit: str = "items") -> None:
        """Say how far the run has come. Without this, its progress is counted in steps."""
        self._in_step("report_progress").announce(ProgressReported(done=done, total=total, unit=unit))

    def retry_info(self) -> RetryInfo:
        failures = self._in_step("retry_info").execution.invocation.failures
        if not failures:
            return RetryInfo(0, 0.0, None, None)
        elapsed = max(time.time() - failures.first_began, 0)
        return RetryInfo(failures.count, elapsed, failures.last_error, datetime.fromtimestamp(failures.last_at, UTC))

    def to_dict(self, serializer: BaseSerializer | None = None, *, include_state: bool = True) -> dict[str, Any]:
        """The store, and the run if it is unfinished, as data that JSON can hold."""
        self._outside("to_dict")
        runner, serializer = self._run.runner if self._run else None, serializer or self._serializer
        return saving.save(self._program, self._state, self._host, runner, serializer, include_state)

    @classmethod
    def from_dict(cls, workflow: "Workflow", data: dict[str, Any], serializer: BaseSerializer | None = None) -> Self:
        return cls(workflow, data or {}, serializer)

    async def running_steps(self) -> list[str]:
        return self._started("running_steps").runner.crew.active_steps()

    def stream_events(self) -> AsyncGenerator[Event, None]:
        """The run's stream, with the engine's own events."""
        return self._started("stream_events").host.stream(internal=True)

    def get_result(self) -> Any:
        warnings.warn("Context.get_result is deprecated. Await the handler.", DeprecationWarning, stacklevel=2)
        if not (ending := self._started("get_result").ending).done():
            raise WorkflowRuntimeError("The run has not ended, so it has no result yet. Await the handler.")
        return result_of(ending.result())

    @property
    def streaming_queue(self) -> asyncio.Queue[Event]:
        warnings.warn("Context.streaming_queue is deprecated. Use stream_events.", DeprecationWarning, stacklevel=2)
        queue: asyncio.Queue[Event] = asyncio.Queue()

        async def fill(events: AsyncGenerator[Event, None]) -> None:
            async for event in events:
                queue.put_nowait(event)

        self._filling = asyncio.create_task(fill(self.stream_events()))
        return queue

    def _begin(self, program: Program, event: Callable[[], StartEvent], run_id: str | None, fresh: bool) -> LocalRun:
        """Go on with an unfinished run, or start one on the same store. A cancelled run gives way to a `fresh` one."""
        self._outside("Workflow.run")
        if self._run and self.is_running:
            raise ContextStateError("This context is in use by a run. Await that, or make another context.")
        resume = self._state.status in saving.UNFINISHED and not (self._run and fresh)
        if resume and self._run:
            self._state, self._host = saving.revive(self._run.runner)
        start = None if resume else event()
        if not resume:
            self._state, self._host = State(self._state.values), MemoryHost()
        self._state.spent, self._host.run_id = 0, run_id or self._host.run_id
        self._program, self._run = program, LocalRun(program, self._state, self._host, start)
        return self._run

    def _in_step(self, name: str) -> Effects:
        if not self._effects:
            raise ContextStateError(f"{name} works only on the context that a step is given. Call it there.")
        return self._effects

    def _outside(self, name: str) -> None:
        if self._effects:
            raise ContextStateError(f"{name} does not work on a step's context. Use `handler.ctx`, or a new context.")

    def _started(self, name: str) -> LocalRun:
        self._outside(name)
        if not self._run:
            raise ContextStateError(f"{name} needs a run. Call `workflow.run(ctx=...)` first.")
        return self._run


def result_of(ending: Any) -> Any:
    return ending.result if type(ending) is StopEvent else ending
