"""The workers of one step, and the executions that are queued for them."""

from collections import deque
from collections.abc import Iterator

from kancha.workflows.engine.execution import Execution


class Lane:
    __slots__ = ("_free", "_made", "_size", "queue")

    def __init__(self, size: int) -> None:
        self._size, self._made = size, 0
        self._free: list[int] = []
        self.queue: deque[Execution] = deque()

    def vacate(self, execution: Execution) -> None:
        if execution.worker is not None:
            self._free.append(execution.worker)
            execution.worker = None

    def seat(self) -> Iterator[Execution]:
        """Give free workers to those that have waited longest."""
        while self.queue and (self._free or self._made < self._size):
            execution = self.queue.popleft()
            if execution.mode == "live":
                if self._free:
                    execution.worker = self._free.pop()
                else:
                    execution.worker, self._made = self._made, self._made + 1
                yield execution
