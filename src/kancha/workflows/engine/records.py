"""Everything that can happen to a run. Its journal is a list of these, and its state is what they add up to.

Time, ids and randomness reach the reducer only as fields of a record. Names and the order of fields are stored.
"""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from kancha.workflows.engine.values import Change, Path
from kancha.workflows.events import Event, StartEvent


@dataclass(slots=True)
class Started:
    """`salt` is random, and makes the ids of waits unique."""

    event: StartEvent
    salt: str


@dataclass(slots=True)
class Resumed:
    """The run is back in memory. A `retry` also revives one that has ended."""

    at: float
    salt: str
    retry: bool


@dataclass(slots=True)
class Clocked:
    """How much of the workflow's timeout is `spent`. With `since`, the clock has been running from that time."""

    spent: float
    since: float | None


@dataclass(slots=True)
class Received:
    event: Event
    step: str | None


@dataclass(slots=True)
class Returned:
    invocation: int
    step: str
    result: Event | list[Event] | None


@dataclass(slots=True)
class Raised:
    """`began` is the start of the first attempt. `retry_at` is the retry policy's verdict."""

    invocation: int
    step: str
    error: Exception
    began: float
    at: float
    retry_at: float | None


@dataclass(slots=True)
class Settled:
    """A wait ended other than by an event: its time came, its child ended, or its step lost interest."""

    wait: str
    outcome: Literal["expired", "answered", "abandoned"]
    answer: Event | Exception | None


@dataclass(slots=True)
class Cancelled:
    pass


@dataclass(slots=True)
class TimedOut:
    timeout: float
    steps: list[str]


@dataclass(slots=True)
class Broke:
    """The run cannot go on, for a reason that no retry policy or `@catch_error` step covers."""

    step: str
    error: Exception


class Origin(NamedTuple):
    """Who caused an effect. `main` is false in a task that the step made.

    `scope` has a `/key` for each `once` call around the effect, and then in such a task a `~key` for its strand.
    """

    invocation: int
    step: str
    scope: str
    main: bool


@dataclass(slots=True)
class Read:
    """The value is not recorded: it is whatever the store holds at this place in the journal."""

    by: Origin
    path: Path


@dataclass(slots=True)
class Wrote:
    by: Origin
    path: Path
    changes: list[Change]


@dataclass(slots=True)
class Edited:
    """An `edit_state` block. `seen` names the keys that it looked at; None means all."""

    by: Origin
    seen: list[str] | None
    changes: list[Change]


@dataclass(slots=True)
class Sent:
    by: Origin
    event: Event
    step: str | None


@dataclass(slots=True)
class Streamed:
    """The event itself is in the run's stream. `digest` lets a rerun recognise it."""

    by: Origin
    digest: int


@dataclass(slots=True)
class Collected:
    by: Origin
    buffer: str
    event: Event
    need: dict[type[Event], int]


@dataclass(slots=True)
class Kept:
    """How a `once` call ended."""

    by: Origin
    key: str
    result: Any
    error: Exception | None


@dataclass(slots=True)
class Waited:
    """`key` is how a rerun knows the wait again. `name` is the user's own id for it."""

    by: Origin
    key: str
    kind: Literal["event", "timer", "child"]
    deadline: float | None = None
    expects: type[Event] | None = None
    requirements: dict[str, Any] | None = None
    question: Event | None = None
    name: str | None = None


Effect = Read | Wrote | Edited | Sent | Streamed | Collected | Kept | Waited
Record = Started | Resumed | Clocked | Received | Returned | Raised | Settled | Cancelled | TimedOut | Broke | Effect
