"""A run in this process alone, as its context and its handler see it."""

import asyncio
import threading
from collections import deque
from typing import Any

from kancha.workflows.engine import records
from kancha.workflows.engine.delivery import check_target, recipient
from kancha.workflows.engine.host import Program
from kancha.workflows.engine.memory import MemoryHost
from kancha.workflows.engine.runner import Runner
from kancha.workflows.engine.state import State
from kancha.workflows.events import Event, StartEvent, StopEvent


class LocalRun:
    """Cancelling `ending` cancels the run, as cancelling a task would."""

    def __init__(self, program: Program, state: State, host: MemoryHost, event: StartEvent | None) -> None:
        self.host = host
        self.runner = runner = Runner(program, state, host)
        self.ending: asyncio.Future[StopEvent] = runner.loop.create_future()
        self._early: deque[tuple[Event, str | None]] = deque()
        self._delivering: asyncio.Task[None] | None = None
        self.ending.add_done_callback(self._ended)
        runner.over.add_done_callback(self._over)
        runner.begin(event)

    def send(self, event: Event, step: str | None) -> None:
        runner = self.runner
        check_target(runner.program.graph, event, step)
        if threading.get_ident() != runner.thread:
            runner.loop.call_soon_threadsafe(self.send, event, step)
        elif not self._early and (step or recipient(runner, event)):
            self._deliver(event, step)
        elif not runner.stopped:
            self._early.append((event, step))
            if len(self._early) == 1:
                self._delivering = runner.loop.create_task(self._deliver_early())

    async def _deliver_early(self) -> None:
        """Nothing was waiting for these yet, but a step that has only just been started may be about to."""
        await self.runner.children.present()
        while self._early:
            self._deliver(*self._early.popleft())

    def _deliver(self, event: Event, step: str | None) -> None:
        if not self.runner.stopped:
            ((None if step else recipient(self.runner, event)) or self.runner).commit(records.Received(event, step))

    def _over(self, _: Any) -> None:
        state = self.runner.state
        if not self.ending.done() and state.ending is not None:
            self.ending.set_exception(state.error) if state.error else self.ending.set_result(state.ending)

    def _ended(self, ending: asyncio.Future[StopEvent]) -> None:
        # Looking at the exception keeps asyncio from logging it: the stream has told of it already.
        self.runner.cancel() if ending.cancelled() else ending.exception()
