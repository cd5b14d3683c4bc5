"""Runs a command's asynchronous work, so that Ctrl-C and SIGTERM both end it in good order."""

import asyncio
import signal
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

import typer
import uvloop

T = TypeVar("T")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Stopped(typer.Exit):
    """A signal ended the work. What was running on the loop has cleaned up."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.number = number


def runner() -> asyncio.Runner:
    return asyncio.Runner(loop_factory=uvloop.new_event_loop)


def run(work: Coroutine[Any, Any, T]) -> T:
    with runner() as events:
        return run_on(events, work)


def run_on(events: asyncio.Runner, work: Coroutine[Any, Any, T]) -> T:
    loop = events.get_loop()
    task, received = loop.create_task(work), []

    def stop(number: int) -> None:
        received.append(number)
        task.cancel()

    with _restoring_handlers():  # uvloop's `remove_signal_handler` does nothing once the loop has stopped.
        for number in STOP_SIGNALS:
            loop.add_signal_handler(number, stop, number)
        try:
            return loop.run_until_complete(task)
        except asyncio.CancelledError:
            if not received:
                raise
            raise Stopped(received[0]) from None


@contextmanager
def stoppable() -> Iterator[None]:
    """For blocking code between two runs: a stop signal raises `Stopped` in it, as Ctrl-C would `KeyboardInterrupt`."""

    def stop(number: int, _frame: object) -> NoReturn:
        raise Stopped(number)

    with _restoring_handlers():
        for number in STOP_SIGNALS:
            signal.signal(number, stop)
        yield


@contextmanager
def _restoring_handlers() -> Iterator[None]:
    before = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
