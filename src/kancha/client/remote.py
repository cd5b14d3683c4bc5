"""The public client. Only reading is tried again by itself: an event sent twice would count twice."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import Any, Self, cast
from urllib.parse import quote, urlencode

from pydantic import BaseModel

from kancha.client.client import Client, error_from
from kancha.client.shapes import UNFINISHED, JournalEntry, RunEvent, RunRecord, result_of
from kancha.core.errors import KanchaError, NotFoundError, UnavailableError
from kancha.core.items import Json

RECONNECT_SECONDS = 60.0
LONGEST_PAUSE_SECONDS = 1.0
SILENCE_SECONDS = 60  # Four of the server's heartbeats.


class RunError(KanchaError):
    """A run failed, was cancelled or was set aside. `code` is its status, and `record` its record."""

    exit_code = 1

    def __init__(self, record: RunRecord) -> None:
        how = {"cancelled": "was cancelled.", "set_aside": f"was set aside. {record['error']}"}
        ending = how.get(record["status"], f"failed. {record['error']}")
        super().__init__(f"The run {record['id']!r} {ending}", code=record["status"])
        self.record = record


class RemoteProject:
    """A project on a server. Get one with `async with RemoteProject.open(url) as project`."""

    def __init__(self, client: Client, reconnect_seconds: float = RECONNECT_SECONDS) -> None:
        self._client, self._reconnect_seconds = client, reconnect_seconds

    @classmethod
    @asynccontextmanager
    async def open(
        cls, url: str, *, api_key: str | None = None, reconnect_seconds: float = RECONNECT_SECONDS
    ) -> AsyncIterator[Self]:
        """`url` is the server's, with or without `/v1`. A run's events and result wait for a server that has gone
        away for up to `reconnect_seconds`."""
        async with Client(url, api_key=api_key) as client:
            yield cls(client, reconnect_seconds)

    async def workflows(self) -> list[str]:
        return list((await self._client.call("/workflows"))["workflows"])

    def workflow(self, name: str) -> "RemoteWorkflow":
        return RemoteWorkflow(self, name)

    def run(self, run_id: str) -> "RemoteRun":
        return RemoteRun(self, run_id)

    async def runs(
        self,
        *,
        kind: str | Sequence[str] = (),
        name: str | Sequence[str] = (),
        status: str | Sequence[str] = (),
        parent_id: str | None = None,
        children: bool = False,
    ) -> AsyncGenerator[RunRecord, None]:
        """The records, newest first. Runs that have a parent need `parent_id` or `children`."""
        only = {"kind": kind, "name": name, "status": status, "parent_id": parent_id or (), "children": children}
        async for record in _pages(self._client, "/runs", only):
            yield record


class RemoteWorkflow:
    """Get one from `RemoteProject.workflow`."""

    def __init__(self, project: RemoteProject, name: str) -> None:
        self._project, self.name = project, name

    async def start(
        self, start_event: BaseModel | Json | None = None, /, *, run_id: str | None = None, **fields: Any
    ) -> "RemoteRun":
        """Return once the run is on disk. With the `run_id` of an earlier run, it starts nothing and returns that."""
        if start_event is not None and fields:
            raise TypeError("Give a start event or its fields, not both.")
        body = {"workflow": self.name, "input": fields if start_event is None else start_event, "id": run_id}
        return self._project.run((await self._project._client.call("/runs", body))["id"])

    async def run(
        self, start_event: BaseModel | Json | None = None, /, *, run_id: str | None = None, **fields: Any
    ) -> Any:
        """Start a run, and wait for its result."""
        return await (await self.start(start_event, run_id=run_id, **fields)).result()


class RemoteRun:
    """Get one from `RemoteWorkflow.start` or `RemoteProject.run`. Each call returns once what it did is on disk."""

    def __init__(self, project: RemoteProject, run_id: str) -> None:
        self._project, self._client, self.id = project, project._client, run_id
        self._path = f"/runs/{segment(run_id, 'run')}"

    async def record(self) -> RunRecord:
        return cast(RunRecord, await self._client.call(self._path))

    async def result(self) -> Any:
        """Wait for the end, and return `StopEvent.result`, or the fields of a subclass. Otherwise raise `RunError`."""
        after = 0
        while (record := await self._record_patiently())["status"] in UNFINISHED:
            async for event in self.events(after):
                after = event["sequence"]
        if record["status"] in ("failed", "cancelled", "set_aside"):
            raise RunError(record)
        ending = record["output"] if record["progress"] else None
        if not ending:  # The project keeps no content in its records, but the stream has it for a while.
            async for event in self.events(max(after - 1, 0)):
                ending = event
        return ending and result_of(ending)

    async def events(
        self, after: int = 0, *, internal: bool = False, follow: bool = True
    ) -> AsyncGenerator[RunEvent, None]:
        """Its stream after the `sequence` number `after`: to the run's end, or without `follow`, what there is now.

        If the connection is lost, it goes on from where it was, with no event missed or repeated.
        """
        source = (
            self._follow(after, internal)
            if follow
            else _pages(self._client, f"{self._path}/events", {"after": after, "internal": internal, "stream": False})
        )
        async with aclosing(source) as events:
            async for event in events:
                yield event

    async def send(
        self, event: BaseModel | str, value: Json | None = None, /, *, step: str | None = None, **fields: Any
    ) -> None:
        """Send an event, or a type's name and its fields, as a dict or as keywords. Raises if nothing takes it."""
        if isinstance(event, str):
            body: Json = {"type": event, "value": (value or {}) | fields}
        elif value or fields:
            raise TypeError("Give an event, or a type's name and its fields, not both.")
        else:
            body = {"type": type(event).__name__, "value": event}
        await self._client.call(f"{self._path}/events", body | {"step": step})

    async def cancel(self) -> None:
        await self._client.call(f"{self._path}/cancel", {})

    async def retry(self) -> None:
        """Go on with a run that failed, was cancelled or was set aside. Its finished steps do not run again."""
        await self._client.call(f"{self._path}/retry", {})

    async def journal(self, after: int = 0, limit: int = 100) -> list[JournalEntry]:
        """What happened, an entry for each `position`."""
        page = await self._client.call(f"{self._path}/journal?{urlencode({'after': after, 'limit': limit})}")
        return list(page["data"])

    async def fork(self, position: int, *, run_id: str | None = None) -> "RemoteRun":
        """A new run that goes on from this one's journal up to `position`."""
        record = await self._client.call(f"{self._path}/fork", {"position": position, "id": run_id})
        return self._project.run(record["id"])

    async def rewind(self, position: int) -> None:
        """Forget the journal after `position`, and go on from there."""
        await self._client.call(f"{self._path}/rewind", {"position": position})

    async def delete(self) -> None:
        await self._client.call(self._path, method="DELETE")

    async def _record_patiently(self) -> RunRecord:
        patience = _Patience(self._project)
        while True:
            try:
                return await self.record()
            except UnavailableError as error:
                await patience.wait(error)

    async def _follow(self, after: int, internal: bool) -> AsyncGenerator[Any, None]:
        patience = _Patience(self._project)
        while True:
            path = f"{self._path}/events?{urlencode({'after': after, 'internal': internal})}"
            try:
                async with self._client.stream(path, silence=SILENCE_SECONDS) as events:
                    patience.renew()
                    async for event in events:
                        if refusal := event.get("error"):
                            break
                        after = event["sequence"]
                        yield event
                    else:
                        return
            except UnavailableError as error:
                await patience.wait(error)
            else:
                raise error_from(refusal)


