"""Vector stores: those that the config declares, and those made through the API."""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import sqlalchemy as sa

from kancha.config.schema import DEFAULT_EMBEDDING, KnowledgeConfig, Retrieval
from kancha.core.errors import NotFoundError, RequestError, suggest
from kancha.core.ids import new_id
from kancha.core.principal import Principal
from kancha.knowledge.tables import documents, stores
from kancha.storage.database import Database
from kancha.storage.paging import Cursor, Page, read_page
from kancha.storage.schema import scope_values, select_fields, visible


@dataclass(frozen=True, slots=True)
class Store:
    id: str
    name: str
    description: str | None
    declared_as: str | None
    embedding: str
    metadata: dict[str, str]
    created_at: int


@dataclass(frozen=True, slots=True)
class Contents:
    """How many files a store has in each status, and the bytes of their chunks."""

    counts: dict[str, int]
    usage_bytes: int


class Stores:
    """A store that the config no longer declares is out of sight, but kept: declaring it again brings it back."""

    def __init__(self, database: Database, declared: Mapping[str, KnowledgeConfig]) -> None:
        self._database = database
        self._declared = declared

    async def declare(self, who: Principal) -> None:
        """Give each declared knowledge base its row."""

        def missing(connection: sa.Connection) -> set[str]:
            return set(self._declared) - set(
                connection.scalars(sa.select(stores.c.declared_as).where(visible(stores, who)))
            )

        def add(connection: sa.Connection) -> None:
            for name in sorted(missing(connection)):
                store = Store(new_id("vs_"), name, None, name, self._declared[name].embedding, {}, int(time.time()))
                _insert(connection, who, store)

        if await self._database.read(missing):
            await self._database.write(add)

    async def create(self, who: Principal, name: str, description: str | None, metadata: dict[str, str]) -> Store:
        store = Store(new_id("vs_"), name, description, None, DEFAULT_EMBEDDING, metadata, int(time.time()))
        await self._database.write(lambda connection: _insert(connection, who, store))
        return store

    async def get(self, who: Principal, reference: str) -> Store:
        """Find a store by its id, or by its name in the config."""
        query = self._select(who).where(sa.or_(stores.c.id == reference, stores.c.declared_as == reference))
        row = await self._database.read(lambda connection: connection.execute(query).first())
        if row is None:
            hint = suggest(reference, self._declared) or " List the vector stores to see their ids."
            raise NotFoundError(f"There is no vector store {reference!r}.{hint}")
        return self._as_configured(Store(*row))

    async def all(self, who: Principal) -> list[Store]:
        rows = await self._database.read(lambda connection: connection.execute(self._select(who)).all())
        return [self._as_configured(Store(*row)) for row in rows]

    async def page(self, who: Principal, cursor: Cursor) -> Page[Store]:
        page = await self._database.read(lambda db: read_page(db, self._select(who), stores.c.id, cursor))
        return Page([self._as_configured(Store(*row)) for row in page.items], page.has_more)

    async def contents(self, store: Store) -> Contents:
        query = (
            sa.select(documents.c.status, sa.func.count(), sa.func.sum(documents.c.usage_bytes))
            .where(documents.c.store_id == store.id)
            .group_by(documents.c.status)
        )
        rows = await self._database.read(lambda connection: connection.execute(query).all())
        return Contents({status: count for status, count, _ in rows}, sum(int(size) for _, _, size in rows))

    async def delete(self, store: Store) -> None:
        if store.declared_as:
            raise RequestError(f"The vector store {store.name!r} is declared in kancha.yaml. Remove it there.")
        await self._database.write(lambda db: db.execute(sa.delete(stores).where(stores.c.id == store.id)))

    def retrieval(self, store: Store) -> Retrieval:
        return self._declared[store.declared_as].retrieval if store.declared_as else Retrieval()

    def _select(self, who: Principal) -> sa.Select[*tuple[Any, ...]]:
        in_sight = sa.or_(stores.c.declared_as.is_(None), stores.c.declared_as.in_(list(self._declared)))
        return select_fields(Store, stores).where(visible(stores, who), in_sight)

    def _as_configured(self, store: Store) -> Store:
        return replace(store, embedding=self._declared[store.declared_as].embedding) if store.declared_as else store


def advance_version(connection: sa.Connection, store_id: str) -> int:
    """Tell the store's indexes that they are behind."""
    change = sa.update(stores).where(stores.c.id == store_id).values(version=stores.c.version + 1)
    version: int | None = connection.scalar(change.returning(stores.c.version))
    if version is None:
        raise NotFoundError(f"The vector store {store_id!r} has been deleted.")
    return version


def _insert(connection: sa.Connection, who: Principal, store: Store) -> None:
    connection.execute(sa.insert(stores), {**asdict(store), **scope_values(who), "version": 0})
