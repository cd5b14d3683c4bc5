"""A record of each request: what was asked, who answered, what it cost and how it ended."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import sqlalchemy as sa

from kancha.core.errors import KanchaError, NotFoundError
from kancha.core.ids import new_id
from kancha.core.items import Json
from kancha.core.model import Usage
from kancha.core.principal import Principal
from kancha.runs.tables import runs
from kancha.storage.database import Database
from kancha.storage.paging import Cursor, Page, read_page
from kancha.storage.schema import scope_values, visible
from kancha.storage.writer import Rows

Kind = Literal["response", "chat", "embedding", "search"]
Status = Literal["in_progress", "completed", "incomplete", "failed", "cancelled"]
# A response or a completion has the id of its run, and clients know these prefixes.
ID_PREFIXES = {"response": "resp_", "chat": "chatcmpl-", "embedding": "run_", "search": "run_"}
INSERT = sa.insert(runs)
MAX_NAME_LENGTH = 256


@dataclass(slots=True)
class Run:
    """A context manager around one request. However that ends, the record is written, off the request's path."""

    database: Database
    id: str
    who: Principal
    kind: Kind
    name: str
    input: Any
    keep_content: bool
    started_at: float = field(default_factory=time.time)
    status: Status = "completed"
    model: str | None = None
    error: str | None = None
    usage: Usage = field(default_factory=Usage)
    output: Any = None
    _written: bool = False

    def __enter__(self) -> Self:
        return self

    @contextmanager
    def preparing(self) -> Iterator[None]:
        """For checks that come before the work: only their failure ends the run."""
        with ExitStack() as stack:
            stack.enter_context(self)
            yield
            stack.pop_all()

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if self._written:
            return
        if isinstance(error, asyncio.CancelledError | GeneratorExit):
            self.status = "cancelled"
        elif error:
            self.status = "failed"
            self.error = error.message if isinstance(error, KanchaError) else type(error).__name__
        self.database.insert_soon([(INSERT, self._row())])

    async def commit(self, rows: Rows) -> None:
        """Write the record now, in one transaction with `rows`, and wait until both are on disk."""
        self._written = True  # The write goes ahead even if the wait for it is cancelled.
        try:
            await self.database.insert([(INSERT, self._row()), *rows])
        except Exception:
            self._written = False
            raise

    def _row(self) -> Json:
        return {
            "id": self.id,
            **scope_values(self.who),
            "kind": self.kind,
            "name": self.name[:MAX_NAME_LENGTH],
            "model": self.model,
            "status": self.status,
            "error": self.error,
            "started_at": self.started_at,
            "ended_at": time.time(),
            "input_tokens": self.usage.input_tokens,
            "output_tokens": self.usage.output_tokens,
            "input": self.input if self.keep_content else None,
            "output": self.output if self.keep_content else None,
        }


class Runs:
    def __init__(self, database: Database, *, keep_content: bool) -> None:
        self._database = database
        self._keep_content = keep_content

    def record(self, who: Principal, kind: Kind, name: str, content: Any, *, store: bool = True) -> Run:
        return Run(self._database, new_id(ID_PREFIXES[kind]), who, kind, name, content, self._keep_content and store)

    async def get(self, who: Principal, run_id: str) -> Json:
        await self._database.flush()
        query = sa.select(runs).where(visible(runs, who), runs.c.id == run_id)
        row = await self._database.read(lambda connection: connection.execute(query).first())
        if row is None:
            raise NotFoundError(f"There is no run {run_id!r}. List the runs to see their ids.")
        return _plain(row)

    async def page(self, who: Principal, cursor: Cursor) -> Page[Json]:
        """The records without their content, which may be large."""
        await self._database.flush()
        columns = [column for column in runs.c if column.name not in ("input", "output")]
        query = sa.select(*columns).where(visible(runs, who))
        page = await self._database.read(lambda connection: read_page(connection, query, runs.c.id, cursor))
        return Page([_plain(row) for row in page.items], page.has_more)


def _plain(row: sa.Row[*tuple[Any, ...]]) -> Json:
    return {str(name): value for name, value in row._asdict().items()}  # SQLAlchemy's names are a subclass of str.


def erase_content(connection: sa.Connection, run_id: str) -> None:
    connection.execute(sa.update(runs).where(runs.c.id == run_id).values(input=None, output=None))
