"""Work that outlives the request that started it."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any

from kancha.core.errors import KanchaError


class SharedTasks:
    """At most one task for each key. A caller that is cancelled stops waiting, but the task goes on until `close`."""

    def __init__(self) -> None:
        self._tasks: dict[Hashable, asyncio.Task[Any]] = {}

    def start(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, Any]]) -> asyncio.Task[Any]:
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(work())
            self._tasks[key].add_done_callback(lambda _: self._finish(key))
        return self._tasks[key]

    async def join(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        task = self.start(key, work)
        await asyncio.wait([task])
        return task.result()

    async def close(self) -> None:
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _finish(self, key: Hashable) -> None:
        # Work stores or shows its own foreseen failures. Any other is a bug, and must not pass in silence.
        task = self._tasks.pop(key)
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, KanchaError):
            task.get_loop().call_exception_handler({"message": f"The task {key!r} failed", "exception": error})
