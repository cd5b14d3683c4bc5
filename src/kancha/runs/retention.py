"""Deletes runs whose time is over."""

import asyncio
import time
from contextlib import suppress

import sqlalchemy as sa

from kancha.config.schema import RunsConfig
from kancha.core.errors import UnavailableError
from kancha.core.ids import id_floor
from kancha.core.principal import Principal
from kancha.runs import surgery
from kancha.runs.tables import WITH_HEADS, heads, in_project, runs
from kancha.storage.database import Database

SECONDS_BETWEEN_SWEEPS = 600
SECONDS_TO_KEEP_CONTENT = 3600  # With `content: false`: long enough for callers to read the result, or retry.


async def keep_tidy(database: Database, who: Principal, settings: RunsConfig) -> None:
    while True:
        with suppress(UnavailableError):
            await sweep(database, who, settings, time.time())
        await asyncio.sleep(SECONDS_BETWEEN_SWEEPS)


async def sweep(database: Database, who: Principal, settings: RunsConfig, now: float) -> None:
    """A run that was set aside stays until somebody retries, cancels or deletes it."""
    if settings.retention_days:
        await _erase(database, who, runs, now - settings.retention_days * 86400)
    if not settings.content:
        await _erase(database, who, WITH_HEADS, now - SECONDS_TO_KEEP_CONTENT)


async def _erase(database: Database, who: Principal, among: sa.FromClause, before: float) -> None:
    over = (runs.c.ordinal < id_floor(before), runs.c.ended_at < before, runs.c.status != "set_aside")
    query = sa.select(runs.c.id).select_from(among).where(in_project(runs, who), *over)
    query = query.where(runs.c.parent_id.is_(None) | ~_has_living_parent(who)).limit(surgery.IDS_AT_ONCE)

    def erase_some(connection: sa.Connection) -> None:
        surgery.erase(connection, who, list(connection.scalars(query)), records=among is runs)

    while await database.read(lambda connection: connection.execute(query).first()):
        await database.write(erase_some)


def _has_living_parent(who: Principal) -> sa.ColumnElement[bool]:
    """A parent that may still go on needs its children's journals."""
    parent = heads.alias("parent")
    return sa.exists().where(in_project(parent, who), parent.c.run_id == runs.c.parent_id)
