"""Responses and their events, as OpenAI's Responses API writes them."""

from collections import Counter

import orjson

from kancha.agents.history import Thread
from kancha.agents.params import RESULTS
from kancha.core.errors import KanchaError, RequestError
from kancha.core.events import ArgumentsDelta, CitationAdded, Event, ItemAdded, ItemDone, Response, Started, TextDelta
from kancha.core.items import Item, Json, text_of
from kancha.core.usage import Usage

DEFAULTS: Json = {
    "object": "response",
    "background": False,
    "instructions": None,
    "max_output_tokens": None,
    "metadata": {},
    "parallel_tool_calls": True,
    "temperature": None,
    "text": {"format": {"type": "text"}},
    "tool_choice": "auto",
    "tools": [],
    "top_p": None,
    "truncation": "disabled",
}
INCOMPLETE_REASONS = {"length": "max_output_tokens", "content_filter": "content_filter"}
ERROR_CODES = {"rate_limit_error": "rate_limit_exceeded", RequestError.type: "invalid_prompt"}
EMPTY_PART = {"type": "output_text", "text": "", "annotations": []}


def response_object(response: Response, thread: Thread) -> Json:
    error, incomplete = response.error, response.status == "incomplete"
    fields = {
        "id": response.id,
        **DEFAULTS,
        **thread.echo,
        "created_at": int(response.created_at),
        "status": response.status,
        "model": response.model,
        "output": [_item(item, thread) for item in response.output],
        "error": error and {"code": ERROR_CODES.get(error["type"] or "", "server_error"), "message": error["message"]},
        "incomplete_details": {"reason": INCOMPLETE_REASONS[response.finish_reason]} if incomplete else None,
        "previous_response_id": thread.previous_id,
        "store": thread.store,
        "usage": None if response.status == "in_progress" else _usage(response.usage),
    }
    fields.pop("include", None)
    return fields


def _item(item: Item, thread: Thread) -> Item:
    if item["type"] == "file_search_call" and RESULTS not in thread.echo.get("include", ()):
        return {**item, "results": None}
    return item


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.input_tokens + usage.output_tokens,
    }


class EventWriter:
    """Numbers the events of one response, and adds those that the API wants around each item."""

    def __init__(self, thread: Thread) -> None:
        self._thread = thread
        self._frames: list[bytes] = []
        self._sequence = 0
        self._item_ids: dict[int, str] = {}
        self._citations: Counter[int] = Counter()
        self._finished = False

    def encode(self, events: list[Event]) -> bytes:
        for event in events:
            if isinstance(event, TextDelta):
                self._about(event.index, event.type, content_index=0, delta=event.delta, logprobs=())
            elif isinstance(event, ArgumentsDelta):
                self._about(event.index, event.type, delta=event.delta)
            elif isinstance(event, CitationAdded):
                number = self._citations[event.index]
                self._citations[event.index] += 1
                self._about(
                    event.index, event.type, content_index=0, annotation_index=number, annotation=event.citation
                )
            elif isinstance(event, ItemAdded):
                self._open(event.index, event.item)
            elif isinstance(event, ItemDone):
                self._close(event.index, event.item)
            else:
                response = response_object(event.response, self._thread)
                self._add({"type": event.type, "response": response})
                if isinstance(event, Started):
                    self._add({"type": "response.in_progress", "response": response})
                else:
                    self._finished = True
        return self._take()

    def error(self, error: KanchaError) -> bytes:
        """The last event of a stream that broke before it could say `response.failed`."""
        if not self._finished:
            self._add({"type": "error", "code": error.code, "message": error.message, "param": error.param})
        return self._take()

    def _open(self, index: int, item: Item) -> None:
        self._item_ids[index] = str(item.get("id"))
        self._add({"type": "response.output_item.added", "output_index": index, "item": item})
        if item["type"] == "message":
            self._about(index, "response.content_part.added", content_index=0, part=EMPTY_PART)
        elif item["type"] == "file_search_call":
            self._about(index, "response.file_search_call.in_progress")
            self._about(index, "response.file_search_call.searching")
        elif item["type"] == "mcp_call":
            self._about(index, "response.mcp_call_arguments.done", arguments=item["arguments"])
            self._about(index, "response.mcp_call.in_progress")

    def _close(self, index: int, item: Item) -> None:
        if item["type"] == "message":
            self._about(index, "response.output_text.done", content_index=0, text=text_of(item), logprobs=())
            self._about(index, "response.content_part.done", content_index=0, part=item["content"][0])
        elif item["type"] == "function_call":
            self._about(index, "response.function_call_arguments.done", name=item["name"], arguments=item["arguments"])
        elif item["type"] == "file_search_call" or item["type"] == "mcp_call":
            self._about(index, f"response.{item['type']}.{item['status']}")
        self._add({"type": "response.output_item.done", "output_index": index, "item": _item(item, self._thread)})

    def _about(self, index: int, kind: str, **fields: object) -> None:
        self._add({"type": kind, "item_id": self._item_ids[index], "output_index": index, **fields})

    def _add(self, event: Json) -> None:
        event["sequence_number"] = self._sequence
        self._sequence += 1
        self._frames.append(b"event: %b\ndata: %b\n\n" % (event["type"].encode(), orjson.dumps(event)))

    def _take(self) -> bytes:
        data = b"".join(self._frames)
        self._frames.clear()
        return data
