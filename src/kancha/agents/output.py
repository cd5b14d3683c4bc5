"""Builds a response's output, item by item, and the events that tell of it. No I/O happens here."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import cast

from kancha.core.events import (
    ArgumentsDelta,
    CitationAdded,
    Event,
    ItemAdded,
    ItemDone,
    ReasoningDelta,
    RefusalDelta,
    Response,
    Started,
    TextDelta,
)
from kancha.core.items import (
    Annotation,
    Item,
    ItemStatus,
    Json,
    Message,
    Part,
    Reasoning,
    Source,
    WebCitation,
    thought_of,
)
from kancha.core.model import Text, Thought
from kancha.core.sentences import SentenceStream
from kancha.knowledge.support import Evidence

ID_LENGTH = 34
_BEGUN: dict[str, Json] = {
    "message": {"content": []},
    "reasoning": {"content": []},
    "function_call": {"arguments": ""},
    "custom_tool_call": {"input": ""},
    "mcp_call": {"output": None, "error": None},
    "mcp_list_tools": {"tools": [], "error": None},
    "file_search_call": {"results": None, "quotes": []},
    "web_search_call": {"results": None},
    "compaction": {"encrypted_content": ""},
}


class Output:
    """An item is never changed once an event holds it: a later state is a new item in the same place."""

    def __init__(self, response: Response) -> None:
        self.response = response
        self.events: list[Event] = []
        self._started = False

    def new_id(self, prefix: str) -> str:
        """An item's id holds its response's, so that a reference to it needs no index. An input's goes on with `f`."""
        return f"{prefix}{self.response.id[-ID_LENGTH:]}0{os.urandom(4).hex()[:7]}"

    def add(self, item: Item) -> int:
        index = len(self.response.output)
        self.start()
        self.response.output.append(item)
        self.events.append(ItemAdded(index, item, self.response.model))
        return index

    def finish(self, index: int, item: Item) -> None:
        self.response.output[index] = item
        self.events.append(ItemDone(index, item))

    def add_whole(self, item: Item) -> None:
        """An item that is already complete, with the events that would have made it."""
        index = self.add(begun(item))
        self.events += _pieces(index, item)
        self.finish(index, item)

    def start(self) -> None:
        """Say that the response exists. That waits for the first item, so an early failure can be an HTTP status."""
        if not self._started:
            self._started = True
            opening = Response(self.response.id, self.response.model, self.response.created_at)
            self.events.append(Started(opening))

    def take_events(self) -> list[Event]:
        events, self.events = self.events, []
        return events


def begun(item: Item) -> Item:
    """The item as it is when it is added."""
    return cast(
        Item, {**item, **_BEGUN.get(item["type"], {}), **({"status": "in_progress"} if "status" in item else {})}
    )


def retell(response: Response) -> list[Event]:
    """The events of a response that has been made, but for its end."""
    output = Output(replace(response, output=[]))
    output.start()
    for item in response.output:
        output.add_whole(item)
    return output.events


def _pieces(index: int, item: Item) -> Iterator[Event]:
    if item["type"] == "function_call":
        yield ArgumentsDelta(index, item["arguments"])
    elif item["type"] == "reasoning" and item["content"]:
        yield ReasoningDelta(index, thought_of(item))
    for part in item["content"] if item["type"] == "message" else ():
        if part["type"] == "refusal":
            yield RefusalDelta(index, part["refusal"])
        elif part["type"] == "output_text" and part["text"]:
            yield TextDelta(index, part["text"], part.get("logprobs"))
            yield from (CitationAdded(index, citation) for citation in part["annotations"])


class MessageDraft:
    """A message as it is written. With `evidence`, each sentence is checked as soon as the next one begins."""

    def __init__(self, output: Output, evidence: Evidence | None = None, *, refusal: bool = False) -> None:
        self._output, self._evidence, self.is_refusal = output, evidence, refusal
        self._pieces: list[str] = []
        self._sentences = SentenceStream()
        self._citations: list[Annotation] = []
        self._logprobs: list[Json] = []
        self._item: Message = {
            "type": "message",
            "id": output.new_id("msg_"),
            "role": "assistant",
            "status": "in_progress",
            "content": [],
        }
        self._index = output.add(self._item)

    def write(self, delta: Text) -> None:
        self._pieces.append(delta.text)
        self._output.events.append(TextDelta(self._index, delta.text, delta.logprobs))
        if delta.logprobs:
            self._logprobs += delta.logprobs
        if self._evidence:
            self._cite(self._evidence, self._sentences.feed(delta.text))

    def refuse(self, text: str) -> None:
        self._pieces.append(text)
        self._output.events.append(RefusalDelta(self._index, text))

    def close(self, status: ItemStatus) -> Message:
        if self._evidence:
            self._cite(self._evidence, self._sentences.close())
        text = "".join(self._pieces)
        part: Part = {"type": "output_text", "text": text, "annotations": self._citations, "logprobs": self._logprobs}
        item: Message = {**self._item, "status": status, "content": [part]}
        if self.is_refusal:
            item["content"] = [{"type": "refusal", "refusal": text}]
        self._output.finish(self._index, item)
        return item

    def _cite(self, evidence: Evidence, sentences: Iterable[tuple[int, str]]) -> None:
        for start, sentence in sentences:
            if support := evidence.support(sentence):
                self._citations.append(citation := _citation(*support, start, start + len(sentence)))
                self._output.events.append(CitationAdded(self._index, citation))


class ReasoningDraft:
    def __init__(self, output: Output, seal: str | None) -> None:
        self._output, self._seal = output, seal
        self._pieces: list[str] = []
        self._item: Reasoning = {
            "type": "reasoning",
            "id": output.new_id("rs_"),
            "status": "in_progress",
            "summary": [],
            "content": [],
            "encrypted_content": seal,
        }
        self._index = output.add(self._item)

    def write(self, delta: Thought) -> None:
        self._seal = delta.seal or self._seal
        if delta.text:
            self._pieces.append(delta.text)
            self._output.events.append(ReasoningDelta(self._index, delta.text))

    def close(self, status: ItemStatus) -> Reasoning:
        content = [{"type": "reasoning_text", "text": "".join(self._pieces)}] if self._pieces else []
        item: Reasoning = {**self._item, "status": status, "content": content, "encrypted_content": self._seal}
        self._output.finish(self._index, item)
        return item


def web_source(result: Json) -> Source:
    """A page that a search found, as evidence. It is told from a document by having no file."""
    title, text, url = result["title"], result["snippet"], result["url"]
    return Source(
        file_id="", filename=title, page=None, heading="", text=text, quote="", score=0, attributes={"url": url}
    )


def _citation(source: Source, quote: str, start: int, end: int) -> Annotation:
    if not source["file_id"]:
        url, title = source["attributes"]["url"], source["filename"]
        return WebCitation(type="url_citation", url=url, title=title, quote=quote, start_index=start, end_index=end)
    return {
        "type": "file_citation",
        "file_id": source["file_id"],
        "filename": source["filename"],
        "page": source["page"],
        "quote": quote,
        "start_index": start,
        "index": end,
    }
