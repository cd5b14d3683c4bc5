"""Text as search sees it: stemmed terms, and an estimate of its size in tokens."""

import re
import unicodedata
from pathlib import PurePosixPath

from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

_UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\u0e00-\u0e7f"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_TOKEN = re.compile(f"[{_UNSPACED}]|[A-Za-z]{{1,8}}|\\d{{1,3}}|[^\\W{_UNSPACED}]{{1,2}}|\\S")

_NAME = re.compile(r"(?<=[\w,] )[A-Z]\w+")

_STEMMER = (
    TextAnalyzerBuilder(Tokenizer.simple())
    .filter(Filter.remove_long(64))
    .filter(Filter.lowercase())
    .filter(Filter.ascii_fold())
    .filter(Filter.stemmer("english"))
    .build()
)


def terms(text: str) -> list[str]:
    """Scripts that put no space between words are cut into overlapping pairs of characters."""
    if not text.isascii():
        text = _UNSPACED_RUN.sub(_pairs, unicodedata.normalize("NFKC", text))
    return _STEMMER.analyze(text)


def searchable(filename: str, heading: str, text: str) -> list[str]:
    """A chunk is found by its file's name and its headings too."""
    return terms(f"{PurePosixPath(filename).stem}\n{heading}\n{text}")


def stem(word: str) -> str:
    return "".join(terms(word))


STOP_TERMS = frozenset(
    terms(
        """a about also am an and any are as at be been being but by can could d did do does for from had has have he
        her here him his how i if in into is it its ll m many may me might much must my of on or our please re s shall
        she should so some such t tell than that the their them then there these they this those to us ve was we were
        what when where which who whom whose why will with would you your"""
    )
)


def content_terms(text: str) -> list[str]:
    """The terms that say what a text is about."""
    return [term for term in terms(text) if term not in STOP_TERMS]


def names(text: str) -> set[str]:
    """The terms of the words that have a capital in the middle of a sentence."""
    return set(terms(" ".join(_NAME.findall(text))))


def count_tokens(text: str) -> int:
    """Close to what common tokenizers count, and the same for every model, so a chunk is one size for all."""
    return len(_TOKEN.findall(text))


def cut(text: str, tokens: int) -> list[str]:
    """Pieces of at most `tokens`, cut between words where there are any."""
    pieces, start, word, count, count_at_word = [], 0, 0, 0, 0
    for token in _TOKEN.finditer(text):
        if token.start() and text[token.start() - 1].isspace():
            word, count_at_word = token.start(), count
        if count == tokens:
            end, count = (word, count - count_at_word) if word > start and count_at_word else (token.start(), 0)
            pieces.append(text[start:end].rstrip())
            start = end
        count += 1
    return [*pieces, text[start:]]


def _pairs(run: re.Match[str]) -> str:
    text = run[0]
    return f" {' '.join(text[at : at + 2] for at in range(max(1, len(text) - 1)))} "
