# ruff: noqa: N801, A002
"""How long to wait before another attempt. `attempts` is 0 for the first wait. The same `seed` gives the same wait."""

import math
from dataclasses import dataclass
from datetime import timedelta
from random import Random
from typing import Any, Protocol

time_unit_type = int | float | timedelta


def seconds(duration: time_unit_type) -> float:
    return duration.total_seconds() if isinstance(duration, timedelta) else float(duration)


class WaitStrategy(Protocol):
    def __call__(self, attempts: int, *, seed: int | None = None) -> float: ...


class _Wait(WaitStrategy):
    def __add__(self, other: WaitStrategy) -> "wait_combine":
        return wait_combine(self, other)

    def __radd__(self, other: Any) -> Any:
        if callable(other):
            return wait_combine(other, self)
        return self if other == 0 else NotImplemented  # `sum` starts from 0.


class wait_combine(_Wait):
    """The sum of several waits."""

    def __init__(self, *strategies: WaitStrategy) -> None:
        self.strategies = strategies

    def __call__(self, attempts: int, *, seed: int | None = None) -> float:
        return sum(wait(attempts, seed=seed) for wait in self.strategies)


class wait_chain(_Wait):
    """Each wait in turn, and then the last one again and again."""

    def __init__(self, *strategies: WaitStrategy) -> None:
        if not strategies:
            raise ValueError("The chain is empty. Give wait_chain one wait or more.")
        self.strategies = strategies

    def __call__(self, attempts: int, *, seed: int | None = None) -> float:
        return self.strategies[: attempts + 1][-1](attempts, seed=seed)


class wait_fixed(_Wait):
    """Always the same time."""

    def __init__(self, wait: time_unit_type) -> None:
        self.wait = seconds(wait)

    def __call__(self, attempts: int, *, seed: int | None = None) -> float:
        return self.wait


class wait_none(wait_fixed):
    """No time at all."""

    def __init__(self) -> None:
        self.wait = 0.0


class wait_random(_Wait):
    """Any time from `min` to `max`."""

    def __init__(self, min: time_unit_type = 0.0, max: time_unit_type = 1.0) -> None:
        self.min, self.max = seconds(min), seconds(max)

    def __call__(self, attempts: int, *, seed: int | None = None) -> float:
        return Random(seed).uniform(self.min, self.max)


class wait_incrementing(_Wait):
    """`start`, then `increment` more each time, up to `max`."""

    def __init__(
        self, start: time_unit_type = 0.0, increment: time_unit_type = 100.0, max: time_unit_type = math.inf
    ) -> None:
        self.start, self.increment, self.max = map(seconds, (start, increment, max))

    def __call__(self, attempts: int, *, seed: int | None = None) -> float:
        return _between(0.0, self.start + attempts * self.increment, self.max)


class wait_exponential(_Wait):
    """`multiplier`, then `exp_base` times as long each time, kept between `min` and `max`."""

    def __init__(
        self, multiplier: float = 1.0, exp_base: float = 2.0, max: time_unit_type = 60.0, min: time_unit_type = 0.0
    ) -> None:
        self.multiplier, self.exp_base = multiplier, exp_base
        self.min, self.max = seconds(min), seconds(max)

    def __call__(self, attempts: int, *, seed: int | None = None) -> float:
        return _between(self.min, _grown(self.multiplier, self.exp_base, attempts), self.max)


class wait_random_exponential(wait_exponential):
    """Any time from `min` to what `wait_exponential` gives."""

    def __call__(self, attempts: int, *, seed: int | None = None) -> float:
        return Random(seed).uniform(self.min, super().__call__(attempts))


wait_full_jitter = wait_random_exponential


@dataclass(eq=False)
class wait_exponential_jitter(_Wait):
    """`initial`, then `exp_base` times as long each time, plus up to `jitter` at random, and never over `max`."""

    initial: float = 1.0
    exp_base: float = 2.0
    max: float = 60.0
    jitter: float = 1.0

    def __call__(self, attempts: int, *, seed: int | None = None) -> float:
        extra = Random(seed).uniform(0, self.jitter)
        return _between(0.0, _grown(self.initial, self.exp_base, attempts) + extra, self.max)


def _grown(first: float, factor: float, times: int) -> float:
    try:
        return first * math.pow(factor, times)
    except OverflowError:
        return math.inf if first else 0.0


def _between(low: float, value: float, high: float) -> float:
    return max(0.0, low, min(value, high))
