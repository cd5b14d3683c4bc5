"""On whose behalf a model or a tool is called."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from kancha.core.principal import Principal

T = TypeVar("T")


class Once(Protocol):
    """Makes a call. Inside a hosted run it also records the result, and gives that back if the step runs again."""

    def __call__(self, key: str, call: Callable[[], Awaitable[T]], /) -> Awaitable[T]: ...


def directly(key: str, call: Callable[[], Awaitable[T]], /) -> Awaitable[T]:
    return call()


@dataclass(frozen=True, slots=True)
class Caller:
    """`run_id` is the run that the call is part of. Without `keeps_content`, no record may hold what is said."""

    who: Principal
    run_id: str
    once: Once = directly
    keeps_content: bool = True

    @property
    def is_durable(self) -> bool:
        """Whether a call that is interrupted will be taken up again."""
        return self.once is not directly
