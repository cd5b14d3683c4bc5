"""Picks the sentences that best answer a question, with no chat model."""

from collections.abc import Sequence
from dataclasses import dataclass

from kancha.core.items import Quote, Source
from kancha.knowledge.search import Hits, Passage, Results
from kancha.knowledge.statements import Statement, statements
from kancha.knowledge.terms import terms
from kancha.knowledge.vectors import unit

QUOTES = 2
MAX_EMBEDDED = 24


@dataclass(frozen=True, slots=True)
class Findings:
    """What the documents say about a query. Sources are in the order of their best sentences.

    When nothing `relevant` was found, the sources and quotes are merely the nearest.
    """

    query: str
    relevant: bool
    sources: list[Source]
    quotes: list[Quote]
    is_overview: bool = False


@dataclass(slots=True)
class Candidate:
    passage: Passage
    statement: Statement
    score: float


async def findings_of(results: Results) -> Findings:
    """A sentence is scored three ways, each from 0 to 1: by its passage, by its words and by its meaning."""
    candidates = [candidate for hits in results.searches for candidate in await _candidates(hits)]
    candidates.sort(key=lambda candidate: -candidate.score)
    distinct = {candidate.statement: candidate for candidate in reversed(candidates)}
    chosen = [candidate for candidate in candidates if distinct[candidate.statement] is candidate][:QUOTES]

    by_passage: dict[int, list[Candidate]] = {}
    for candidate in candidates:
        if id(candidate.passage) not in by_passage or any(candidate is quote for quote in chosen):
            by_passage.setdefault(id(candidate.passage), []).append(candidate)
    sources = [_source(group[0].passage, "\n".join(c.statement.text for c in group)) for group in by_passage.values()]
    quotes = [_quote(candidate.passage, candidate.statement) for candidate in chosen]
    return Findings(results.query, results.relevant, sources, quotes)


def overview_of(query: str, passages: Sequence[Passage]) -> Findings:
    """Findings for a question about everything, where each passage speaks through its first sentence."""
    firsts = [(passage, found[0]) for passage in passages if (found := statements(passage.text))]
    sources = [_source(passage, first.text) for passage, first in firsts]
    return Findings(query, bool(firsts), sources, [_quote(*pair) for pair in firsts[:QUOTES]], is_overview=True)


async def _candidates(hits: Hits) -> list[Candidate]:
    whole = sum(hits.weights.values()) or 1
    candidates = [
        Candidate(passage, statement, passage.score + _weight(statement, hits.weights) / whole)
        for passage in hits.passages
        for statement in statements(passage.text)
    ]
    if candidates and hits.vector is not None:
        likely = sorted(candidates, key=lambda candidate: -candidate.score)[:MAX_EMBEDDED]
        embedded = await hits.embedder.embed([candidate.statement.reading for candidate in likely])
        for candidate, similarity in zip(likely, unit(embedded.vectors) @ hits.vector, strict=True):
            candidate.score += max(float(similarity), 0)
    return candidates


def _weight(statement: Statement, weights: dict[str, float]) -> float:
    return sum(weights.get(term, 0) for term in set(terms(statement.reading)))


def _source(passage: Passage, quote: str) -> Source:
    return {
        "file_id": passage.file_id,
        "filename": passage.filename,
        "page": passage.page,
        "heading": passage.heading,
        "text": passage.text,
        "quote": quote,
        "score": passage.score,
        "attributes": passage.attributes,
    }


def _quote(passage: Passage, statement: Statement) -> Quote:
    return {
        "file_id": passage.file_id,
        "filename": passage.filename,
        "page": passage.page,
        "heading": passage.heading,
        "header": statement.header,
        "text": statement.text,
    }
