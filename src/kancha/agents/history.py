"""Stored responses, and what came before each."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from kancha.agents import conversations
from kancha.agents.identities import identified, response_of
from kancha.agents.tables import conversation_items, responses
from kancha.core.errors import ConflictError, NotFoundError
from kancha.core.events import Response
from kancha.core.items import Item, Json
from kancha.core.principal import Principal
from kancha.core.usage import Usage
from kancha.runs.records import erase_content
from kancha.storage.database import Database
from kancha.storage.paging import Cursor, Page
from kancha.storage.schema import scope_values, visible
from kancha.storage.writer import Rows

INSERT = sa.insert(responses)
UNFINISHED = ("queued", "in_progress")
APPROVAL_ITEMS = ("mcp_approval_request", "mcp_approval_response")
IDS_AT_ONCE = 500


@dataclass(slots=True)
class Thread:
    """Where a turn stands in its conversation, and whether it is kept.

    A turn in a session follows the session's latest. `echo` is what the dialect wants back with the response.
    `earlier` stands in for the stored turns, for a caller that has kept them itself. A thread is `pinned` once it is
    settled which turns those are.
    """

    store: bool = True
    previous_id: str | None = None
    session_id: str | None = None
    echo: Json = field(default_factory=dict)
    conversation_id: str | None = None
    conversation_end: str | None = None
    earlier: list[Item] | None = None
    pinned: bool = False


class History:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def before(self, who: Principal, thread: Thread) -> list[Item]:
        """The items of all earlier turns, oldest first, in the same few queries however many there are."""

        def read(connection: sa.Connection) -> list[Item]:
            if thread.conversation_id:
                conversations.find(connection, who, thread.conversation_id)
                items, end = conversations.read_items(connection, thread.conversation_id, thread.conversation_end)
                thread.conversation_end = end
                return items
            if not thread.pinned:
                thread.previous_id = _previous(connection, who, thread)
            items, turns = _ancestry(connection, thread.previous_id)
            return items + [item for turn in turns for item in (*(turn.input or ()), *(turn.output or ()))]

        if thread.earlier is not None or not (thread.previous_id or thread.session_id or thread.conversation_id):
            return thread.earlier or []
        items, thread.pinned = await self._database.read(read), True
        return items

    async def get(self, who: Principal, response_id: str) -> tuple[Response, Thread]:
        response, thread, _ = await self.turn(who, response_id)
        return response, thread

    async def turn(self, who: Principal, response_id: str) -> tuple[Response, Thread, list[Item]]:
        """A response, with its own input."""
        row = await self._database.read(lambda connection: _find(connection, who, response_id))
        details = row.details
        response = Response(row.id, row.model, row.created_at, row.status, details["finish_reason"], row.output)
        response.usage, response.error, response.completed_at = (
            Usage(**details["usage"]),
            details["error"],
            details["ended"],
        )
        links = (row.previous_id, details["session_id"], details["echo"], row.conversation_id, row.conversation_end)
        return response, Thread(True, *links, pinned=True), row.input

    async def input_items(self, who: Principal, response_id: str, cursor: Cursor) -> Page[Item]:
        """All that the response was given, earlier turns included."""

        def read(connection: sa.Connection) -> list[Item]:
            _find(connection, who, response_id)
            items, (*earlier, last) = _ancestry(connection, response_id)
            return [*items, *(item for turn in earlier for item in _items_of(turn)), *identified(last.input, last.id)]

        items = await self._database.read(read)
        items = items if cursor.order == "asc" else items[::-1]
        places = {item["id"]: at for at, item in enumerate(items)}
        if unknown := next((end for end in (cursor.after, cursor.before) if end and end not in places), None):
            raise NotFoundError(f"The response has no input item {unknown[:200]!r}. List them from the start.")
        items = items[
            places[cursor.after] + 1 if cursor.after else 0 : places[cursor.before] if cursor.before else None
        ]
        return Page(
            items[-cursor.limit :] if cursor.before and not cursor.after else items[: cursor.limit],
            len(items) > cursor.limit,
        )

    async def items(self, who: Principal, item_ids: Sequence[str]) -> dict[str, Item]:
        """Items of stored responses and of conversations, by id."""

        def read(connection: sa.Connection) -> dict[str, Item]:
            found: dict[str, Item] = {}
            for some in (item_ids[start : start + IDS_AT_ONCE] for start in range(0, len(item_ids), IDS_AT_ONCE)):
                owners = (visible(responses, who), responses.c.id.in_(set(map(response_of, some))))
                for turn in connection.execute(
                    sa.select(responses.c.id, responses.c.input, responses.c.output).where(*owners)
                ):
                    found |= {item["id"]: item for item in _items_of(turn)}
                if others := set(some) - found.keys():
                    held = (visible(conversation_items, who), conversation_items.c.id.in_(others))
                    found |= {
                        item["id"]: item
                        for item in connection.scalars(sa.select(conversation_items.c.item).where(*held))
                    }
            return found

        found = await self._database.read(read)
        if unknown := next((item_id for item_id in item_ids if item_id not in found), None):
            raise NotFoundError(
                f"There is no stored item {unknown!r}. Send the item itself; one made with store: false is not kept.",
                param="input",
            )
        return found

    async def reserve(self, who: Principal, items: list[Item], response: Response, thread: Thread) -> None:
        """Store a response that is yet to be made."""
        await self._database.insert(rows_for(who, items, response, thread))

    async def conclude(self, who: Principal, items: list[Item], response: Response, thread: Thread) -> None:
        """Store how a reserved response ended, unless it is complete already or has been deleted."""
        (_, row), *added = rows_for(who, items, response, thread)

        def change(connection: sa.Connection) -> None:
            is_open = (responses.c.status.not_in(("completed", "incomplete")), responses.c.output.is_not(None))
            update = sa.update(responses).where(responses.c.id == response.id, *is_open).values(row)
            if connection.execute(update).rowcount and added:
                conversations.find(connection, who, thread.conversation_id or "")
                conversations.add_missing(connection, thread.conversation_id or "", [values for _, values in added])

        await self._database.write(change)

    async def delete(self, who: Principal, response_id: str) -> None:
        """Erase a turn, from its run's record too. Later turns go on without it."""

        def erase(connection: sa.Connection) -> None:
            _find(connection, who, response_id)
            change = sa.update(responses).where(responses.c.id == response_id)
            connection.execute(change.values(input=None, output=None, details=None))
            erase_content(connection, who, response_id)

        await self._database.write(erase)


