import sqlalchemy as sa

from kancha.storage.schema import metadata, only_with, scope_columns

# One turn of a conversation. A row holds its own items only, and reaches the earlier ones through `previous_id`.
responses = sa.Table(
    "responses",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    *scope_columns(),
    sa.Column("previous_id", sa.Text),
    sa.Column("session_id", sa.Text),
    # For a turn in a conversation: which, and the position of the last item that was in it then.
    sa.Column("conversation_id", sa.Text),
    sa.Column("conversation_end", sa.Text),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("model", sa.Text, nullable=False),
    # All three are null once the response is deleted. The row stays, as a link between the turns around it.
    sa.Column("input", sa.JSON(none_as_null=True)),
    sa.Column("output", sa.JSON(none_as_null=True)),
    sa.Column("details", sa.JSON(none_as_null=True)),
    sa.Index("responses_in_session", "namespace", "project", "owner", "session_id", "id", **only_with("session_id")),
)

conversations = sa.Table(
    "conversations",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    *scope_columns(),
    sa.Column("metadata", sa.JSON, nullable=False),
    sa.Column("created_at", sa.BigInteger, nullable=False),
)

conversation_items = sa.Table(
    "conversation_items",
    metadata,
    sa.Column("conversation_id", sa.ForeignKey("conversations.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("position", sa.Text, primary_key=True),
    *scope_columns(),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("item", sa.JSON, nullable=False),
    sa.Index("conversation_items_by_id", "id"),
)

prompts = sa.Table(
    "prompts",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    *scope_columns(),
    sa.Column("default_version", sa.Integer, nullable=False),
    sa.Column("latest_version", sa.Integer, nullable=False),
)

prompt_versions = sa.Table(
    "prompt_versions",
    metadata,
    sa.Column("prompt_id", sa.ForeignKey("prompts.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True),
    *scope_columns(),
    sa.Column("prompt", sa.Text, nullable=False),
    sa.Column("variables", sa.JSON, nullable=False),
    sa.Column("created_at", sa.BigInteger, nullable=False),
)
