"""Reading a run back from the database."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import orjson
import sqlalchemy as sa

from kancha.core.errors import ConflictError
from kancha.core.items import Json
from kancha.core.principal import Principal
from kancha.core.usage import Usage
from kancha.runs import entries
from kancha.runs.envelopes import is_internal, unpacked
from kancha.runs.records import find_run
from kancha.runs.served import Served
from kancha.runs.tables import WITH_HEADS, events, heads, journal, of_run, runs, values
from kancha.workflows.engine.reducer import Reducer
from kancha.workflows.engine.state import State
from kancha.workflows.errors import JournalMismatchError

ROWS_AT_ONCE = 100
STEPS = "steps"  # The unit of progress in a run that reports none.


@dataclass(frozen=True, slots=True)
class Head:
    """Where a journalled run stands. `who` is its owner."""

    who: Principal
    id: str
    root_id: str
    kind: str
    name: str
    status: str
    error: str | None
    holder: str | None
    recoveries: int
    outcome: str | None
    parent_id: str | None


@dataclass(slots=True)
class Stored:
    """A run's latest snapshot and what came after. `position` and `sequence` are the lengths of journal and stream.

    `progress` is what it last reported. `fits` is the position up to which `rebuild` has come.
    """

    position: int = 0
    sequence: int = 0
    usage: Usage = field(default_factory=Usage)
    snapshot: str | None = None
    snapshot_at: int = 0
    rows: list[tuple[int, str]] = field(default_factory=list)
    large: dict[str, str] = field(default_factory=dict)
    known: set[str] = field(default_factory=set)
    progress: Json | None = None
    fits: int = 0

    def rebuild(self, served: Served) -> State:
        graph, codec = served.program.graph, served.codec
        try:
            if self.snapshot:
                state = entries.decode_state(entries.parse(self.snapshot, self.large), graph, codec)
            else:
                state = State(served.program.blank_values())
            reducer = Reducer(graph, state)
            for first, text in self.rows:
                for position, entry in enumerate(entries.parse(text, self.large), first):
                    if self.snapshot_at < position <= self.position:
                        reducer.apply(entries.decode(entry, codec))
                        self.fits = position
                reducer.signals.clear()
        except JournalMismatchError:
            raise
        except Exception as error:
            raise JournalMismatchError(f"going through it again raised {error!r}") from error
        return state


def read_head(connection: sa.Connection, who: Principal, run_id: str) -> Head | None:
    columns = (runs.c.owner, runs.c.id, heads.c.root_id, runs.c.kind, runs.c.name, runs.c.status, runs.c.error)
    query = sa.select(*columns, heads.c.holder, heads.c.recoveries, heads.c.outcome, runs.c.parent_id)
    row = connection.execute(query.select_from(WITH_HEADS).where(of_run(runs, who, run_id))).first()
    if row is None:
        return None
    owner, *rest = row
    return Head(Principal(who.namespace, who.project, owner), *rest)


def find_head(connection: sa.Connection, who: Principal, run_id: str) -> Head:
    """For an id that a caller gave."""
    kind = find_run(connection, who, run_id, runs.c.kind).kind
    if head := read_head(connection, who, run_id):
        return head
    why = "its journal has been erased" if kind in ("workflow", "ingestion") else f"it was a short {kind} request"
    raise ConflictError(f"The run {run_id!r} has only its record: {why}. Read that instead.", code="no_journal")


def read_stored(
    connection: sa.Connection, who: Principal, run_id: str, position: int | None = None, *, snapshot: bool = True
) -> Stored | None:
    """With a `position`, the run as it stood there. Without `snapshot`, its whole journal."""
    columns = (heads.c.snapshot_at, heads.c.snapshot, runs.c.input_tokens, runs.c.output_tokens, runs.c.progress)
    query: sa.Select[*tuple[Any, ...]] = sa.select(*columns).select_from(WITH_HEADS).where(of_run(runs, who, run_id))
    if not (head := connection.execute(query).first()):
        return None
    length = length_of(connection, journal, who, run_id)
    stored = Stored(min(position or length, length), length_of(connection, events, who, run_id), Usage(*head[2:4]))
    if head.progress and head.progress["unit"] != STEPS:
        stored.progress = head.progress
    if snapshot and head.snapshot_at <= stored.position:
        stored.snapshot_at, stored.snapshot = head[:2]
    after = (journal.c.last > stored.snapshot_at, journal.c.first <= stored.position)
    query = sa.select(journal.c.first, journal.c.entries).where(of_run(journal, who, run_id), *after)
    stored.rows = [(first, text) for first, text in connection.execute(query.order_by(journal.c.last))]
    stored.known = set(connection.scalars(sa.select(values.c.sha256).where(of_run(values, who, run_id))))
    if stored.known:
        stored.large = _large_in(connection, who, run_id, [stored.snapshot or "", *(text for _, text in stored.rows)])
    return stored


def length_of(connection: sa.Connection, log: sa.Table, who: Principal, run_id: str) -> int:
    return connection.scalar(sa.select(sa.func.max(log.c.last)).where(of_run(log, who, run_id))) or 0


def read_events(
    connection: sa.Connection, who: Principal, run_id: str, after: int, *, internal: bool
) -> tuple[list[Json], int]:
    """Some of the events after the sequence number `after`, and the number up to which the stream was read."""
    found = []
    for sequence, (at, entry) in _entries(connection, events, who, run_id, after):
        after = sequence
        if internal or not is_internal(entry):
            found.append({"sequence": sequence, "at": at, **unpacked(entry)})
    return found, after


def read_entries(connection: sa.Connection, who: Principal, run_id: str, after: int, limit: int) -> list[Json]:
    found: list[Json] = []
    while len(found) < limit and (more := list(_entries(connection, journal, who, run_id, after + len(found)))):
        found += [entries.describe(entry, position) for position, entry in more]
    return found[:limit]


def _entries(
    connection: sa.Connection, log: sa.Table, who: Principal, run_id: str, after: int
) -> Iterable[tuple[int, Any]]:
    query = sa.select(log.c.first, log.c.entries).where(of_run(log, who, run_id), log.c.last > after)
    for first, text in connection.execute(query.order_by(log.c.last).limit(ROWS_AT_ONCE)).all():
        yield from (numbered for numbered in enumerate(orjson.loads(text), first) if numbered[0] > after)


def _large_in(connection: sa.Connection, who: Principal, run_id: str, texts: list[str]) -> dict[str, str]:
    large: dict[str, str] = {}
    for text in texts:  # It grows, since one large value may refer to others.
        for sha in entries.REFERENCE.findall(text):
            if sha not in large:
                query = sa.select(values.c.data).where(of_run(values, who, run_id), values.c.sha256 == sha)
                large[sha] = connection.execute(query).scalar_one()
                texts.append(large[sha])
    return large
