"""The form of `Context.to_dict`. It is stored by users: add to it, and change nothing."""

import sys
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

from kancha.core.items import Json
from kancha.workflows.codec import Codec
from kancha.workflows.context.serializers import BaseSerializer
from kancha.workflows.context.state_store import InMemoryStateStore
from kancha.workflows.declared import Declared
from kancha.workflows.engine import memory, snapshot
from kancha.workflows.engine.host import Program
from kancha.workflows.engine.memory import MemoryHost
from kancha.workflows.engine.runner import Runner
from kancha.workflows.engine.state import State
from kancha.workflows.errors import ContextSerdeError, JournalMismatchError

FORMAT = "kancha-context-1"
UNFINISHED = ("running", "cancelled")


class SerializerCoder:
    """Values go through the user's serializer. Exceptions and classes, which it does not know, go through our codec."""

    def __init__(self, program: Program, serializer: BaseSerializer) -> None:
        self._program, self._serializer = program, serializer

    @cached_property
    def _codec(self) -> Codec:
        return Codec(Declared(self._program.instance))

    def dump(self, value: Any) -> Any:
        if isinstance(value, type) and not self._codec.declared.name(value):
            return {"module": value.__module__, "name": value.__qualname__}
        if value is None or isinstance(value, type | Exception):
            return value and self._codec.dump(value)
        return self._serializer.serialize(value)

    def load(self, data: Any) -> Any:
        if isinstance(data, str):
            return self._serializer.deserialize(data)
        if data and "module" in data:
            return reduce(getattr, data["name"].split("."), sys.modules[data["module"]])
        return data and self._codec.load(data)


@dataclass(slots=True)
class SavedChild:
    """It can be read only when its step runs again, and says which workflow it is of."""

    data: Json
    serializer: BaseSerializer

    def restore(self, program: Program) -> tuple[State, MemoryHost]:
        return restore(program, self.data, self.serializer)

    def save(self, serializer: BaseSerializer) -> Json:
        return self.data


@dataclass(slots=True)
class LiveChild:
    """A child whose state is in memory."""

    runner: Runner

    def restore(self, program: Program) -> tuple[State, MemoryHost]:
        return revive(self.runner)

    def save(self, serializer: BaseSerializer) -> Json:
        runner = self.runner
        assert isinstance(runner.host, MemoryHost)
        return save(runner.program, runner.state, runner.host, runner, serializer, True)


def revive(runner: Runner) -> tuple[State, MemoryHost]:
    return runner.state, MemoryHost(saved=_children(runner.host, runner))


def _children(host: object, runner: Runner | None) -> dict[str, memory.SavedChild]:
    assert isinstance(host, MemoryHost)
    running = runner.children.runners if runner else {}
    return host.saved | {wait_id: LiveChild(child) for wait_id, child in running.items()}


def save(
    program: Program, state: State, host: MemoryHost, runner: Runner | None, serializer: BaseSerializer, store: bool
) -> Json:
    running = state.status in UNFINISHED
    data = {
        "format": FORMAT,
        "is_running": running,
        "state": InMemoryStateStore._over(state.values, None).to_dict(serializer) if store else {},
    }
    if running:
        children = {wait_id: child.save(serializer) for wait_id, child in _children(host, runner).items()}
        data |= {"run": snapshot.save(state, SerializerCoder(program, serializer)), "children": children}
    return data


def restore(program: Program, data: Json, serializer: BaseSerializer) -> tuple[State, MemoryHost]:
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise ContextSerdeError("This is not a context that this release saved. Pass the dict that `to_dict` gave.")
    try:
        saved = data["state"]
        values = InMemoryStateStore.from_dict(saved, serializer)._values if saved else program.blank_values()
        if not data["is_running"]:
            return State(values), MemoryHost()
        state = snapshot.restore(data["run"], values, program.graph, SerializerCoder(program, serializer))
        children = {wait_id: SavedChild(child, serializer) for wait_id, child in data["children"].items()}
    except JournalMismatchError as error:
        raise ContextSerdeError(f"The saved context does not fit this workflow: {error.message}.") from None
    except (AttributeError, LookupError, TypeError) as error:
        raise ContextSerdeError(f"The saved context is damaged ({error!r}). Pass it as `to_dict` gave it.") from error
    return state, MemoryHost(saved=children)
