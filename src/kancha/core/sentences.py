"""Where sentences begin and end. Chunks, quotes and citations all agree on it."""

import re

Span = tuple[int, int]

_END = re.compile(
    r"""
    (?<![.!?…]) [.!?…]++ ["'’”»)\]*_]*+ (?:\[[^\]\n]{1,24}\])*+ (?= \s++ (?P<next>\S) )
    | [。！？]++ [」』”）]*+
    | \n
    """,
    re.VERBOSE,
)
_ABBREVIATION = re.compile(
    r"(?:\b(?:[A-Z]|[a-z]\.[a-z]|Mrs?|Ms|Dr|Prof|Rev|St|Mt|Gen|Sen|Col|Lt|Capt|Jr|Sr|Fig|Art|Sec|Nos?|Nr|Vol"
    r"|vs?|cf|ca?|pp?|al|approx|bzw|Jan|Feb|Aug|Sept?|Oct|Nov|Dec))$"
)
_LIST_NUMBER = re.compile(r"[\s#*]*\d{1,3}")
_MAY_END = re.compile(r"[.!?…。！？\n]")
_LOOK_BACK = 32
_TAIL = 4 * _LOOK_BACK


def sentence_spans(text: str) -> list[Span]:
    """The sentences of `text`, without the space around them. A line break always ends one."""
    spans, start = [], 0
    for end in _END.finditer(text):
        if end["next"] and _runs_on(text, start, end):
            continue
        spans.append(_trimmed(text, start, end.end()))
        start = end.end()
    spans.append(_trimmed(text, start, len(text)))
    return [(first, last) for first, last in spans if first < last]


def sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in sentence_spans(text)]


class SentenceStream:
    """Finds the sentences of a text that arrives in pieces. A sentence is closed once the next one has begun."""

    def __init__(self) -> None:
        self._open: list[str] = []
        self._tail = ""
        self._offset = 0

    def feed(self, piece: str) -> list[tuple[int, str]]:
        """The sentences that `piece` closes, each with its offset in the whole text."""
        self._open.append(piece)
        seen, recent = len(self._tail), self._tail + piece
        self._tail = recent[-_TAIL:]
        # The open sentence may be very long, so it is read again only when its tail shows that another has begun.
        if not (_MAY_END.search(recent) and len(spans := sentence_spans(recent)) > 1 and spans[-1][0] >= seen):
            return []
        text = "".join(self._open)
        *closed, (rest, _) = sentence_spans(text)
        return self._take(text, closed, rest)

    def close(self) -> list[tuple[int, str]]:
        text = "".join(self._open)
        return self._take(text, sentence_spans(text), len(text))

    def _take(self, text: str, spans: list[Span], rest: int) -> list[tuple[int, str]]:
        taken = [(self._offset + start, text[start:end]) for start, end in spans]
        self._open, self._tail, self._offset = [text[rest:]], text[rest:][-_TAIL:], self._offset + rest
        return taken


def _runs_on(text: str, start: int, end: re.Match[str]) -> bool:
    if end["next"].islower():
        return True
    if end[0] != ".":
        return False
    near = max(start, end.start() - _LOOK_BACK)
    return bool(
        _ABBREVIATION.search(text, near, end.start())
        or (near == start and _LIST_NUMBER.fullmatch(text, start, end.start()))
    )


def _trimmed(text: str, start: int, end: int) -> Span:
    piece = text[start:end]
    return end - len(piece.lstrip()), start + len(piece.rstrip())
