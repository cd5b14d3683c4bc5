import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

from kancha.core.errors import UnavailableError

T = TypeVar("T")


class ClosedError(UnavailableError):
    def __init__(self) -> None:
        super().__init__("The local models are shutting down. Try again once the project is open.")


class Once(Generic[T]):
    """Slow work that its callers share. It goes on if they are cancelled, and is tried again if it fails."""

    def __init__(self, work: Callable[[], Coroutine[Any, Any, T]]) -> None:
        self._work = work
        self._task: asyncio.Task[T] | None = None
        self._closed = False

    @property
    def value(self) -> T | None:
        """The result, if there is one yet."""
        task = self._task
        return task.result() if task and task.done() and not task.cancelled() and not task.exception() else None

    async def get(self) -> T:
        if self._closed:
            raise ClosedError
        if (value := self.value) is not None:
            return value
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._work())
            self._task.add_done_callback(lambda _: self.value)  # A failure that nobody waited for is no news.
        task = self._task
        await asyncio.wait([task])
        if task.cancelled():
            raise ClosedError
        return task.result()

    def forget(self) -> None:
        """Drop the result, so that the next caller starts the work again."""
        self._task = None

    async def close(self) -> None:
        self._closed = True
        if self._task and self._task.cancel():
            await asyncio.wait([self._task])
