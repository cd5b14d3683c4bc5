"""Brings a database to this release's schema."""

import sqlite3
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock

from kancha.core.errors import UnavailableError

MIGRATIONS = Path(__file__).with_name("migrations")


def upgrade(path: Path, engine: sa.Engine) -> None:
    known = revisions()
    if _known_revision(path, known) == known[-1]:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".upgrade.lock")):
        if _known_revision(path, known) != known[-1]:
            with engine.begin() as connection:
                migrate(connection)


def migrate(connection: sa.Connection) -> None:
    # Alembic takes longer to import than the rest of a start, and most starts do not need it.
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(settings, "head")


def revisions() -> list[str]:
    """Oldest first. A migration's file name starts with its revision."""
    return sorted(file.name.partition("_")[0] for file in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def _known_revision(path: Path, known: list[str]) -> str | None:
    if not path.exists():
        return None
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=30)) as reader:
        if not reader.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchone():
            return None
        revision: str | None = reader.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0]
    if revision and revision not in known:
        raise UnavailableError(
            f"{path} was written by a newer release of Kancha (schema {revision}; this one knows up to {known[-1]}), "
            "so it was left untouched. Upgrade Kancha to open it."
        )
    return revision
