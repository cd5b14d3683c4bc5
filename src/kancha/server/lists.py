"""OpenAI's convention for lists."""

from typing import Annotated, Literal

from fastapi import Depends, Query

from kancha.core.items import Json
from kancha.storage.paging import Cursor


async def _cursor(
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
    order: Literal["asc", "desc"] = "desc",
    after: str | None = None,
    before: str | None = None,
) -> Cursor:
    return Cursor(limit, order, after, before)


Paging = Annotated[Cursor, Depends(_cursor)]


def listing(entries: list[Json], has_more: bool = False, key: str = "id") -> Json:
    first, last = (str(entries[0][key]), str(entries[-1][key])) if entries else (None, None)
    return {"object": "list", "data": entries, "first_id": first, "last_id": last, "has_more": has_more}
