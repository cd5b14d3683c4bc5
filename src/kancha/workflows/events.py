"""The events that steps exchange, and those that a run publishes about itself."""

import builtins
from datetime import datetime
from enum import Enum
from typing import Annotated, Any

from pydantic import Field, PlainSerializer, PlainValidator, model_serializer

from kancha.workflows import tagging
from kancha.workflows.dictlike import DictLikeModel

__all__ = [
    "CollectionReleaseEvent",
    "DictLikeModel",
    "Event",
    "EventType",
    "HumanResponseEvent",
    "IdleReleasedEvent",
    "InputRequiredEvent",
    "InternalDispatchEvent",
    "SerializableEvent",
    "SerializableEventType",
    "SerializableException",
    "SerializableOptionalEvent",
    "SerializableOptionalException",
    "StartEvent",
    "StepFailedEvent",
    "StepState",
    "StepStateChanged",
    "StopEvent",
    "UnhandledEvent",
    "UnreconstructedException",
    "WorkflowCancelledEvent",
    "WorkflowFailedEvent",
    "WorkflowIdleEvent",
    "WorkflowTimedOutEvent",
]


class Event(DictLikeModel):
    """What one step hands to another. Its class decides which steps get it."""


EventType = type[Event]


class UnreconstructedException(Exception):  # noqa: N818
    """Takes the place of a stored exception whose class is gone, is not allowed, or needs more than a message."""

    def __init__(self, message: str, *, original_type: str | None = None) -> None:
        super().__init__(message)
        self.original_type = original_type

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r}, original_type={self.original_type!r})"


def _write_event(event: Event) -> Any:
    return tagging.Tagger().serialize_value(event)


def _read_event(data: Any) -> Event:
    if isinstance(event := tagging.current().deserialize_value(data), Event):
        return event
    raise ValueError(f"Expected an event, not {type(event).__name__}.")


def _read_event_type(data: Any) -> EventType:
    kind = data if isinstance(data, type) else tagging.current().resolve_class(data)
    if issubclass(kind, Event):
        return kind
    raise ValueError(f"Expected a subclass of Event, not {kind.__name__}.")


def _write_exception(error: Exception) -> dict[str, Any]:
    return {"exception_type": tagging.full_name(type(error)), "exception_message": str(error)}


def _read_exception(data: Any) -> Exception:
    if isinstance(data, Exception):
        return data
    match data:
        case {"exception_type": str(name), "exception_message": str(message)}:
            return _rebuilt(name, message) or UnreconstructedException(message, original_type=name)
    raise ValueError("Expected an exception, or an object with exception_type and exception_message.")


def _rebuilt(name: str, message: str) -> Exception | None:
    module, _, last = name.rpartition(".")
    try:
        kind = getattr(builtins, last) if module == "builtins" else tagging.current().resolve_class(name)
        return kind(message) if issubclass(kind, Exception) else None
    except Exception:
        return None


# Types for the fields of an event whose values must keep their class through JSON.
SerializableEvent = Annotated[Event, PlainValidator(_read_event), PlainSerializer(_write_event)]
SerializableEventType = Annotated[EventType, PlainValidator(_read_event_type), PlainSerializer(tagging.full_name)]
SerializableException = Annotated[Exception, PlainValidator(_read_exception), PlainSerializer(_write_exception)]
SerializableOptionalEvent = SerializableEvent | None
SerializableOptionalException = SerializableException | None


class StartEvent(Event):
    """Begins a run. It carries the keywords given to `run`."""


class StopEvent(Event):
    """Ends a run. Awaiting the run gives `result`, or the event itself if it is of a subclass."""

    def __init__(self, result: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        object.__setattr__(self, "_result", result)

    @property
    def result(self) -> Any:
        return self._get_result()

    def _get_result(self) -> Any:
        """A subclass may override this to work `result` out from its fields."""
        return self._result

    @model_serializer(mode="wrap")
    def custom_model_dump(self, handler: Any) -> dict[str, Any]:
        """The declared fields and the result. Dynamic fields are left out."""
        dumped: dict[str, Any] = handler(self)
        return dumped if self._result is None else dumped | {"result": self._result}

    def __repr__(self) -> str:
        shown = dict(self._data) | self.model_dump()
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    def __str__(self) -> str:
        return str(self._result)


class InputRequiredEvent(Event):
    """Asks a person for something. When a step returns one it goes to the stream, and no step has to take it."""


class HumanResponseEvent(Event):
    """A person's answer, sent in from outside. No step has to return it."""


class StepFailedEvent(Event):
    """What a `@catch_error` step gets once another step has failed for the last time."""

    step_name: str
    input_event: SerializableEvent
    exception: SerializableException
    attempts: int
    elapsed_seconds: float
    failed_at: datetime


class CollectionReleaseEvent(Event):
    """The `input_event` of a failure in a step with a list parameter. `events` is the list that the step was given."""

    events: list[SerializableEvent] = Field(default_factory=list)
    stream_id: str = ""
    binding_id: str = ""


class WorkflowFailedEvent(StopEvent):
    """Ends the stream of a run that failed. `attempts` and `elapsed_seconds` are None unless a step raised."""

    step_name: str
    exception: SerializableException
    attempts: int | None = None
    elapsed_seconds: float | None = None


class WorkflowTimedOutEvent(StopEvent):
    """Ends the stream of a run that took more than `timeout` seconds, while `active_steps` were at work."""

    timeout: float
    active_steps: list[str]


class WorkflowCancelledEvent(StopEvent):
    """Ends the stream of a run that was cancelled."""


class IdleReleasedEvent(StopEvent):
    """Marks a run that left memory while it waited. Kancha never publishes it; it is here for code that names it."""


class InternalDispatchEvent(Event):
    """News from the engine, which only `stream_events(expose_internal=True)` shows."""


class WorkflowIdleEvent(InternalDispatchEvent):
    """The run can do nothing more until an event comes from outside."""


class UnhandledEvent(InternalDispatchEvent):
    """No step and no wait took an event. `step_name` is the step that it was addressed to, if any."""

    event_type: str
    qualified_name: str
    step_name: str | None = None
    idle: bool


class StepState(Enum):
    """`PREPARING` means that the event is queued because all of the step's workers are busy."""

    PREPARING = "preparing"
    RUNNING = "running"
    NOT_RUNNING = "not_running"


class StepStateChanged(InternalDispatchEvent):
    """The step called `name` was queued, began or ended."""

    name: str
    step_state: StepState
    worker_id: str
    input_event_name: str
    output_event_name: str | None = None
