"""What steps are waiting for, and which wait an event answers.

An event with a `wait_id` answers that wait alone. Any other answers every matching wait that asked no question, and
the oldest of those that did: one answer is never taken for the answer to two questions.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal

from kancha.workflows.events import Event

PREFIX = "wait_"
Shape = tuple[type[Event], bool, tuple[str, ...], bool]


@dataclass(slots=True, eq=False)
class Wait:
    """`main` is false if it is awaited by a task that the step made, so that the step may still be at work."""

    id: str
    invocation: int
    step: str
    kind: Literal["event", "timer", "child"]
    main: bool
    deadline: float | None = None
    expects: type[Event] | None = None
    subclasses: bool = False
    requirements: dict[str, Any] = field(default_factory=dict)
    question: Event | None = None
    name: str | None = None
    outcome: Literal["expired", "answered", "abandoned"] | None = None
    answer: Event | Exception | None = None

    def number(self) -> int:
        """Older waits have lower numbers."""
        return int(self.id.rpartition("_")[2])

    def fits(self, event: Event) -> bool:
        if not (self.expects and _is_kind(event, self.expects, self.subclasses)):
            return False
        return all(getattr(event, key, None) == value for key, value in self.requirements.items())

    def goes_by(self, address: str) -> bool:
        """For an address that is no open wait's id or name: one that was, or a value of the workflow's own."""
        if "wait_id" in self.requirements:
            return True
        return not self.name if self.question is None else address_of(self.question) == address


class Waits:
    """The open waits. They are indexed, so that finding one costs the same however many there are."""

    def __init__(self) -> None:
        self.open: dict[str, Wait] = {}
        self._named: dict[str, dict[str, Wait]] = {}
        self._index: dict[Shape, dict[object, dict[str, Wait]]] = {}

    def add(self, wait: Wait) -> None:
        self.open[wait.id] = wait
        if wait.name:
            self._named.setdefault(wait.name, {})[wait.id] = wait
        if wait.expects:
            shape, key = _place(wait, wait.expects)
            self._index.setdefault(shape, {}).setdefault(key, {})[wait.id] = wait

    def remove(self, wait: Wait) -> None:
        if not self.open.pop(wait.id, None):
            return
        if wait.name:
            _discard(self._named, wait.name, wait.id)
        if wait.expects:
            shape, key = _place(wait, wait.expects)
            _discard(self._index[shape], key, wait.id)
            if not self._index[shape]:
                del self._index[shape]

    def matching(self, event: Event, questions: int = 1) -> list[Wait]:
        """The waits that `event` fits, with the oldest `questions` among those that asked one."""
        address = address_of(event)
        if address in self._named:
            return list(islice(_fitting(self._named, address, event), questions))
        if address.startswith(PREFIX):
            return [wait for wait in [self.open.get(address)] if wait and wait.fits(event)]
        silent: list[Wait] = []
        asking: list[Wait] = []
        for (kind, subclasses, keys, asks), buckets in self._index.items():
            if _is_kind(event, kind, subclasses):
                found = _fitting(buckets, _key([getattr(event, key, None) for key in keys]), event)
                if address:
                    found = (wait for wait in found if wait.goes_by(address))
                if asks:
                    asking += islice(found, questions)
                else:
                    silent += found
        return silent + sorted(asking, key=Wait.number)[:questions]


def address_of(event: Event) -> str:
    address = vars(event).get("wait_id") or event.get("wait_id")
    return address if isinstance(address, str) else ""


def addressed(question: Event, wait_id: str) -> Event:
    """A copy of `question` that says where the answer should go, unless it already names a place."""
    if address_of(question):
        return question
    marked = copy(question)
    if "wait_id" in vars(marked):
        vars(marked)["wait_id"] = wait_id
    else:
        marked._data = {**marked._data, "wait_id": wait_id}
    return marked


def _is_kind(event: Event, kind: type[Event], subclasses: bool) -> bool:
    return isinstance(event, kind) if subclasses else type(event) is kind


def _place(wait: Wait, kind: type[Event]) -> tuple[Shape, object]:
    shape = (kind, wait.subclasses, tuple(wait.requirements), wait.question is not None)
    return shape, _key(list(wait.requirements.values()))


def _key(values: list[Any]) -> object:
    """Values that cannot be hashed share one bucket."""
    try:
        return hash(tuple(values))
    except TypeError:
        return None


def _fitting(buckets: dict[Any, dict[str, Wait]], key: object, event: Event) -> Iterator[Wait]:
    return (wait for wait in buckets.get(key, {}).values() if wait.fits(event))


def _discard(groups: dict[Any, dict[str, Wait]], key: object, wait_id: str) -> None:
    del groups[key][wait_id]
    if not groups[key]:
        del groups[key]
