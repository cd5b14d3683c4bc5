"""Stored responses, and the conversations that they form."""

from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from kancha.agents.tables import responses
from kancha.core.errors import NotFoundError
from kancha.core.events import Response
from kancha.core.items import Item, Json
from kancha.core.principal import Principal
from kancha.core.usage import Usage
from kancha.runs.records import erase_content
from kancha.storage.database import Database
from kancha.storage.schema import scope_values, visible

INSERT = sa.insert(responses)


@dataclass(slots=True)
class Thread:
    """Where a turn stands in its conversation, and whether it is kept.

    A turn in a session follows the session's latest. `echo` is what the dialect wants back with the response.
    """

    store: bool = True
    previous_id: str | None = None
    session_id: str | None = None
    echo: Json = field(default_factory=dict)


class History:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def before(self, who: Principal, thread: Thread) -> list[Item]:
        """The items of all earlier turns, oldest first. For a session, this also sets `thread.previous_id`."""

        def read(connection: sa.Connection) -> list[Item]:
            if thread.previous_id:
                _find(connection, who, thread.previous_id, "previous_response_id")
            else:
                in_session = (responses.c.owner == who.owner, responses.c.session_id == thread.session_id)
                latest = sa.select(sa.func.max(responses.c.id)).where(visible(responses, who), *in_session)
                thread.previous_id = connection.scalar(latest)
            turns = connection.execute(_CHAIN, {"last": thread.previous_id})
            return [item for turn in turns for item in (*turn.input, *filter(_stands, turn.output))]

        return await self._database.read(read) if thread.previous_id or thread.session_id else []

    async def get(self, who: Principal, response_id: str) -> tuple[Response, Thread]:
        row = await self._database.read(lambda connection: _find(connection, who, response_id))
        details = row.details
        response = Response(row.id, row.model, row.created_at, row.status, details["finish_reason"], row.output)
        response.usage, response.error = Usage(**details["usage"]), details["error"]
        return response, Thread(True, row.previous_id, row.session_id, details["echo"])

    async def delete(self, who: Principal, response_id: str) -> None:
        """Erase a turn, from its run's record too. Later turns go on without it."""

        def erase(connection: sa.Connection) -> None:
            _find(connection, who, response_id)
            change = sa.update(responses).where(responses.c.id == response_id)
            connection.execute(change.values(input=None, output=None, details=None))
            erase_content(connection, who, response_id)

        await self._database.write(erase)


def row_for(who: Principal, items: list[Item], response: Response, thread: Thread) -> tuple[sa.Insert, Json]:
    usage = response.usage
    return INSERT, {
        "id": response.id,
        **scope_values(who),
        "previous_id": thread.previous_id,
        "session_id": thread.session_id if response.status != "failed" else None,
        "created_at": response.created_at,
        "status": response.status,
        "model": response.model,
        "input": items,
        "output": response.output,
        "details": {
            "finish_reason": response.finish_reason,
            "usage": usage,
            "error": response.error,
            "echo": thread.echo,
        },
    }


def _stands(item: Item) -> bool:
    """A call that was cut short was never made, and awaits no output."""
    return item["type"] == "message" or item.get("status") in ("completed", "failed")


def _find(
    connection: sa.Connection, who: Principal, response_id: str, param: str | None = None
) -> sa.Row[*tuple[Any, ...]]:
    query = sa.select(responses).where(visible(responses, who), responses.c.id == response_id)
    row = connection.execute(query).first()
    if row is None or row.output is None:
        raise NotFoundError(
            f"There is no stored response {response_id!r}. Check the id; one made with store: false is not kept.",
            param=param,
            code="previous_response_not_found" if param else None,
        )
    return row


def _chain() -> sa.Select[*tuple[Any, ...]]:
    links = (responses.c.id, responses.c.previous_id)
    chain = sa.select(*links, sa.literal_column("0", sa.Integer).label("age")).where(
        responses.c.id == sa.bindparam("last")
    )
    back = chain.cte(recursive=True)
    back = back.union_all(sa.select(*links, back.c.age + 1).where(responses.c.id == back.c.previous_id))
    turns = sa.select(responses.c.input, responses.c.output).join(back, back.c.id == responses.c.id)
    return turns.where(responses.c.output.is_not(None)).order_by(back.c.age.desc())


_CHAIN = _chain()
