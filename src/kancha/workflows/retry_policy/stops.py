# ruff: noqa: N801
"""When to give up. `attempts` is the number of failures so far, and `upcoming_sleep` the wait that would come next."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from kancha.workflows.retry_policy.waits import seconds, time_unit_type


class StopCondition(Protocol):
    def __call__(self, attempts: int, elapsed_time: float, *, upcoming_sleep: float = 0.0) -> bool: ...


class _Stop(StopCondition):
    def __or__(self, other: StopCondition) -> "stop_any":
        return stop_any(self, other)

    def __and__(self, other: StopCondition) -> "stop_all":
        return stop_all(self, other)

    def __ror__(self, other: StopCondition) -> "stop_any":
        return stop_any(other, self)

    def __rand__(self, other: StopCondition) -> "stop_all":
        return stop_all(other, self)


class _Group(_Stop):
    _verdict: Callable[..., bool]

    def __init__(self, *stops: StopCondition) -> None:
        self.stops = stops

    def __call__(self, attempts: int, elapsed_time: float, *, upcoming_sleep: float = 0.0) -> bool:
        return self._verdict(stop(attempts, elapsed_time, upcoming_sleep=upcoming_sleep) for stop in self.stops)


class stop_any(_Group):
    """As soon as one of the stops says so."""

    _verdict = staticmethod(any)


class stop_all(_Group):
    """Once all of the stops say so."""

    _verdict = staticmethod(all)


class stop_never(stop_any):
    """Keep trying."""

    def __init__(self) -> None:
        super().__init__()


@dataclass(eq=False)
class stop_after_attempt(_Stop):
    """After this many attempts, the first included."""

    max_attempt_number: int

    def __call__(self, attempts: int, elapsed_time: float, *, upcoming_sleep: float = 0.0) -> bool:
        return self.max_attempt_number <= attempts


class stop_after_delay(_Stop):
    """Once this much time has passed."""

    def __init__(self, max_delay: time_unit_type) -> None:
        self.max_delay = seconds(max_delay)

    def __call__(self, attempts: int, elapsed_time: float, *, upcoming_sleep: float = 0.0) -> bool:
        return self.max_delay <= elapsed_time


class stop_before_delay(stop_after_delay):
    """If this much time would have passed by the end of the next wait."""

    def __call__(self, attempts: int, elapsed_time: float, *, upcoming_sleep: float = 0.0) -> bool:
        return super().__call__(attempts, elapsed_time + upcoming_sleep)
