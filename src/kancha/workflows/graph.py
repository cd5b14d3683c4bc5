"""A workflow's steps, and how events travel between them. Plain data, worked out once before a run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from kancha.workflows.collect import Cardinality
from kancha.workflows.events import Event, StartEvent, StopEvent

if TYPE_CHECKING:
    from kancha.workflows.retry_policy import RetryPolicy


@dataclass(frozen=True, slots=True, eq=False)
class Step:
    """What a step's signature and decorator say.

    `inputs` maps each event parameter to the types that it takes. With several, the step runs once it has an event for
    each. With `gathers`, its one parameter is a list, filled from a fan-out. With `fans_out` it may return a list.
    `resources` maps parameters to their descriptors, and `provided` to the types that a host must supply.
    """

    name: str
    function: Callable[..., Any]
    is_method: bool
    is_async: bool
    inputs: Mapping[str, tuple[type[Event], ...]]
    returns: tuple[type[Event], ...]
    fans_out: bool = False
    gathers: Cardinality | None = None
    context_parameter: str | None = None
    resources: Mapping[str, Any] = field(default_factory=dict)
    provided: Mapping[str, type] = field(default_factory=dict)
    accepts_subclasses: bool = False
    num_workers: int = 4
    timeout: float | None = None
    retry_policy: "RetryPolicy | None" = None
    max_recoveries: int = 0
    catches: tuple[str, ...] | None = None  # A catcher's `for_steps`.
    returns_singly: tuple[type[Event], ...] = ()  # Those of `returns` that may come outside a list.
    stray_returns: tuple[Any, ...] = ()  # What the return annotation names besides events and None.
    state_type: type[BaseModel] | None = None
    skipped_checks: frozenset[str] = frozenset()

    @property
    def takes(self) -> list[type[Event]]:
        return [kind for kinds in self.inputs.values() for kind in kinds]

    def fits(self, kind: type[Event], wanted: tuple[type[Event], ...]) -> bool:
        return issubclass(kind, wanted) if self.accepts_subclasses else kind in wanted

    def accepts(self, kind: type[Event]) -> bool:
        return any(self.fits(kind, wanted) for wanted in self.inputs.values())


@dataclass(frozen=True, slots=True, eq=False)
class Graph:
    """
    - `catchers`: for a step, the `@catch_error` step that covers it. Catchers get no event by routing.
    - `gatherers`: for a step that fans out, the steps whose list parameter is filled from that fan-out.
    - `entrances`: the steps that take an event which only the outside can send, such as a `HumanResponseEvent`.
    - `from_outside`: those event types, and every type that they can lead to.
    """

    steps: Mapping[str, Step]
    start: type[StartEvent]
    stop: type[StopEvent]
    state_type: type[BaseModel] | None
    catchers: Mapping[str, str]
    gatherers: Mapping[str, tuple[str, ...]]
    entrances: frozenset[str]
    from_outside: frozenset[type[Event]]
    passed: dict[frozenset[str], bool] = field(default_factory=dict)  # What `validate` gave, by the checks skipped.
    _takers: dict[type[Event], tuple[Step, ...]] = field(default_factory=dict)

    def takers(self, kind: type[Event]) -> tuple[Step, ...]:
        if (found := self._takers.get(kind)) is None:
            steps = (step for step in self.steps.values() if not step.max_recoveries and step.accepts(kind))
            found = self._takers[kind] = tuple(steps)
        return found
