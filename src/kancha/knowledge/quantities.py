"""The numbers of a sentence, each with what it counts: "up to twenty working days a year" is 20, day, per year."""

import re
from dataclasses import dataclass
from decimal import Decimal

from kancha.knowledge.terms import STOP_TERMS, stem, terms

REACH_OF_UNIT = 3

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety"""
_VALUES = dict(zip(_SMALL.split(), [*range(20), *range(20, 100, 10)], strict=True))
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_PLACES = "first second third fourth fifth sixth seventh eighth ninth tenth"
_ORDINALS = {word: place for place, word in enumerate(_PLACES.split(), 1)}

_MEASURES = frozenset(
    terms(
        """second minute hour day night week fortnight month quarter year decade century euro dollar pound yen cent
        percent metre kilometre mile gram kilogram litre"""
    )
)
_SPELLINGS = {"€": "euro", "$": "dollar", "£": "pound", "¥": "yen", "%": "percent", "min": "minute"}
_SPELLINGS |= {"eur": "euro", "usd": "dollar", "gbp": "pound", "jpy": "yen", "km": "kilometre", "kg": "kilogram"}
_SPELLINGS |= {"kilometer": "kilometre", "meter": "metre", "liter": "litre"}
_RATES = {"hourly": "hour", "daily": "day", "nightly": "night", "weekly": "week", "monthly": "month"}
_RATES |= {"quarterly": "quarter", "yearly": "year", "annually": "year"}

_TIME = "(?:minute|hour|day|week|month|year)"
_SCALE = f"(?:{'|'.join(_SCALES)})"
_TENS, _ONES = "|".join(list(_VALUES)[20:]), "|".join(list(_VALUES)[1:10])
_BELOW_100 = rf"(?:(?:{_TENS})[ -](?:{_ONES})|{'|'.join(_VALUES)})\b"
_SPELLED = re.compile(
    rf"""\b(?:(?:{_BELOW_100}|\d{{1,9}}(?:\.\d{{1,9}})?|a)\ )?{_SCALE}\b
        (?:\ (?:(?:and\ )?{_BELOW_100}|{_SCALE}\b)){{0,8}}
    | \b{_BELOW_100} | \b(?:{"|".join(_ORDINALS)})(?=\ {_TIME})""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_PRONOUN_BEFORE = re.compile(r"\b(?:no|the|this|that|which|any|each|every|new) $", re.IGNORECASE)
_PRONOUN_AFTER = re.compile(r"['’]s| (?:of|can|may|must|should|is|has|who|that|another)\b", re.IGNORECASE)
_ARTICLE_FOR_ONE = re.compile(rf"\b(within|for|after|least|than|to|about) an?(?= {_TIME}\b)", re.IGNORECASE)
_NOISE = re.compile(r"(?<=\d)(?:,(?=\d{3}\b)|:00\b|(?:st|nd|rd|th)\b)")
_SIGN_FIRST = re.compile(r"([€$£¥]|\b(?:EUR|USD|GBP|JPY)) ?(\d+(?:\.\d+)?)")
_OTHER_SPELLING = re.compile(
    rf"[€$£¥%]|(?<![a-z])(?:{'|'.join(filter(str.isalpha, _SPELLINGS))})s?\b", re.IGNORECASE | re.ASCII
)
_TOKEN = re.compile(r"\d+(?:[.:]\d+)?|[^\W\d_]+|[,;:()/]")
_EACH = frozenset(("per", "each", "every", "/"))


@dataclass(frozen=True, slots=True)
class Quantity:
    """`unit` is a measure, or else the first of `words`, the terms that follow the number. `per` is a measure too."""

    value: str
    unit: str
    words: frozenset[str]
    per: str

    @property
    def is_measured(self) -> bool:
        return self.unit in _MEASURES


@dataclass(frozen=True, slots=True)
class Figures:
    """`rates` are the measures after "per" or "each". `measures` are all that no number counts, with those."""

    quantities: list[Quantity]
    rates: frozenset[str]
    measures: frozenset[str]


def in_digits(text: str) -> str:
    """`text` with one spelling for each number and measure, and the measure after its number."""
    text = _SPELLED.sub(_digits, _NOISE.sub("", _ARTICLE_FOR_ONE.sub(r"\1 1", text)))
    text = _SIGN_FIRST.sub(r"\2 \1", text.replace("per cent", "percent"))
    return _OTHER_SPELLING.sub(lambda unit: f" {_SPELLINGS[unit[0].lower().removesuffix('s')]}", text)


def figures(text: str) -> Figures:
    """`text` must be `in_digits`."""
    tokens = [
        part for word in _TOKEN.findall(text.lower()) for part in (("per", _RATES[word]) if word in _RATES else (word,))
    ]
    stems = list(map(stem, tokens))
    starts = [at for at, token in enumerate(tokens) if token[0].isdigit()]
    rates = {at for at in range(1, len(tokens)) if tokens[at - 1] in _EACH and stems[at] in _MEASURES}
    quantities, counted = [], set()
    for start, limit in zip(starts, [*starts[1:], len(tokens)], strict=False):
        end = next((at for at in range(start + 1, limit) if tokens[at] in ",;:()"), limit)
        rates.update(at for at in range(start + 2, end) if tokens[at - 1] in ("a", "an") and stems[at] in _MEASURES)
        near = []
        for at in range(start + 1, min(end, start + 1 + REACH_OF_UNIT)):
            if stems[at] in STOP_TERMS or tokens[at] in _EACH or at in rates:
                break
            near.append(at)
        unit = next((at for at in near if stems[at] in _MEASURES), near[0] if near else None)
        counted.add(unit)
        per = next((stems[at] for at in range(start, end) if at in rates), "")
        value = tokens[start].rstrip("0").rstrip(".") if "." in tokens[start] else tokens[start]
        quantities.append(Quantity(value, stems[unit] if unit else "", frozenset(stems[at] for at in near), per))
    measures = {term for at, term in enumerate(stems) if term in _MEASURES and at not in counted}
    if "annual" in stems:
        measures.add("year")
    return Figures(quantities, frozenset(stems[at] for at in rates), frozenset(measures))


def _digits(spelled: re.Match[str]) -> str:
    text, (start, end) = spelled.string, spelled.span()
    if spelled[0].lower() == "one" and (
        _PRONOUN_BEFORE.search(text, max(0, start - 8), start) or _PRONOUN_AFTER.match(text, end)
    ):
        return spelled[0]
    total = part = Decimal(0)
    for word in re.split("[ -]", spelled[0].lower()):
        if word not in _SCALES:
            part += Decimal(word) if word[0].isdigit() else _VALUES.get(word) or _ORDINALS.get(word, 0)
        elif _SCALES[word] <= 100:
            part = (part or 1) * Decimal(_SCALES[word])
        else:
            total, part = total + (part or 1) * _SCALES[word], Decimal(0)
    return f"{(total + part).normalize():f}"
