"""Values as JSON and back, exactly, and only as the types that a workflow declares.

Whatever JSON has no word for becomes `{"$": TAG, "v": ...}`. Models are rebuilt without running their validators
again. This is a stored format: add to it, and change nothing.
"""

import base64
import dataclasses
import math
import os
from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote_to_bytes
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import BaseModel, TypeAdapter

from kancha.workflows.declared import Declared
from kancha.workflows.dictlike import DictLikeModel
from kancha.workflows.errors import ContextSerdeError, JournalMismatchError

_SCALARS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "int": (int, hex, lambda text: int(text, 16)),
    "float": (float, repr, float),
    "str": (str, lambda text: _b64(text.encode(errors="surrogatepass")), lambda text: _text(base64.b64decode(text))),
    "bytes": (bytes, lambda data: _b64(data), base64.b64decode),
    "datetime": (datetime, lambda moment: [moment.isoformat(), _zone(moment)], lambda parts: _moment(*parts)),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "timedelta": (timedelta, lambda span: [span.days, span.seconds, span.microseconds], lambda n: timedelta(*n)),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "path": (type(Path()), lambda path: quote(bytes(path)), lambda text: Path(os.fsdecode(unquote_to_bytes(text)))),
}
_SEQUENCES: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS: dict[str, type] = {"dict": dict, "counter": Counter, "ordered": OrderedDict}
_TAGS = {kind: tag for tag, (kind, _, _) in _SCALARS.items()} | {k: tag for tag, k in (_SEQUENCES | _MAPPINGS).items()}
MAX_DEPTH = 50


