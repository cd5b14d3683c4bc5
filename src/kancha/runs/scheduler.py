"""What decides where and when a run is in memory."""

from contextlib import AbstractContextManager
from typing import Protocol

from kancha.core.principal import Principal
from kancha.runs.journal import Head
from kancha.runs.orders import Order
from kancha.runs.served import Served
from kancha.workflows.events import StartEvent


class Scheduler(Protocol):
    """Each call returns once what it did is on disk."""

    async def start(
        self, who: Principal, served: Served, event: StartEvent, run_id: str, parent_id: str | None
    ) -> None:
        """Does nothing if a run with that id exists."""

    async def order(self, who: Principal, root_id: str, order: Order) -> None:
        """Have the order carried out, wherever the run is, or raise why it was refused."""

    async def fork(self, source: Head, position: int, who: Principal, run_id: str) -> None: ...

    def attend(self, root_id: str) -> AbstractContextManager[None]:
        """Somebody in this process is waiting for the run, so it must go on even if no server is there to see to it."""

    def serve(self) -> None:
        """From now on, take up every run that is due, and delete those whose time is over."""

    async def close(self) -> None:
        """Interrupt what is at work here, and leave it due. Closing again does nothing."""
