"""Lists, a page at a time. Paging is by id, so the last page costs the same as the first."""

from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

import sqlalchemy as sa

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Cursor:
    limit: int = 20
    order: Literal["asc", "desc"] = "desc"
    after: str | None = None
    before: str | None = None


@dataclass(frozen=True, slots=True)
class Page(Generic[T]):
    items: list[T]
    has_more: bool


def read_page(
    connection: sa.Connection, query: sa.Select[*tuple[Any, ...]], key: sa.ColumnElement[str], cursor: Cursor
) -> Page[sa.Row[*tuple[Any, ...]]]:
    ascending = cursor.order == "asc"
    if cursor.after:
        query = query.where(key > cursor.after if ascending else key < cursor.after)
    if cursor.before:
        query = query.where(key < cursor.before if ascending else key > cursor.before)
    backwards = bool(cursor.before and not cursor.after)
    query = query.order_by(key.asc() if ascending != backwards else key.desc())
    rows = list(connection.execute(query.limit(cursor.limit + 1)))
    page = rows[: cursor.limit]
    return Page(page[::-1] if backwards else page, len(rows) > cursor.limit)
