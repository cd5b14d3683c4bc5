"""One invocation at work: its task, its worker, and its pauses.

Invariants:
- A step that only waits gives up its worker, and has one again before it goes on.
- `mode` leaves `live` before the task is cancelled. What an `over` step still does counts as done from outside; what
  a `dropped` one does counts for nothing, because it will run again.
"""

import asyncio
import time
import zlib
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Literal

from kancha.workflows.engine import records
from kancha.workflows.engine.copying import isolated
from kancha.workflows.engine.replay import Replay, describe
from kancha.workflows.engine.state import Invocation
from kancha.workflows.engine.waits import Wait
from kancha.workflows.errors import JournalMismatchError, StepTimeoutError, WorkflowRuntimeError
from kancha.workflows.events import Event
from kancha.workflows.retry_policy.policies import delay_before_retry

if TYPE_CHECKING:
    from kancha.workflows.engine.runner import Runner

# The step that this task belongs to, and the scope of the `once` call that it is in.
CURRENT: ContextVar[tuple["Execution", str]] = ContextVar("kancha_step")


class Execution:
    __slots__ = (
        "_context", "_deadline", "_due", "_left", "_pauses", "busy", "invocation", "mode", "replay", "runner", "task",
        "worker",
    )  # fmt: skip

    def __init__(self, runner: "Runner", invocation: Invocation) -> None:
        self.runner, self.invocation = runner, invocation
        self.mode: Literal["live", "over", "dropped"] = "live"
        self.task: asyncio.Task[None] | None = None
        self.worker: int | None = None
        self.replay = Replay(invocation.log) if invocation.log else None
        self.busy: set[str] = set()  # The scopes of `once` calls, and the waits of children, that are at work.
        self._pauses: dict[str, asyncio.Future[None]] = {}
        self._due: list[str] = []
        self._context: Any = None
        self._deadline: asyncio.Timeout | None = None
        self._left: float | None = None

    @property
    def context(self) -> Any:
        if self._context is None:
            self._context = self.runner.program.make_context(self)
            if not self.runner.durable:
                self.runner.contexts.add(self._context)
        return self._context

    async def run(self) -> None:
        CURRENT.set((self, ""))
        runner, invocation, began = self.runner, self.invocation, time.time()
        try:
            if runner.durable:
                await runner.host.sync()
            result = await (self._call() if invocation.step.timeout is None else self._call_in_time())
            if self.mode == "live":
                self._check(result)
                result = isolated(result) if runner.durable else result
                runner.finish(self, records.Returned(invocation.id, invocation.step.name, result))
        except Exception as error:
            self._fail(error, began)
        except (asyncio.CancelledError, SystemExit) as error:
            if (self.task and self.task.cancelling()) or (isinstance(error, SystemExit) and not runner.durable):
                raise
            self._fail(WorkflowRuntimeError(f"Step {invocation.step.name!r} raised {error!r}. Catch it there."), began)
        finally:
            self._context = self.task = None

    def close(self, mode: Literal["over", "dropped"]) -> None:
        self.mode = mode if self.mode == "live" else self.mode
        for pause in self._pauses.values():
            pause.cancel()

    def check_path(self, doing: str) -> None:
        """A rerun may do something new only once it has done all that was recorded."""
        if self.replay and self.runner.durable and (owed := self.replay.owed()):
            error = JournalMismatchError(
                f"it has the step {self.invocation.step.name!r} {describe(owed.kind, owed.key)}, but on running again "
                f"the step wanted to {doing} instead. What may differ from one time to the next belongs in `ctx.once`"
            )
            self.runner.host.set_aside(error)
            raise error

    async def pause(self, wait: Wait) -> None:
        """Return when the wait has ended. One that the step gave up on before never ends, so that it gives up again."""
        if wait.outcome not in (None, "abandoned"):
            return
        runner = self.runner
        self._pauses[wait.id] = pause = runner.loop.create_future()
        self.review()
        try:
            await pause
        finally:
            self._pauses.pop(wait.id, None)
            if self.mode == "live":
                if self._pauses:
                    runner.loop.call_soon(self.review)
                else:
                    runner.crew.claim(self)
        await runner.host.sync()

    def review(self) -> None:
        if self._pauses and not self.busy and not self._due and self.mode == "live":
            if self._deadline and (when := self._deadline.when()) and not self._deadline.expired():
                self._left = when - self.runner.loop.time()
                self._deadline.reschedule(None)
            self.runner.crew.release(self)

    def wake(self, wait: Wait) -> None:
        if wait.id in self._pauses:
            self._due.append(wait.id)
            self.runner.crew.claim(self)

    def go_on(self) -> None:
        """It has a worker again."""
        if self._deadline and self._left is not None:
            self._deadline.reschedule(self.runner.loop.time() + self._left)
            self._left = None
        if self._pauses and not self._due:  # While it was queued, it went on to its next wait.
            self.runner.loop.call_soon(self.review)
        while self._due:
            if (pause := self._pauses.pop(self._due.pop(), None)) and not pause.done():
                pause.set_result(None)

    def is_blocked(self) -> bool:
        """Whether nothing in the step can move until one of its waits ends. When in doubt, false."""
        waits = self.invocation.waits
        pauses = {pause for wait_id, pause in self._pauses.items() if not waits[wait_id].outcome}
        return not self.busy and _blocked(self.task, pauses)

    async def _call(self) -> Any:
        runner, step = self.runner, self.invocation.step
        events = [isolated(event) for event in self.invocation.events] if runner.durable else self.invocation.events
        arguments: dict[str, Any] = dict(zip(step.inputs, [list(events)] if step.gathers else events, strict=True))
        if step.context_parameter:
            arguments[step.context_parameter] = self.context
        if step.resources:
            arguments |= await runner.program.resources.arguments(step.resources)
        for name, kind in step.provided.items():
            arguments[name] = runner.host.provide(kind)
        first = (runner.program.instance,) if step.is_method else ()
        if step.is_async:
            return await step.function(*first, **arguments)
        return await asyncio.to_thread(step.function, *first, **arguments)

    async def _call_in_time(self) -> Any:
        step = self.invocation.step
        try:
            async with asyncio.timeout(step.timeout) as deadline:
                self._deadline = deadline
                return await self._call()
        except TimeoutError:
            if not deadline.expired():
                raise
            raise StepTimeoutError(
                f"Step {step.name!r} took longer than its timeout of {step.timeout:g} seconds. Raise its `timeout`."
            ) from None
        finally:
            self._deadline = None

    def _check(self, result: Any) -> None:
        step = self.invocation.step
        if result is not None:
            many = step.fans_out and isinstance(result, list)
            for event in result if many else (result,):
                if not isinstance(event, Event):
                    where = "in a list " if many else ""
                    raise WorkflowRuntimeError(
                        f"Step {step.name!r} returned {where}a {type(event).__name__}. Return an event or None."
                    )
            if step.fans_out and not many and not isinstance(result, step.returns_singly):
                raise WorkflowRuntimeError(
                    f"Step {step.name!r} returned one {type(result).__name__}, but declares a list. Wrap it in one."
                )
        if self.replay:
            self.check_path("return")

    def _fail(self, error: Exception, began: float) -> None:
        runner, invocation, now = self.runner, self.invocation, time.time()
        if self.mode == "dropped" or runner.stopped or invocation.id not in runner.state.invocations:
            return
        step, failures = invocation.step, invocation.failures
        began, attempts = (failures.first_began, failures.count + 1) if failures else (began, 1)
        seed = zlib.crc32(f"{runner.host.run_id} {invocation.id}".encode())
        try:
            delay = delay_before_retry(step.retry_policy, now - began, attempts, error, seed)
        except Exception as policy_error:
            error, delay = policy_error, None
        if isinstance(error, StepTimeoutError):
            self.mode = "dropped"  # A thread cannot be stopped, but it can be ignored.
        retry_at = None if delay is None else now + delay
        runner.finish(self, records.Raised(invocation.id, step.name, error, began, now, retry_at))


def _blocked(future: Any, pauses: set[asyncio.Future[None]]) -> bool:
    # asyncio has no public way to ask what a task awaits. Were these names to change, the run would stay in memory.
    if future in pauses:
        return not future.done()
    if isinstance(future, asyncio.Task):
        return _blocked(getattr(future, "_fut_waiter", None), pauses)
    gathered = [member for member in getattr(future, "_children", ()) if not member.done()]
    return bool(gathered) and all(_blocked(member, pauses) for member in gathered)
