"""A response, and the events that tell how it is made. Both follow OpenAI's Responses API.

The events of one response come in this order: `Started`; for each output item an `ItemAdded`, its deltas and
citations, and an `ItemDone`; then `Finished`. `index` is the item's place in `Response.output`.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from kancha.core.items import Citation, Item, Quote, Source, text_of
from kancha.core.model import FinishReason
from kancha.core.usage import Usage

BETWEEN_MESSAGES = "\n\n"


@dataclass(slots=True)
class Response:
    """`id` is also the id of its run. `model` is the model that really answered, or the agent's name if none did."""

    id: str
    model: str
    created_at: float
    status: Literal["in_progress", "completed", "incomplete", "failed"] = "in_progress"
    finish_reason: FinishReason = "stop"
    output: list[Item] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    error: dict[str, str | None] | None = None
    parsed: Any = None

    @property
    def text(self) -> str:
        """Of all messages, with a blank line between those that came before and after a tool call."""
        return BETWEEN_MESSAGES.join(filter(None, [text_of(item) for item in self.output if item["type"] == "message"]))

    @property
    def citations(self) -> list[Citation]:
        """With offsets into `text`."""
        found: list[Citation] = []
        offset = 0
        for item in self.output:
            for part in item["content"] if item["type"] == "message" else ():
                if part["type"] == "output_text" and part["text"]:
                    found += [
                        {**cited, "start_index": cited["start_index"] + offset, "index": cited["index"] + offset}
                        for cited in part["annotations"]
                    ]
                    offset += len(part["text"]) + len(BETWEEN_MESSAGES)
        return found

    @property
    def sources(self) -> list[Source]:
        return [s for item in self.output if item["type"] == "file_search_call" for s in item["results"] or ()]

    @property
    def quotes(self) -> list[Quote]:
        return [quote for item in self.output if item["type"] == "file_search_call" for quote in item["quotes"]]


@dataclass(slots=True)
class Started:
    response: Response
    type: Literal["response.created"] = "response.created"


@dataclass(slots=True)
class ItemAdded:
    """`model` is who is answering, as far as that is known by now."""

    index: int
    item: Item
    model: str
    type: Literal["response.output_item.added"] = "response.output_item.added"


@dataclass(slots=True)
class TextDelta:
    index: int
    delta: str
    type: Literal["response.output_text.delta"] = "response.output_text.delta"


@dataclass(slots=True)
class CitationAdded:
    index: int
    citation: Citation
    type: Literal["response.output_text.annotation.added"] = "response.output_text.annotation.added"


@dataclass(slots=True)
class ArgumentsDelta:
    index: int
    delta: str
    type: Literal["response.function_call_arguments.delta"] = "response.function_call_arguments.delta"


@dataclass(slots=True)
class ItemDone:
    index: int
    item: Item
    type: Literal["response.output_item.done"] = "response.output_item.done"


@dataclass(slots=True)
class Finished:
    response: Response

    @property
    def type(self) -> str:
        """`response.completed`, `response.incomplete` or `response.failed`."""
        return f"response.{self.response.status}"


Event = Started | ItemAdded | TextDelta | CitationAdded | ArgumentsDelta | ItemDone | Finished
