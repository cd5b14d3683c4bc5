"""The host of a run that lives only in this process."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Mapping
from typing import Any, Protocol

from kancha.core.ids import new_id
from kancha.workflows.engine.host import Gate, Host, Note, Program, event_of
from kancha.workflows.engine.records import Record
from kancha.workflows.engine.state import State
from kancha.workflows.errors import JournalMismatchError, WorkflowRuntimeError
from kancha.workflows.events import Event, InternalDispatchEvent, StopEvent

MAX_UNREAD_NOTES = 100_000


class SavedChild(Protocol):
    def save(self, serializer: Any) -> dict[str, Any]: ...

    def restore(self, program: Program) -> tuple[State, "MemoryHost"]: ...


class MemoryHost:
    """`saved` can restore the children that a saved context had, by the ids of their waits.

    A child has no stream of its own: its events go up to its parent's.
    """

    durable = False
    gates: tuple[Gate, ...] = ()

    def __init__(self, run_id: str | None = None, saved: Mapping[str, SavedChild] | None = None) -> None:
        self.run_id = run_id or new_id("run_")
        self.saved = dict(saved or {})
        self._unread: deque[Event | Note] = deque()
        self._news = asyncio.Event()
        self._exhausted = False

    def commit(self, record: Record, apply: Callable[[Record], Any]) -> Any:
        return apply(record)

    async def sync(self) -> None:
        pass

    def publish(self, event: Event | Note) -> None:
        if len(self._unread) < MAX_UNREAD_NOTES or type(event) is not tuple:
            self._unread.append(event)
            self._news.set()

    async def stream(self, *, internal: bool) -> AsyncGenerator[Event, None]:
        """Each event is read once. A reader may stop early, and another go on from there."""
        if self._exhausted:
            raise WorkflowRuntimeError("This run's events have all been read. Keep them if you need them twice.")
        while not self._exhausted:
            if not self._unread:
                self._news.clear()
                await self._news.wait()
            elif isinstance(event := self._unread.popleft(), tuple):
                if internal:
                    yield event_of(event)
            elif internal or not isinstance(event, InternalDispatchEvent):
                self._exhausted = isinstance(event, StopEvent)
                yield event

    def digest(self, event: Event) -> int:
        return 0

    def provide(self, kind: type) -> object:
        raise WorkflowRuntimeError(
            f"A step takes a {kind.__name__}, which only a hosted run has. Name the workflow under `workflows` in "
            "kancha.yaml, and start it with `project.workflow(NAME)` or `kancha workflows run NAME`."
        )

    async def child(self, wait_id: str, program: Program) -> tuple[State, Host]:
        saved = self.saved.pop(wait_id, None)
        state, host = saved.restore(program) if saved else (State(program.blank_values()), MemoryHost())
        host._unread = deque(maxlen=0)
        return state, host

    def forsake(self, wait_id: str) -> None:
        pass

    def attach(self, runner: object) -> None:
        pass

    def review(self) -> None:
        pass

    def set_aside(self, error: JournalMismatchError) -> None:
        raise error
