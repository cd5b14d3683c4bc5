"""Stored prompts. A version never changes: an update adds the next, and one of them is the default."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from kancha.agents.tables import prompt_versions as versions
from kancha.agents.tables import prompts
from kancha.agents.templates import variables_of
from kancha.core.errors import ConflictError, NotFoundError, RequestError
from kancha.core.ids import new_id
from kancha.core.principal import Principal
from kancha.storage.database import Database
from kancha.storage.paging import Cursor, Page, read_page
from kancha.storage.schema import scope_values, select_fields, visible


@dataclass(frozen=True, slots=True)
class Prompt:
    """One version. `prompt` is its template."""

    id: str
    version: int
    prompt: str
    variables: list[str]
    created_at: int
    default_version: int
    latest_version: int


class Prompts:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def create(self, who: Principal, template: str, declared: Sequence[str] | None) -> Prompt:
        prompt_id, variables = new_id("pmpt_"), variables_of(template, declared)

        def insert(connection: sa.Connection) -> Prompt:
            head = {"id": prompt_id, **scope_values(who), "default_version": 1, "latest_version": 1}
            connection.execute(sa.insert(prompts).values(head))
            return _add(connection, who, prompt_id, 1, template, variables)

        return await self._database.write(insert)

    async def update(
        self,
        who: Principal,
        prompt_id: str,
        after: int,
        template: str,
        declared: Sequence[str] | None,
        *,
        as_default: bool,
    ) -> Prompt:
        """Add the version that follows `after`, which must be the latest, so that nobody's change is lost unseen."""
        variables, version = variables_of(template, declared), after + 1
        change = {"latest_version": version, **({"default_version": version} if as_default else {})}

        def insert(connection: sa.Connection) -> Prompt:
            is_unchanged = (visible(prompts, who), prompts.c.id == prompt_id, prompts.c.latest_version == after)
            if not connection.execute(sa.update(prompts).where(*is_unchanged).values(change)).rowcount:
                latest = _find(connection, who, prompt_id, None).latest_version
                raise ConflictError(
                    f"The prompt's latest version is {latest}, not {after}. Read that one, and then update it.",
                    param="version",
                )
            return _add(connection, who, prompt_id, version, template, variables)

        return await self._database.write(insert)

    async def get(self, who: Principal, prompt_id: str, version: int | None = None, param: str | None = None) -> Prompt:
        return await self._database.read(lambda connection: _find(connection, who, prompt_id, version, param))

    async def page(self, who: Principal, cursor: Cursor) -> Page[Prompt]:
        """Each prompt's default version."""
        query = _query(who).where(versions.c.version == prompts.c.default_version)
        page = await self._database.read(lambda connection: read_page(connection, query, prompts.c.id, cursor))
        return Page([Prompt(*row) for row in page.items], page.has_more)

    async def history(self, who: Principal, prompt_id: str, cursor: Cursor) -> Page[Prompt]:
        """The ends of `cursor` are version numbers."""
        numbered = Cursor(cursor.limit, cursor.order, _number(cursor.after, "after"), _number(cursor.before, "before"))

        def read(connection: sa.Connection) -> Page[Prompt]:
            _find(connection, who, prompt_id, None)
            page = read_page(connection, _query(who).where(prompts.c.id == prompt_id), versions.c.version, numbered)
            return Page([Prompt(*row) for row in page.items], page.has_more)

        return await self._database.read(read)

    async def set_default(self, who: Principal, prompt_id: str, version: int) -> Prompt:
        def change(connection: sa.Connection) -> Prompt:
            _find(connection, who, prompt_id, version)
            connection.execute(sa.update(prompts).where(prompts.c.id == prompt_id).values(default_version=version))
            return _find(connection, who, prompt_id, version)

        return await self._database.write(change)

    async def delete(self, who: Principal, prompt_id: str) -> None:
        def erase(connection: sa.Connection) -> None:
            _find(connection, who, prompt_id, None)
            connection.execute(sa.delete(prompts).where(prompts.c.id == prompt_id))

        await self._database.write(erase)


def _query(who: Principal) -> sa.Select[*tuple[Any, ...]]:
    return select_fields(Prompt, prompts, versions).select_from(prompts.join(versions)).where(visible(prompts, who))


def _find(
    connection: sa.Connection, who: Principal, prompt_id: str, version: int | None, param: str | None = None
) -> Prompt:
    wanted = (prompts.c.id == prompt_id, versions.c.version == (version or prompts.c.default_version))
    if row := connection.execute(_query(who).where(*wanted)).first():
        return Prompt(*row)
    if version is None:
        raise NotFoundError(f"There is no prompt {prompt_id[:200]!r}. List the prompts to see their ids.", param=param)
    latest = _find(connection, who, prompt_id, None, param).latest_version
    raise NotFoundError(f"The prompt has no version {version}. Use one from 1 to {latest}.", param=param)


def _add(
    connection: sa.Connection, who: Principal, prompt_id: str, version: int, template: str, variables: list[str]
) -> Prompt:
    row = {"prompt_id": prompt_id, "version": version, **scope_values(who), "created_at": int(time.time())}
    connection.execute(sa.insert(versions).values(**row, prompt=template, variables=variables))
    return _find(connection, who, prompt_id, version)


def _number(end: str | None, param: str) -> Any:
    if end and not (end.isascii() and end.isdigit() and len(end) < 10):
        raise RequestError(f"The parameter {param!r} must be the number of a version.", param=param)
    return int(end) if end else None
