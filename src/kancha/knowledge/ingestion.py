"""Ingestion: one file becomes chunks and vectors."""

import asyncio
from contextlib import nullcontext
from dataclasses import replace

import sqlalchemy as sa

from kancha.core.errors import DocumentError, KanchaError, UpstreamError
from kancha.core.items import Json
from kancha.core.model import Embedder
from kancha.core.principal import Principal
from kancha.knowledge.chunking import Chunk, chunk, with_heading
from kancha.knowledge.documents import Document, Documents, one_document
from kancha.knowledge.files import Files
from kancha.knowledge.parsers import Parsers
from kancha.knowledge.stores import Store, advance_version
from kancha.knowledge.tables import chunks, documents
from kancha.knowledge.vectors import to_bytes
from kancha.models.catalog import Catalog
from kancha.observability.activity import Activity
from kancha.storage.database import Database
from kancha.storage.schema import scope_values, visible

CHUNKS_PER_STEP = 256
FILES_AT_ONCE = 2
ABOUT_THE_INPUT = (400, 413, 422)


class Ingestion:
    def __init__(
        self, database: Database, files: Files, parsers: Parsers, catalog: Catalog, activity: Activity
    ) -> None:
        self._database = database
        self._documents = Documents(database)
        self._files = files
        self._parsers = parsers
        self._catalog = catalog
        self._activity = activity
        self._slots = asyncio.Semaphore(FILES_AT_ONCE)

    def is_done(self, store: Store, document: Document) -> bool:
        return document.recipe == document.recipe_with(self._catalog.embedder(store.embedding).name)

    async def ingest(self, who: Principal, store: Store, file_id: str) -> Document:
        """Bring one document up to date, and return it as it now stands.

        Its status and its chunks are committed together, so this is safe to call again, at once or after a crash.
        A file that cannot be read, or whose text the embedder refuses, ends `failed`. Any other failure is no fault of
        the file, and is raised as well.
        """
        async with self._slots:
            document = await self._documents.get(store, file_id)
            if self.is_done(store, document):
                return document
            who, embedder = replace(who, owner=document.owner), self._catalog.embedder(store.embedding)
            recipe = document.recipe_with(embedder.name)
            outcome = {"recipe": recipe, "embedding": embedder.name, "error_code": None, "error": None}
            try:
                rows = await self._copy_twin(who, recipe) or await self._read(document, embedder)
                outcome |= {"status": "completed"}
            except DocumentError as error:
                rows = []
                outcome |= {"status": "failed", "error_code": error.code, "error": error.message}
            except KanchaError as error:
                failed: Json = {
                    "status": "failed",
                    "error_code": "server_error",
                    "error": error.message,
                    "recipe": None,
                }
                if document.status != "completed":
                    await self._documents.update(store, file_id, **failed)
                if isinstance(error, UpstreamError) and error.status in ABOUT_THE_INPUT:
                    return replace(document, **failed)
                raise
            await self._database.write(lambda connection: _commit(connection, who, store, file_id, outcome, rows))
            return await self._documents.get(store, file_id)

    async def _copy_twin(self, who: Principal, recipe: str) -> list[Json]:
        """The chunks of a document with the same recipe, if there is one: a renamed file is not embedded again."""

        def read(connection: sa.Connection) -> list[Json]:
            twins = sa.select(documents.c.store_id, documents.c.file_id).where(
                visible(documents, who), documents.c.recipe == recipe, documents.c.status == "completed"
            )
            if not (twin := connection.execute(twins.limit(1)).first()):
                return []
            query = sa.select(chunks.c.page, chunks.c.heading, chunks.c.text, chunks.c.vector).where(
                chunks.c.store_id == twin.store_id, chunks.c.file_id == twin.file_id
            )
            return [row._asdict() for row in connection.execute(query.order_by(chunks.c.position))]

        return await self._database.read(read)

    async def _read(self, document: Document, embedder: Embedder) -> list[Json]:
        pieces = await asyncio.to_thread(self._parse, document)
        rows: list[Json] = []
        progress = self._activity.task(f"Embedding {document.filename}", len(pieces), "passages")
        with progress if len(pieces) > CHUNKS_PER_STEP else nullcontext(lambda _: None) as advance:
            for start in range(0, len(pieces), CHUNKS_PER_STEP):
                step = pieces[start : start + CHUNKS_PER_STEP]
                embedded = await embedder.embed([with_heading(piece.heading, piece.text) for piece in step])
                rows += [
                    {"page": piece.page, "heading": piece.heading, "text": piece.text, "vector": vector}
                    for piece, vector in zip(step, to_bytes(embedded.vectors), strict=True)
                ]
                advance(len(step))
        return rows

    def _parse(self, document: Document) -> list[Chunk]:
        return chunk(self._parsers.parse(self._files.path(document.sha256), document.filename), document.chunk_tokens)


def _commit(
    connection: sa.Connection, who: Principal, store: Store, file_id: str, outcome: Json, rows: list[Json]
) -> None:
    size = sum(len(row["text"].encode()) + len(row["vector"]) for row in rows)
    values = {**outcome, "usage_bytes": size, "version": advance_version(connection, store.id)}
    if not connection.execute(sa.update(documents).where(one_document(store, file_id)).values(values)).rowcount:
        return  # It was deleted while we worked.
    connection.execute(sa.delete(chunks).where(one_document(store, file_id, chunks)))
    if rows:
        key = {"store_id": store.id, "file_id": file_id, **scope_values(who)}
        connection.execute(sa.insert(chunks), [{**key, "position": at, **row} for at, row in enumerate(rows)])
