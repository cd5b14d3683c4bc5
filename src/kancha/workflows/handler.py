"""The handler: what `Workflow.run` returns."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Generator
from typing import Any

from kancha.workflows.context.context import Context, result_of
from kancha.workflows.context.local import LocalRun
from kancha.workflows.errors import WorkflowCancelledByUser
from kancha.workflows.events import Event, StopEvent, WorkflowCancelledEvent

__all__ = ["WorkflowHandler"]


class WorkflowHandler(Awaitable[Any]):
    """Await it for the run's result, or for its exception. The run goes on whether or not it is awaited."""

    def __init__(self, name: str, ctx: Context[Any], run: LocalRun) -> None:
        self._name, self._ctx, self._run = name, ctx, run
        self.run_id = run.host.run_id

    def __await__(self) -> Generator[Any, Any, Any]:
        return result_of((yield from self._run.ending.__await__()))

    def __str__(self) -> str:
        return f"WorkflowHandler(workflow={self._name}, run_id={self.run_id}, result={self.get_stop_event()})"

    @property
    def ctx(self) -> Context[Any]:
        return self._ctx

    def stream_events(self, expose_internal: bool = False) -> AsyncGenerator[Event, None]:
        """The run's events, up to a `StopEvent` of some kind, which comes however the run ends. Each is read once."""
        return self._run.host.stream(internal=expose_internal)

    async def send_event(self, event: Event, step: str | None = None) -> None:
        self._run.send(event, step)

    async def cancel_run(self, *, timeout: float = 5.0) -> None:  # noqa: ASYNC109
        """Stop the run and its children. Awaiting the handler then raises `WorkflowCancelledByUser`."""
        self._run.runner.cancel()
        await asyncio.wait([self._run.ending], timeout=timeout)

    def cancel(self) -> None:
        """Like `cancel_run`, without waiting. Awaiting the handler then raises `asyncio.CancelledError`."""
        self._run.ending.cancel()
        self._run.runner.cancel()

    async def stop_event_result(self) -> StopEvent:
        return await self._run.ending

    def get_stop_event(self) -> StopEvent | None:
        if isinstance(self.exception() if self.is_done() else None, WorkflowCancelledByUser):
            return WorkflowCancelledEvent()
        ending = self._run.ending
        return ending.result() if ending.done() and not (ending.cancelled() or ending.exception()) else None

    def is_done(self) -> bool:
        return self._run.ending.done()

    done = is_done

    def exception(self) -> BaseException | None:
        return None if self._run.ending.cancelled() else self._run.ending.exception()

    def cancelled(self) -> bool:
        return self.is_done() and (
            self._run.ending.cancelled() or isinstance(self.exception(), WorkflowCancelledByUser)
        )