class Codec:
    def __init__(self, declared: Declared) -> None:
        self.declared = declared
        self._open: set[int] = set()

    def dump(self, value: Any, depth: int = 0) -> Any:
        kind = type(value)
        if _is_unicode(value) if kind is str else (value is None or kind is bool):
            return value
        if (kind is int and -(2**63) <= value < 2**63) or (kind is float and math.isfinite(value)):
            return value
        if (depth := depth + 1) > MAX_DEPTH:
            raise ContextSerdeError(f"A value holds itself, or is nested more than {MAX_DEPTH} deep. Flatten it.")
        if kind is list:
            return [self.dump(item, depth) for item in value]
        if kind is dict and all(type(key) is str and key != "$" and _is_unicode(key) for key in value):
            return {key: self.dump(item, depth) for key, item in value.items()}
        if id(value) in self._open:  # The depth would tell too, but where a refusal is passed over, only after ages.
            raise ContextSerdeError(f"A {kind.__name__} holds itself, so it cannot be stored with a run. Flatten it.")
        self._open.add(id(value))
        try:
            return self._dump_model(value, depth) if isinstance(value, BaseModel) else self._dump_other(value, depth)
        finally:
            self._open.remove(id(value))

    def load(self, data: Any) -> Any:
        if type(data) is list:
            return [self.load(item) for item in data]
        if type(data) is not dict:
            return data
        if (tag := data.get("$")) is None:
            return {key: self.load(item) for key, item in data.items()}
        if tag in _SCALARS:
            return _SCALARS[tag][2](data["v"])
        if tag in _SEQUENCES:
            return _SEQUENCES[tag](self.load(data["v"]))
        if tag in _MAPPINGS:
            return _MAPPINGS[tag](dict(self.load(data["v"])))
        if tag == "deque":
            return deque(*self.load(data["v"]))
        if tag == "error":
            return self._load_error(data)
        return self._load_declared(tag, self._find(data["t"]), data)

    def _dump_other(self, value: Any, depth: int) -> Any:
        tag = _TAGS.get(type(value), "")
        if tag in _SCALARS:
            return {"$": tag, "v": _SCALARS[tag][1](value)}
        if tag:
            items = [list(pair) for pair in value.items()] if tag in _MAPPINGS else list(value)
            return {"$": tag, "v": self.dump(items, depth)}
        if type(value) is deque:
            return {"$": "deque", "v": self.dump([list(value), value.maxlen], depth)}
        if isinstance(value, Exception):
            return self._dump_error(value, depth)
        if isinstance(value, type):
            return {"$": "type", "t": self._name(value)}
        name = self._name(type(value))
        if isinstance(value, Enum):
            return {"$": "enum", "t": name, "v": self.dump(value.value, depth)}
        names = getattr(value, "_fields", None) or [field.name for field in dataclasses.fields(value)]
        return {"$": "record", "t": name, "v": {key: self.dump(getattr(value, key), depth) for key in names}}

    def _dump_model(self, model: BaseModel, depth: int) -> Any:
        declared = type(model).__pydantic_fields__
        fields: dict[str, Any] = {}
        data = {"$": "model", "t": self._name(type(model)), "v": fields}
        for name, value in vars(model).items():
            try:
                if name in declared:
                    fields[name] = self.dump(value, depth)
            except ContextSerdeError as error:
                if not declared[name].exclude:
                    fields[name] = {"$": "field", "v": _by_annotation(declared[name].annotation, value, error)}
        if unset := fields.keys() - model.__pydantic_fields_set__:
            data["unset"] = sorted(unset)
        if model.__pydantic_extra__:
            data["extra"] = self.dump(model.__pydantic_extra__, depth)
        if model.__pydantic_private__:
            data["private"] = self._dump_storable(model.__pydantic_private__, depth)
        if isinstance(model, DictLikeModel):
            if model._data:
                data["data"] = self.dump(dict(model._data), depth)
            if model._result is not None:
                data["result"] = self.dump(model._result, depth)
        return data

    def _dump_error(self, error: Exception, depth: int) -> Any:
        """As the nearest class that the workflow can name, which is all that its `except` clauses can tell apart."""
        names = [name for kind in type(error).__mro__ if (name := self.declared.name(kind))]
        args = error.__reduce__()[1] if type(error).__module__ == "builtins" else error.args  # With a file's name.
        parts = self._dump_storable({"args": args}, depth)
        message = str(error) if self.declared.name(type(error)) else f"{type(error).__name__}: {error}"
        parts["fields"] = self._dump_storable(vars(error), depth)
        return {"$": "error", "t": names, "message": self.dump(message), **parts}

    def _dump_storable(self, entries: dict[str, Any], depth: int) -> dict[str, Any]:
        stored = {}
        for key, value in entries.items():
            with suppress(ContextSerdeError):
                stored[key] = self.dump(value, depth)
        return stored

    def _load_declared(self, tag: str, kind: Any, data: Any) -> Any:
        if tag == "type":
            return kind
        try:
            if tag == "model":
                return self._load_model(kind, data)
            if tag == "enum":
                return kind(self.load(data["v"]))
            return _record(kind, self.load(data["v"]))
        except (AttributeError, TypeError, ValueError) as error:
            raise JournalMismatchError(f"it holds a {kind.__name__} that no longer fits that type: {error}") from None

    def _load_model(self, kind: type[BaseModel], data: Any) -> BaseModel:
        fields: dict[str, Any] = {}
        for name, field in kind.__pydantic_fields__.items():
            if name not in data["v"]:
                if field.is_required():
                    raise ValueError(f"it has no {name!r}, and that field has no default")
                fields[name] = field.get_default(call_default_factory=True, validated_data=fields)
            elif type(value := data["v"][name]) is dict and value.get("$") == "field":
                fields[name] = TypeAdapter(field.annotation or Any).validate_python(value["v"])
            else:
                fields[name] = self.load(value)
        private = {name: info.get_default() for name, info in kind.__private_attributes__.items()}
        extra = self.load(data.get("extra", {})) if kind.model_config.get("extra") == "allow" else None
        model = kind.__new__(kind)
        BaseModel.__setstate__(
            model,
            {
                "__dict__": fields,
                "__pydantic_fields_set__": (fields.keys() & data["v"].keys()) - set(data.get("unset", ())),
                "__pydantic_extra__": extra,
                "__pydantic_private__": private | self.load(data.get("private", {})) or None,
            },
        )
        if isinstance(model, DictLikeModel):
            model._data, model._result = self.load(data.get("data", {})), self.load(data.get("result"))
        return model

    def _load_error(self, data: Any) -> Exception:
        message = self.load(data["message"])
        for kind in filter(None, map(self.declared.find, data["t"])):
            with suppress(Exception):
                args = self.load(data.get("args", []))
                if kind.__module__ == "builtins":
                    error: Exception = kind(*args)
                else:  # Its `__init__` may take anything.
                    error = kind.__new__(kind)  # type: ignore[call-overload]
                    error.args = args
                vars(error).update(self.load(data["fields"]))
                if str(error) != message:
                    error.args = (message,)
                return error
        return Exception(message)

    def _name(self, kind: type) -> str:
        if name := self.declared.name(kind):
            return name
        raise ContextSerdeError(
            f"A {kind.__name__} cannot be stored with a run. Use plain data, or a pydantic model, dataclass or enum "
            "that is defined or imported in the workflow's module."
        )

    def _find(self, name: str) -> type:
        if kind := self.declared.find(name):
            return kind
        raise JournalMismatchError(f"it holds a {name}, which the workflow no longer declares")


def _by_annotation(annotation: Any, value: Any, refusal: ContextSerdeError) -> Any:
    """For what only pydantic knows how to write, such as a URL. A secret, which it writes as stars, is refused."""
    with suppress(Exception):
        adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        written = adapter.dump_python(value, mode="json", warnings="error")
        if adapter.validate_python(written) == value:
            return written
    raise refusal


def _record(kind: Any, fields: dict[str, Any]) -> Any:
    if issubclass(kind, tuple):
        return kind(**fields)
    record = kind.__new__(kind)
    for field in dataclasses.fields(kind):
        if field.name not in fields and field.default is field.default_factory:
            raise ValueError(f"it has no {field.name!r}, and that field has no default")
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        object.__setattr__(record, field.name, fields.get(field.name, default))
    return record


def _is_unicode(text: str) -> bool:
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


def _b64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _text(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


def _zone(moment: datetime) -> str | None:
    return getattr(moment.tzinfo, "key", None)


def _moment(text: str, zone: str | None) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment.astimezone(ZoneInfo(zone)) if zone else moment
