"""Hybrid search over one store."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from kancha.config.schema import Retrieval
from kancha.core.items import Json
from kancha.core.model import Embedder
from kancha.knowledge.filters import Filter, Narrowing, RankingOptions
from kancha.knowledge.stores import Store
from kancha.knowledge.tables import chunks, documents, files
from kancha.knowledge.terms import content_terms, searchable, terms
from kancha.knowledge.vectors import Vectors, unit
from kancha.storage.database import Database

if TYPE_CHECKING:  # It needs numpy, which is imported at the first search.
    from kancha.knowledge.index import Index, Match

MAX_QUERY_LENGTH = 8000
RELEVANT_SHARE_OF_TERMS = 0.75
SHARE_OF_MEANING = {"hybrid": 0.5, "dense": 1.0, "bm25": 0.0}


@dataclass(frozen=True, slots=True)
class Passage:
    """A chunk that was found. `score` lies between 0 and 1, and does not depend on what else was found."""

    file_id: str
    filename: str
    page: int | None
    heading: str
    text: str
    attributes: Json
    score: float
    relevant: bool

    @property
    def terms(self) -> list[str]:
        return searchable(self.filename, self.heading, self.text)


@dataclass(frozen=True, slots=True)
class Hits:
    """The passages, best first, and the query as it was understood: its term weights, and its vector if it has one."""

    passages: list[Passage]
    weights: dict[str, float]
    vector: "Vectors | None"
    embedder: Embedder


@dataclass(frozen=True, slots=True)
class Results:
    """The hits for one query, from each store that was searched."""

    query: str
    searches: list[Hits]

    @property
    def passages(self) -> list[Passage]:
        return [passage for hits in self.searches for passage in hits.passages]

    @property
    def relevant(self) -> bool:
        return any(passage.relevant for passage in self.passages)

    @property
    def score(self) -> float:
        return max((passage.score for passage in self.passages), default=0)

    def best(self, count: int) -> "Results":
        """With at most `count` passages, over all stores."""
        kept = set(map(id, sorted(self.passages, key=lambda passage: -passage.score)[:count]))
        searches = [replace(hits, passages=[p for p in hits.passages if id(p) in kept]) for hits in self.searches]
        return Results(self.query, searches)

    async def similarity(self, text: str) -> float | None:
        """The cosine of the query with `text`, unless the search was by words alone."""
        for hits in self.searches:
            if hits.vector is not None:
                return float(unit((await hits.embedder.embed([text[:MAX_QUERY_LENGTH]])).vectors[0]) @ hits.vector)
        return None


@dataclass(frozen=True, slots=True)
class Listed:
    file_id: str
    filename: str
    searchable: bool


class Searcher:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._indexes: dict[str, Index] = {}

    async def search(
        self, store: Store, embedder: Embedder, query: str, settings: Retrieval, narrowing: Narrowing
    ) -> Hits:
        if len(query) > MAX_QUERY_LENGTH:  # A question stands before a pasted text, or after it.
            query = f"{query[: MAX_QUERY_LENGTH // 2]}\n{query[-MAX_QUERY_LENGTH // 2 :]}"
        query_terms = content_terms(query) or terms(query)
        ranking = narrowing.ranking_options or RankingOptions()
        meaning = ranking.hybrid_search.share_of_meaning if ranking.hybrid_search else SHARE_OF_MEANING[settings.mode]
        vector = None if meaning == 0 else unit((await embedder.embed([query])).vectors[0])
        index = self._index(store, embedder)

        def score(match: "Match") -> float:
            return meaning * match.similarity + (1 - meaning) * match.wording

        def passage(match: "Match", row: sa.Row[*tuple[Any, ...]]) -> Passage:
            wanted = set(query_terms)
            held = len(wanted.intersection(searchable(row.filename, row.heading, row.text))) / max(len(wanted), 1)
            relevant = held >= RELEVANT_SHARE_OF_TERMS or (
                vector is not None and match.similarity >= settings.min_similarity
            )
            return _passage(row, round(score(match), 4), relevant=relevant)

        def run(connection: sa.Connection) -> Hits:
            with index.lock:
                index.catch_up(connection)
                matches, weights = index.search(query_terms, vector, narrowing.filters), index.weights(query_terms)
            matches = [match for match in matches if round(score(match), 4) >= (ranking.score_threshold or 0)]
            best = sorted(matches, key=lambda match: (-score(match), match.file_id, match.position))[: settings.top_k]
            places = sa.or_(
                sa.false(), *(sa.and_(chunks.c.file_id == m.file_id, chunks.c.position == m.position) for m in best)
            )
            rows = {(row.file_id, row.position): row for row in connection.execute(_select(store).where(places))}
            return Hits([passage(m, rows[m.file_id, m.position]) for m in best], weights, vector, embedder)

        return await self._database.read(run)

    async def listing(self, store: Store, filters: Filter | None) -> list[Listed]:
        """The files that pass `filters`."""
        from kancha.knowledge.attributes import AttributeTable

        columns = (documents.c.file_id, files.c.filename, documents.c.status, documents.c.attributes)
        query = sa.select(*columns).select_from(documents.join(files)).where(documents.c.store_id == store.id)

        def run(connection: sa.Connection) -> list[Listed]:
            rows = connection.execute(query).all()
            passing = AttributeTable([row.attributes for row in rows]).passing(filters)
            return [Listed(row.file_id, row.filename, row.status == "completed") for row in compress(rows, passing)]

        return await self._database.read(run)

    async def openings(self, store: Store, limit: int, file_ids: Collection[str]) -> list[Passage]:
        """The start of each of these documents, then what follows it."""
        wanted = (chunks.c.position < limit, chunks.c.file_id.in_(sorted(file_ids)[:limit]))
        query = _select(store).where(*wanted).order_by(chunks.c.position, chunks.c.file_id).limit(limit)
        rows = await self._database.read(lambda connection: connection.execute(query).all())
        return [_passage(row, 0.0, relevant=True) for row in rows]

    def forget(self, store: Store) -> None:
        self._indexes.pop(store.id, None)

    def _index(self, store: Store, embedder: Embedder) -> "Index":
        from kancha.knowledge.index import Index

        if store.id not in self._indexes:
            self._indexes[store.id] = Index(store.id, embedder.name)
        return self._indexes[store.id]


def _passage(row: sa.Row[*tuple[Any, ...]], score: float, *, relevant: bool) -> Passage:
    return Passage(row.file_id, row.filename, row.page, row.heading, row.text, row.attributes, score, relevant)


def _select(store: Store) -> sa.Select[*tuple[Any, ...]]:
    columns = (chunks.c.page, chunks.c.heading, chunks.c.text, documents.c.attributes, chunks.c.position)
    return (
        sa.select(chunks.c.file_id, files.c.filename, *columns)
        .select_from(chunks.join(documents).join(files))
        .where(chunks.c.store_id == store.id)
    )
