"""Runs a workflow to its end and keeps what it streamed."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from kancha.workflows.context import Context
from kancha.workflows.events import Event, EventType, StartEvent
from kancha.workflows.workflow import Workflow


@dataclass
class WorkflowTestResult:
    """`collected` is the stream, and `event_types` counts it by class."""

    collected: list[Event]
    event_types: dict[EventType, int]
    result: Any
    ctx: Context[Any]


class WorkflowTestRunner:
    """`await WorkflowTestRunner(workflow).run(StartEvent(topic="tides"))`."""

    def __init__(self, workflow: Workflow) -> None:
        self._workflow = workflow

    async def run(
        self,
        start_event: StartEvent | None = None,
        ctx: Context[Any] | None = None,
        expose_internal: bool = True,
        exclude_events: list[EventType] | None = None,
    ) -> WorkflowTestResult:
        """Raises what the run raises. `exclude_events` leaves out exactly those classes, not their subclasses."""
        handler = self._workflow.run(ctx=ctx, start_event=start_event)
        stream = handler.stream_events(expose_internal=expose_internal)
        events = [event async for event in stream if type(event) not in (exclude_events or ())]
        return WorkflowTestResult(events, dict(Counter(map(type, events))), await handler, handler.ctx)
