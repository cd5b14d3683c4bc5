"""`ctx.store`: the state that a run's steps share."""

import asyncio
import warnings
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any, Generic, Protocol, Self, runtime_checkable

from pydantic import BaseModel, ValidationError
from typing_extensions import TypeVar

from kancha.workflows.context.draft import Draft
from kancha.workflows.context.serializers import BaseSerializer
from kancha.workflows.dictlike import DictLikeModel
from kancha.workflows.engine.copying import isolated
from kancha.workflows.engine.effects import Effects
from kancha.workflows.engine.values import (
    MISSING,
    Change,
    Path,
    Values,
    child,
    difference,
    fields_of,
    put_field,
    shallow,
)

__all__ = ["DictState", "InMemoryStateStore", "StateStore", "UnserializableKeyWarning"]

MAX_DEPTH = 1000
MAY_BE_LEFT_OUT = ("memory",)  # Where LlamaIndex's agents keep an object that cannot always be saved.


class DictState(DictLikeModel):
    """The state of a workflow that names no type for it. It takes any key."""


class UnserializableKeyWarning(Warning):
    """A value was left out of a saved context."""


MODEL_T = TypeVar("MODEL_T", bound=BaseModel, default=DictState)


@runtime_checkable
class StateStore(Protocol[MODEL_T]):
    """A path is a key, or keys and list positions joined by dots: `orders.0.total`."""

    @property
    def state_type(self) -> type[MODEL_T]: ...

    async def get(self, path: str, default: Any = ...) -> Any:
        """Raises `ValueError` if nothing is at `path` and there is no `default`."""

    async def set(self, path: str, value: Any) -> None:
        """Makes the dicts on the way that are not there yet."""

    async def get_state(self) -> MODEL_T: ...

    async def set_state(self, state: MODEL_T) -> None:
        """A state of a parent type changes only the fields that it has."""

    async def clear(self) -> None: ...

    def edit_state(self) -> AbstractAsyncContextManager[MODEL_T]:
        """Read and change the state with no other writer in between. If the block raises, nothing changes."""

    def to_dict(self, serializer: BaseSerializer) -> dict[str, Any]: ...


