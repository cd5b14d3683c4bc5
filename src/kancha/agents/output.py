"""Builds a response's output, item by item, and the events that tell of it. No I/O happens here."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from kancha.core.events import ArgumentsDelta, CitationAdded, Event, ItemAdded, ItemDone, Response, Started, TextDelta
from kancha.core.ids import new_id
from kancha.core.items import Citation, FunctionCall, Item, ItemStatus, Message
from kancha.core.model import CallPiece, Delta, Finish, Text
from kancha.core.sentences import SentenceStream
from kancha.core.usage import Usage
from kancha.knowledge.support import Evidence


class Output:
    """An item is never changed once an event holds it: a later state is a new item in the same place."""

    def __init__(self, response: Response) -> None:
        self.response = response
        self.events: list[Event] = []
        self._started = False

    def add(self, item: Item) -> int:
        index = len(self.response.output)
        self.start()
        self.response.output.append(item)
        self.events.append(ItemAdded(index, item, self.response.model))
        return index

    def finish(self, index: int, item: Item) -> None:
        self.response.output[index] = item
        self.events.append(ItemDone(index, item))

    def start(self) -> None:
        """Say that the response exists. That waits for the first item, so an early failure can be an HTTP status."""
        if not self._started:
            self._started = True
            self.events.append(Started(replace(self.response, output=[])))

    def take_events(self) -> list[Event]:
        events, self.events = self.events, []
        return events


class MessageDraft:
    """A message as it is written. With `evidence`, each sentence is checked as soon as the next one begins."""

    def __init__(self, output: Output, evidence: Evidence | None = None) -> None:
        self._output = output
        self._evidence = evidence
        self._id = new_id("msg_")
        self._pieces: list[str] = []
        self._sentences = SentenceStream()
        self._citations: list[Citation] = []
        self._index = output.add(
            {"type": "message", "id": self._id, "role": "assistant", "status": "in_progress", "content": []}
        )

    def write(self, text: str) -> None:
        self._pieces.append(text)
        self._output.events.append(TextDelta(self._index, text))
        if self._evidence:
            self._cite(self._evidence, self._sentences.feed(text))

    def close(self, status: ItemStatus) -> Message:
        if self._evidence:
            self._cite(self._evidence, self._sentences.close())
        item: Message = {
            "type": "message",
            "id": self._id,
            "role": "assistant",
            "status": status,
            "content": [{"type": "output_text", "text": "".join(self._pieces), "annotations": self._citations}],
        }
        self._output.finish(self._index, item)
        return item

    def _cite(self, evidence: Evidence, sentences: Iterable[tuple[int, str]]) -> None:
        for start, sentence in sentences:
            if support := evidence.support(sentence):
                source, quote = support
                citation: Citation = {
                    "type": "file_citation",
                    "file_id": source["file_id"],
                    "filename": source["filename"],
                    "page": source["page"],
                    "quote": quote,
                    "start_index": start,
                    "index": start + len(sentence),
                }
                self._citations.append(citation)
                self._output.events.append(CitationAdded(self._index, citation))


@dataclass(slots=True)
class CallDraft:
    """`index` is its place in the output, which only a call for the client has."""

    item: FunctionCall
    index: int | None
    arguments: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Reply:
    """What one model call said. `calls` holds those for the client and those for the server."""

    message: Message | None
    calls: list[FunctionCall]
    finish: Finish


class ReplyDraft:
    """Turns the deltas of one model call into output. Calls to `client_tools` are streamed; the others are not."""

    def __init__(self, output: Output, client_tools: Collection[str], evidence: Evidence | None) -> None:
        self._output = output
        self._client_tools = client_tools
        self._evidence = evidence
        self._message: MessageDraft | None = None
        self._calls: list[CallDraft] = []
        self._open_calls: dict[int, CallDraft] = {}
        self._finish = Finish("stop", Usage())

    def take(self, deltas: Iterable[Delta]) -> None:
        for delta in deltas:
            if isinstance(delta, Text):
                self._message = self._message or MessageDraft(self._output, self._evidence)
                self._message.write(delta.text)
            elif isinstance(delta, CallPiece):
                self._take_call(delta)
            else:
                self._finish = delta

    def close(self, *, broken: bool = False) -> Reply:
        status: ItemStatus = "completed" if self._finish.reason == "stop" and not broken else "incomplete"
        if not (self._message or self._calls or broken):
            self._message = MessageDraft(self._output)
        message = self._message.close(status) if self._message else None
        calls: list[FunctionCall] = []
        for draft in self._calls:
            calls.append({**draft.item, "arguments": "".join(draft.arguments) or "{}", "status": status})
            if draft.index is not None:
                if not draft.arguments:
                    self._output.events.append(ArgumentsDelta(draft.index, "{}"))
                self._output.finish(draft.index, calls[-1])
        return Reply(message, calls, self._finish)

    def _take_call(self, piece: CallPiece) -> None:
        draft = self._open_calls.get(piece.index)
        # Some servers number every call 0, and tell them apart by id alone.
        if draft is None or (piece.name and piece.call_id not in ("", draft.item["call_id"])):
            item: FunctionCall = {
                "type": "function_call",
                "id": new_id("fc_"),
                "call_id": piece.call_id or new_id("call_"),
                "name": piece.name,
                "arguments": "",
                "status": "in_progress",
            }
            draft = CallDraft(item, self._output.add(item) if piece.name in self._client_tools else None)
            self._open_calls[piece.index] = draft
            self._calls.append(draft)
        if piece.arguments:
            draft.arguments.append(piece.arguments)
            if draft.index is not None:
                self._output.events.append(ArgumentsDelta(draft.index, piece.arguments))
