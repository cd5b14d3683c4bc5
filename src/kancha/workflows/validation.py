"""From a workflow to its graph, and whether that graph may run.

- Making a workflow: `graph_of(workflow)`, and `decorators.known_checks` for its `skip_graph_checks`.
- Before a run: `validate(graph, skipped)`, which remembers its verdict, then `resource.check_configs(graph)`.
- Before a run with `disable_validation`: only `check_runnable(graph)`.
- `Workflow.validate(validate_resources=True)`: also `await manager.check(graph)`.
- `Workflow.add_step(function)`: `check_addition(cls, function)` first.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from types import MethodType
from typing import Any, TypeVar

from pydantic import BaseModel

from kancha.workflows.checks import check_graph, check_runnable
from kancha.workflows.decorators import declared_step, known_checks
from kancha.workflows.errors import WorkflowConfigurationError, WorkflowValidationError
from kancha.workflows.events import Event, EventType, HumanResponseEvent, InputRequiredEvent, StartEvent, StopEvent
from kancha.workflows.graph import Graph, Step
from kancha.workflows.levels import Levels, reach

__all__ = ["build_graph", "check_addition", "check_runnable", "graph_of", "steps_of", "validate"]

_E = TypeVar("_E", bound=Event)


def graph_of(workflow: object) -> Graph:
    """The graph of a workflow or of its class. It is the same object for as long as the class's steps stay the same."""
    cls = _class_of(workflow)
    members = [member for base in cls.__mro__[:-1] for member in vars(base).values() if callable(member)]
    members += _added(cls).values()
    graph: Graph | None
    seen, graph = vars(cls).get("_known_graph", (None, None))
    graph = graph if seen == members else None
    if workflow is not cls and _has_own_steps(workflow, graph.steps if graph else steps_of(cls)):
        return build_graph(steps_of(workflow), cls.__name__)
    if graph is None:
        graph = build_graph(steps_of(cls), cls.__name__)
        cls._known_graph = (members, graph)
    return graph


def steps_of(workflow: object) -> dict[str, Step]:
    """The steps of a workflow or of its class: methods by name, then the functions added to that very class."""
    cls = _class_of(workflow)
    members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
    own = {} if workflow is cls else vars(workflow)
    steps = {}
    for name, member in sorted((members | own).items()):
        if declared_step(member.__func__ if isinstance(member, classmethod) else member) is None:
            continue
        function = member if name in own else getattr(cls, name)
        if name not in own or inspect.ismethod(function):
            unbound = not (inspect.ismethod(function) or isinstance(member, staticmethod))
            steps[name] = _placed(function, name, is_method=unbound)
    return steps | {name: _placed(function, name, is_method=False) for name, function in _added(cls).items()}


def check_addition(cls: type, function: Callable[..., Any]) -> None:
    """Refuse to add a function that is not a step, or whose name is taken."""
    if declared_step(function) is None:
        raise WorkflowValidationError(f"{function.__name__!r} is not a step. Decorate it with @step.")
    if function.__name__ in steps_of(cls):
        raise WorkflowValidationError(f"{cls.__name__} already has a step {function.__name__!r}. Rename one of them.")


def build_graph(steps: Mapping[str, Step], name: str = "The workflow") -> Graph:
    """Raises only for want of one kind of start event and one kind of stop event. The rest is for `validate`."""
    if not steps:
        raise WorkflowConfigurationError(f"{name} has no steps. Decorate its methods with @step.")
    start = _only(StartEvent, (kind for step in steps.values() for kind in step.takes), f"{name} must take")
    stop = _only(StopEvent, (kind for step in steps.values() for kind in step.returns), f"{name} must return")
    levels, catchers, outside = Levels(steps), _catchers(steps), _sent_from_outside(steps, start)

    def following(kind: EventType) -> list[EventType]:
        takers = [name for name, step in steps.items() if step.accepts(kind)]
        takers += [catchers[name] for name in takers if name in catchers]
        return [made for name in takers for made in steps[name].returns]

    return Graph(
        steps=steps,
        start=start,
        stop=stop,
        state_type=_state_type(steps.values()),
        catchers=catchers,
        gatherers={
            source: tuple(step.name for step in levels.gatherers(level)) for source, level in levels.by_fan_out.items()
        },
        entrances=frozenset(name for name, step in steps.items() if any(map(step.accepts, outside))),
        from_outside=frozenset(reach(outside, following)),
    )


def validate(graph: Graph, skip_graph_checks: Iterable[str] | None = None) -> bool:
    """Raise if the steps do not fit together. True means that the workflow asks a person or takes an answer."""
    if (skipped := frozenset(skip_graph_checks or ())) not in graph.passed:
        check_graph(graph, known_checks(skipped))
        graph.passed[skipped] = any(
            any(issubclass(kind, InputRequiredEvent) for kind in step.returns)
            or any(issubclass(kind, HumanResponseEvent) for kind in step.takes)
            for step in graph.steps.values()
        )
    return graph.passed[skipped]


def _class_of(workflow: object) -> Any:
    return workflow if isinstance(workflow, type) else type(workflow)


def _added(cls: type) -> Mapping[str, Callable[..., Any]]:
    return vars(cls).get("_added_steps") or {}


def _has_own_steps(workflow: object, inherited: Mapping[str, Step]) -> bool:
    own = vars(workflow)
    if not own.keys().isdisjoint(inherited):
        return True
    return any(declared_step(value) for value in own.values() if type(value) is MethodType)


def _placed(function: Any, name: str, *, is_method: bool) -> Step:
    """A decorator above `@step` may have wrapped the function, and the class may know it by another name."""
    step: Step = function.__step__
    is_async = inspect.iscoroutinefunction(function)
    return replace(step, name=name, function=function, is_method=is_method, is_async=is_async)


def _only(base: type[_E], kinds: Iterable[EventType], demand: str) -> type[_E]:
    found = [kind for kind in dict.fromkeys(kinds) if issubclass(kind, base)]
    if len(found) != 1:
        names = ", ".join(kind.__name__ for kind in found) or "none"
        raise WorkflowConfigurationError(
            f"{demand} one kind of {base.__name__}, but its steps' annotations name {names}."
        )
    return found[0]


def _catchers(steps: Mapping[str, Step]) -> dict[str, str]:
    catchers = sorted((step for step in steps.values() if step.max_recoveries), key=lambda step: bool(step.catches))
    return {
        name: catcher.name
        for catcher in catchers
        for name, step in steps.items()
        if not step.max_recoveries and (catcher.catches is None or name in catcher.catches)
    }


def _sent_from_outside(steps: Mapping[str, Step], start: EventType) -> set[EventType]:
    made = {start, *(kind for step in steps.values() for kind in step.returns)}
    return {
        kind
        for step in steps.values()
        if not step.max_recoveries
        for kind in step.takes
        if issubclass(kind, HumanResponseEvent) or not any(step.fits(other, (kind,)) for other in made)
    }


def _state_type(steps: Iterable[Step]) -> type[BaseModel] | None:
    """The most derived one. `check_runnable` refuses types that are not its bases."""
    kinds = (step.state_type for step in steps if step.state_type)
    return max(kinds, key=lambda kind: len(kind.__mro__), default=None)
