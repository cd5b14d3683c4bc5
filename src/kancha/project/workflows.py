"""Hosted workflows and their runs, from Python."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from kancha.core.items import Json
from kancha.core.principal import Principal
from kancha.project.services import Services
from kancha.runs.envelopes import Envelope
from kancha.runs.member import current_member
from kancha.runs.served import Served
from kancha.workflows.context.context import result_of
from kancha.workflows.events import Event, StartEvent


class HostedWorkflow:
    """Get one from `Project.workflow`. Its runs are journalled, and outlive the process."""

    def __init__(self, services: Services, who: Principal, served: Served) -> None:
        self._services, self._who, self._served = services, who, served
        self.name = served.name

    async def start(self, start_event: StartEvent | None = None, *, run_id: str | None = None, **fields: Any) -> "Run":
        """Return once the run is on disk. With the `run_id` of an earlier run, it starts nothing and returns that."""
        if start_event is not None and fields:
            raise TypeError("Give a start event or its fields, not both.")
        event = Envelope(None, fields) if start_event is None else start_event
        parent_id = parent.run_id if (parent := current_member()) else None
        run_id = await self._services.engine.start(self._who, self._served, event, run_id, parent_id)
        return Run(self._services, self._who, run_id)

    async def run(self, start_event: StartEvent | None = None, *, run_id: str | None = None, **fields: Any) -> Any:
        """Start a run, and wait for its result."""
        return await (await self.start(start_event, run_id=run_id, **fields)).result()


class Run:
    """Get one from `HostedWorkflow.start` or `Project.run`. Each call returns once what it did is on disk."""

    def __init__(self, services: Services, who: Principal, run_id: str) -> None:
        self._services, self._engine, self._who = services, services.engine, who
        self.id = run_id

    async def record(self) -> Json:
        """Its `status`, `progress`, `waits`, `output` and so on, as `GET /v1/runs/ID` gives them."""
        return await self._services.runs.get(self._who, self.id)

    async def result(self) -> Any:
        """Wait for the end, and return what awaiting a handler would, or raise what it would."""
        return result_of(await self._engine.outcome(self._who, self.id))

    async def events(self, after: int = 0, *, internal: bool = False) -> AsyncGenerator[Json, None]:
        """Its stream, from the event after the `sequence` number `after` to the run's end. Any number may read it."""
        async with aclosing(self._engine.events(self._who, self.id, after, internal=internal)) as stream:
            async for events in stream:
                for event in events:
                    yield event

    async def send(self, event: Event | str, /, *, step: str | None = None, **fields: Any) -> None:
        """Send an event, or one made from its type's name and `fields`. Raises if nothing in the run takes it."""
        if isinstance(event, Event) and fields:
            raise TypeError("Give an event, or a type's name and its fields, not both.")
        await self._engine.send(self._who, self.id, Envelope(event, fields) if isinstance(event, str) else event, step)

    async def cancel(self) -> None:
        await self._engine.cancel(self._who, self.id)

    async def retry(self) -> None:
        """Go on with a run that failed, was cancelled or was set aside. Its finished steps do not run again."""
        await self._engine.retry(self._who, self.id)

    async def journal(self, after: int = 0, limit: int = 100) -> list[Json]:
        """What happened, an entry for each `position`."""
        return (await self._engine.journal(self._who, self.id, after, limit)).items

    async def fork(self, position: int, *, run_id: str | None = None) -> "Run":
        """A new run that goes on from this one's journal up to `position`."""
        return Run(self._services, self._who, await self._engine.fork(self._who, self.id, position, run_id))

    async def rewind(self, position: int) -> None:
        """Forget the journal after `position`, and go on from there."""
        await self._engine.rewind(self._who, self.id, position)

    async def delete(self) -> None:
        await self._engine.delete(self._who, self.id)
