"""A run that is started for a request, which stays with it until it ends or waits for a person."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import pydantic_core

from kancha.core.caller import Caller
from kancha.core.errors import KanchaError, UpstreamError
from kancha.core.ids import new_id
from kancha.core.items import Json
from kancha.core.principal import Principal
from kancha.runs.engine import Engine
from kancha.runs.envelopes import Envelope, as_unicode
from kancha.runs.records import Runs
from kancha.runs.served import Served
from kancha.workflows.context.context import result_of
from kancha.workflows.events import InternalDispatchEvent, StopEvent, WorkflowIdleEvent


@dataclass(frozen=True, slots=True)
class Errand:
    engine: Engine
    runs: Runs
    who: Principal
    id: str

    async def events(self) -> AsyncGenerator[list[Json], None]:
        async with aclosing(self.engine.events(self.who, self.id, internal=True)) as stream:
            async for events in stream:
                yield [event for event in events if InternalDispatchEvent.__name__ not in event["types"]]
                if events[-1]["type"] == WorkflowIdleEvent.__name__:
                    record = await self.record()
                    if record["status"] == "waiting" and any(
                        wait["expects"] or wait["question"] for wait in record["waits"]
                    ):
                        return

    async def record(self) -> Json:
        return await self.runs.get(self.who, self.id)

    async def result(self) -> Any:
        """Whatever the workflow raised is told as its failure."""
        try:
            return result_of(await self.engine.outcome(self.who, self.id))
        except Exception:
            why = (await self.record())["error"]
            raise UpstreamError(
                f"The run {self.id} did not complete. {why}", status=500, code="workflow_failed"
            ) from None


@dataclass(frozen=True, slots=True)
class Errands:
    engine: Engine
    runs: Runs

    @asynccontextmanager
    async def run(self, served: Served, event: Envelope, caller: Caller) -> AsyncIterator[Errand]:
        """A caller that will be taken up again finds the same run. For any other that leaves, the run is cancelled."""

        async def name() -> str:
            return new_id("run_")

        run_id = await self.engine.start(caller.who, served, event, await caller.once("run", name), caller.run_id)
        try:
            yield Errand(self.engine, self.runs, caller.who, run_id)
        except (asyncio.CancelledError, GeneratorExit):
            if not caller.is_durable:
                with suppress(KanchaError):
                    await self.engine.cancel(caller.who, run_id)
            raise


def fields_of(envelope: Json) -> Json:
    """An event's declared and dynamic fields together."""
    fields = dict(envelope["value"])
    return fields.pop("_data", {}) | fields  # type: ignore[no-any-return]


def result_text(result: Any) -> str:
    if isinstance(result, StopEvent) and result.result is not None and not type(result).model_fields:
        result = result.result
    if result is None or isinstance(result, str):
        return result or ""
    try:
        return pydantic_core.to_json(result, fallback=str).decode()
    except ValueError:
        return pydantic_core.to_json(as_unicode(result), fallback=str).decode()
