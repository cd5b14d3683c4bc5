"""The data behind `ctx.store`, addressed by path.

Invariant: a value that has been read never changes afterwards, so a read can be remembered without a copy. A write
copies each container on its path the first time, and from then on changes that copy in place, until it is next read.
"""

import asyncio
from collections.abc import Callable, Iterable, MutableMapping
from contextlib import suppress
from copy import copy
from itertools import compress
from operator import is_not
from typing import Any, Final, Literal

from pydantic import BaseModel

from kancha.workflows.dictlike import DictLikeModel

Path = tuple[str, ...]
# `set` assigns as a program would, with a model's validation. `put` and `drop` go straight to a field of the root.
Change = tuple[Literal["set", "put", "drop", "extend", "merge", "root"], Path, Any]
Owned = dict[str, "Owned"]
MISSING: Final[Any] = object()


class Values:
    def __init__(self, root: BaseModel) -> None:
        self.root = shallow(root)
        self._owned: Owned = {}
        # For the stores that share these values. The reducer never looks at them.
        self.lock = asyncio.Lock()
        self.editor: asyncio.Task[Any] | None = None

    def read(self, path: Path) -> Any:
        """The value at `path`, or `MISSING`."""
        if not path:
            self._owned = {}
            return shallow(self.root)
        value, owned = self.root, self._owned
        for key in path:
            if owned and (isinstance(value, list) or hasattr(type(value), key)):
                owned.clear()  # A negative index or a property may lead to anything.
            parent, owned = owned, owned.get(key, {})
            if (value := child(value, key)) is MISSING:
                return MISSING
        parent.pop(path[-1], None)
        return value

    def view(self, keys: Iterable[str] | None) -> dict[str, Any]:
        """Some fields of the root, or with None all of them. One that is not there is `MISSING`."""
        if keys is None:
            self._owned = {}
            return fields_of(self.root)
        return {key: self.read((key,)) for key in keys}

    def apply(self, changes: Iterable[Change]) -> None:
        for operation, path, value in changes:
            if operation == "root":
                self.root, self._owned = shallow(value), {}
            elif operation == "extend":
                self._own(path)[0].extend(value)
            elif operation == "merge":
                holder, owned = self._own(path)
                holder.update(value)
                owned.clear()
            elif operation == "set":
                self._set(path, value)
            else:
                self._owned.pop(path[0], None)
                put_field(self.root, path[0], MISSING if operation == "drop" else value)

    def _set(self, path: Path, value: Any) -> None:
        holder, owned = self._own(path[:-1])
        if isinstance(holder, BaseModel) and holder.model_config.get("validate_assignment"):
            _assign(shallow(holder), path[-1], value)  # A model that refuses a value may keep it nevertheless.
        _assign(holder, path[-1], value)
        owned.clear() if isinstance(holder, list) else owned.pop(path[-1], None)

    def _own(self, path: Path) -> tuple[Any, Owned]:
        holder, owned = self.root, self._owned
        for key in path:
            if key not in owned or key.startswith("-"):
                old = child(holder, key)
                new = {} if old is MISSING else shallow(old)
                is_field = isinstance(holder, BaseModel) and key in vars(holder)
                _assign(vars(holder) if is_field else holder, key, new)
                if key.startswith("-"):
                    owned.clear()
                owned[key] = {}
            holder, owned = child(holder, key), owned[key]
        return holder, owned


def child(holder: Any, key: str) -> Any:
    if isinstance(holder, dict):
        return holder.get(key, MISSING)
    if isinstance(holder, DictLikeModel):
        if key in holder or callable(getattr(type(holder), key, None)):
            return holder.get(key, MISSING)
    elif key.lstrip("-").isdecimal():
        with suppress(TypeError, LookupError):
            return holder[int(key)]
    return getattr(holder, key, MISSING)


def _assign(holder: Any, key: str, value: Any) -> None:
    if isinstance(holder, dict):
        holder[key] = value
    elif isinstance(holder, list) and key.lstrip("-").isdecimal():
        holder[int(key)] = value
    else:
        setattr(holder, key, value)


def shallow(value: Any) -> Any:
    copied = copy(value)
    if isinstance(copied, DictLikeModel):
        copied._data = dict(copied._data)
    return copied


def parts_of(model: BaseModel) -> list[MutableMapping[str, Any]]:
    """Where a model keeps its values. The last is where an undeclared name goes."""
    parts: list[MutableMapping[str, Any] | None] = [model.__pydantic_private__, vars(model), model.__pydantic_extra__]
    if isinstance(model, DictLikeModel):
        parts.append(model._data)
    return [part for part in parts if part is not None]


def fields_of(model: BaseModel) -> dict[str, Any]:
    return {name: value for part in parts_of(model) for name, value in part.items()}


def put_field(model: BaseModel, name: str, value: Any) -> None:
    parts = parts_of(model)
    if name in type(model).__pydantic_fields__:
        part: MutableMapping[str, Any] = vars(model)
        model.__pydantic_fields_set__.add(name)
    else:
        part = parts[0] if name in model.__private_attributes__ else parts[-1]
    if value is MISSING:
        part.pop(name, None)
    else:
        part[name] = value


def difference(change: Change, old: Any, copied: Callable[[Any], Any]) -> list[Change]:
    """`change`, cut down to what is new, so that a list which grows by one item is not stored whole each time."""
    operation, path, new = change
    if _same(old, new):
        return []
    if type(old) is type(new) is list and old and _same(old, new[: len(old)]):
        return [("extend", path, copied(new[len(old) :]))]
    if type(old) is type(new) is dict and old and list(old) == list(new)[: len(old)]:
        keys = [*compress(new, map(is_not, old.values(), new.values())), *list(new)[len(old) :]]
        changed = {key: new[key] for key in keys if not _same(old.get(key, MISSING), new[key])}
        return [("merge", path, copied(changed))]
    return [(operation, path, copied(new))]


def _same(old: Any, new: Any) -> bool:
    return old is new or (type(old) is type(new) and (old == new) is True)
