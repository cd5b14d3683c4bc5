"""Word of long work, for whoever is watching: a terminal, a log, or a client of the server."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

Unit = Literal["bytes", "files", "passages", "steps"]
SECONDS_BETWEEN_REPORTS = 0.1


@dataclass(frozen=True, slots=True)
class Progress:
    task: str
    done: int
    total: int | None
    unit: Unit
    finished: bool = False
    type: Literal["progress"] = "progress"


@dataclass(frozen=True, slots=True)
class Notice:
    """Something that the user should be told, though the work goes on."""

    message: str
    type: Literal["notice"] = "notice"


Watcher = Callable[[Progress | Notice], None]


class Activity:
    """Any thread may report. Watchers are called on the reporting thread, one at a time, and must not block."""

    def __init__(self) -> None:
        self._watchers: list[Watcher] = []
        self._lock = threading.RLock()

    @contextmanager
    def watch(self, watcher: Watcher) -> Iterator[None]:
        with self._lock:
            self._watchers.append(watcher)
        try:
            yield
        finally:
            with self._lock:
                self._watchers.remove(watcher)

    def notice(self, message: str) -> None:
        self._tell(Notice(message))

    @contextmanager
    def task(self, name: str, total: int | None = None, unit: Unit = "steps") -> Iterator[Callable[[int], None]]:
        """Report a task from start to end. Call the function that this yields with each amount of work done."""
        done, reported_at = 0, time.monotonic()

        def advance(amount: int) -> None:
            nonlocal done, reported_at
            done += amount
            if (now := time.monotonic()) - reported_at >= SECONDS_BETWEEN_REPORTS:
                reported_at = now
                self._tell(Progress(name, done, total, unit))

        self._tell(Progress(name, 0, total, unit))
        try:
            yield advance
        finally:
            self._tell(Progress(name, done, total, unit, finished=True))

    def _tell(self, report: Progress | Notice) -> None:
        with self._lock:
            for watcher in self._watchers:
                watcher(report)
