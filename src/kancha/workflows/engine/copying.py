"""Deep copies of state and events, several times quicker than `deepcopy` on plain data."""

from copy import copy, deepcopy
from typing import Any, TypeVar

from pydantic import BaseModel

from kancha.workflows.dictlike import DictLikeModel

T = TypeVar("T")
ATOMS = frozenset({str, int, float, bool, bytes, type(None)})


def isolated(value: T) -> T:
    """A copy that shares nothing with `value`, but for what cannot be copied, such as a client or a lock."""
    return value if type(value) in ATOMS else _copy(value, {})


def _copy(value: Any, memo: dict[int, Any]) -> Any:
    kind = type(value)
    if kind in ATOMS:
        return value
    if id(value) in memo:
        return memo[id(value)]
    if kind is list:
        memo[id(value)] = items = value.copy()
        if not ATOMS.issuperset(map(type, items)):
            items[:] = [_copy(item, memo) for item in value]
        return items
    if kind is dict:
        memo[id(value)] = entries = value.copy()
        _fill(entries, memo)
        return entries
    if isinstance(value, BaseModel) and kind.__deepcopy__ in (BaseModel.__deepcopy__, DictLikeModel.__deepcopy__):
        return _copy_model(value, memo)
    try:
        return deepcopy(value, memo)
    except Exception:
        return memo.setdefault(id(value), value)


def _copy_model(model: BaseModel, memo: dict[int, Any]) -> BaseModel:
    if type(model).__copy__ is DictLikeModel.__copy__ and _is_flat(model):
        return memo.setdefault(id(model), _copy_flat(model))  # type: ignore[no-any-return]
    memo[id(model)] = copied = copy(model)
    declared = type(model).__pydantic_fields__
    for name, value in vars(model).items():
        if type(value) not in ATOMS and not (name in declared and declared[name].exclude):
            vars(copied)[name] = _copy(value, memo)
    for part in (copied.__pydantic_extra__, copied.__pydantic_private__):
        if part:
            _fill(part, memo)
    if isinstance(copied, DictLikeModel):
        copied._data = data = dict(copied._data)
        _fill(data, memo)
        if copied._result is not None:
            copied._result = _copy(copied._result, memo)
    return copied


def _is_flat(event: Any) -> bool:
    has_more = event._data or event._result is not None or event.__pydantic_private__
    return not has_more and event.__pydantic_extra__ is None and ATOMS.issuperset(map(type, vars(event).values()))


def _copy_flat(event: BaseModel) -> BaseModel:
    """Most events are like this, and a durable step copies two. pydantic's own copy takes three times as long."""
    copied, put = object.__new__(type(event)), object.__setattr__
    put(copied, "__dict__", vars(event).copy())
    put(copied, "__pydantic_fields_set__", event.__pydantic_fields_set__.copy())
    put(copied, "__pydantic_private__", None if event.__pydantic_private__ is None else {})
    put(copied, "_data", {})
    for name in ("__pydantic_extra__", "_result"):
        put(copied, name, None)
    return copied


def _fill(entries: dict[Any, Any], memo: dict[int, Any]) -> None:
    if not ATOMS.issuperset(map(type, entries.values())):
        for key, value in entries.items():
            entries[key] = _copy(value, memo)
