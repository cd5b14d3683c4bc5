"""What a sentence says, as far as its words tell: its terms, its figures, what it denies and whom it is about."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile, islice

from kancha.knowledge.quantities import Figures, figures, in_digits
from kancha.knowledge.terms import STOP_TERMS, content_terms, stem, terms

REACH_OF_DENIAL = 2
LONGEST_SUBJECT = 4

FRAMING = frozenset(
    terms(
        """according answer based context document excerpt information mention mentioned passage provided question say
        says said source state stated text therefore however additionally"""
    )
)
_DENIAL = re.compile(
    r"\b(?:not(?! only)|no|never|cannot|neither|nor|none|nobody|nothing)\b|(?:\bca|\bwo)?n['’]t\b", re.IGNORECASE
)
_NON = re.compile(r"\b(non)[- ](?=\w)", re.IGNORECASE)
_NEGATED = re.compile(r"\b(?:(?P<surely>non|un(?!der|til|less|i[^mn]))|dis|i[nmlr])(?P<base>[a-z]{3,})", re.IGNORECASE)

_PREAMBLE = re.compile(
    r"""\W*+(?:
        (?:according\ to|based\ on|if|when|while|once|after|before|in|on|under|to|per|since|although)\b[^,]{0,120},
        | (?:\w+ly|however|also|so|therefore|overall),
        | (?:\w+\ ){1,3}(?:says|states|mentions|notes)(?:\ that)?
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_SUBJECT_TOKEN = re.compile(r"\w+(?:-\w+)*|[,;:]")
_SINGULAR = re.compile(r"\W*(?:the|an?|each|every|your) ", re.IGNORECASE)
_PLURAL = re.compile(r"[^s]s$")
_LEADING = frozenset(("the", "a", "an", "all", "each", "every", "any", "your", "our", "their", "only", "for", "as"))
_VERBS = frozenset(
    terms(
        """am is are was were be has have had do does did can cannot could may might must shall should will would get
        got receive need take give pay earn also"""
    )
)
# Subjects that stand for whoever, or whatever figure, the passage speaks of.
_GENERAL = FRAMING | frozenset(
    terms(
        """employee staff member worker people person one company employer policy rule handbook amount number total
        maximum minimum limit deadline allowance"""
    )
)


@dataclass(frozen=True, slots=True)
class Negated:
    """A word that may be `base` with a negating prefix. Few words begin with "un" or "non" for any other reason."""

    term: str
    base: str
    surely: bool


@dataclass(frozen=True, slots=True)
class Wording:
    """`denied` holds the terms that come right after a word of denial."""

    terms: frozenset[str]
    figures: Figures
    denied: frozenset[str]
    negated: list[Negated]
    subject: frozenset[str]

    @classmethod
    def of(cls, text: str) -> "Wording":
        text = _NON.sub(r"\1", in_digits(text))
        clauses = [content_terms(clause) for clause in _DENIAL.split(text)]
        return cls(
            frozenset(term for clause in clauses for term in clause),
            figures(text),
            frozenset(term for clause in clauses[1:] for term in clause[:REACH_OF_DENIAL] or [""]),
            [Negated(stem(word[0]), stem(word["base"]), bool(word["surely"])) for word in _NEGATED.finditer(text)],
            frozenset(content_terms(" ".join(_subject(text)))) - FRAMING,
        )

    @property
    def particular_subject(self) -> frozenset[str]:
        return self.subject - _GENERAL

    def reverses(self, other: Sequence["Wording"]) -> bool:
        """Whether a prefix turns a word of one against the other, as "unpaid" does with "paid", or with "pay"."""
        there = frozenset().union(*(wording.terms for wording in other))
        ours = [word for word in self.negated if word.term not in there]
        theirs = [word for wording in other for word in wording.negated if word.term not in self.terms]
        return any(word.surely or word.base in there for word in ours) or any(
            word.base in self.terms and word.base not in there for word in theirs
        )


def _subject(text: str) -> list[str]:
    """The words that open the main clause, up to its verb. A pronoun or a command gives none."""
    start = 0
    while preamble := _PREAMBLE.match(text, start):
        start = preamble.end()
    tokens = (token[0].lower() for token in _SUBJECT_TOKEN.finditer(text, start))
    opening = list(islice(dropwhile(_LEADING.__contains__, tokens), LONGEST_SUBJECT + 1))
    for at, word in enumerate(opening):
        if word == "," or stem(word) in _VERBS:
            return opening[:at]
        if stem(word) in STOP_TERMS or not word[0].isalpha():  # The word before was the verb, unless it came first.
            return opening[:1] if at == 1 and _PLURAL.search(opening[0]) else opening[: max(at - 1, 0)]
        if at and _PLURAL.search(opening[at - 1]):  # After "the" or "a", such a word is as likely the verb.
            return opening[: at - 1 if at > 1 and _SINGULAR.match(text, start) else at]
    return opening[:-1]
