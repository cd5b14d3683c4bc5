import sqlalchemy as sa

from kancha.storage.schema import metadata, scope_columns

# One turn of a conversation. A row holds its own items only, and reaches the earlier ones through `previous_id`.
responses = sa.Table(
    "responses",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    *scope_columns(),
    sa.Column("previous_id", sa.Text),
    sa.Column("session_id", sa.Text),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("model", sa.Text, nullable=False),
    # All three are null once the response is deleted. The row stays, as a link between the turns around it.
    sa.Column("input", sa.JSON(none_as_null=True)),
    sa.Column("output", sa.JSON(none_as_null=True)),
    sa.Column("details", sa.JSON(none_as_null=True)),
    sa.Index(
        "responses_in_session",
        *("namespace", "project", "owner", "session_id", "id"),
        sqlite_where=sa.text("session_id IS NOT NULL"),
        postgresql_where=sa.text("session_id IS NOT NULL"),
    ),
)
