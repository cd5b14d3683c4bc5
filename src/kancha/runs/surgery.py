"""Changes to runs that are not in memory. None of these needs the workflow's code."""

import time
from collections.abc import Sequence

import orjson
import sqlalchemy as sa

from kancha.core.ids import new_id
from kancha.core.principal import Principal
from kancha.runs.envelopes import envelope_of
from kancha.runs.journal import Head, length_of
from kancha.runs.records import UNFINISHED, Status
from kancha.runs.tables import WITH_HEADS, events, heads, in_project, journal, of_run, requests, runs, values
from kancha.storage.schema import scope_values
from kancha.workflows.events import StopEvent, WorkflowCancelledEvent

JOURNALLED = (heads, journal, events, values, requests)
IDS_AT_ONCE = 500


def end_family(connection: sa.Connection, root: Head, status: Status, error: str, ending: StopEvent) -> None:
    """End the run and those of its descendants that have not ended. Their journals stay as they are, for a retry."""
    for run_id in (root.id, *_unfinished_below(connection, root.who, root.id)):
        _end(connection, root.who, run_id, status, error, ending)
    connection.execute(sa.update(heads).where(of_run(heads, root.who, root.id)).values(holder=None, wake_at=None))


def cancel_child(connection: sa.Connection, who: Principal, run_id: str) -> None:
    """Cancel it and its descendants, unless it has ended or never began."""
    if connection.scalar(sa.select(runs.c.status).where(of_run(runs, who, run_id))) in UNFINISHED:
        for each in (run_id, *_unfinished_below(connection, who, run_id)):
            _end(connection, who, each, "cancelled", "The run was cancelled.", WorkflowCancelledEvent())


def rewind(connection: sa.Connection, head: Head, position: int) -> None:
    """Forget what came after `position`. A child that the run still waits for there will be revived when it goes on."""
    for run_id in _unfinished_below(connection, head.who, head.id):
        _end(connection, head.who, run_id, "cancelled", "Its parent was rewound.", WorkflowCancelledEvent())
    _cut(connection, head.who, head.id, position)
    fresh = {"snapshot_at": 0, "snapshot": None, "outcome": None}
    connection.execute(sa.update(heads).where(of_run(heads, head.who, head.id)).values(fresh))
    again = {"status": "queued", "error": None, "ended_at": None, "output": None, "progress": None}
    connection.execute(sa.update(runs).where(of_run(runs, head.who, head.id)).values(again))


def fork(connection: sa.Connection, head: Head, position: int, who: Principal, run_id: str, holder: str) -> None:
    source = connection.execute(sa.select(runs.c.input).where(of_run(runs, head.who, head.id))).one()
    record = {
        "kind": head.kind,
        "name": head.name,
        "status": "queued",
        "started_at": time.time(),
        "input": source.input,
    }
    fresh = {"id": run_id, "ordinal": new_id(""), "input_tokens": 0, "output_tokens": 0}
    connection.execute(sa.insert(runs), {**scope_values(who), **record, **fresh})
    mine = {**scope_values(who), "run_id": run_id}
    connection.execute(
        sa.insert(heads), {**mine, "root_id": run_id, "holder": holder, "recoveries": 0, "snapshot_at": 0}
    )
    for table, kept in ((journal, journal.c.first <= position), (values, sa.true())):
        columns = [sa.literal(mine[column.name]) if column.name in mine else column for column in table.c]
        copied = sa.select(*columns).where(of_run(table, head.who, head.id), kept)
        connection.execute(sa.insert(table).from_select(list(table.c), copied))
    _cut(connection, who, run_id, position)


def erase(connection: sa.Connection, who: Principal, run_ids: Sequence[str], *, records: bool = True) -> None:
    """Delete runs that have ended, and their descendants; or without `records`, only their journals and streams."""
    pending = list(run_ids)
    while pending:
        some, pending = pending[:IDS_AT_ONCE], pending[IDS_AT_ONCE:]
        children = (in_project(runs, who), runs.c.parent_id.in_(some))
        pending += connection.scalars(sa.select(runs.c.id).where(*children, runs.c.status.not_in(UNFINISHED)))
        for table in (*JOURNALLED, runs) if records else JOURNALLED:
            connection.execute(sa.delete(table).where(of_run(table, who, *some)))
        if records:  # A run that one of these started, and that is still going on, now stands alone.
            connection.execute(sa.update(runs).where(*children, runs.c.status.in_(UNFINISHED)).values(parent_id=None))


def _unfinished_below(connection: sa.Connection, who: Principal, run_id: str) -> list[str]:
    """Its descendants in its own family."""
    going_on = (in_project(runs, who), heads.c.root_id != runs.c.id, runs.c.status.in_((*UNFINISHED, "set_aside")))
    query = sa.select(runs.c.id).select_from(WITH_HEADS).where(*going_on)
    found, done = [run_id], 0
    while some := found[done : done + IDS_AT_ONCE]:
        found += connection.scalars(query.where(runs.c.parent_id.in_(some)))
        done += len(some)
    return found[1:]


def _end(connection: sa.Connection, who: Principal, run_id: str, status: Status, error: str, ending: StopEvent) -> None:
    now, sequence = time.time(), length_of(connection, events, who, run_id) + 1
    ended = {"status": status, "error": error, "ended_at": now, "waits": None}
    connection.execute(sa.update(runs).where(of_run(runs, who, run_id)).values(ended))
    text = orjson.dumps([[round(now, 3), envelope_of(ending)]]).decode()
    row = {"run_id": run_id, "first": sequence, "last": sequence, "entries": text}
    connection.execute(sa.insert(events), {**scope_values(who), **row})


def _cut(connection: sa.Connection, who: Principal, run_id: str, position: int) -> None:
    mine = of_run(journal, who, run_id)
    connection.execute(sa.delete(journal).where(mine, journal.c.first > position))
    across = (mine, journal.c.last > position)
    if row := connection.execute(sa.select(journal.c.first, journal.c.entries).where(*across)).first():
        kept = orjson.dumps(orjson.loads(row.entries)[: position - row.first + 1]).decode()
        connection.execute(sa.update(journal).where(*across).values(last=position, entries=kept))
