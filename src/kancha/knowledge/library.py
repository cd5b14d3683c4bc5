"""A project's documents, as the agent loop and the routes use them."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, zip_longest

from kancha.config.schema import Strategy
from kancha.core.errors import KanchaError, RequestError
from kancha.core.items import Json
from kancha.core.principal import Principal
from kancha.knowledge.documents import Documents
from kancha.knowledge.files import Files
from kancha.knowledge.filters import Narrowing
from kancha.knowledge.queries import files_to_summarise, wants_summary
from kancha.knowledge.quotes import Findings, findings_of, overview_of
from kancha.knowledge.search import Hits, Results, Searcher
from kancha.knowledge.stores import Store, Stores
from kancha.knowledge.upkeep import Upkeep
from kancha.models.catalog import Catalog

SECONDS_TO_WAIT_FOR_INGESTION = 10
OVERVIEW_PASSAGES = 16


@dataclass(frozen=True, slots=True)
class Library:
    files: Files
    stores: Stores
    documents: Documents
    upkeep: Upkeep
    searcher: Searcher
    catalog: Catalog

    async def add(self, who: Principal, store: Store, file_ids: Sequence[str], attributes: Json) -> str | None:
        """Put files in a store. Small ones are searchable on return; the run whose id this returns reads the rest."""
        for file_id in file_ids:
            await self.documents.attach(who, store, file_id, attributes, Strategy().chunk_tokens)
        if not file_ids:
            return None
        run_id = await self.upkeep.ingest(who, store, file_ids)
        with suppress(TimeoutError, KanchaError):  # The files' status tells how it went.
            await asyncio.wait_for(self.upkeep.report(who, run_id), SECONDS_TO_WAIT_FOR_INGESTION)
        return run_id

    async def delete(self, store: Store) -> None:
        await self.stores.delete(store)
        self.searcher.forget(store)

    async def search(
        self, store: Store, query: str, top_k: int | None = None, narrowing: Narrowing | None = None
    ) -> Hits:
        if not query.strip():
            raise RequestError("The query is empty. Say what to search for.", param="query")
        await self.upkeep.ready(store)
        settings = self.stores.retrieval(store)
        if top_k:
            settings = settings.model_copy(update={"top_k": top_k})
        embedder = self.catalog.embedder(store.embedding)
        return await self.searcher.search(store, embedder, query, settings, narrowing or Narrowing())

    async def shelf(
        self,
        who: Principal,
        references: Sequence[str],
        top_k: int | None = None,
        narrowings: Mapping[str, Narrowing] = {},
    ) -> "Shelf":
        """`narrowings` are keyed by reference. One holds for its store under the store's other reference too."""
        found = {reference: await self.stores.get(who, reference) for reference in dict.fromkeys(references)}
        narrowed: dict[str, Narrowing] = {}
        for reference, store in found.items():
            if (given := narrowings.get(reference)) and (given.filters or given.ranking_options):
                narrowing = Narrowing(filters=given.filters, ranking_options=given.ranking_options)
                if narrowed.setdefault(store.id, narrowing) != narrowing:
                    raise RequestError(
                        f"The vector store {reference!r} is named twice, with different filters or ranking options. "
                        "Name it once.",
                        param="filters",
                    )
        return Shelf(self, list({store.id: store for store in found.values()}.values()), top_k, narrowed)


@dataclass(frozen=True, slots=True)
class Shelf:
    """Stores that are searched together. `top_k` limits the passages from all of them. `narrowings` go by id."""

    library: Library
    stores: list[Store]
    top_k: int | None
    narrowings: Mapping[str, Narrowing]

    async def search(self, query: str) -> Results:
        search = self.library.search
        results = Results(query, [await search(s, query, self.top_k, self.narrowings.get(s.id)) for s in self.stores])
        return results.best(self.top_k) if self.top_k else results

    async def find(self, query: str) -> Findings:
        """The sentences that best answer `query`, or the overview that it asks for."""
        return await self.overview(query) or await findings_of(await self.search(query))

    async def overview(self, query: str) -> Findings | None:
        """None unless `query` asks for a summary of the documents, or of some that it names."""
        if not wants_summary(query):
            return None
        searcher, limit, listings = self.library.searcher, self.top_k or OVERVIEW_PASSAGES, []
        for store in self.stores:
            await self.library.upkeep.ready(store)
            listings.append(await searcher.listing(store, self.narrowings.get(store.id, Narrowing()).filters))
        filenames = [file.filename for file in chain.from_iterable(listings)]
        named = await asyncio.to_thread(files_to_summarise, query, filenames, [store.name for store in self.stores])
        if named is None:
            return None
        openings, wanted = [], set(named or filenames)
        for store, listing in zip(self.stores, listings, strict=True):
            file_ids = [file.file_id for file in listing if file.searchable and file.filename in wanted]
            openings.append(await searcher.openings(store, limit, file_ids))
        passages = list(filter(None, chain.from_iterable(zip_longest(*openings))))[:limit]
        return overview_of(query, passages)
