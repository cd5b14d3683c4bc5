"""Conversations: lists of items that responses read and add to."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import sqlalchemy as sa

from kancha.agents.identities import identified
from kancha.agents.tables import conversation_items as entries
from kancha.agents.tables import conversations
from kancha.core.errors import NotFoundError, RequestError
from kancha.core.ids import new_id
from kancha.core.items import Item, Json
from kancha.core.principal import Principal
from kancha.storage.database import Database
from kancha.storage.paging import Cursor, Page, read_page
from kancha.storage.schema import scope_values, select_fields, visible
from kancha.storage.writer import Rows

ADD = sa.insert(entries)


@dataclass(frozen=True, slots=True)
class Conversation:
    id: str
    created_at: int
    metadata: dict[str, str]


class Conversations:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def create(self, who: Principal, metadata: dict[str, str], items: Sequence[Item]) -> Conversation:
        conversation = Conversation(new_id("conv_"), int(time.time()), metadata)

        def insert(connection: sa.Connection) -> None:
            connection.execute(sa.insert(conversations), {**asdict(conversation), **scope_values(who)})
            _add(connection, who, conversation.id, identified(items, conversation.id))

        await self._database.write(insert)
        return conversation

    async def get(self, who: Principal, conversation_id: str) -> Conversation:
        return await self._database.read(lambda connection: find(connection, who, conversation_id))

    async def update(self, who: Principal, conversation_id: str, metadata: dict[str, str]) -> Conversation:
        def change(connection: sa.Connection) -> Conversation:
            found = find(connection, who, conversation_id)
            connection.execute(sa.update(conversations).where(conversations.c.id == found.id).values(metadata=metadata))
            return replace(found, metadata=metadata)

        return await self._database.write(change)

    async def delete(self, who: Principal, conversation_id: str) -> None:
        """With its items. The responses that were made in it stay."""

        def erase(connection: sa.Connection) -> None:
            connection.execute(
                sa.delete(conversations).where(conversations.c.id == find(connection, who, conversation_id).id)
            )

        await self._database.write(erase)

    async def add(self, who: Principal, conversation_id: str, items: Sequence[Item]) -> list[Item]:
        named = identified(items, new_id(""))

        def insert(connection: sa.Connection) -> None:
            find(connection, who, conversation_id)
            taken = (entries.c.conversation_id == conversation_id, entries.c.id.in_([item["id"] for item in named]))
            if twice := connection.scalar(sa.select(entries.c.id).where(*taken)):
                raise RequestError(f"The conversation already has the item {twice!r}. Leave it out.", param="items")
            _add(connection, who, conversation_id, named)

        await self._database.write(insert)
        return named

    async def page(self, who: Principal, conversation_id: str, cursor: Cursor) -> Page[Item]:
        def read(connection: sa.Connection) -> Page[Item]:
            find(connection, who, conversation_id)
            ends = (end and _entry(connection, conversation_id, end).position for end in (cursor.after, cursor.before))
            query = sa.select(entries.c.item).where(entries.c.conversation_id == conversation_id)
            page = read_page(connection, query, entries.c.position, Cursor(cursor.limit, cursor.order, *ends))
            return Page([row.item for row in page.items], page.has_more)

        return await self._database.read(read)

    async def item(self, who: Principal, conversation_id: str, item_id: str) -> Item:
        row = await self._database.read(lambda db: _entry(db, find(db, who, conversation_id).id, item_id))
        item: Item = row.item
        return item

    async def remove(self, who: Principal, conversation_id: str, item_id: str) -> Conversation:
        def erase(connection: sa.Connection) -> Conversation:
            found = find(connection, who, conversation_id)
            position = _entry(connection, found.id, item_id).position
            connection.execute(
                sa.delete(entries).where(entries.c.conversation_id == found.id, entries.c.position == position)
            )
            return found

        return await self._database.write(erase)


def find(connection: sa.Connection, who: Principal, conversation_id: str) -> Conversation:
    query = select_fields(Conversation, conversations).where(visible(conversations, who))
    if row := connection.execute(query.where(conversations.c.id == conversation_id)).first():
        return Conversation(*row)
    raise missing(conversation_id)


def missing(conversation_id: str) -> NotFoundError:
    return NotFoundError(f"There is no conversation {conversation_id[:200]!r}. Create one first.", param="conversation")


def read_items(connection: sa.Connection, conversation_id: str, end: str | None) -> tuple[list[Item], str]:
    """Its items up to the position `end`, or all of them; and the position of the last."""
    query = sa.select(entries.c.item, entries.c.position).where(entries.c.conversation_id == conversation_id)
    rows = connection.execute(
        (query if end is None else query.where(entries.c.position <= end)).order_by(entries.c.position)
    ).all()
    return [row.item for row in rows], rows[-1].position if rows else ""


def rows_for(who: Principal, conversation_id: str, items: Sequence[Item]) -> Rows:
    """The items of one turn stay together, however many turns end at once."""
    key, start = {"conversation_id": conversation_id, **scope_values(who)}, new_id("")
    return [
        (ADD, {**key, "position": f"{start}{at:07x}", "id": item["id"], "item": item}) for at, item in enumerate(items)
    ]


def add_missing(connection: sa.Connection, conversation_id: str, rows: list[Json]) -> None:
    """A turn that is retried may have left some of its items the first time."""
    had = set(connection.scalars(sa.select(entries.c.id).where(entries.c.conversation_id == conversation_id)))
    if new := [row for row in rows if row["id"] not in had]:
        connection.execute(ADD, new)


def _add(connection: sa.Connection, who: Principal, conversation_id: str, items: Sequence[Item]) -> None:
    if items:
        connection.execute(ADD, [row for _, row in rows_for(who, conversation_id, items)])


def _entry(connection: sa.Connection, conversation_id: str, item_id: str) -> sa.Row[str, Item]:
    query = sa.select(entries.c.position, entries.c.item).where(entries.c.conversation_id == conversation_id)
    if row := connection.execute(query.where(entries.c.id == item_id)).first():
        return row
    raise NotFoundError(f"The conversation has no item {item_id[:200]!r}. List its items to see their ids.")
