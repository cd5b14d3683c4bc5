"""All that a run is, apart from the tasks and timers that act on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from kancha.workflows.engine.joins import Joins
from kancha.workflows.engine.values import Values
from kancha.workflows.engine.waits import Wait, Waits
from kancha.workflows.events import Event, StopEvent
from kancha.workflows.graph import Step

Status = Literal["new", "running", "completed", "failed", "cancelled"]
Kind = Literal["read", "write", "edit", "send", "stream", "collect", "once", "wait"]


class Entry(NamedTuple):
    """One effect, and what it gave the step. A rerun that leaves out a `binding` one has taken another path."""

    kind: Kind
    key: Any
    result: Any
    binding: bool


@dataclass(frozen=True, slots=True)
class Failures:
    count: int
    first_began: float
    last_at: float
    last_error: Exception
    retry_at: float


@dataclass(slots=True, eq=False)
class Invocation:
    """One attempt at a step, from the moment that its events are there. It stays the same across reruns.

    `log` holds its effects, by their scope. `recoveries` counts how often each `@catch_error` step has already run on
    the way to it.
    """

    id: int
    step: Step
    events: tuple[Event, ...]
    branch_of: int | None
    recoveries: Mapping[str, int]
    failures: Failures | None = None
    log: dict[str, list[Entry]] = field(default_factory=dict)
    waits: dict[str, Wait] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class FanOut:
    """A list that a step returned.

    `gathered` has an entry for each step that is yet to run with the results. `open` holds the invocations that may
    still add one, and the inner fan-outs that may still lead to such an invocation. `inner` holds all of those.
    """

    id: int
    branch_of: int | None
    gathered: dict[str, list[Event]]
    open: set[int] = field(default_factory=set)
    inner: set[int] = field(default_factory=set)


@dataclass(slots=True, eq=False)
class State:
    """`questions` are the `InputRequiredEvent`s that steps returned, and that nothing from outside has followed."""

    values: Values
    status: Status = "new"
    salt: str = ""
    last_id: int = 0
    finished: int = 0
    spent: float = 0
    since: float | None = None
    invocations: dict[int, Invocation] = field(default_factory=dict)
    fan_outs: dict[int, FanOut] = field(default_factory=dict)
    joins: Joins = field(default_factory=Joins)
    waits: Waits = field(default_factory=Waits)
    questions: dict[str, tuple[str, Event]] = field(default_factory=dict)
    ending: StopEvent | None = None
    error: Exception | None = None
