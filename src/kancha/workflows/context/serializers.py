"""How `Context.to_dict` writes values, and `Context.from_dict` reads them. Hosted runs do not use these."""

import base64
import json
import pickle
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from typing import Any, Self

from kancha.workflows import events
from kancha.workflows.tagging import Tagger, full_name, short_name

__all__ = ["BaseSerializer", "JsonPickleSerializer", "JsonSerializer", "PickleSerializer"]

# The modules whose models a saved context may hold, whatever the user allows.
_OUR_MODULES = (events.__name__, "kancha.workflows.context.state_store")
_PICKLE_PREFIX = "gA"  # In base64, the opcode that opens a pickle. No JSON starts like this.


class BaseSerializer(ABC):
    """Turns a value into a string and back."""

    @abstractmethod
    def serialize(self, value: Any) -> str: ...

    @abstractmethod
    def deserialize(self, value: str) -> Any: ...

    def validation_context(self) -> AbstractContextManager[None]:
        """Entered around the validation of a model that this serializer has read."""
        return nullcontext()


class JsonSerializer(Tagger, BaseSerializer):
    """Writes JSON values, pydantic models and LlamaIndex components. Anything else is a `ValueError`.

    Reading imports the classes that the data names. `allowed_types` limits that to the classes, or `module.Class`
    names, that it lists, and to the library's own events. A listed class needs no import, so it may be a local one.
    """

    def __init__(self, *, allowed_types: Iterable[type[Any] | str] | None = None) -> None:
        self._allowed = None if allowed_types is None else _allowing({}, allowed_types)

    def with_types(self, *classes: type[Any]) -> Self:
        """A serializer that allows `classes` too."""
        if self._allowed is None:
            return self
        wider = copy(self)
        wider._allowed = _allowing(self._allowed, classes)
        return wider

    def resolve_class(self, qualified_name: str) -> type[Any]:
        if self._allowed is None:
            return super().resolve_class(qualified_name)
        if qualified_name in self._allowed:
            return self._allowed[qualified_name] or super().resolve_class(qualified_name)
        if qualified_name.rpartition(".")[0] in _OUR_MODULES:
            ours = super().resolve_class(qualified_name)
            if issubclass(ours, events.DictLikeModel):
                return ours
        raise ValueError(f"The data holds a {qualified_name}. If you trust it, add that class to allowed_types.")

    def serialize(self, value: Any) -> str:
        try:
            return json.dumps(self.serialize_value(value))
        except Exception as error:
            raise ValueError(
                f"Cannot write a {type(value).__name__} as JSON: {error}. Use a pydantic model, or PickleSerializer."
            ) from error

    def deserialize(self, value: str) -> Any:
        return self.deserialize_value(json.loads(value))


class PickleSerializer(JsonSerializer):
    """Writes JSON where it can, and a pickle otherwise. Reading a pickle runs code: read only what you wrote."""

    def serialize(self, value: Any) -> str:
        try:
            return super().serialize(value)
        except ValueError:
            return base64.b64encode(pickle.dumps(value)).decode()

    def deserialize(self, value: str) -> Any:
        if value.startswith(_PICKLE_PREFIX):
            return pickle.loads(base64.b64decode(value))
        return super().deserialize(value)


JsonPickleSerializer = PickleSerializer


def _allowing(known: dict[str, type | None], entries: Iterable[type[Any] | str]) -> dict[str, type | None]:
    """Add to a table of allowed names. A name without a class is imported when it is met."""
    allowed = dict(known)
    for entry in entries:
        if isinstance(entry, str):
            allowed.setdefault(entry, None)
        elif isinstance(entry, type) and entry is not Any:
            for name in (full_name(entry), short_name(entry)):
                if allowed.get(name) not in (None, entry):
                    raise ValueError(f"Two of the allowed_types are called {name}. Rename one of them.")
                allowed[name] = entry
        else:
            raise TypeError(f"allowed_types takes classes and their names, not {entry!r}.")
    return allowed
