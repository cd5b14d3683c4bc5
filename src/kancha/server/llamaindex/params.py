from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar

from kancha.core.errors import RequestError
from kancha.core.params import Params
from kancha.runs.envelopes import Envelope
from kancha.server.exchange import parse_json

_NAMES, _VALUES = {"type", "qualified_name"}, {"value", "data"}
_ENVELOPE = {*_NAMES, *_VALUES, "types", "__is_pydantic"}


class HandlerParams(Params):
    start_event: dict[str, Any] | str | None = None
    """The start event's fields, or `{"type", "value"}`; either may be JSON in a string."""
    kwargs: dict[str, Any] | None = None
    """The start event's fields, if there is no `start_event`."""
    handler_id: str | None = None
    """The new run's id. One that is in use is refused."""
    UNSUPPORTED: ClassVar[Mapping[str, object]] = {"context": {}}

    def start(self) -> Envelope:
        if self.start_event is None:
            return Envelope(None, self.kwargs or {})
        data = _as_object(self.start_event, "start_event")
        return _opened(data, "start_event") if _is_envelope(data) else Envelope(None, data)


class HandlerEventParams(Params):
    event: dict[str, Any] | str
    """`{"type", "value"}`, or that as JSON in a string. A `qualified_name` may stand in for the type."""
    step: str | None = None

    def envelope(self) -> Envelope:
        if not _is_envelope(data := _as_object(self.event, "event")):
            raise RequestError(
                'The event needs its type and its fields. Write it as {"type": NAME, "value": {...}}.',
                param="event",
                code="invalid_event",
            )
        return _opened(data, "event")


def _as_object(given: dict[str, Any] | str, param: str) -> dict[str, Any]:
    with suppress(RequestError):
        if isinstance(data := parse_json(given.encode()) if isinstance(given, str) else given, dict):
            return data
    raise RequestError(f"The parameter {param!r} is not a JSON object. Make it one.", param=param, code="invalid_event")


def _is_envelope(data: dict[str, Any]) -> bool:
    """A start event may itself have a field called `type` or `value`."""
    return bool(data.keys() & _NAMES and data.keys() & _VALUES) and data.keys() <= _ENVELOPE


def _opened(data: dict[str, Any], param: str) -> Envelope:
    """Of a qualified name only the class counts, since the caller's module may be named otherwise. None is imported."""
    name, value = data.get("type") or data.get("qualified_name"), data.get("value", data.get("data"))
    if not (isinstance(name, str) and isinstance(value, dict | None)):
        raise RequestError(
            "An event's type is a name, and its value an object. Send it so.", param=param, code="invalid_event"
        )
    return Envelope(name if data.get("type") else name.rpartition(".")[2], value or {})
