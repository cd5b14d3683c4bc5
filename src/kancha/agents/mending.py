"""Makes one sound stream of the events of a response that was interrupted and taken up again.

The loop makes an unfinished stage afresh, from the same place in its output. In the stream, what was open is closed as
incomplete, and the fresh items get new places: clients keep a list, to which each added item is appended.
"""

from dataclasses import replace
from typing import Any, cast

from kancha.core.events import CitationAdded, Event, Finished, ItemAdded, ItemDone, Piece, RefusalDelta, Started
from kancha.core.items import Item


class Mender:
    """`output` is the response's own, without the items that were made afresh."""

    def __init__(self) -> None:
        self.output: list[Item] = []
        self._place = -1
        self._open: list[Piece | CitationAdded] | None = None

    def take(self, events: list[Event]) -> list[Event]:
        mended: list[Event] = []
        for event in events:
            if isinstance(event, Started | Finished):
                continue
            if isinstance(event, ItemAdded):
                mended += self.close()
                self.output[event.index :] = [event.item]
                self._place, self._open = self._place + 1, []
            elif isinstance(event, ItemDone):
                self.output[-1], self._open = event.item, None
            elif self._open is not None:
                self._open.append(event)
            mended.append(replace(event, index=self._place))
        return mended

    def close(self) -> list[Event]:
        if self._open is None:
            return []
        pieces, self._open = self._open, None
        self.output[-1] = _cut_short(self.output[-1], pieces)
        return [ItemDone(self._place, self.output[-1])]


def _cut_short(item: Item, pieces: list[Piece | CitationAdded]) -> Item:
    text = "".join(piece.delta for piece in pieces if not isinstance(piece, CitationAdded))
    fields: dict[str, Any] = {"status": "incomplete"}
    if item["type"] == "message":
        cited = [piece.citation for piece in pieces if isinstance(piece, CitationAdded)]
        said = {"type": "output_text", "text": text, "annotations": cited, "logprobs": []}
        fields["content"] = [
            {"type": "refusal", "refusal": text} if pieces and isinstance(pieces[0], RefusalDelta) else said
        ]
    elif item["type"] == "reasoning":
        fields["content"] = [{"type": "reasoning_text", "text": text}] if text else []
    elif item["type"] == "function_call":
        fields["arguments"] = text
    return cast(Item, {**item, **fields})
