"""A response's events, as OpenAI's Responses API streams them. One item is open at a time."""

from dataclasses import replace

import orjson

from kancha.agents.history import Thread
from kancha.core.errors import KanchaError
from kancha.core.events import (
    ArgumentsDelta,
    CitationAdded,
    Event,
    ItemAdded,
    ItemDone,
    Piece,
    Response,
    Started,
    TextDelta,
)
from kancha.core.items import Item, Json
from kancha.server.openai.items_format import output_item
from kancha.server.openai.responses_format import response_object

EMPTY_PARTS: dict[str, Json] = {
    "response.output_text.delta": {"type": "output_text", "text": "", "annotations": [], "logprobs": []},
    "response.refusal.delta": {"type": "refusal", "refusal": ""},
    "response.reasoning_text.delta": {"type": "reasoning_text", "text": ""},
}
BEGINNINGS = {
    "file_search_call": ("in_progress", "searching"),
    "web_search_call": ("in_progress", "searching"),
    "mcp_list_tools": ("in_progress",),
    "mcp_call": ("in_progress",),
    "compaction": ("compacting",),
}


class EventWriter:
    """Numbers the events of one response, and adds those that the API wants around each item.

    Those numbered up to `after` are left out, for a client that has had them.
    """

    def __init__(self, thread: Thread, after: int = -1) -> None:
        self._thread, self._include, self._after = thread, thread.echo.get("include", ()), after
        self._events: list[Json] = []
        self._sequence = self._citations = self._index = 0
        self._item_id = ""
        self._has_part = self.finished = False

    def translate(self, events: list[Event]) -> list[Json]:
        for event in events:
            if isinstance(event, Piece):
                self._piece(event)
            elif isinstance(event, CitationAdded):
                self._about(event.type, content_index=0, annotation_index=self._citations, annotation=event.citation)
                self._citations += 1
            elif isinstance(event, ItemAdded):
                self._open(event.index, event.item)
            elif isinstance(event, ItemDone):
                self._close(event.item)
            elif isinstance(event, Started):
                self._start(event.response)
            else:
                self._add({"type": event.type, "response": response_object(event.response, self._thread)})
                self.finished = True
        taken, self._events = self._events, []
        return taken

    def encode(self, events: list[Event]) -> bytes:
        """As server-sent events."""
        return b"".join(
            [b"event: %b\ndata: %b\n\n" % (e["type"].encode(), orjson.dumps(e)) for e in self.translate(events)]
        )

    def error(self, error: KanchaError) -> bytes:
        """The last event of a stream that broke before it could say `response.failed`."""
        if not self.finished:
            self._add({"type": "error", "code": error.code, "message": error.message, "param": error.param})
        return self.encode([])

    def _start(self, response: Response) -> None:
        shown = response_object(response, self._thread)
        self._add({"type": "response.created", "response": shown})
        if response.status == "queued":
            self._add({"type": "response.queued", "response": shown})
            shown = response_object(replace(response, status="in_progress"), self._thread)
        self._add({"type": "response.in_progress", "response": shown})

    def _piece(self, piece: Piece) -> None:
        if isinstance(piece, ArgumentsDelta):
            return self._about(piece.type, delta=piece.delta)
        if not self._has_part:
            self._begin_part(piece.type)
        if isinstance(piece, TextDelta):
            return self._about(piece.type, content_index=0, delta=piece.delta, logprobs=piece.logprobs or ())
        return self._about(piece.type, content_index=0, delta=piece.delta)

    def _begin_part(self, kind: str) -> None:
        self._has_part = True
        self._about("response.content_part.added", content_index=0, part=EMPTY_PARTS[kind])

    def _open(self, index: int, item: Item) -> None:
        self._index, self._item_id, self._has_part, self._citations = index, item.get("id", ""), False, 0
        shown = output_item(item, self._include)
        if item["type"] == "mcp_call":
            shown = {**shown, "arguments": ""}
        elif item["type"] == "shell_call":
            shown = {**shown, "action": {**item["action"], "commands": []}}
        self._add({"type": "response.output_item.added", "output_index": index, "item": shown})
        for stage in BEGINNINGS.get(item["type"], ()):
            self._about(f"response.{item['type']}.{stage}")
        if item["type"] == "mcp_call":
            self._about("response.mcp_call_arguments.delta", delta=item["arguments"])
            self._about("response.mcp_call_arguments.done", arguments=item["arguments"])
        for at, command in enumerate(item["action"]["commands"] if item["type"] == "shell_call" else ()):
            self._about("response.shell_call_command.added", command_index=at, command="")
            self._about("response.shell_call_command.delta", command_index=at, delta=command)
            self._about("response.shell_call_command.done", command_index=at, command=command)

    def _close(self, item: Item) -> None:
        if (item["type"] == "message" or item["type"] == "reasoning") and item["content"]:
            self._end_part(dict(item["content"][0]))
        elif item["type"] == "function_call":
            self._about("response.function_call_arguments.done", name=item["name"], arguments=item["arguments"])
        elif item["type"] == "custom_tool_call":
            self._about("response.custom_tool_call_input.delta", delta=item["input"])
            self._about("response.custom_tool_call_input.done", input=item["input"])
        elif item["type"] == "mcp_list_tools":
            self._about(f"response.mcp_list_tools.{'failed' if item['error'] else 'completed'}")
        elif item["type"] == "mcp_call":
            self._about(f"response.mcp_call.{'completed' if item['status'] == 'completed' else 'failed'}")
        elif item["type"] in ("file_search_call", "web_search_call") and item.get("status") == "completed":
            self._about(f"response.{item['type']}.completed")
        shown = output_item(item, self._include)
        self._add({"type": "response.output_item.done", "output_index": self._index, "item": shown})

    def _end_part(self, part: Json) -> None:
        if not self._has_part:
            self._begin_part(f"response.{part['type']}.delta")
        said = {key: part[key] for key in ("text", "refusal", "logprobs") if key in part}
        self._about(f"response.{part['type']}.done", content_index=0, **said)
        self._about("response.content_part.done", content_index=0, part=part)

    def _about(self, kind: str, **fields: object) -> None:
        self._add({"type": kind, "item_id": self._item_id, "output_index": self._index, **fields})

    def _add(self, event: Json) -> None:
        if self._sequence > self._after:
            event["sequence_number"] = self._sequence
            self._events.append(event)
        self._sequence += 1
