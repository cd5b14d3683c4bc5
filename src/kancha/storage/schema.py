"""What every table has in common. Each domain package declares its own tables on `metadata`."""

from dataclasses import fields
from typing import Any

import sqlalchemy as sa

from kancha.core.principal import Principal

metadata = sa.MetaData(naming_convention={"fk": "%(table_name)s_to_%(referred_table_name)s"})


def scope_columns() -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=False) for name in ("namespace", "project", "owner")]


def only_with(column: str) -> dict[str, Any]:
    """The options of an index that leaves out the rows in which `column` is null.

    Migrations, which make the indexes, say it for PostgreSQL too. To name it here would import it at each start.
    """
    return {"sqlite_where": sa.text(f"{column} IS NOT NULL")}


def scope_values(who: Principal) -> dict[str, str]:
    return {"namespace": who.namespace, "project": who.project, "owner": who.owner}


def visible(table: sa.FromClause, who: Principal) -> sa.ColumnElement[bool]:
    """The rows of `table` that `who` may reach. Every lookup by a caller's id goes through this."""
    return sa.and_(table.c.namespace == who.namespace, table.c.project == who.project)


def select_fields(record: Any, *tables: sa.FromClause) -> sa.Select[*tuple[Any, ...]]:
    """Select a dataclass's fields in order, each from the first table that has it, so that `record(*row)` works."""
    return sa.select(*(next(t.c[field.name] for t in tables if field.name in t.c) for field in fields(record)))
