"""Decides whether a passage supports a sentence of an answer.

The test is on words, so it works with any model and costs next to nothing. A run of up to three sentences of a
passage supports a claim when all of these hold:

- it has most of the claim's terms, and most of those that the claim adds to the question;
- each number of the claim stands, with its unit and its rate, in a sentence that is about the same thing;
- the passage has every name, and has brought up the claim's subject;
- neither denies what the other affirms, by a word or by a prefix.

A loose paraphrase therefore goes uncited, and a claim that rearranges the words of one sentence can pass.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from kancha.core.items import Source
from kancha.knowledge.quantities import Quantity, in_digits
from kancha.knowledge.statements import statements
from kancha.knowledge.terms import names
from kancha.knowledge.wording import FRAMING, Wording

MAX_RUN = 3
SHARE_OF_CLAIM = 0.7
SHARE_OF_NEWS = 0.7

_DECORATION = re.compile(r"^\W*(?:\d{1,3}[.)]\s|(?:yes|no)[,.!:])|\[[^\]]{1,24}\]", re.IGNORECASE)
_CLAUSE_END = re.compile(r"[,;] | (?:and|but|while|whereas) ")


@dataclass(frozen=True, slots=True)
class Sentence:
    """`known` holds its terms and those that it may take for granted: its heading's, and those before it."""

    wording: Wording
    known: frozenset[str]


@dataclass(frozen=True, slots=True)
class Run:
    """Sentences that stand together in a passage. `terms` includes its heading's.

    `names` holds the terms that its pronouns may stand for, which are those of the whole passage.
    """

    source: Source
    quote: str
    heading: Wording
    sentences: Sequence[Sentence]
    terms: frozenset[str]
    names: frozenset[str]

    @property
    def wordings(self) -> list[Wording]:
        return [self.heading, *(sentence.wording for sentence in self.sentences)]


class Claim:
    def __init__(self, sentence: str, asked: frozenset[str]) -> None:
        self._text = in_digits(_DECORATION.sub("", sentence))
        self._wording = Wording.of(self._text)
        self.said = self._wording.terms - FRAMING
        self._news = self.said - asked or self.said
        self._names = self.said & names(self._text)

    def is_supported_by(self, run: Run) -> bool:
        return (
            len(self.said & run.terms) >= SHARE_OF_CLAIM * len(self.said)
            and len(self._news & run.terms) >= SHARE_OF_NEWS * len(self._news)
            and self._names <= run.names
            and self._agrees_with(run)
            and self._is_about(_nearest(self.said, run.sentences), run)
            and all(self._has_figures(clause, run) for clause in self._clauses)
        )

    @cached_property
    def _clauses(self) -> list[Wording]:
        return [Wording.of(clause) for clause in dict.fromkeys(_CLAUSE_END.split(self._text))]

    def _agrees_with(self, run: Run) -> bool:
        ours, theirs = self._wording.denied, frozenset().union(*(part.wording.denied for part in run.sentences))
        return bool(ours & theirs if ours else not self.said & theirs) and not self._wording.reverses(run.wordings)

    def _is_about(self, sentence: Sentence, run: Run) -> bool:
        """Subjects that share a word and differ in another, as full-time and part-time staff do, are two subjects."""
        ours, theirs = self._wording.subject, sentence.wording.subject
        new = self._wording.particular_subject - sentence.wording.terms - run.heading.terms
        return new <= sentence.known and not (new and ours & theirs and theirs - ours)

    def _has_figures(self, clause: Wording, run: Run) -> bool:
        wordings = run.wordings
        if not clause.figures.rates <= frozenset().union(*(wording.figures.measures for wording in wordings)):
            return False
        quantities = clause.figures.quantities
        matter = clause.terms.difference(*((quantity.value, quantity.unit, quantity.per) for quantity in quantities))
        rivals = [wording for wording in wordings[1:] if wording.figures.quantities]
        for quantity in quantities:
            homes = [wording for wording in rivals if _states(wording, quantity)]
            others = [wording for wording in rivals if not any(_states(wording, ours) for ours in quantities)]
            fit = max((len(matter & wording.terms) for wording in homes), default=-1)
            if not _states(run.heading, quantity) and fit < max((len(matter & w.terms) for w in others), default=0):
                return False
        return True


class Evidence:
    def __init__(self, question: str, sources: Sequence[Source]) -> None:
        self._asked = Wording.of(question).terms
        self._runs = sorted((run for source in sources for run in _runs(source)), key=lambda run: len(run.quote))

    def support(self, sentence: str) -> tuple[Source, str] | None:
        """The passage that best supports `sentence`, and the words in it that do."""
        claim = Claim(sentence, self._asked)
        if not claim.said:
            return None
        best = max(filter(claim.is_supported_by, self._runs), key=lambda run: len(claim.said & run.terms), default=None)
        return (best.source, best.quote) if best else None


def _runs(source: Source) -> Iterator[Run]:
    found = statements(source["text"])
    heading = Wording.of(f"{source['filename']}, {source['heading']}")
    sentences, so_far = [], heading.terms
    for statement in found:
        wording = Wording.of(statement.reading)
        so_far |= wording.terms
        sentences.append(Sentence(wording, heading.terms | wording.terms if statement.header else so_far))
    for start, first in enumerate(found):
        for end in range(start + 1, min(start + MAX_RUN, len(found)) + 1):
            if end > start + 1 and (first.header or found[end - 1].header):
                break  # A row stands alone: its cells say nothing about another's.
            held = heading.terms.union(*(sentence.wording.terms for sentence in sentences[start:end]))
            quote = " ".join(statement.text for statement in found[start:end])
            yield Run(source, quote, heading, sentences[start:end], held, held if first.header else so_far)


def _nearest(said: frozenset[str], sentences: Sequence[Sentence]) -> Sentence:
    return max(sentences, key=lambda sentence: len(said & sentence.wording.terms))


def _states(sentence: Wording, ours: Quantity) -> bool:
    there = sentence.figures.quantities
    for theirs in there:
        if ours.value != theirs.value or (ours.per and theirs.per and ours.per != theirs.per):
            continue
        if not ours.unit or ours.unit == theirs.unit:
            return True
        if ours.is_measured:  # A table gives a cell's unit in its header, or in the next cell.
            if not theirs.unit and ours.unit in sentence.figures.measures:
                return True
        elif ours.words & theirs.words or (
            (not theirs.unit or ours.unit in sentence.terms) and all(ours.unit != other.unit for other in there)
        ):
            return True
    return False