class _Patience:
    """How long to go on trying. A server that has never answered is more likely a wrong URL than a restart."""

    def __init__(self, project: RemoteProject) -> None:
        self._client, self._seconds = project._client, project._reconnect_seconds
        self._lost_at: float | None = None

    def renew(self) -> None:
        self._lost_at = None

    async def wait(self, error: UnavailableError) -> None:
        self._lost_at = self._lost_at or time.monotonic()
        waited = time.monotonic() - self._lost_at
        if waited >= self._seconds or not self._client.has_answered:
            raise error
        await asyncio.sleep(min(0.05 + waited / 2, LONGEST_PAUSE_SECONDS))


def segment(name: str, noun: str) -> str:
    """A name as one part of a path. A server takes a slash or dots for structure even when they are escaped."""
    if "/" in name or not name.strip("."):
        raise NotFoundError(f"There is no {noun} {name[:200]!r}. List the {noun}s to see what there is.")
    return quote(name, safe="", errors="replace")


async def _pages(client: Client, path: str, query: Json) -> AsyncGenerator[Any, None]:
    while True:
        page = await client.call(f"{path}?{urlencode(query | {'limit': 100}, doseq=True, errors='replace')}")
        for item in page["data"]:
            yield item
        if not page["has_more"]:
            return
        query = query | {"after": page["last_id"]}
