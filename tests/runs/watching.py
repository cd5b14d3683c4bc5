"""Waiting for a condition, and looking behind the front door."""

import asyncio
import inspect
import multiprocessing
from contextlib import contextmanager

import sqlalchemy as sa

from kancha.runs.records import Filter
from kancha.storage.paging import Cursor

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["tests.runs.flows"])


async def until(condition):
    async with asyncio.timeout(20):
        while not (found := await result if inspect.isawaitable(result := condition()) else result):
            await asyncio.sleep(0.005)
    return found


async def reaches(run, status, waits=None):
    async def look():
        record = await run.record()
        return record["status"] == status and waits in (None, len(record["waits"])) and record

    return await until(look)


def in_memory(project):
    return project._services.engine.scheduler._residents.families


async def asleep(project, run, waits=None):
    """The run's record, once it is waiting and has left memory."""
    await reaches(run, "waiting", waits)
    await until(lambda: run.id not in in_memory(project))
    return await run.record()


async def children(project, run):
    services = project._services
    return (await services.runs.page(services.operator, Cursor(100, "asc", None, None), Filter(parent_id=run.id))).items


async def rows(project, table):
    return await project._services.database.read(lambda db: db.execute(sa.select(table)).all())


@contextmanager
def process(target, *arguments):
    """It is killed, as by `kill -9`, at the end of the block."""
    child = PROCESSES.Process(target=target, args=arguments)
    child.start()
    try:
        yield child
    finally:
        child.kill()
        child.join()
