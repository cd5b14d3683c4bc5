"""Runs a command's asynchronous work, so that Ctrl-C and SIGTERM both end it in good order."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any, TypeVar

import typer
import uvloop

T = TypeVar("T")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Stopped(typer.Exit):
    """The work was cancelled by a signal, and has cleaned up."""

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

    for number in STOP_SIGNALS:
        loop.add_signal_handler(number, stop, number)
    try:
        return loop.run_until_complete(task)
    except asyncio.CancelledError:
        if not received:
            raise
        raise Stopped(received[0]) from None
    finally:
        for number in STOP_SIGNALS:
            loop.remove_signal_handler(number)
