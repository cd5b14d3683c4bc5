"""Models as JSON data that is tagged with the name of its class, and the way back.

A model can hold another event or an exception, which is rebuilt inside pydantic's validation, out of reach of any
argument. The tagger that is reading therefore makes itself `current`, so that its limits on classes hold there too.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any

from pydantic import BaseModel

_MODEL, _COMPONENT = "__is_pydantic", "__is_component"


class Tagger:
    """Finds a class by importing its name. Override `resolve_class` to read data that is not trusted."""

    def resolve_class(self, qualified_name: str) -> type[Any]:
        """The class that `module.Name` stands for."""
        module, _, name = qualified_name.rpartition(".")
        if module and isinstance(found := getattr(import_module(module), name), type):
            return found
        raise ValueError(f"{qualified_name!r} does not name a class. Write it as module.Class.")

    @contextmanager
    def validation_context(self) -> Iterator[None]:
        """Within the block, events and exceptions inside a model are found with this object's `resolve_class`."""
        token = _reading.set(self)
        try:
            yield
        finally:
            _reading.reset(token)

    def serialize_value(self, value: Any) -> Any:
        """Tag the models in `value`, and LlamaIndex's components, at any depth of lists and dicts."""
        if hasattr(value, "class_name") and hasattr(type(value), "from_dict"):
            return _tagged(_COMPONENT, value, value.to_dict())
        match value:
            case BaseModel():
                return _tagged(_MODEL, value, value.model_dump(mode="json"))
            case dict():
                return {key: self.serialize_value(item) for key, item in value.items()}
            case list():
                return list(map(self.serialize_value, value))
        return value

    def deserialize_value(self, data: Any) -> Any:
        """Undo `serialize_value`."""
        if isinstance(data, list):
            return list(map(self.deserialize_value, data))
        if not isinstance(data, dict):
            return data
        if not (data.get("qualified_name") and (data.get(_MODEL) or data.get(_COMPONENT))):
            return {key: self.deserialize_value(item) for key, item in data.items()}
        kind = self.resolve_class(data["qualified_name"])
        with self.validation_context():
            return (kind.model_validate if data.get(_MODEL) else kind.from_dict)(data["value"])


_reading: ContextVar[Tagger | None] = ContextVar("tagger", default=None)


def current() -> Tagger:
    return _reading.get() or Tagger()


def full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def short_name(kind: type) -> str:
    """The name in a tag, which leaves out any enclosing function or class."""
    return f"{kind.__module__}.{kind.__name__}"


def _tagged(tag: str, value: object, data: Any) -> dict[str, Any]:
    return {tag: True, "value": data, "qualified_name": short_name(type(value))}
