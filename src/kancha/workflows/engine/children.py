"""The runs that a run's steps have started. A child is in memory exactly as long as its parent is."""

import asyncio
from collections.abc import Iterator
from typing import TYPE_CHECKING

from kancha.workflows.engine import records
from kancha.workflows.engine.host import Program
from kancha.workflows.engine.waits import Wait
from kancha.workflows.errors import JournalMismatchError
from kancha.workflows.events import StartEvent

if TYPE_CHECKING:
    from kancha.workflows.engine.runner import Runner


class Children:
    def __init__(self, parent: "Runner") -> None:
        self._parent = parent
        self.runners: dict[str, Runner] = {}
        self._loading: dict[str, asyncio.Task[None]] = {}
        self._absent: set[str] = set()
        self._arrival = asyncio.Event()

    def __iter__(self) -> Iterator["Runner"]:
        return iter(list(self.runners.values()))

    def expect(self, wait: Wait) -> None:
        """The child exists, but only the rerun of its step can say which workflow it runs."""
        self._absent.add(wait.id)

    def start(self, wait: Wait, program: Program, event: StartEvent) -> None:
        if wait.id not in self.runners and wait.id not in self._loading:
            self._absent.add(wait.id)
            self._parent.crew.child_works(wait, True)
            self._loading[wait.id] = asyncio.create_task(self._load(wait, program, event))

    def forget(self, wait: Wait) -> None:
        """The wait is over. A child that is still running is cancelled."""
        if loading := self._loading.pop(wait.id, None):
            loading.cancel()
        if child := self.runners.pop(wait.id, None):
            child.cancel()
        if wait.id in self._absent:
            self._parent.host.forsake(wait.id)
        self._arrived(wait)

    def stop(self, *, suspend: bool) -> list[asyncio.Future[object]]:
        for loading in self._loading.values():
            loading.cancel()
        for wait_id in () if suspend else self._absent:
            self._parent.host.forsake(wait_id)
        self._absent.clear()
        self._arrival.set()
        for child in self:
            child.suspend() if suspend else child.cancel()
        return [asyncio.shield(child.over) for child in self]

    async def present(self) -> None:
        """Return once every descendant is in memory, so that an event can reach it."""
        while self._absent:
            self._arrival.clear()
            await self._arrival.wait()
        for child in self:
            await child.children.present()

    async def _load(self, wait: Wait, program: Program, event: StartEvent) -> None:
        parent = self._parent
        try:
            state, host = await parent.host.child(wait.id, program)
            if state.status in ("completed", "failed"):
                del self._loading[wait.id]
                self._arrived(wait)
                return self.settle(wait, state.error or state.ending)
            child = type(parent)(program, state, host, parent, wait)
            child.begin(event, retry=parent.retried)
        except JournalMismatchError as error:
            return parent.host.set_aside(error)
        except Exception as error:
            self._loading.pop(wait.id, None)
            return self.settle(wait, error)
        del self._loading[wait.id]
        self.runners[wait.id] = child
        child.over.add_done_callback(lambda _: self.settle(wait, state.error or state.ending))
        return self._arrived(wait)

    def settle(self, wait: Wait, answer: object) -> None:
        if not (self._parent.stopped or wait.outcome or answer is None):
            try:
                self._parent.commit(records.Settled(wait.id, "answered", answer))  # type: ignore[arg-type]
            except Exception as error:  # The result cannot be stored.
                self._parent.commit(records.Settled(wait.id, "answered", error))

    def _arrived(self, wait: Wait) -> None:
        self._absent.discard(wait.id)
        self._arrival.set()
