"""Runs and their journals, stored responses, prompts, files and vector stores."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "runs",
        *_scope(),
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
        sa.Column("progress", sa.JSON),
        sa.Column("waits", sa.JSON),
        sa.Column("input", sa.JSON),
        sa.Column("output", sa.JSON),
        sa.PrimaryKeyConstraint("namespace", "project", "id"),
    )
    op.create_index("runs_in_project", "runs", ["namespace", "project", "ordinal"])
    op.create_index("runs_by_parent", "runs", ["parent_id"], **_only_with("parent_id"))
    _run_table(
        "run_heads",
        None,
        sa.Column("root_id", sa.Text, nullable=False),
        sa.Column("holder", sa.Text),
        sa.Column("wake_at", sa.Double),
        sa.Column("recoveries", sa.Integer, nullable=False),
        sa.Column("outcome", sa.Text),
        sa.Column("snapshot_at", sa.BigInteger, nullable=False),
        sa.Column("snapshot", sa.Text),
    )
    op.create_index("run_heads_by_root", "run_heads", ["root_id"])
    op.create_index("run_heads_by_holder", "run_heads", ["holder"], **_only_with("holder"))
    op.create_index("run_heads_by_time", "run_heads", ["wake_at"], **_only_with("wake_at"))
    for name in ("run_journal", "run_events"):
        first, last = (
            sa.Column("first", sa.BigInteger, nullable=False),
            sa.Column("last", sa.BigInteger, nullable=False),
        )
        _run_table(name, "last", first, last, sa.Column("entries", sa.Text, nullable=False))
    _run_table(
        "run_values", "sha256", sa.Column("sha256", sa.Text, nullable=False), sa.Column("data", sa.Text, nullable=False)
    )
    _run_table(
        "run_requests",
        "id",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("request", sa.JSON, nullable=False),
        sa.Column("reply", sa.JSON),
    )
    op.create_table(
        "responses",
        sa.Column("id", sa.Text, primary_key=True),
        *_scope(),
        sa.Column("previous_id", sa.Text),
        sa.Column("session_id", sa.Text),
        sa.Column("conversation_id", sa.Text),
        sa.Column("conversation_end", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("input", sa.JSON),
        sa.Column("output", sa.JSON),
        sa.Column("details", sa.JSON),
    )
    op.create_index(
        "responses_in_session",
        "responses",
        ["namespace", "project", "owner", "session_id", "id"],
        **_only_with("session_id"),
    )
    op.create_table(
        "conversations",
        sa.Column("id", sa.Text, primary_key=True),
        *_scope(),
        sa.Column("metadata", sa.JSON, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "conversation_items",
        sa.Column("conversation_id", sa.Text, primary_key=True),
        sa.Column("position", sa.Text, primary_key=True),
        *_scope(),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("item", sa.JSON, nullable=False),
        sa.ForeignKeyConstraint(
            ["conversation_id"], ["conversations.id"], "conversation_items_to_conversations", ondelete="CASCADE"
        ),
    )
    op.create_index("conversation_items_by_id", "conversation_items", ["id"])
    op.create_table(
        "prompts",
        sa.Column("id", sa.Text, primary_key=True),
        *_scope(),
        sa.Column("default_version", sa.Integer, nullable=False),
        sa.Column("latest_version", sa.Integer, nullable=False),
    )
    op.create_table(
        "prompt_versions",
        sa.Column("prompt_id", sa.Text, primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True),
        *_scope(),
        sa.Column("prompt", sa.Text, nullable=False),
        sa.Column("variables", sa.JSON, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.ForeignKeyConstraint(["prompt_id"], ["prompts.id"], "prompt_versions_to_prompts", ondelete="CASCADE"),
    )
    op.create_table(
        "files",
        sa.Column("id", sa.Text, primary_key=True),
        *_scope(),
        sa.Column("filename", sa.Text, nullable=False),
        sa.Column("purpose", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
    )
    op.create_index("files_by_content", "files", ["sha256"])
    op.create_index("files_in_project", "files", ["namespace", "project", "id"])
    op.create_table(
        "vector_stores",
        sa.Column("id", sa.Text, primary_key=True),
        *_scope(),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("description", sa.Text),
        sa.Column("declared_as", sa.Text),
        sa.Column("embedding", sa.Text, nullable=False),
        sa.Column("metadata", sa.JSON, nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
    )
    op.create_index("vector_stores_declared", "vector_stores", ["namespace", "project", "declared_as"], unique=True)
    op.create_index("vector_stores_in_project", "vector_stores", ["namespace", "project", "id"])
    op.create_table(
        "documents",
        sa.Column("store_id", sa.Text, primary_key=True),
        sa.Column("file_id", sa.Text, primary_key=True),
        *_scope(),
        sa.Column("attributes", sa.JSON, nullable=False),
        sa.Column("chunk_tokens", sa.Integer, nullable=False),
        sa.Column("dataset", sa.Text),
        sa.Column("stamp", sa.Text),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("error_code", sa.Text),
        sa.Column("error", sa.Text),
        sa.Column("recipe", sa.Text),
        sa.Column("embedding", sa.Text),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("usage_bytes", sa.BigInteger, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.ForeignKeyConstraint(["file_id"], ["files.id"], "documents_to_files", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["store_id"], ["vector_stores.id"], "documents_to_vector_stores", ondelete="CASCADE"),
    )
    op.create_index("documents_by_file", "documents", ["file_id"])
    op.create_index("documents_by_recipe", "documents", ["recipe"])
    op.create_table(
        "chunks",
        sa.Column("store_id", sa.Text, primary_key=True),
        sa.Column("file_id", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        *_scope(),
        sa.Column("page", sa.Integer),
        sa.Column("heading", sa.Text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("vector", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(
            ["store_id", "file_id"],
            ["documents.store_id", "documents.file_id"],
            "chunks_to_documents",
            ondelete="CASCADE",
        ),
    )


def _run_table(name: str, key: str | None, *columns: sa.Column[Any]) -> None:
    primary = sa.PrimaryKeyConstraint("namespace", "project", "run_id", *filter(None, [key]))
    op.create_table(
        name,
        *_scope(),
        sa.Column("run_id", sa.Text, nullable=False),
        *columns,
        primary,
        sqlite_with_rowid=key != "last",
    )


def _only_with(column: str) -> dict[str, Any]:
    return {f"{dialect}_where": sa.text(f"{column} IS NOT NULL") for dialect in ("sqlite", "postgresql")}


def _scope() -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=False) for name in ("namespace", "project", "owner")]
