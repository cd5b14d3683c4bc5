"""What a runner needs from around it: the workflow to run, and a host that keeps or shows what happens."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from kancha.workflows.engine.records import Record
from kancha.workflows.engine.state import State
from kancha.workflows.engine.values import Values
from kancha.workflows.errors import JournalMismatchError
from kancha.workflows.events import Event, InternalDispatchEvent, StepState, StepStateChanged
from kancha.workflows.graph import Graph
from kancha.workflows.resource import ResourceManager

if TYPE_CHECKING:
    from kancha.workflows.engine.runner import Runner

# A step's name, its state, its worker, and the types of its input and output. Made into an event only if it is read.
Note = tuple[str, StepState, int | None, type, type | None]


def event_of(note: Note) -> StepStateChanged:
    name, state, worker, given, made = note
    return StepStateChanged(
        name=name,
        step_state=state,
        worker_id="<enqueued>" if worker is None else str(worker),
        input_event_name=str(given) if state is StepState.NOT_RUNNING else given.__name__,
        output_event_name=None if made is None else str(made),
    )


class ProgressReported(InternalDispatchEvent):
    """From `ctx.report_progress`."""

    done: int
    total: int | None
    unit: str


class Gate:
    """Lets a limited number of runs work at once, in the order that they came."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._inside: set[object] = set()
        self._queue: deque[object] = deque()
        self._admit: dict[object, Callable[[], None]] = {}

    @property
    def load(self) -> int:
        return len(self._inside) + len(self._admit)

    def enter(self, run: object, admit: Callable[[], None]) -> bool:
        """False if `run` must wait, in which case `admit` is called when its turn comes."""
        if run in self._inside or len(self._inside) < self._limit:
            self._inside.add(run)
            return True
        if run not in self._admit:
            self._queue.append(run)
        self._admit[run] = admit
        return False

    def leave(self, run: object) -> None:
        self._admit.pop(run, None)
        self._inside.discard(run)
        while self._queue and len(self._inside) < self._limit:
            if admit := self._admit.pop(following := self._queue.popleft(), None):
                self._inside.add(following)
                admit()


@dataclass(frozen=True, slots=True)
class Program:
    """A workflow that has been checked. `instance` is what its methods get as `self`."""

    instance: Any
    graph: Graph
    timeout: float | None
    resources: ResourceManager
    gate: Gate | None
    verbose: bool
    make_context: Callable[[Any], Any]
    blank_values: Callable[[], Values]


class Host(Protocol):
    """There is one for each run. A `durable` one can bring the run back after a crash.

    In a durable run, steps get copies of what the run holds, waiting stops the clock, and reruns are checked.
    """

    run_id: str
    durable: bool

    @property
    def gates(self) -> Sequence[Gate]: ...

    def commit(self, record: Record, apply: Callable[[Record], Any]) -> Any:
        """Apply the record and keep it, or raise and do neither."""

    async def sync(self) -> None:
        """Return once all records so far would outlive a crash."""

    def publish(self, event: Event | Note) -> None: ...

    def digest(self, event: Event) -> int: ...

    def provide(self, kind: type) -> object: ...

    async def child(self, wait_id: str, program: Program) -> tuple[State, "Host"]:
        """The run behind a wait, as far as it has come."""

    def forsake(self, wait_id: str) -> None:
        """The run behind a wait is no longer wanted, and is not in memory to be cancelled."""

    def attach(self, runner: "Runner") -> None: ...

    def review(self) -> None:
        """The run has begun, come to rest, woken, ended or been suspended."""

    def set_aside(self, error: JournalMismatchError) -> None: ...
