"""A run's timers, and the clock that counts towards its timeout. Times are the wall clock's, as in the journal."""

import asyncio
import time
from collections.abc import Callable, Hashable
from contextvars import Context


class Timers:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._set: dict[Hashable, tuple[float, asyncio.TimerHandle]] = {}

    def set(self, key: Hashable, when: float, action: Callable[[], object]) -> None:
        def ring() -> None:
            del self._set[key]
            action()

        self.cancel(key)
        # A cancelled timer lingers in the loop with its context, which must not keep the calling step's run alive.
        self._set[key] = when, self._loop.call_later(when - time.time(), ring, context=Context())

    def cancel(self, key: Hashable) -> None:
        if timer := self._set.pop(key, None):
            timer[1].cancel()

    def clear(self) -> None:
        for key in list(self._set):
            self.cancel(key)

    def earliest(self) -> float | None:
        return min((when for when, _ in self._set.values()), default=None)


class Clock:
    def __init__(self, timers: Timers, limit: float | None, expire: Callable[[], None]) -> None:
        self._timers, self._limit, self._expire = timers, limit, expire
        self.spent = 0.0
        self.since: float | None = None

    def start(self) -> None:
        if self.since is None and self._limit is not None:
            self.since = time.time()
            self._timers.set("timeout", self.since + self._limit - self.spent, self._expire)

    def stop(self) -> None:
        if self.since is not None:
            self.spent += time.time() - self.since
            self.since = None
            self._timers.cancel("timeout")
