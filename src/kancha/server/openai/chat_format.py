"""A response and its events, as a chat completion and its chunks."""

from kancha.core.events import (
    BETWEEN_MESSAGES,
    ArgumentsDelta,
    Event,
    Finished,
    ItemAdded,
    ReasoningDelta,
    RefusalDelta,
    Response,
    Started,
    TextDelta,
)
from kancha.core.items import Citation, FunctionCall, Json, Reasoning, place, thought_of
from kancha.core.usage import Usage
from kancha.models.chat_format import SEALS
from kancha.server.exchange import event

DONE = b"data: [DONE]\n\n"


def completion(response: Response, base_url: str) -> Json:
    calls = _calls(response)
    thoughts = [item for item in response.output if item["type"] == "reasoning"]
    message = {
        "role": "assistant",
        "content": response.text or (None if calls else ""),
        "refusal": None,
        "annotations": _annotations(response, base_url),
        **({"tool_calls": [_call(call) for call in calls]} if calls else {}),
        **({_field_of(thoughts[-1]): "".join(map(thought_of, thoughts))} if thoughts else {}),
    }
    parts = (part for item in response.output if item["type"] == "message" for part in item["content"])
    tokens = [token for part in parts if part["type"] == "output_text" for token in part.get("logprobs") or ()]
    logprobs = _logprobs(tokens) if tokens else None
    choice = {"index": 0, "message": message, "logprobs": logprobs, "finish_reason": _finish_reason(response)}
    return {**_head(response, "chat.completion"), "choices": [choice], "usage": _usage(response.usage)}


class ChunkWriter:
    """Searches and the server's own tool calls have no place in this API, and are left out."""

    def __init__(self, base_url: str, *, include_usage: bool) -> None:
        self._base_url = base_url
        self._include_usage = include_usage
        self._head: Json = {}
        self._role = {"role": "assistant"}
        self._call_numbers: dict[int, int] = {}
        self._message: int | None = None
        self._reasoning_field = ""

    def encode(self, events: list[Event]) -> bytes:
        return b"".join([self._encode(happened) for happened in events])

    def _encode(self, happened: Event) -> bytes:
        match happened:
            case TextDelta() | RefusalDelta():
                gap = "" if self._message in (None, happened.index) else BETWEEN_MESSAGES
                self._message = happened.index
                tokens = happened.logprobs if isinstance(happened, TextDelta) else None
                return self._chunk({"content": gap + happened.delta}, tokens=tokens)
            case ReasoningDelta():
                return self._chunk({self._reasoning_field: happened.delta})
            case Started():
                self._head = _head(happened.response, "chat.completion.chunk")
            case ItemAdded(item=item):
                self._head["model"] = happened.model
                if item["type"] == "reasoning":
                    self._reasoning_field = _field_of(item)
                elif item["type"] == "function_call":
                    number = self._call_numbers[happened.index] = len(self._call_numbers)
                    return self._chunk({"tool_calls": [{"index": number, **_call(item)}]})
            case ArgumentsDelta():
                call = {"index": self._call_numbers[happened.index], "function": {"arguments": happened.delta}}
                return self._chunk({"tool_calls": [call]})
            case Finished(response=response) if response.status != "failed":
                return self._end(response)
        return b""

    def _end(self, response: Response) -> bytes:
        annotations = _annotations(response, self._base_url)
        last = self._chunk({"annotations": annotations} if annotations else {}, _finish_reason(response))
        usage = event({**self._head, "choices": [], "usage": _usage(response.usage)}) if self._include_usage else b""
        return last + usage + DONE

    def _chunk(self, delta: Json, finish_reason: str | None = None, tokens: list[Json] | None = None) -> bytes:
        if tokens and self._role:  # The SDK counts the logprobs of a first chunk twice.
            return self._chunk({}) + self._chunk(delta, finish_reason, tokens)
        delta, self._role = self._role | delta, {}
        choice: Json = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        if tokens:
            choice["logprobs"] = _logprobs(tokens)
        return event({**self._head, "choices": [choice]})


def _field_of(thought: Reasoning) -> str:
    """The provider's own, since the client sends it back there."""
    return SEALS.get(thought["encrypted_content"] or "", "reasoning_content")


def _logprobs(tokens: list[Json]) -> Json:
    return {"content": tokens, "refusal": None}


def _head(response: Response, kind: str) -> Json:
    return {"id": response.id, "object": kind, "created": int(response.created_at), "model": response.model}


def _calls(response: Response) -> list[FunctionCall]:
    return [item for item in response.output if item["type"] == "function_call"]


def _call(call: FunctionCall) -> Json:
    return {
        "id": call["call_id"],
        "type": "function",
        "function": {"name": call["name"], "arguments": call["arguments"]},
    }


def _finish_reason(response: Response) -> str:
    return "tool_calls" if response.finish_reason == "stop" and _calls(response) else response.finish_reason


def _annotations(response: Response, base_url: str) -> list[Json]:
    return [{"type": "url_citation", "url_citation": _link(citation, base_url)} for citation in response.citations]


def _link(citation: Citation, base_url: str) -> Json:
    """This API cites only URLs, so a citation links to the file's content."""
    page = citation["page"]
    return {
        "start_index": citation["start_index"],
        "end_index": citation["index"],
        "title": place(citation["filename"], page),
        "url": f"{base_url}/files/{citation['file_id']}/content" + (f"#page={page}" if page else ""),
        "quote": citation["quote"],
    }


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
