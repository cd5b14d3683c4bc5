"""A response, and the events that tell how it is made. Both follow OpenAI's Responses API.

The events of one response come in this order: `Started`; for each output item an `ItemAdded`, its deltas and
citations, and an `ItemDone`; then `Finished`. `index` is the item's place in `Response.output`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, cast

from kancha.core.items import Annotation, ApprovalRequest, Citation, Item, Json, Quote, Source, WebCitation, text_of
from kancha.core.model import FinishReason
from kancha.core.usage import Usage

BETWEEN_MESSAGES = "\n\n"


@dataclass(slots=True)
class Response:
    """`id` is also the id of its run. `model` is the model that really answered, or the agent's name if none did."""

    id: str
    model: str
    created_at: float
    status: Literal["queued", "in_progress", "completed", "incomplete", "failed", "cancelled"] = "in_progress"
    finish_reason: FinishReason = "stop"
    output: list[Item] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    error: dict[str, str | None] | None = None
    parsed: Any = None
    completed_at: float | None = None

    @property
    def text(self) -> str:
        """Of all messages, with a blank line between those that came before and after a tool call."""
        return BETWEEN_MESSAGES.join(filter(None, [text_of(item) for item in self.output if item["type"] == "message"]))

    @property
    def citations(self) -> list[Citation]:
        """Of documents, with offsets into `text`."""
        return [cited for cited in self._annotations() if cited["type"] == "file_citation"]

    @property
    def web_citations(self) -> list[WebCitation]:
        return [cited for cited in self._annotations() if cited["type"] == "url_citation"]

    @property
    def approvals(self) -> list[ApprovalRequest]:
        """The tool calls that wait for the caller's approval."""
        return [item for item in self.output if item["type"] == "mcp_approval_request"]

    @property
    def sources(self) -> list[Source]:
        return [s for item in self.output if item["type"] == "file_search_call" for s in item["results"] or ()]

    @property
    def quotes(self) -> list[Quote]:
        return [quote for item in self.output if item["type"] == "file_search_call" for quote in item["quotes"]]

    def _annotations(self) -> Iterator[Annotation]:
        offset = 0
        for item in self.output:
            if item["type"] == "message" and (text := text_of(item)):
                for part in item["content"]:
                    for cited in part["annotations"] if part["type"] == "output_text" else ():
                        moved = {key: at + offset for key, at in cited.items() if key.endswith("index")}  # type: ignore[operator]
                        yield cast(Annotation, {**cited, **moved})
                offset += len(text) + len(BETWEEN_MESSAGES)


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
    logprobs: list[Json] | None = None
    type: Literal["response.output_text.delta"] = "response.output_text.delta"


@dataclass(slots=True)
class RefusalDelta:
    index: int
    delta: str
    type: Literal["response.refusal.delta"] = "response.refusal.delta"


@dataclass(slots=True)
class ReasoningDelta:
    index: int
    delta: str
    type: Literal["response.reasoning_text.delta"] = "response.reasoning_text.delta"


@dataclass(slots=True)
class CitationAdded:
    index: int
    citation: Annotation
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
        """`response.completed`, `response.incomplete` or `response.failed`. There is none for `cancelled`."""
        return f"response.{self.response.status}".replace("cancelled", "incomplete")


Piece = TextDelta | RefusalDelta | ReasoningDelta | ArgumentsDelta
Event = Started | ItemAdded | Piece | CitationAdded | ItemDone | Finished
