"""Reads what a function's annotations say about it as a step."""

import inspect
from collections import abc
from collections.abc import Callable, Iterable, Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, NoReturn, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel

from kancha.workflows.collect import All, Cardinality, Collect, Take
from kancha.workflows.errors import WorkflowValidationError
from kancha.workflows.events import Event, EventType
from kancha.workflows.graph import Step
from kancha.workflows.resource import ResourceDescriptor, descriptor_in
from kancha.workflows.tagging import full_name

_UNTYPED_STATE = "kancha.workflows.context.state_store.DictState"  # By name, since its package imports this module.
_STREAMS = (abc.AsyncIterator, abc.AsyncIterable, abc.AsyncGenerator)


def read_step(function: Callable[..., Any], names: dict[str, Any]) -> Step:
    """A step with default options. `names` are the local names that a string annotation may use."""
    if not callable(function):
        raise TypeError(f"A step must be a function, not {function!r}. Give a decorator's options by keyword.")
    return _Signature(function, names).step()


class _Signature:
    def __init__(self, function: Callable[..., Any], names: dict[str, Any]) -> None:
        self.function = function
        self.names = names
        self.inputs: dict[str, tuple[EventType, ...]] = {}
        self.gathers: Cardinality | None = None
        self.context: str | None = None
        self.state_type: type[BaseModel] | None = None
        self.resources: dict[str, ResourceDescriptor] = {}
        self.provided: dict[str, type] = {}

    def step(self) -> Step:
        try:
            hints = get_type_hints(self.function, localns=self.names, include_extras=True)
        except NameError as error:
            self.refuse(f"has an annotation that cannot be read: {error}. Define or import it before the step")
        for name in inspect.signature(self.function).parameters:
            if name in hints and name not in ("self", "cls"):
                self.read_parameter(name, hints[name])
        self.check_inputs()
        outputs = self.outputs(hints)
        returned = dict.fromkeys(_leaves(outputs))
        return Step(
            name=self.function.__name__,
            function=self.function,
            is_method=False,
            is_async=inspect.iscoroutinefunction(self.function),
            inputs=self.inputs,
            returns=tuple(filter(_is_event, returned)),
            returns_singly=tuple(filter(_is_event, outputs)),
            stray_returns=tuple(kind for kind in returned if not _is_event(kind)),
            fans_out=any(get_origin(output) is list for output in outputs),
            gathers=self.gathers,
            context_parameter=self.context,
            state_type=self.state_type,
            resources=self.resources,
            provided=self.provided,
        )

    def read_parameter(self, name: str, hint: Any) -> None:
        if descriptor := descriptor_in(hint, self.names):
            self.resources[name] = descriptor
        elif get_origin(hint) is Annotated:
            if markers := [extra for extra in hint.__metadata__ if isinstance(extra, Collect)]:
                self.read_collector(name, hint.__origin__, markers[0].cardinality)
        elif getattr(get_origin(hint) or hint, "__is_context__", False):
            self.context = name
            models = (kind for kind in get_args(hint) if isinstance(kind, type) and issubclass(kind, BaseModel))
            self.state_type = next((kind for kind in models if full_name(kind) != _UNTYPED_STATE), None)
        elif getattr(hint, "__provided_by_host__", False):
            self.provided[name] = hint
        elif _listed_events(hint):
            self.read_collector(name, hint, All())
        elif kinds := _events(hint):
            self.inputs[name] = kinds

    def read_collector(self, name: str, hint: Any, cardinality: Cardinality) -> None:
        if not (kinds := _listed_events(hint)):
            self.refuse(f"has Collect on {name!r}, which is not a list of events. Annotate it as list[SomeEvent]")
        if not isinstance(cardinality, All | Take):
            self.refuse(f"collects {name!r} with {cardinality!r}. Use All(), Take(n) or Race(n)")
        self.inputs[name] = kinds
        self.gathers = cardinality

    def check_inputs(self) -> None:
        if not self.inputs:
            self.refuse("takes no event. Annotate a parameter with a subclass of Event")
        if len(self.inputs) == 1:
            return
        if self.gathers:
            self.refuse("takes a list of events beside another event parameter. Use one list, such as list[A | B]")
        for name, kinds in self.inputs.items():
            if len(kinds) > 1:
                self.refuse(f"joins several events, so {name!r} cannot be a union. Give each parameter one type")

    def outputs(self, hints: dict[str, Any]) -> list[Any]:
        if "return" not in hints:
            self.refuse("has no return annotation. Name the events that it returns, or None")
        if inspect.isasyncgenfunction(self.function) or get_origin(hints["return"]) in _STREAMS:
            self.refuse("yields events. Return a list of them, or call ctx.send_event for each")
        return list(_alternatives(hints["return"]))

    def refuse(self, fault: str) -> NoReturn:
        raise WorkflowValidationError(f"The step {self.function.__name__!r} {fault}.")


def _is_event(hint: Any) -> bool:
    return isinstance(hint, type) and issubclass(hint, Event)


def _alternatives(hint: Any) -> Iterator[Any]:
    """The members of a union other than None. Any other type is its own only member."""
    origin = get_origin(hint)
    if origin is Annotated:
        yield from _alternatives(hint.__origin__)
    elif origin in (Union, UnionType):
        for member in get_args(hint):
            yield from _alternatives(member)
    elif hint not in (None, NoneType):
        yield hint


def _leaves(hints: Iterable[Any]) -> Iterator[Any]:
    for hint in hints:
        for member in _alternatives(hint):
            yield from _leaves(get_args(member)) if get_origin(member) is list else [member]


def _events(hint: Any) -> tuple[EventType, ...]:
    kinds = tuple(_alternatives(hint))
    return kinds if all(map(_is_event, kinds)) else ()


def _listed_events(hint: Any) -> tuple[EventType, ...]:
    match list(_alternatives(hint)):
        case [only] if get_origin(only) is list and get_args(only):
            return _events(get_args(only)[0])
    return ()
