"""What the `workflows` and `runs` commands share: a server to ask, and the wording of what to type next."""

import shlex
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import redirect_stdout
from typing import TypeVar

from kancha.cli.connection import Target, connect
from kancha.cli.fields import is_field, read_fields, templates
from kancha.cli.options import as_json_text
from kancha.cli.running import run
from kancha.client.client import Client
from kancha.client.remote import RemoteProject, segment
from kancha.client.shapes import EventData, RunRecord, RunWait, fields_of
from kancha.core.errors import NotFoundError, RequestError
from kancha.core.items import Json
from kancha.observability.display import ProgressDisplay
from kancha.observability.terminal import printable

T = TypeVar("T")
MAX_EVENT_CHARACTERS = 2000


def at_desk(target: Target, work: Callable[["Desk"], Awaitable[T]]) -> T:
    """What steps print on a private server goes to standard error, so print the outcome after this has returned."""

    async def connected() -> T:
        with ProgressDisplay() as display:
            async with connect(target, display) as client:
                return await work(Desk(client, target, display))

    with redirect_stdout(sys.stderr):
        return run(connected())


def command(target: Target, *words: str) -> str:
    """A command line that reaches the same project from the same folder. It never shows the key."""
    place = ["--url", target.url] if target.url else ["--project", str(target.project)] if target.project else []
    return printable(shlex.join(["kancha", *words, *place, *(["--api-key", "KEY"] if target.api_key else [])]))


def one_line(event: EventData) -> str:
    """Values are shown as JSON, so that no text in them can pass for a line of ours."""
    fields = (
        f"{key if key.isidentifier() else as_json_text(key)}={as_json_text(value)}"
        for key, value in fields_of(event).items()
        if key != "wait_id"
    )
    line = printable(" ".join([event["type"], *fields]))
    return line if len(line) <= MAX_EVENT_CHARACTERS else f"{line[:MAX_EVENT_CHARACTERS]}..."


class Desk:
    def __init__(self, client: Client, target: Target, display: ProgressDisplay) -> None:
        self.client, self.target, self.display = client, target, display
        self.project = RemoteProject(client)

    async def about(self, workflow: str, topic: str) -> Json:
        return await self.client.call(f"/workflows/{segment(workflow, 'workflow')}/{topic}")

    async def read_event(self, record: RunRecord, words: Sequence[str]) -> tuple[str, Json]:
        """The type and fields that `words` give. Without a type, it is the one that the run waits for."""
        if words and not is_field(words[0]):
            kind, *words = words
        else:
            kind = _awaited_type(record, read_fields(words, {}).get("wait_id"))
        return kind, read_fields(words, await self._schema(record, kind))

    async def advice(self, record: RunRecord) -> list[str]:
        """Each question that the run has open, and the command that answers it."""
        lines = []
        for wait in (wait for wait in record["waits"] if wait["expects"]):
            asked = one_line(wait["question"]) if wait["question"] else f"Step {wait['step']!r} waits for an event."
            lines += [asked, *[f"  {await self._answer(record, wait, kind)}" for kind in wait["expects"]]]
        if not record["waits"]:
            lines.append(f"  {command(self.target, 'runs', 'send', record['id'], 'TYPE', 'KEY=VALUE')}")
        return lines

    async def _answer(self, record: RunRecord, wait: RunWait, kind: str) -> str:
        needed = wait.get("requirements") or {}
        blanks = templates(await self._schema(record, kind)) or ["response=TEXT"] * (kind == "HumanResponseEvent")
        words = [word for word in blanks if word.partition("=")[0] not in {*needed, "wait_id"}]
        words += [as_json_text(needed)] if needed else []
        return command(self.target, "runs", "send", record["id"], kind, *words, f"wait_id={wait['id']}")

    async def _schema(self, record: RunRecord, kind: str) -> Json:
        """A child's events are declared by the run that hosts it. An unknown type is left for the server to refuse."""
        while True:
            try:
                return await self.about(record["name"], f"events/{segment(kind, 'event type')}")
            except NotFoundError:
                if not record["parent_id"]:
                    return {}
            record = await self.project.run(record["parent_id"]).record()


def _awaited_type(record: RunRecord, wait_id: object) -> str:
    waits = [wait for wait in record["waits"] if wait["id"] == wait_id] or record["waits"]
    kinds = sorted({kind for wait in waits for kind in wait["expects"]})
    if len(kinds) == 1:
        return kinds[0]
    if record["ended_at"] is not None:
        return "Event"  # The server refuses it, and says how the run ended.
    state = f"waits for any of {', '.join(kinds)}" if kinds else "has no open question"
    raise RequestError(f"The run {record['id']!r} {state}. Name the event's type before its fields.")
