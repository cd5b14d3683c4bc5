"""Policies, and how the engine asks one."""

import inspect
import warnings
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol, runtime_checkable

from kancha.workflows.retry_policy.conditions import RetryCondition
from kancha.workflows.retry_policy.stops import StopCondition, stop_after_attempt
from kancha.workflows.retry_policy.waits import WaitStrategy, wait_exponential, wait_fixed, wait_random_exponential

_FIVE_SECONDS, _THREE_ATTEMPTS = wait_fixed(5), stop_after_attempt(3)


@runtime_checkable
class RetryPolicy(Protocol):
    """Any object with this method is a policy. It may leave `seed` out."""

    def next(self, elapsed_time: float, attempts: int, error: Exception, *, seed: int | None = None) -> float | None:
        """The seconds to wait after failure number `attempts`, counted from 1, or None to give up."""


@dataclass(frozen=True)
class RetryInfo:
    """What `ctx.retry_info()` tells a step. On the first attempt the numbers are 0 and the rest is None."""

    retry_number: int
    elapsed_seconds: float
    last_exception: Exception | None
    last_failed_at: datetime | None


@dataclass(eq=False)
class retry_policy:  # noqa: N801
    """Try again after `wait`, if the error meets `retry`, until `stop`. By default: 3 attempts, 5 seconds apart."""

    retry: RetryCondition | None = None
    wait: WaitStrategy = _FIVE_SECONDS
    stop: StopCondition = _THREE_ATTEMPTS

    def next(self, elapsed_time: float, attempts: int, error: Exception, *, seed: int | None = None) -> float | None:
        if self.retry is None or self.retry(error):
            pause = self.wait(max(0, attempts - 1), seed=seed)
            if not self.stop(attempts, elapsed_time, upcoming_sleep=pause):
                return pause
        return None


def ConstantDelayRetryPolicy(maximum_attempts: int = 3, delay: float = 5) -> RetryPolicy:  # noqa: N802
    """An older way to write `retry_policy` with `wait_fixed`."""
    return _older(wait_fixed(delay), maximum_attempts)


def ExponentialBackoffRetryPolicy(  # noqa: N802
    maximum_attempts: int = 5,
    initial_delay: float = 1.0,
    multiplier: float = 2.0,
    max_delay: float = 60.0,
    jitter: bool = True,
) -> RetryPolicy:
    """An older way to write `retry_policy` with `wait_random_exponential`, or `wait_exponential` without `jitter`."""
    kind = wait_random_exponential if jitter else wait_exponential
    return _older(kind(initial_delay, multiplier, max_delay), maximum_attempts)


def delay_before_retry(
    policy: RetryPolicy | None, elapsed: float, attempts: int, error: Exception, seed: int | None
) -> float | None:
    """The seconds before the next attempt, or None if there is to be none. `attempts` is 1 after the first failure."""
    if policy is None:
        return None
    if "seed" in inspect.signature(policy.next).parameters:
        return policy.next(elapsed, attempts, error, seed=seed)
    return policy.next(elapsed, attempts, error)


def _older(wait: WaitStrategy, attempts: int) -> RetryPolicy:
    advice = f"retry_policy(wait={type(wait).__name__}(...), stop=stop_after_attempt({attempts}))"
    warnings.warn(f"This kind of policy is deprecated. Write {advice}.", DeprecationWarning, stacklevel=3)
    return retry_policy(wait=wait, stop=stop_after_attempt(attempts))
