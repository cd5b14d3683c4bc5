"""The types that a workflow declares. Nothing stored or received is ever turned into any other, nor imported by name.

They are the models, dataclasses, enums and exceptions that the workflow's code can name: in its steps' signatures, in
the modules and functions where its steps are written, and in the fields of those types. So are those of its children.
"""

import builtins
import dataclasses
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum
from inspect import unwrap
from types import CodeType, ModuleType
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import BaseModel

from kancha.core import errors as core_errors
from kancha.workflows import errors, events
from kancha.workflows.context.state_store import DictState
from kancha.workflows.events import Event
from kancha.workflows.graph import Graph
from kancha.workflows.validation import graph_of, steps_of


class Declared:
    """A type goes by its bare name, so that moving a file harms no run. A later one of that name adds its module."""

    def __init__(self, workflow: object, extra: Iterable[type] = ()) -> None:
        self._types: dict[str, type] = {}
        self._names: dict[type, str] = {}
        self._visited: set[int] = set()
        graph = graph_of(workflow)
        self._add_all([*_in_signatures(graph), *extra])
        self._add_all(value for module in (events, errors, core_errors, builtins) for value in vars(module).values())
        self._add_workflow(workflow)
        del self._visited

    def name(self, kind: type) -> str | None:
        return self._names.get(kind) or self._twin(kind)

    def find(self, name: str) -> type | None:
        return self._types.get(name)

    def types(self) -> list[type]:
        return list(self._names)

    def events(self) -> dict[str, type[Event]]:
        return {name: kind for name, kind in self._types.items() if issubclass(kind, Event)}

    def _twin(self, kind: type) -> str | None:
        """A project runs its files under names of its own, so a caller that imports one has each class over again."""
        known, origin = self._types.get(kind.__name__), _origin(kind)
        return kind.__name__ if known and origin and origin == _origin(known) else None

    def _add_workflow(self, workflow: object) -> None:
        self._visited.add(id(workflow))
        for step in steps_of(workflow).values():
            self._add_all([*step.takes, *step.returns, step.state_type, *_in_reach(step.function)])
            self._add_all(kind for provided in step.provided.values() for kind in getattr(provided, "__stores__", ()))
        classes = (workflow if isinstance(workflow, type) else type(workflow)).__mro__
        self._add_all(value for holder in (workflow, *classes) for value in list(vars(holder).values()))

    def _add_all(self, values: Iterable[Any]) -> None:
        pending = list(values)
        for value in pending:  # It grows as we go, so that nearer types get the bare names.
            kind = value if isinstance(value, type) else type(value)
            if id(value) in self._visited:
                continue
            if getattr(kind, "__is_workflow__", False):
                self._add_workflow(value)
            elif kind is value and kind not in self._names and _is_data(kind):
                name = kind.__name__ if kind.__name__ not in self._types else f"{kind.__module__}.{kind.__qualname__}"
                if self._types.setdefault(name, kind) is kind:
                    self._names[kind] = name
                    pending += _in_fields(kind)


def _origin(kind: type) -> tuple[str, str] | None:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return (os.path.realpath(file), kind.__qualname__) if file and "<locals>" not in kind.__qualname__ else None


def _is_data(kind: type) -> bool:
    named_tuple = issubclass(kind, tuple) and hasattr(kind, "_fields")
    return named_tuple or dataclasses.is_dataclass(kind) or issubclass(kind, BaseModel | Enum | Exception)


def _in_signatures(graph: Graph) -> Iterator[Any]:
    yield from (graph.state_type, DictState)
    for step in graph.steps.values():
        yield from (*step.takes, *step.returns)


def _in_reach(function: Any) -> Iterator[Any]:
    function = unwrap(function)
    near = list(getattr(function, "__globals__", {}).values())
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):
            near.append(cell.cell_contents)
    yield from near
    names = sorted(_names_in(function.__code__)) if hasattr(function, "__code__") else []
    for module in (value for value in near if isinstance(value, ModuleType)):
        yield from (vars(module)[name] for name in names if name in vars(module))


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _in_fields(kind: type) -> list[Any]:
    hints: list[Any] = []
    if issubclass(kind, BaseModel):
        hints = [field.annotation for field in getattr(kind, "__pydantic_fields__", {}).values()]
    elif not issubclass(kind, Enum | Exception):
        with suppress(Exception):  # Its annotations may name what exists only for type checkers.
            hints = list(get_type_hints(kind).values())
    for hint in hints:
        if get_origin(hint):
            hints += get_args(hint)
    return hints
