"""The search index of one store: BM25 and exact vectors, in memory.

It is a cache. Before each search it catches up with the database, so it sees what any process has committed.
"""

import math
import threading
from collections import Counter
from dataclasses import dataclass
from itertools import compress, groupby

import numpy as np
import sqlalchemy as sa
import tantivy
from tantivy import Occur, Query

from kancha.core.errors import UnavailableError
from kancha.core.items import Json
from kancha.knowledge.attributes import AttributeTable, Mask
from kancha.knowledge.filters import Filter
from kancha.knowledge.tables import chunks, documents, files, stores
from kancha.knowledge.terms import searchable
from kancha.knowledge.vectors import Vectors, from_bytes

CANDIDATES = 100
WRITER_BYTES = 30_000_000
FILES_PER_QUERY = 500

Clause = tuple[Occur, Query]


@dataclass(frozen=True, slots=True)
class Match:
    """`similarity` is the cosine with the query, and `wording` how well the words match. Both lie between 0 and 1."""

    file_id: str
    position: int
    similarity: float
    wording: float


@dataclass(frozen=True, slots=True)
class Loaded:
    """A document in the index. Its chunks have the keys from `first_key` up."""

    version: int
    first_key: int
    vectors: Vectors
    attributes: Json


class Index:
    """Not thread-safe: hold `lock` from before the database is first read until its rows have been used."""

    def __init__(self, store_id: str, embedding: str) -> None:
        self.lock = threading.Lock()
        self._store_id = store_id
        self._embedding = embedding
        self._version: int | None = None
        self._clear()

    def catch_up(self, connection: sa.Connection) -> None:
        version = connection.scalar(sa.select(stores.c.version).where(stores.c.id == self._store_id))
        if version == self._version:
            return
        wanted = self._completed(connection)
        try:
            stale = [file_id for file_id, loaded in self._loaded.items() if wanted.get(file_id) != loaded.version]
            writer = self._words.writer(WRITER_BYTES, 1)
            for file_id in stale:
                writer.delete_documents_by_term("file", file_id)
                del self._loaded[file_id]
            fresh = sorted(wanted.keys() - self._loaded.keys())
            for start in range(0, len(fresh), FILES_PER_QUERY):
                self._load(connection, writer, {name: wanted[name] for name in fresh[start : start + FILES_PER_QUERY]})
            writer.commit()
            writer.wait_merging_threads()
            self._words.reload()
            self._gather()
        except BaseException:
            self._clear()
            raise
        self._version = version

    def weights(self, query_terms: list[str]) -> dict[str, float]:
        """How much each term tells: BM25's inverse document frequency, times its count in the query."""
        searcher = self._words.searcher()
        weights = {}
        for term, count in Counter(query_terms).items():
            holders = min(searcher.doc_freq("terms", term), searcher.num_docs)
            weights[term] = count * math.log(1 + (searcher.num_docs - holders + 0.5) / (holders + 0.5))
        return weights

    def search(self, query_terms: list[str], vector: "Vectors | None", filters: Filter | None = None) -> list[Match]:
        """Of the chunks whose files pass `filters`, the best by words and the best by meaning, scored both ways."""
        passing = self._attributes.passing(filters)
        if not passing.any():
            return []
        similarities = np.zeros(len(self._keys), np.float32)
        nearest: list[int] = []
        if vector is not None:
            similarities = self._similarities(vector)
            rows = np.flatnonzero(np.repeat(passing, self._lengths))
            rows = rows[np.argpartition(-similarities[rows], min(CANDIDATES, len(rows)) - 1)[:CANDIDATES]]
            nearest = self._keys[rows].tolist()
        bm25 = self._bm25(query_terms, self._among_files(passing))
        if unscored := [key for key in nearest if key not in bm25]:
            bm25 |= dict.fromkeys(unscored, 0.0) | (
                self._bm25(query_terms, [self._among("key", unscored)]) if len(bm25) == CANDIDATES else {}
            )

        # A chunk of average length that holds each term once scores the sum of the weights, whatever the query.
        whole = sum(self.weights(query_terms).values()) or 1
        matches = []
        for key, score in bm25.items():
            file_id, loaded = self._order[int(np.searchsorted(self._first_keys, key, "right")) - 1]
            similarity = float(similarities[np.searchsorted(self._keys, key)])
            matches.append(Match(file_id, key - loaded.first_key, min(max(similarity, 0), 1), math.tanh(score / whole)))
        return matches

    def _similarities(self, vector: Vectors) -> Vectors:
        if len(vector) != self._matrix.shape[1]:
            raise UnavailableError(
                f"{self._embedding} now gives vectors of {len(vector)} numbers, but the stored ones have "
                f"{self._matrix.shape[1]}. Restore that model, or give the new one a new name."
            )
        return self._matrix @ vector

    def _among_files(self, passing: Mask) -> list[Clause]:
        """Names the files that pass or those that do not, whichever are fewer."""
        if passing.all():
            return []
        if passing.mean() > 0.5:
            return [self._among("file", list(compress(self._loaded, (~passing).tolist())), Occur.MustNot)]
        return [self._among("file", list(compress(self._loaded, passing.tolist())))]

    def _among(self, field: str, values: list[int] | list[str], occur: Occur = Occur.Must) -> Clause:
        return occur, Query.const_score_query(Query.term_set_query(self._words.schema, field, values), 0)

    def _bm25(self, query_terms: list[str], limits: list[Clause]) -> dict[int, float]:
        schema, searcher = self._words.schema, self._words.searcher()
        query = Query.boolean_query(
            [
                (Occur.Should, Query.boost_query(Query.term_query(schema, "terms", term, "freq"), count))
                for term, count in Counter(query_terms).items()
            ]
        )
        if limits:
            query = Query.boolean_query([(Occur.Must, query), *limits])
        hits = searcher.search(query, CANDIDATES, count=False).hits
        keys = searcher.fast_field_values("key", [address for _, address in hits])
        return {int(key or 0): score for key, (score, _) in zip(keys, hits, strict=True)}

    def _completed(self, connection: sa.Connection) -> dict[str, int]:
        query = sa.select(documents.c.file_id, documents.c.version, documents.c.embedding).where(
            documents.c.store_id == self._store_id, documents.c.status == "completed"
        )
        rows = connection.execute(query).all()
        if other := next((row.embedding for row in rows if row.embedding != self._embedding), None):
            raise UnavailableError(
                f"This knowledge base holds vectors from {other}, but is now set to {self._embedding}. "
                "Restart Kancha, which embeds its files again."
            )
        return {row.file_id: row.version for row in rows}

    def _load(self, connection: sa.Connection, writer: tantivy.IndexWriter, versions: dict[str, int]) -> None:
        query = (
            sa.select(chunks.c.file_id, files.c.filename, chunks.c.heading, chunks.c.text, chunks.c.vector)
            .join_from(chunks, files, chunks.c.file_id == files.c.id)
            .where(chunks.c.store_id == self._store_id, chunks.c.file_id.in_(list(versions)))
            .order_by(chunks.c.file_id, chunks.c.position)
        )
        these = (documents.c.store_id == self._store_id, documents.c.file_id.in_(list(versions)))
        described = connection.execute(sa.select(documents.c.file_id, documents.c.attributes).where(*these))
        attributes = {row.file_id: row.attributes for row in described}
        for file_id, rows in groupby(connection.execute(query), lambda row: row.file_id):
            first_key, vectors = self._next_key, []
            for row in rows:
                entry = tantivy.Document(file=file_id, terms=" ".join(searchable(row.filename, row.heading, row.text)))
                entry.add_integer("key", self._next_key)
                writer.add_document(entry)
                vectors.append(row.vector)
                self._next_key += 1
            self._loaded[file_id] = Loaded(versions[file_id], first_key, from_bytes(vectors), attributes[file_id])

    def _gather(self) -> None:
        """Lay all vectors in one matrix, of which each document then holds a view. Keys rise with the rows."""
        parts = list(self._loaded.values())
        self._first_keys = np.array([part.first_key for part in parts], np.int64)
        self._lengths = np.array([len(part.vectors) for part in parts], np.int64)
        self._attributes = AttributeTable([part.attributes for part in parts])
        self._keys = np.concatenate(
            [self._first_keys[:0], *(part.first_key + np.arange(len(part.vectors)) for part in parts)]
        )
        self._matrix = np.concatenate([part.vectors for part in parts]) if parts else np.empty((0, 0), np.float32)
        row = 0
        for file_id, part in self._loaded.items():
            view = self._matrix[row : row + len(part.vectors)]
            self._loaded[file_id] = Loaded(part.version, part.first_key, view, part.attributes)
            row += len(part.vectors)
        self._order = list(self._loaded.items())

    def _clear(self) -> None:
        schema = (
            tantivy.SchemaBuilder()
            .add_text_field("terms", tokenizer_name="whitespace", index_option="freq")
            .add_text_field("file", tokenizer_name="raw", index_option="basic")
            .add_integer_field("key", indexed=True, fast=True)
            .build()
        )
        self._words = tantivy.Index(schema)
        self._words.config_reader("manual")
        self._version = None
        self._loaded: dict[str, Loaded] = {}
        self._next_key = 0
        self._gather()
