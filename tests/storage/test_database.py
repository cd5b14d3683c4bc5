import asyncio
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy.dialects import postgresql

from kancha import UnavailableError
from kancha.core.errors import DiskFullError
from kancha.storage.database import Database
from kancha.storage.schema import metadata

notes = sa.Table("notes", sa.MetaData(), sa.Column("id", sa.Integer, primary_key=True), sa.Column("text", sa.Text))
INSERT = sa.insert(notes)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "odd ?#% name" / "kancha.db"


@pytest.fixture
async def database(path):
    database = await Database.open(path)
    await database.write(notes.create)
    yield database
    await database.close()


def stored(path):
    with closing(sqlite3.connect(path)) as connection:
        return [row[0] for row in connection.execute("SELECT id FROM notes ORDER BY id")]


async def test_migrations_build_the_tables_that_the_code_declares(database):
    differences = await database.read(
        lambda connection: compare_metadata(MigrationContext.configure(connection), metadata)
    )
    assert [(kind, table.name) for kind, table in differences] == [("remove_table", "notes")]


def test_every_table_carries_its_scope_and_has_a_form_on_postgresql():
    assert len(metadata.tables) >= 6
    for table in metadata.tables.values():
        ddl = str(sa.schema.CreateTable(table).compile(dialect=postgresql.dialect()))
        assert all(f"{column} TEXT NOT NULL" in ddl for column in ("namespace", "project", "owner"))


async def test_concurrent_writes_share_commits_and_are_on_disk_when_they_return(database, path):
    commits = []
    sa.event.listen(database._writing, "commit", commits.append)
    await asyncio.gather(*(database.insert([(INSERT, {"id": number})]) for number in range(500)))
    assert stored(path) == list(range(500))
    assert len(commits) < 250
    assert await database.write(lambda connection: connection.exec_driver_sql("PRAGMA synchronous").scalar()) == 2


async def test_a_bad_write_fails_alone_and_leaves_nothing(database, path):
    def half_done(connection):
        connection.execute(INSERT, {"id": 99})
        raise LookupError

    first, twin, half, last = await asyncio.gather(
        database.insert([(INSERT, {"id": 1})]),
        database.insert([(INSERT, {"id": 50}), (INSERT, {"id": 1})]),
        database.write(half_done),
        database.insert([(INSERT, {"id": 2})]),
        return_exceptions=True,
    )
    assert (first, type(twin), type(half), last) == (None, sa.exc.IntegrityError, LookupError, None)
    assert stored(path) == [1, 2]


async def test_records_that_nobody_awaits_are_written_before_closing(path):
    database = await Database.open(path)
    await database.write(notes.create)
    database.insert_soon([(INSERT, {"id": 1})])
    await database.close()
    assert stored(path) == [1]


async def test_a_full_disk_is_named_and_recovered_from(database, path):
    def limit(pages):
        return database.write(lambda connection: connection.exec_driver_sql(f"PRAGMA max_page_count = {pages}").all())

    await limit(1)
    with pytest.raises(DiskFullError, match=r"kancha.db is full. Free some space"):
        await database.insert([(INSERT, {"id": 1, "text": "x" * 100_000})])
    assert (await database.check()).status == "unhealthy"
    await limit(10_000)
    await database.insert([(INSERT, {"id": 2, "text": "x" * 100_000})])
    assert (stored(path), (await database.check()).status) == ([2], "healthy")


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
async def test_a_database_from_a_newer_release_is_refused_untouched(path, journal):
    await (await Database.open(path)).close()
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"PRAGMA journal_mode = {journal}; UPDATE alembic_version SET version_num = '9999'")
    before = path.read_bytes()
    with pytest.raises(UnavailableError, match=r"newer release.*untouched. Upgrade Kancha"):
        await Database.open(path)
    assert path.read_bytes() == before


async def test_a_damaged_database_is_named(path):
    path.parent.mkdir()
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(UnavailableError, match=r"kancha.db is damaged"):
        await Database.open(path)


def test_several_processes_may_create_one_database_at_once(path):
    code = (
        "import asyncio, pathlib, sys; from kancha.storage.database import Database\n"
        "async def main(): await (await Database.open(pathlib.Path(sys.argv[1]))).close()\n"
        "asyncio.run(main())"
    )
    children = [subprocess.Popen([sys.executable, "-c", code, path]) for _ in range(3)]
    assert [child.wait(60) for child in children] == [0, 0, 0]
