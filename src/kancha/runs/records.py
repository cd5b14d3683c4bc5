"""The record of each run: what was asked, who answered, what it cost and how it ended."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, Self

import sqlalchemy as sa

from kancha.core.errors import KanchaError, NotFoundError
from kancha.core.ids import new_id
from kancha.core.items import Json
from kancha.core.principal import Principal
from kancha.core.usage import Usage
from kancha.runs.tables import in_project, of_run, runs
from kancha.storage.database import Database
from kancha.storage.paging import Cursor, Page, read_page
from kancha.storage.schema import scope_values, visible
from kancha.storage.writer import Rows

Kind = Literal["response", "chat", "embedding", "search", "workflow", "ingestion"]
Status = Literal["queued", "in_progress", "waiting", "completed", "incomplete", "failed", "cancelled", "set_aside"]
UNFINISHED = ("queued", "in_progress", "waiting")
# A response or a completion has the id of its run, and clients know these prefixes.
ID_PREFIXES = {"response": "resp_", "chat": "chatcmpl-"}
INSERT = sa.insert(runs)
MAX_NAME_LENGTH = 256
MAX_WAITS_SHOWN = 100


class Parent(Protocol):
    """The run in whose step a request is made."""

    run_id: str

    def add_usage(self, usage: Usage) -> None: ...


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
    parent: Parent | None = None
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
        if self.parent:
            self.parent.add_usage(self.usage)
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
            "ordinal": self.id.removeprefix(ID_PREFIXES.get(self.kind, "run_")),
            "parent_id": self.parent and self.parent.run_id,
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


@dataclass(frozen=True, slots=True)
class Filter:
    """Which runs to list. Without `parent_id`, those that have no parent, unless `children` is set."""

    kinds: Sequence[str] = ()
    names: Sequence[str] = ()
    statuses: Sequence[str] = ()
    parent_id: str | None = None
    children: bool = False


class Runs:
    def __init__(
        self, database: Database, *, keep_content: bool, parent: Callable[[], Parent | None] = lambda: None
    ) -> None:
        self._database = database
        self._keep_content = keep_content
        self._parent = parent

    def record(self, who: Principal, kind: Kind, name: str, content: Any, *, store: bool = True) -> Run:
        run_id = new_id(ID_PREFIXES.get(kind, "run_"))
        return Run(self._database, run_id, who, kind, name, content, self._keep_content and store, self._parent())

    async def get(self, who: Principal, run_id: str) -> Json:
        """Its `waits` include those of its descendants."""
        await self._database.flush()

        def read(connection: sa.Connection) -> Json:
            record = _plain(find_run(connection, who, run_id, *_SHOWN, runs.c.input, runs.c.output))
            below = [run_id] if record["status"] in UNFINISHED else []
            while below and len(record["waits"]) < MAX_WAITS_SHOWN:
                children = sa.select(runs.c.id, runs.c.waits).where(runs.c.parent_id.in_(below), in_project(runs, who))
                found = connection.execute(children.where(runs.c.status.in_(UNFINISHED)).limit(MAX_WAITS_SHOWN)).all()
                below = [child.id for child in found]
                record["waits"] += [wait for child in found for wait in child.waits or ()]
            return record

        return await self._database.read(read)

    async def page(
        self, who: Principal, cursor: Cursor, only: Filter | None = None, *, output: bool = False
    ) -> Page[Json]:
        """The records without their input, and as a rule without their output, since both may be large."""
        await self._database.flush()
        only = only or Filter()
        query = sa.select(*_SHOWN, *([runs.c.output] if output else [])).where(visible(runs, who))
        for column, wanted in ((runs.c.kind, only.kinds), (runs.c.name, only.names), (runs.c.status, only.statuses)):
            query = query.where(column.in_(wanted)) if wanted else query
        if only.parent_id or not only.children:
            query = query.where(runs.c.parent_id == only.parent_id)

        def read(connection: sa.Connection) -> Page[sa.Row[*tuple[Any, ...]]]:
            ends = (
                end and find_run(connection, who, end, runs.c.ordinal).ordinal for end in (cursor.after, cursor.before)
            )
            return read_page(connection, query, runs.c.ordinal, Cursor(cursor.limit, cursor.order, *ends))

        page = await self._database.read(read)
        return Page([_plain(row) for row in page.items], page.has_more)


_SHOWN = [column for column in runs.c if column.name not in ("ordinal", "input", "output")]


def find_run(connection: sa.Connection, who: Principal, run_id: str, *columns: Any) -> sa.Row[*tuple[Any, ...]]:
    row = connection.execute(sa.select(*columns).where(visible(runs, who), runs.c.id == run_id)).first()
    if row is None:
        raise NotFoundError(f"There is no run {run_id[:200]!r}. List the runs to see their ids.")
    return row


def _plain(row: sa.Row[*tuple[Any, ...]]) -> Json:
    record = {str(name): value for name, value in row._asdict().items()}  # SQLAlchemy's names are a subclass of str.
    return record | {"waits": record["waits"] or []}


def erase_content(connection: sa.Connection, who: Principal, run_id: str) -> None:
    connection.execute(sa.update(runs).where(of_run(runs, who, run_id)).values(input=None, output=None))
