"""The state as an `edit_state` block sees it: a copy, of which a field is made only when the block first touches it."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from copy import copy
from functools import cache
from typing import Any

from pydantic import BaseModel

from kancha.workflows.dictlike import DictLikeModel
from kancha.workflows.engine.copying import ATOMS, isolated
from kancha.workflows.engine.lazy import lazily_isolated, settled
from kancha.workflows.engine.values import MISSING

# For each open draft, by its id: the fields that it still shares with the state.
_SHARED: dict[int, dict[str, Any]] = {}


class Draft:
    def __init__(self, root: BaseModel) -> None:
        self.model = model = copy(root)
        self._before = _fixed_fields(root)
        self._overlay: Overlay | None = None
        if isinstance(model, DictLikeModel):
            model._data = self._overlay = Overlay(model._data)
        for part in filter(None, [model.__pydantic_private__, model.__pydantic_extra__]):
            part.update(isolated(part))
        declared = type(root).__pydantic_fields__
        shared = {
            name: value
            for name, value in vars(root).items()
            if type(value) not in ATOMS and name in declared and not declared[name].exclude
        }
        if shared:
            _SHARED[id(model)] = shared
            object.__setattr__(model, "__class__", _lazy(type(root)))

    def close(self) -> tuple[list[str] | None, list[tuple[str, Any, Any]]]:
        """The names that the block may have seen, or None for all; and each changed one, with its old and new value."""
        _settle(self.model, copying=False)
        before, after, overlay = self._before, _fixed_fields(self.model), self._overlay
        if overlay is not None:
            before, after = before | overlay.before, after | overlay.own
        changed = [(name, before.get(name, MISSING), settled(after.get(name, MISSING))) for name in before | after]
        seen = None if overlay is not None and overlay.listed else list(before)
        return seen, [change for change in changed if change[1] is not change[2]]


class Overlay(MutableMapping[str, Any]):
    """Dynamic fields. `MISSING` stands for a key that is not there."""

    def __init__(self, base: Mapping[str, Any]) -> None:
        self._base = base
        self.before: dict[str, Any] = {}
        self.own: dict[str, Any] = {}
        self.listed = False

    def __getitem__(self, key: str) -> Any:
        if key not in self.own:
            old = self.before[key] = self._base.get(key, MISSING)
            self.own[key] = old if old is MISSING else lazily_isolated(old)
        if self.own[key] is MISSING:
            raise KeyError(key)
        return self.own[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self.before.setdefault(key, self._base.get(key, MISSING))
        self.own[key] = value

    def __delitem__(self, key: str) -> None:
        self[key]
        self.own[key] = MISSING

    def __iter__(self) -> Iterator[str]:
        self.listed = True
        return iter([key for key, value in {**self._base, **self.own}.items() if value is not MISSING])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(dict(self))


class _CopiedOnRead:
    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, model: BaseModel | None, _owner: type) -> Any:
        if model is None:
            raise AttributeError(self._name)
        fields, name = vars(model), self._name
        if _SHARED[id(model)].pop(name, MISSING) is fields[name]:
            fields[name] = lazily_isolated(fields[name])
        return fields[name]

    def __set__(self, model: BaseModel, value: Any) -> None:
        vars(model)[self._name] = value


@cache
def _lazy(kind: type[BaseModel]) -> type[BaseModel]:
    """A subclass that a draft belongs to only while it is open, and only until it is used as a whole."""

    def settling(name: str) -> Callable[..., Any]:
        def method(model: BaseModel, *args: Any) -> Any:
            _settle(model, copying=True)
            return getattr(model, name)(*args)

        return method

    wholesale = {name: settling(name) for name in ("__copy__", "__deepcopy__", "__eq__", "__iter__", "__reduce_ex__")}
    names = {"__module__": kind.__module__, "__qualname__": kind.__qualname__, "__slots__": ()}
    lazy: type[BaseModel] = type(kind)(kind.__name__, (kind,), wholesale | names)  # type: ignore[misc]
    for name in kind.__pydantic_fields__:
        type.__setattr__(lazy, name, _CopiedOnRead(name))
    return lazy


def _settle(model: BaseModel, *, copying: bool) -> None:
    if id(model) in _SHARED:
        for name in list(_SHARED[id(model)]) if copying else ():
            getattr(model, name)
        del _SHARED[id(model)]
        object.__setattr__(model, "__class__", type(model).__base__)


def _fixed_fields(model: BaseModel) -> dict[str, Any]:
    return {**(model.__pydantic_private__ or {}), **vars(model), **(model.__pydantic_extra__ or {})}
