"""The workflows of `tests.flows` on a server in this process."""

import asyncio
from contextlib import asynccontextmanager

from kancha import Project
from kancha.server.hosting import hosting, listen, url_of
from tests.flows import write_flows


@asynccontextmanager
async def hosted(folder, **sections):
    async with Project.open(write_flows(folder, **sections), on_activity=lambda _: None) as project:
        with listen("127.0.0.1", 0) as listener:
            async with hosting(project._services, listener):
                yield url_of(listener)


async def questions(run, count=1):
    """The waits of a `RemoteRun`, once it rests with that many."""
    async with asyncio.timeout(60):
        while (record := await run.record())["status"] != "waiting" or len(record["waits"]) != count:
            await asyncio.sleep(0.01)
    return record["waits"]
