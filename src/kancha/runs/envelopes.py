"""Events as JSON for readers and senders outside the run, who may not have their classes."""

import base64
from dataclasses import dataclass
from functools import cache
from typing import Any

import orjson
import pydantic_core
from pydantic import BaseModel

from kancha.core.items import Json
from kancha.workflows.engine.host import Note
from kancha.workflows.events import Event, InternalDispatchEvent, StepState, StepStateChanged


@dataclass(frozen=True, slots=True)
class Envelope:
    """An event from outside: the name of its class, and its fields.

    `stored` is the event in the journal's own form, which keeps what JSON loses. Only another process gives that.
    """

    type: str | None
    value: Any
    stored: Any = None


def envelope_of(event: Event) -> Json:
    """`types` names the classes between the event's own and `Event`."""
    try:
        value = orjson.loads(event.model_dump_json(fallback=repr, warnings=False))
    except ValueError:
        try:
            value = orjson.loads(pydantic_core.to_json(as_unicode(event), fallback=repr, inf_nan_mode="null"))
        except (RecursionError, ValueError) as error:
            value = {"unreadable": f"It cannot be shown as JSON: {error}"}
    return {**_names(type(event)), "value": value}


def as_unicode(value: Any) -> Any:
    """For a value that JSON refused: its bytes in base64, and its text without lone surrogates."""
    if isinstance(value, BaseModel):
        return as_unicode(value.model_dump(warnings=False))
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {as_unicode(key) if isinstance(key, str | bytes) else key: as_unicode(value[key]) for key in value}
    return list(map(as_unicode, value)) if isinstance(value, list | tuple | set | frozenset) else value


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