class InMemoryStateStore(Generic[MODEL_T]):
    """The `StateStore` of every run. In a step, all that is done through it is recorded."""

    __slots__ = ("_effects", "_values")

    def __init__(self, initial_state: MODEL_T) -> None:
        self._values = Values(initial_state)
        self._effects: Effects | None = None

    @classmethod
    def _over(cls, values: Values, effects: Effects | None) -> Self:
        store = cls.__new__(cls)
        store._values, store._effects = values, effects
        return store

    @property
    def state_type(self) -> type[MODEL_T]:
        return type(self._values.root)

    async def get(self, path: str, default: Any = ...) -> Any:
        effects, keys = self._effects, _split(path) if path else ()
        value = effects.read(keys) if effects else self._values.read(keys)
        if value is not MISSING:
            return effects.copy(value) if effects else value
        if default is ...:
            raise ValueError(f"The state has nothing at {path!r}. Set it first, or give `get` a default.")
        return default

    async def get_state(self) -> MODEL_T:
        return await self.get("")  # type: ignore[no-any-return]

    async def set(self, path: str, value: Any) -> None:
        if not path:
            raise ValueError("The path is empty. Name a key, or replace the whole state with `set_state`.")
        keys = _split(path)

        def changes() -> list[Change]:
            root = self._values.root
            if self._durable and len(keys) == 1 and not root.model_config.get("validate_assignment"):
                return difference(("set", keys, value), child(root, path), isolated)
            return [("set", keys, isolated(value) if self._durable else value)]

        await self._write(keys, changes)

    async def set_state(self, state: MODEL_T) -> None:
        await self._write((), lambda: self._replace(_merged(self._values.root, state)))

    async def clear(self) -> None:
        await self._write((), lambda: self._replace(blank(self.state_type, ValueError)))

    @asynccontextmanager
    async def edit_state(self) -> AsyncIterator[MODEL_T]:
        values, effects = self._values, self._effects
        if effects and (entry := effects.replayed("edit", None)):
            draft = Draft(_as_it_was(values.root, *entry.result))
            try:
                yield draft.model  # type: ignore[misc]
            finally:
                draft.close()
            return
        self._refuse_nesting()
        async with values.lock:
            values.editor, draft = asyncio.current_task(), Draft(values.root)
            with effects.holding_sends() if effects else nullcontext():
                try:
                    yield draft.model  # type: ignore[misc]
                except Exception:
                    if effects:  # So that on a rerun it sees the same state, and fails again.
                        effects.edit(draft.close()[0], [])
                    raise
                finally:
                    values.editor, (seen, changed) = None, draft.close()
                changes = self._changes(changed)
                effects.edit(seen, changes) if effects else values.apply(changes)

    def to_dict(self, serializer: BaseSerializer) -> dict[str, Any]:
        root = self._values.root
        data = {"_data": _save_keys(root, serializer)} if type(root) is DictState else serializer.serialize(root)
        kind = {"state_type": type(root).__name__, "state_module": type(root).__module__}
        return {"store_type": "in_memory", **kind, "state_data": data}

    @classmethod
    def from_dict(cls, serialized_state: dict[str, Any], serializer: BaseSerializer) -> "InMemoryStateStore[Any]":
        data = serialized_state.get("state_data") or {"_data": {}}
        if isinstance(data, str):
            state = serializer.deserialize(data)
        else:
            state = DictState()
            state._data = {key: serializer.deserialize(value) for key, value in data["_data"].items()}
        if not isinstance(state, BaseModel):
            raise ValueError(f"The saved state is a {type(state).__name__}, not a model. Pass what `to_dict` gave.")
        return InMemoryStateStore(state)

    @property
    def _durable(self) -> bool:
        return self._effects is not None and self._effects.runner.durable

    async def _write(self, path: Path, changes: Callable[[], list[Change]]) -> None:
        effects, values = self._effects, self._values
        if effects and effects.replayed("write", path):
            return
        if values.lock.locked():
            self._refuse_nesting()
            async with values.lock:
                pass  # Nothing is awaited from here to the write, so no edit can begin in between.
        effects.write(path, changes()) if effects else values.apply(changes())

    def _refuse_nesting(self) -> None:
        if self._values.editor is asyncio.current_task():
            raise RuntimeError("The store cannot be written inside `edit_state`. Change the state that it gave you.")

    def _replace(self, state: BaseModel) -> list[Change]:
        if not (self._durable and type(state) is type(self._values.root)):
            return [("root", (), isolated(state) if self._durable else state)]
        old, new = fields_of(self._values.root), fields_of(state)
        return self._changes((name, old.get(name, MISSING), new.get(name, MISSING)) for name in old | new)

    def _changes(self, changed: Iterable[tuple[str, Any, Any]]) -> list[Change]:
        changes: list[Change] = []
        for name, old, new in changed:
            if new is MISSING:
                changes.append(("drop", (name,), None))
            elif self._durable:
                changes += difference(("put", (name,), new), old, isolated)
            else:
                changes.append(("put", (name,), new))
        return changes


def blank(kind: type[BaseModel], refusal: type[Exception]) -> BaseModel:
    try:
        return kind()
    except ValidationError as error:
        raise refusal(f"The state {kind.__name__} cannot be made empty. Give each field a default.") from error


def _split(path: str) -> Path:
    keys = tuple(path.split(".", MAX_DEPTH))
    if len(keys) > MAX_DEPTH:
        raise ValueError(f"The path has more than {MAX_DEPTH} parts. Keep the state flatter.")
    return keys


def _merged(current: BaseModel, given: BaseModel) -> BaseModel:
    if isinstance(given, type(current)):
        return given
    if not isinstance(current, type(given)):
        kinds = type(current).__name__, type(given).__name__
        raise ValueError("The state must be a {0} or of a type that {0} derives from, not a {1}.".format(*kinds))
    merged: BaseModel = shallow(current)
    for name, value in fields_of(given).items():
        put_field(merged, name, value)
    return merged


def _as_it_was(root: BaseModel, before: dict[str, Any], whole: bool) -> BaseModel:
    past: BaseModel = shallow(root)
    if whole and isinstance(past, DictLikeModel):
        past._data.clear()
    for name, value in before.items():
        put_field(past, name, value)
    return past


def _save_keys(state: DictLikeModel, serializer: BaseSerializer) -> dict[str, str]:
    saved = {}
    for key, value in state.items():
        try:
            saved[key] = serializer.serialize(value)
        except Exception as error:
            if key not in MAY_BE_LEFT_OUT:
                raise ValueError(f"The value under {key!r} cannot be saved: {error}") from error
            warnings.warn(f"{key!r} cannot be saved. Set it again after loading.", UnserializableKeyWarning, 4)
    return saved