def approved_calls(response: Response) -> list[Item]:
    return [item for item in response.output if item.get("approval_request_id")]


def rows_for(who: Principal, items: list[Item], response: Response, thread: Thread) -> Rows:
    """A turn that did not come to an end joins neither its session nor its conversation.

    Calls that it made on approval do, or the next turn would take them for never made, or make them again.
    """
    counts = response.status in ("completed", "incomplete")
    made = [] if counts else approved_calls(response)
    row = {
        "id": response.id,
        **scope_values(who),
        "previous_id": thread.previous_id,
        "session_id": thread.session_id if counts or made else None,
        "conversation_id": thread.conversation_id,
        "conversation_end": thread.conversation_end,
        "created_at": response.created_at,
        "status": response.status,
        "model": response.model,
        "input": items,
        "output": response.output,
        "details": {
            "finish_reason": response.finish_reason,
            "usage": response.usage,
            "error": response.error,
            "ended": response.completed_at,
            "session_id": thread.session_id,
            "echo": thread.echo,
        },
    }
    if not ((counts or made) and thread.conversation_id):
        return [(INSERT, row)]
    given = [item for item in identified(items, response.id) if counts or item["type"] in APPROVAL_ITEMS]
    turn = [*given, *(response.output if counts else made)]
    return [(INSERT, row), *conversations.rows_for(who, thread.conversation_id, turn)]


def _ancestry(connection: sa.Connection, last: str | None) -> tuple[list[Item], Sequence[sa.Row[*tuple[Any, ...]]]]:
    """The turns up to `last`, after the items of the conversation that the first of them was made in."""
    turns = connection.execute(_CHAIN, {"last": last}).all()
    if not (turns and turns[0].conversation_id):
        return [], turns
    return conversations.read_items(connection, turns[0].conversation_id, turns[0].conversation_end)[0], turns


def _items_of(turn: sa.Row[*tuple[Any, ...]]) -> list[Item]:
    return [*identified(turn.input or (), turn.id), *(turn.output or ())]


def _previous(connection: sa.Connection, who: Principal, thread: Thread) -> str | None:
    if not thread.previous_id:
        in_session = (responses.c.owner == who.owner, responses.c.session_id == thread.session_id)
        return connection.execute(
            sa.select(sa.func.max(responses.c.id)).where(visible(responses, who), *in_session)
        ).scalar()
    if _find(connection, who, thread.previous_id, "previous_response_id").status in UNFINISHED:
        message = f"The response {thread.previous_id!r} is still being made. Wait until it has ended."
        raise ConflictError(message, param="previous_response_id")
    return thread.previous_id


def _find(
    connection: sa.Connection, who: Principal, response_id: str, param: str | None = None
) -> sa.Row[*tuple[Any, ...]]:
    query = sa.select(responses).where(visible(responses, who), responses.c.id == response_id)
    row = connection.execute(query).first()
    if row is None or row.output is None:
        raise NotFoundError(
            f"There is no stored response {response_id[:200]!r}. Check the id; one made with store: false is not kept.",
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
    columns = (responses.c[name] for name in ("id", "input", "output", "conversation_id", "conversation_end"))
    return sa.select(*columns).join(back, back.c.id == responses.c.id).order_by(back.c.age.desc())


_CHAIN = _chain()
