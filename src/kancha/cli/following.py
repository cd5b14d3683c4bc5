"""Follows a run until it ends or needs a person, with its events and progress on standard error.

With no server, reading the stream is also what keeps the run going in this process, or takes it up from a dead one.
"""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, cast

import typer

from kancha.cli.connection import Target
from kancha.cli.desk import Desk, at_desk, command, one_line
from kancha.cli.options import as_json_text, print_json
from kancha.cli.running import Stopped
from kancha.client.remote import RemoteRun, RunError, segment
from kancha.client.shapes import UNFINISHED, RunEvent, RunRecord
from kancha.core.errors import UnavailableError
from kancha.observability.activity import Notice, Progress, Unit
from kancha.observability.terminal import printable

SECONDS_BETWEEN_LOOKS = 0.25
SECONDS_BETWEEN_QUICK_LOOKS = 0.02
Begin = Callable[[Desk], Awaitable[tuple[RemoteRun, int]]]


@dataclass(frozen=True, slots=True)
class Manner:
    """What the options say. `until_end` goes on past questions."""

    as_json: bool = False
    detach: bool = False
    until_end: bool = False


@dataclass(slots=True)
class Outcome:
    record: RunRecord
    result: Any = None
    advice: list[str] = field(default_factory=list)


def follow(target: Target, manner: Manner, begin: Begin) -> None:
    """`begin` acts, and gives the run and the sequence number after which its events are news."""
    comeback = ""

    async def work(desk: Desk) -> Outcome:
        nonlocal comeback
        run, after = await begin(desk)
        watch = command(target, "runs", "watch", run.id)
        comeback = (
            f"No server is running, so the run is paused. `kancha serve` resumes it, and so does:\n  {watch}"
            if desk.client.is_private
            else f"The run goes on in the server. To follow it:\n  {watch}"
        )
        if manner.detach:
            return Outcome(await run.record())
        desk.display(Notice(f"Following the run {run.id}."))
        record = await _Follower(desk, run, after, manner.until_end).follow()
        if record["status"] in UNFINISHED:
            return Outcome(record, advice=await desk.advice(record))
        return Outcome(record, await run.result() if record["status"] == "completed" else None)

    try:
        outcome = at_desk(target, work)
    except Stopped:
        print(f"\n{comeback}".rstrip(), file=sys.stderr)
        raise
    if manner.as_json:
        print_json({**outcome.record, "result": outcome.result})
    if manner.detach:
        if not manner.as_json:
            print(outcome.record["id"])
        print(comeback if outcome.record["status"] in UNFINISHED else "The run has ended.", file=sys.stderr)
    else:
        _conclude(target, outcome, manner.as_json)


def steer(target: Target, manner: Manner, run_id: str, act: Callable[[Desk, RemoteRun], Awaitable[object]]) -> None:
    """Act on a run, and follow what comes of it."""

    async def begin(desk: Desk) -> tuple[RemoteRun, int]:
        run, after = await from_now(desk, run_id)
        await act(desk, run)
        return run, after

    follow(target, manner, begin)


async def from_now(desk: Desk, run_id: str) -> tuple[RemoteRun, int]:
    page = await desk.client.call(f"/runs/{segment(run_id, 'run')}/events?stream=false&limit=1")
    return desk.project.run(run_id), page["last_sequence"]


def local_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(min(seconds, 2**37)):%Y-%m-%d %H:%M:%S}"


def _conclude(target: Target, outcome: Outcome, as_json: bool) -> None:
    record, result = outcome.record, outcome.result
    if record["status"] in UNFINISHED:
        lines = [f"The run {record['id']} waits for an answer.", *outcome.advice]
        print(*lines, sep="\n", file=sys.stderr if as_json else sys.stdout)
    elif record["status"] != "completed":
        message = " ".join(printable(RunError(record).message).split())
        retry = command(target, "runs", "retry", record["id"])
        print(f"error: {message}\nTo go on from where it stopped:\n  {retry}", file=sys.stderr)
        raise typer.Exit(1)
    elif not as_json and result is not None:
        print(printable(result) if isinstance(result, str) else as_json_text(result, indent=2))


class _Follower:
    def __init__(self, desk: Desk, run: RemoteRun, after: int, until_end: bool) -> None:
        self._display, self._run, self._after, self._until_end = desk.display, run, after, until_end
        self._is_idle, self._is_lost = False, False
        self._task = ""
        self._news = asyncio.Event()

    async def follow(self) -> RunRecord:
        reading = asyncio.create_task(self._read(follow=True))
        try:
            while not ((record := await self._look()) and self._is_over(record)):
                if reading.done():
                    reading.result()
                    reading = asyncio.create_task(self._read(follow=True))  # It ended, and has been retried since.
                await asyncio.sleep(SECONDS_BETWEEN_QUICK_LOOKS)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._news.wait(), SECONDS_BETWEEN_LOOKS)
                self._news.clear()
        finally:
            reading.cancel()
            await asyncio.gather(reading, return_exceptions=True)
            self._display.clear()
        await self._read(follow=False)
        return record

    async def _look(self) -> RunRecord | None:
        """None while the server is away. The stream's reader decides when to give up."""
        try:
            record = await self._run.record()
        except UnavailableError:
            if not self._is_lost:
                self._display(Notice("The server does not answer. Waiting for it to come back."))
            self._is_lost = True
            return None
        self._is_lost = False
        if (progress := record["progress"]) and not self._is_over(record):
            self._show(Progress(_activity(record), progress["done"], progress["total"], cast(Unit, progress["unit"])))
        return record

    def _is_over(self, record: RunRecord) -> bool:
        if record["status"] != "waiting" or self._until_end:
            return record["status"] not in UNFINISHED
        if any(wait["until"] and wait["until"] <= time.time() for wait in record["waits"]):
            return False
        return any(wait["expects"] for wait in record["waits"]) if record["waits"] else self._is_idle

    def _show(self, progress: Progress) -> None:
        if self._task not in ("", progress.task):
            self._display(replace(progress, task=self._task, finished=True))
        self._task = progress.task
        self._display(replace(progress, unit=cast(Unit, printable(progress.unit))))

    async def _read(self, *, follow: bool) -> None:
        async for event in self._run.events(self._after, internal=True, follow=follow):
            self._after, self._is_idle = event["sequence"], event["type"] == "WorkflowIdleEvent"
            if self._is_idle or _is_a(event, "StopEvent"):
                self._news.set()
            elif not _is_a(event, "InternalDispatchEvent"):
                self._display(Notice(one_line(event)))


def _activity(record: RunRecord) -> str:
    times = [wait["until"] for wait in record["waits"] if wait["until"]]
    if record["status"] == "waiting":
        return f"Waiting until {local_time(min(times))}" if times else "Waiting"
    steps = ", ".join(record["progress"]["steps"] if record["progress"] else ())
    return "Queued" if record["status"] == "queued" else f"Running {steps or record['name']}"


def _is_a(event: RunEvent, kind: str) -> bool:
    return kind == event["type"] or kind in event["types"]
