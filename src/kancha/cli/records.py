"""Run records as a terminal shows them."""

from dataclasses import dataclass
from typing import Any

from kancha.cli.desk import MAX_EVENT_CHARACTERS, Desk, one_line
from kancha.cli.following import local_time
from kancha.cli.options import as_json_text, print_table
from kancha.client.shapes import JournalEntry, RunRecord
from kancha.core.items import Json

ENTRIES_AT_ONCE = 1000


@dataclass(frozen=True, slots=True)
class Sheet:
    """All that `runs show` tells of a run."""

    record: RunRecord
    advice: list[str]
    journal: list[JournalEntry] | None

    def to_json(self) -> Json:
        return {**self.record} if self.journal is None else {**self.record, "journal": self.journal}

    def print(self) -> None:
        print_table([[label, text] for label, text in _facts(self.record).items() if text])
        if self.advice:
            print("", *self.advice, sep="\n")
        if self.journal is not None:
            print()
            rows = [
                [str(entry["position"]), local_time(entry["at"]), entry["type"], entry["step"], entry["about"]]
                for entry in self.journal
            ]
            print_table([["POSITION", "TIME", "WHAT", "STEP", ""], *([cell or "" for cell in row] for row in rows)])


async def look_up(desk: Desk, run_id: str, *, journal: bool) -> Sheet:
    record = await (run := desk.project.run(run_id)).record()
    entries: list[JournalEntry] = []
    while journal and (more := await run.journal(len(entries), ENTRIES_AT_ONCE)):
        entries += more
    return Sheet(record, await desk.advice(record) if record["waits"] else [], entries if journal else None)


def print_records(records: list[RunRecord]) -> None:
    if not records:
        return print("There are no such runs.")
    rows = [
        [each["id"], each["kind"], each["name"], each["status"], local_time(each["started_at"]), _progress(each)]
        for each in records
    ]
    return print_table([["ID", "KIND", "NAME", "STATUS", "STARTED", "PROGRESS"], *rows])


def _facts(record: RunRecord) -> dict[str, str | None]:
    tokens = record["input_tokens"], record["output_tokens"]
    times = [wait["until"] for wait in record["waits"] if wait["until"]]
    return {
        "id": record["id"],
        record["kind"]: record["name"],
        "parent": record["parent_id"],
        "model": record["model"],
        "status": record["status"],
        "error": record["error"],
        "progress": _progress(record),
        "started": local_time(record["started_at"]),
        "wakes": local_time(min(times)) if times else None,
        "ended": local_time(record["ended_at"]) if record["ended_at"] else None,
        "tokens": "{} in, {} out".format(*tokens) if any(tokens) else None,
        "input": _content(record, record["input"]),
        "output": _content(record, record["output"]),
    }


def _progress(record: RunRecord) -> str:
    if not (progress := record["progress"]):
        return ""
    total = "" if progress["total"] is None else f" of {progress['total']}"
    return f"{progress['done']}{total} {progress['unit']}"


def _content(record: RunRecord, value: Any) -> str | None:
    if value is None:
        return None
    if record["progress"]:
        return one_line(value)
    text = as_json_text(value)
    return text if len(text) <= MAX_EVENT_CHARACTERS else f"{text[:MAX_EVENT_CHARACTERS]}..."
