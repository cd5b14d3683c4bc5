"""Decides whether a passage supports a sentence of an answer.

The test is on words, so it works with any model and costs next to nothing. A run of up to three sentences of a
passage supports a claim when all of these hold:

- it has every number of the claim, and the passage has every name;
- it has most of the claim's terms, and most of those that the claim adds to the question;
- neither denies what the other affirms.

A loose paraphrase therefore goes uncited, and a claim that rearranges a passage's own words can pass.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kancha.core.items import Source
from kancha.knowledge.statements import statements
from kancha.knowledge.terms import content_terms, terms

MAX_RUN = 3
SHARE_OF_CLAIM = 0.7
SHARE_OF_NEWS = 0.7
REACH_OF_DENIAL = 2

_SPELLED = """two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen
    eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety"""
_NUMBER_WORDS = dict(zip(_SPELLED.split(), map(str, [*range(2, 20), *range(20, 100, 10)]), strict=True))
_NUMBER_WORD = re.compile(rf"\b(?:{'|'.join(_NUMBER_WORDS)})\b", re.IGNORECASE | re.ASCII)
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_NAME = re.compile(r"(?<=[\w,] )[A-Z]\w+")
_DENIAL = re.compile(
    r"\b(?:not(?! only)|no|never|cannot|neither|nor|none|nobody|nothing)\b|(?:\bca|\bwo)?n['’]t\b", re.IGNORECASE
)
_DECORATION = re.compile(r"^\W*(?:\d{1,3}[.)]\s|(?:yes|no)[,.!:])|\[[^\]]{1,24}\]", re.IGNORECASE)
_FRAMING = frozenset(
    terms(
        """according answer based context document excerpt information mention mentioned passage provided question say
        says said source state stated text therefore however additionally"""
    )
)


@dataclass(frozen=True, slots=True)
class Wording:
    """`denied` holds the terms that come right after a word of denial."""

    terms: frozenset[str]
    numbers: frozenset[str]
    denied: frozenset[str]


@dataclass(frozen=True, slots=True)
class Run:
    """Sentences that stand together in a passage. Its `wording` includes its heading's.

    `names` holds the terms that its pronouns may stand for, which are those of the whole passage.
    """

    source: Source
    quote: str
    wording: Wording
    names: frozenset[str]


class Evidence:
    def __init__(self, question: str, sources: Sequence[Source]) -> None:
        self._asked = _wording(question).terms
        self._runs = sorted((run for source in sources for run in _runs(source)), key=lambda run: len(run.quote))

    def support(self, sentence: str) -> tuple[Source, str] | None:
        """The passage that best supports `sentence`, and the words in it that do."""
        text = _DECORATION.sub("", sentence)
        claim = _wording(text)
        said = claim.terms - _FRAMING
        if not said:
            return None
        news = said - self._asked or said
        names = said.intersection(terms(" ".join(_NAME.findall(text))))

        def supports(run: Run) -> bool:
            there = run.wording
            return (
                claim.numbers <= there.numbers
                and names <= run.names
                and len(said & there.terms) >= SHARE_OF_CLAIM * len(said)
                and len(news & there.terms) >= SHARE_OF_NEWS * len(news)
                and bool(claim.denied & there.denied if claim.denied else not said & there.denied)
            )

        best = max(filter(supports, self._runs), key=lambda run: len(said & run.wording.terms), default=None)
        return (best.source, best.quote) if best else None


def _runs(source: Source) -> Iterator[Run]:
    found = statements(source["text"])
    wordings = [_wording(statement.reading) for statement in found]
    context = _wording(f"{source['filename']} {source['heading']}")
    everything = context.terms.union(*(wording.terms for wording in wordings))
    for start, first in enumerate(found):
        for end in range(start + 1, min(start + MAX_RUN, len(found)) + 1):
            if end > start + 1 and (first.header or found[end - 1].header):
                break  # A row stands alone: its cells say nothing about another's.
            parts = wordings[start:end]
            wording = Wording(
                context.terms.union(*(part.terms for part in parts)),
                context.numbers.union(*(part.numbers for part in parts)),
                frozenset().union(*(part.denied for part in parts)),
            )
            quote = " ".join(statement.text for statement in found[start:end])
            yield Run(source, quote, wording, wording.terms if first.header else everything)


def _wording(text: str) -> Wording:
    text = _THOUSANDS.sub("", _NUMBER_WORD.sub(lambda word: _NUMBER_WORDS[word[0].lower()], text))
    clauses = [content_terms(clause) for clause in _DENIAL.split(text)]
    return Wording(
        frozenset(term for clause in clauses for term in clause),
        frozenset(number.rstrip("0").rstrip(".") if "." in number else number for number in _NUMBER.findall(text)),
        frozenset(term for clause in clauses[1:] for term in clause[:REACH_OF_DENIAL] or [""]),
    )
