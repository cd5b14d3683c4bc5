"""Events as JSON for readers and senders outside the run, who may not have their classes."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import orjson

from kancha.core.items import Json
from kancha.workflows.engine.host import Note
from kancha.workflows.events import Event, InternalDispatchEvent, StepState, StepStateChanged


@dataclass(frozen=True, slots=True)
class Envelope:
    """An event from outside: the name of its class, and its fields."""

    type: str | None
    value: Any


def envelope_of(event: Event) -> Json:
    """`types` names the classes between the event's own and `Event`."""
    try:
        value = orjson.loads(event.model_dump_json(fallback=repr, warnings=False))
    except ValueError as error:
        value = {"unreadable": f"It cannot be shown as JSON: {error}"}
    return {**_names(type(event)), "value": value}


def packed(news: Event | Note) -> Any:
    """As the stream stores it. Most entries are notes on steps, so those are kept short."""
    if isinstance(news, Event):
        return envelope_of(news)
    step, state, worker, given, made = news
    return [step, state.value, worker, given.__name__, made and made.__name__]


def unpacked(entry: Any) -> Json:
    if isinstance(entry, dict):
        return entry
    step, state, worker, given, made = entry
    value = {
        "name": step,
        "step_state": StepState(state).value,
        "worker_id": "<enqueued>" if worker is None else str(worker),
    }
    return {**_names(StepStateChanged), "value": value | {"input_event_name": given, "output_event_name": made}}


def is_internal(entry: Any) -> bool:
    return not isinstance(entry, dict) or InternalDispatchEvent.__name__ in entry["types"]


@cache
def _names(kind: type[Event]) -> Json:
    between = [base.__name__ for base in kind.__mro__[1:] if issubclass(base, Event) and base is not Event]
    return {"type": kind.__name__, "types": between, "qualified_name": f"{kind.__module__}.{kind.__name__}"}
