import sqlalchemy as sa

from kancha.storage.schema import metadata, scope_columns

files = sa.Table(
    "files",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    *scope_columns(),
    sa.Column("filename", sa.Text, nullable=False),
    sa.Column("purpose", sa.Text, nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("sha256", sa.Text, nullable=False),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Index("files_in_project", "namespace", "project", "id"),
    sa.Index("files_by_content", "sha256"),
)

stores = sa.Table(
    "vector_stores",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    *scope_columns(),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("description", sa.Text),
    # Its key under `knowledge:`; none for a store that was made through the API.
    sa.Column("declared_as", sa.Text),
    sa.Column("embedding", sa.Text, nullable=False),
    sa.Column("metadata", sa.JSON, nullable=False),
    # Rises with every change to what can be found, which is how an index, in any process, knows that it is behind.
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Index("vector_stores_in_project", "namespace", "project", "id"),
    sa.Index("vector_stores_declared", "namespace", "project", "declared_as", unique=True),
)

# A file in a store.
documents = sa.Table(
    "documents",
    metadata,
    sa.Column("store_id", sa.Text, sa.ForeignKey("vector_stores.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("file_id", sa.Text, sa.ForeignKey("files.id", ondelete="CASCADE"), primary_key=True),
    *scope_columns(),
    sa.Column("attributes", sa.JSON, nullable=False),
    sa.Column("chunk_tokens", sa.Integer, nullable=False),
    # For a file that comes from a dataset: which one, and the size and times that it had on disk.
    sa.Column("dataset", sa.Text),
    sa.Column("stamp", sa.Text),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("error_code", sa.Text),
    sa.Column("error", sa.Text),
    # What its status and chunks were made from, the embedder that made them, and the store's version at the time.
    sa.Column("recipe", sa.Text),
    sa.Column("embedding", sa.Text),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("usage_bytes", sa.BigInteger, nullable=False),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Index("documents_by_file", "file_id"),
    sa.Index("documents_by_recipe", "recipe"),
)

chunks = sa.Table(
    "chunks",
    metadata,
    sa.Column("store_id", sa.Text, primary_key=True),
    sa.Column("file_id", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    *scope_columns(),
    sa.Column("page", sa.Integer),
    sa.Column("heading", sa.Text, nullable=False),
    sa.Column("text", sa.Text, nullable=False),
    # Little-endian float32, of length 1.
    sa.Column("vector", sa.LargeBinary, nullable=False),
    sa.ForeignKeyConstraint(["store_id", "file_id"], ["documents.store_id", "documents.file_id"], ondelete="CASCADE"),
)
