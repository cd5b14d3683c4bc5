"""Copies of long lists and dicts whose items are copied only once they are looked at.

Without them, edits that each add one item to a list would each copy all of its items. Code in C that reads a list's
memory, as pydantic and `heapq` do, is not noticed, and gets the original's items.
"""

from collections.abc import Callable
from typing import Any

from kancha.workflows.engine.copying import isolated

MIN_ITEMS = 64


class _List(list[Any]):
    """Its first `shared` items are still the original's."""

    shared = 0

    def unshare(self) -> None:
        head, self.shared = slice(self.shared), 0
        list.__setitem__(self, head, isolated(list.__getitem__(self, head)))

    def __radd__(self, other: list[Any]) -> list[Any]:
        return other + self.copy()

    def __reduce_ex__(self, _: object) -> Any:
        return list, (self.copy(),)


class _Dict(dict[Any, Any]):
    """A value is still the original's if it is the very object that `original` has."""

    original: dict[Any, Any] | None = None

    def unshare(self) -> None:
        for key in list(dict.keys(self)) if self.original else ():
            self[key]
        self.original = None

    def __getitem__(self, key: Any) -> Any:
        value = super().__getitem__(key)
        if self.original and self.original.get(key) is value:
            value = self[key] = isolated(value)
        return value

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def setdefault(self, key: Any, default: Any = None) -> Any:
        super().setdefault(key, default)
        return self[key]

    def __reduce_ex__(self, _: object) -> Any:
        return dict, (self.copy(),)


def _unsharing(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(self: _List | _Dict, *args: Any, **kwargs: Any) -> Any:
        self.unshare()
        return method(self, *args, **kwargs)

    return call


# Every method that hands out items, or moves them.
for _kind, _names in {
    _List: "__getitem__ __setitem__ __delitem__ __iter__ __reversed__ __add__ __mul__ __rmul__ __imul__ "
    "clear copy insert pop remove reverse sort",
    _Dict: "__iter__ __or__ __ror__ copy items values pop popitem",
}.items():
    for _name in _names.split():
        setattr(_kind, _name, _unsharing(getattr(_kind, _name)))


def lazily_isolated(value: Any) -> Any:
    if type(value) not in (list, dict) or len(value) < MIN_ITEMS:
        return isolated(value)
    if type(value) is list:
        items = _List(value)
        items.shared = len(value)
        return items
    entries = _Dict(value)
    entries.original = value
    return entries


def settled(value: Any) -> Any:
    """A plain list or dict again, which shares with the original whatever was not looked at."""
    if type(value) is _List:
        return list.copy(value)
    return dict(dict.items(value)) if type(value) is _Dict else value
