"""The runs of a project's workflows, seen as handlers."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress

from kancha.core.errors import ConflictError, NotFoundError, RequestError, suggest
from kancha.core.items import Json
from kancha.core.principal import Principal
from kancha.project.services import Services
from kancha.runs.envelopes import envelope_of
from kancha.runs.records import Filter
from kancha.server.exchange import renaming
from kancha.server.llamaindex.format import STATUSES, handler
from kancha.server.llamaindex.params import HandlerParams
from kancha.storage.paging import Cursor

HANDLERS_AT_ONCE = 100


class Handlers:
    def __init__(self, services: Services, who: Principal) -> None:
        self._runs, self._engine, self._who = services.runs, services.engine, who

    async def start(self, workflow: str, params: HandlerParams) -> str:
        """In LlamaIndex a finished handler's id starts a new run on its state. Here one id starts once, and giving
        back the old result would pass for a new one, so an id in use is refused."""
        served = self._engine.find(workflow)
        with suppress(NotFoundError):
            if params.handler_id and await self._runs.get(self._who, params.handler_id):
                raise ConflictError(
                    f"The handler {params.handler_id!r} exists, and an id starts only once. "
                    "Get that handler for its result, or choose a new id.",
                    param="handler_id",
                )
        with renaming(run_id="handler_id"):
            return await self._engine.start(self._who, served, params.start(), params.handler_id)

    async def get(self, handler_id: str) -> Json:
        record = await self._runs.get(self._who, handler_id)
        if record["kind"] != "workflow":
            raise NotFoundError(f"The run {handler_id!r} is not a workflow's. Read it at /v1/runs.")
        if record["status"] == "completed" and record["output"] is None:
            with suppress(ConflictError, NotFoundError):  # Without content in records, the journal has it for a while.
                record["output"] = envelope_of(await self._engine.outcome(self._who, handler_id))
        return handler(record)

    async def wait(self, handler_id: str) -> Json:
        await self._engine.settle(self._who, handler_id)
        return await self.get(handler_id)

    async def cancel(self, handler_id: str, *, purge: bool) -> None:
        status = (await self.get(handler_id))["status"]
        if not purge:
            return await self._engine.cancel(self._who, handler_id)
        if status == "running":
            with suppress(ConflictError):  # It has just ended by itself.
                await self._engine.cancel(self._who, handler_id)
        return await self._engine.delete(self._who, handler_id)

    async def pages(self, statuses: Sequence[str], names: Sequence[str]) -> AsyncGenerator[list[Json], None]:
        """All of them, oldest first. The client sends a blank for a filter that it does not set."""
        ours = [status for name in filter(None, statuses) for status in _statuses(name)]
        only, after = Filter(["workflow"], list(filter(None, names)), ours), None
        while True:
            page = await self._runs.page(self._who, Cursor(HANDLERS_AT_ONCE, "asc", after), only, output=True)
            yield [handler(record) for record in page.items]
            if not page.has_more:
                return
            after = page.items[-1]["id"]


def _statuses(name: str) -> Sequence[str]:
    if name not in STATUSES:
        raise RequestError(f"There is no status {name[:100]!r}.{suggest(name, STATUSES)}", param="status")
    return STATUSES[name]
