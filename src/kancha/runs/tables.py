from typing import Any

import sqlalchemy as sa

from kancha.core.principal import Principal
from kancha.storage.schema import metadata, only_with, scope_columns

# A caller may choose a run's id, so ids are unique only in a project, and `ordinal` gives the order.
runs = sa.Table(
    "runs",
    metadata,
    *scope_columns(),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("ordinal", sa.Text, nullable=False),
    sa.Column("parent_id", sa.Text),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("model", sa.Text),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("error", sa.Text),
    sa.Column("started_at", sa.Double, nullable=False),
    sa.Column("ended_at", sa.Double),
    sa.Column("input_tokens", sa.BigInteger, nullable=False),
    sa.Column("output_tokens", sa.BigInteger, nullable=False),
    sa.Column("progress", sa.JSON(none_as_null=True)),
    sa.Column("waits", sa.JSON(none_as_null=True)),
    sa.Column("input", sa.JSON(none_as_null=True)),
    sa.Column("output", sa.JSON(none_as_null=True)),
    sa.PrimaryKeyConstraint("namespace", "project", "id"),
    sa.Index("runs_in_project", "namespace", "project", "ordinal"),
    sa.Index("runs_by_parent", "parent_id", **only_with("parent_id")),
)


def _run_table(name: str, key: str | None, *items: Any, **options: Any) -> sa.Table:
    primary = sa.PrimaryKeyConstraint("namespace", "project", "run_id", *filter(None, [key]))
    run_id = sa.Column("run_id", sa.Text, nullable=False)
    return sa.Table(name, metadata, *scope_columns(), run_id, *items, primary, **options)


def _log(name: str) -> sa.Table:
    """A row is a JSON list of the entries `first` to `last`, which were written together. They count from 1."""
    numbers = [sa.Column(end, sa.BigInteger, nullable=False) for end in ("first", "last")]
    # With no rowid there is one tree to add to, and not two: half the pages to sync for each step.
    return _run_table(name, "last", *numbers, sa.Column("entries", sa.Text, nullable=False), sqlite_with_rowid=False)


# One for each run that has a journal. `holder`, `wake_at` and `recoveries` are used at the root of a family only.
heads = _run_table(
    "run_heads",
    None,
    sa.Column("root_id", sa.Text, nullable=False),
    sa.Column("holder", sa.Text),
    sa.Column("wake_at", sa.Double),
    sa.Column("recoveries", sa.Integer, nullable=False),
    sa.Column("outcome", sa.Text),
    sa.Column("snapshot_at", sa.BigInteger, nullable=False),
    sa.Column("snapshot", sa.Text),
    sa.Index("run_heads_by_root", "root_id"),
    sa.Index("run_heads_by_holder", "holder", **only_with("holder")),
    sa.Index("run_heads_by_time", "wake_at", **only_with("wake_at")),
)
journal = _log("run_journal")
events = _log("run_events")
values = _run_table(
    "run_values", "sha256", sa.Column("sha256", sa.Text, nullable=False), sa.Column("data", sa.Text, nullable=False)
)
requests = _run_table(
    "run_requests",
    "id",
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("request", sa.JSON, nullable=False),
    sa.Column("reply", sa.JSON(none_as_null=True)),
)
WITH_HEADS = runs.join(
    heads,
    sa.and_(heads.c.namespace == runs.c.namespace, heads.c.project == runs.c.project, heads.c.run_id == runs.c.id),
)


def in_project(table: sa.FromClause, who: Principal) -> sa.ColumnElement[bool]:
    """For the engine's own work. What a caller names goes through `visible` first."""
    return sa.and_(table.c.namespace == who.namespace, table.c.project == who.project)


def of_run(table: sa.Table, who: Principal, *run_ids: str) -> sa.ColumnElement[bool]:
    column = table.c.id if table is runs else table.c.run_id
    return sa.and_(in_project(table, who), column == run_ids[0] if len(run_ids) == 1 else column.in_(run_ids))


def update_by_key(table: sa.Table) -> sa.Update:
    """Sets whatever columns its parameters have, in the row that `key_of` names."""
    columns = (table.c.namespace, table.c.project, table.c.id if table is runs else table.c.run_id)
    return sa.update(table).where(*(column == sa.bindparam(f"key{at}") for at, column in enumerate(columns)))


def key_of(who: Principal, run_id: str) -> dict[str, str]:
    return {"key0": who.namespace, "key1": who.project, "key2": run_id}
