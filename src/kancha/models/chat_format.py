"""The Chat Completions wire format, as we speak it to a provider. Pure translation."""

from collections.abc import Sequence

import orjson

from kancha.core.items import FunctionOutput, Json, Message, text_in, text_of, text_part, thought_of
from kancha.core.model import (
    CallPiece,
    Delta,
    Finish,
    FinishReason,
    ModelRequest,
    OutputFormat,
    Refusal,
    Text,
    Thought,
    Turn,
)
from kancha.core.tool import ToolSpec
from kancha.core.usage import Usage

FINISH_REASONS: dict[str, FinishReason] = {"length": "length", "content_filter": "content_filter"}
# Finish reasons by which a provider says that it gave up part of the way.
BREAKDOWNS = frozenset({"abort", "error", "insufficient_system_resource"})
# Providers give reasoning in one of two fields, and take it back only in their own.
SEALS = {"chat.reasoning_content": "reasoning_content", "chat.reasoning": "reasoning"}
DETAILS = {"original": "high"}


def request_body(model: str, request: ModelRequest) -> Json:
    body: Json = {"model": model, "messages": _messages(request.turns), **request.options}
    if request.tools:
        body["tools"] = [_tool(spec) for spec in request.tools]
        choice = request.tool_choice
        if choice.name:
            body["tool_choice"] = {"type": "function", "function": {"name": choice.name}}
        elif choice.mode != "auto":
            body["tool_choice"] = choice.mode
    else:
        body.pop("parallel_tool_calls", None)  # OpenAI refuses it without tools.
    if request.output:
        body["response_format"] = _response_format(request.output)
    if request.stream:
        body["stream"], body["stream_options"] = True, {"include_usage": True}
    return body


def _messages(turns: Sequence[Turn]) -> list[Json]:
    """Calls that were made together share a message, and their results must follow it directly."""
    groups: list[list[Json]] = []
    group_of_call: dict[str, list[Json]] = {}
    thought: Json = {}
    for turn in turns:
        if turn["type"] == "message" and turn["role"] == "assistant" and groups and "tool_calls" in groups[-1][-1]:
            calling = groups[-1][-1]  # Text that followed a call. After the results, it would pass for a prefill.
            calling["content"] = (calling["content"] or "") + text_of(turn)
        elif turn["type"] == "message":
            groups.append([_message(turn)])
            thought = thought if turn["role"] == "assistant" else {}
        elif turn["type"] == "reasoning":
            field = SEALS.get(turn["encrypted_content"] or "")
            thought = {field: thought_of(turn)} if field else {}
        elif turn["type"] == "function_call":
            if not groups or groups[-1][-1]["role"] != "assistant":
                groups.append([{"role": "assistant", "content": None}])
            function = {"name": turn["name"], "arguments": turn["arguments"]}
            call = {"id": turn["call_id"], "type": "function", "function": function}
            groups[-1][0].setdefault("tool_calls", []).append(call)
            groups[-1][0] |= thought  # Reasoning models need to see again why they made a call.
            group_of_call[turn["call_id"]], thought = groups[-1], {}
        else:
            group_of_call[turn["call_id"]] += _result(turn)
    return [entry for group in groups for entry in sorted(group, key=lambda entry: entry["role"] == "user")]


def _result(turn: FunctionOutput) -> list[Json]:
    """A tool's message holds only text, so its images follow in a user's."""
    result = {"role": "tool", "tool_call_id": turn["call_id"], "content": text_in(turn["output"])}
    parts = [] if isinstance(turn["output"], str) else turn["output"]
    if not (images := [part for part in parts if part["type"] == "input_image"]):
        return [result]
    caption = text_part("user", f"The result of the call {turn['call_id']} has this:")
    return [result, _message({"type": "message", "role": "user", "content": [caption, *images]})]


def _message(turn: Message) -> Json:
    role = "system" if turn["role"] == "developer" else turn["role"]
    if all(part["type"] != "input_image" for part in turn["content"]):
        return {"role": role, "content": text_of(turn)}
    parts = [
        {
            "type": "image_url",
            "image_url": {"url": part["image_url"], "detail": DETAILS.get(part["detail"], part["detail"])},
        }
        if part["type"] == "input_image"
        else {"type": "text", "text": text_in([part])}
        for part in turn["content"]
    ]
    return {"role": role, "content": parts}


def _tool(spec: ToolSpec) -> Json:
    function = _given(name=spec.name, description=spec.description, parameters=spec.parameters, strict=spec.strict)
    return {"type": "function", "function": function}


def _response_format(output: OutputFormat) -> Json:
    if output.schema is None:
        return {"type": "json_object"}
    schema = _given(name=output.name, description=output.description, schema=output.schema, strict=output.strict)
    return {"type": "json_schema", "json_schema": schema}


def _given(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


class ReplyReader:
    """Reads the first choice of a completion, or of its chunks, as deltas.

    Where a provider departs from OpenAI's spelling, the chunk is corrected in place, so that it is fit to relay.
    `breakdown` is the provider's reason if it gave up on a choice, which then does not count as finished.
    """

    def __init__(self) -> None:
        self._reasons: dict[int, FinishReason] = {}
        self._usage = Usage()
        self.breakdown: str | None = None

    def read(self, chunks: list[Json]) -> list[Delta]:
        deltas: list[Delta] = []
        for chunk in chunks:
            if usage := chunk.get("usage"):
                self._usage = _usage(usage)
            for choice in chunk.get("choices") or ():
                index = choice.get("index") or 0
                if choice.get("finish_reason"):
                    self._end(index, choice)
                delta = choice.get("delta") or choice.get("message") or {}
                is_plain = len(delta) == 1 and type(delta.get("content")) is str  # As nearly every chunk is.
                if not is_plain:
                    _respell(delta)
                if index:
                    continue
                if not is_plain:
                    deltas += _besides_text(delta)
                if text := delta.get("content"):
                    tokens = choice.get("logprobs")
                    deltas.append(Text(text if is_plain else _string(text), _logprobs(tokens) if tokens else None))
                if calls := delta.get("tool_calls"):
                    deltas.extend(_call_piece(position, call) for position, call in enumerate(calls))
        return deltas

    def finished(self, choices: int) -> bool:
        """Whether that many choices have said why they ended. A stream that stops sooner was cut off."""
        return len(self._reasons) >= choices

    def finish(self) -> Finish:
        return Finish(self._reasons.get(0, "stop"), self._usage)

    def _end(self, index: int, choice: Json) -> None:
        if choice["finish_reason"] in BREAKDOWNS:
            self.breakdown, choice["finish_reason"] = choice["finish_reason"], None
            return
        if choice["finish_reason"] == "model_length":
            choice["finish_reason"] = "length"
        self._reasons[index] = FINISH_REASONS.get(choice["finish_reason"], "stop")


def _besides_text(delta: Json) -> list[Delta]:
    thoughts = [
        Thought(text, seal) for seal, field in SEALS.items() if isinstance(text := delta.get(field), str) and text
    ]
    return [*thoughts[:1], *([Refusal(_string(delta["refusal"]))] if delta.get("refusal") else [])]


def _logprobs(given: Json) -> list[Json]:
    def entry(token: Json) -> Json:
        text = _string(token["token"])
        # JSON has no infinity, and -9999 is OpenAI's word for it.
        logprob = -9999.0 if token["logprob"] is None else float(token["logprob"])
        return {"token": text, "logprob": logprob, "bytes": token.get("bytes") or list(text.encode())}

    tokens = given.get("content") or ()
    return [entry(token) | {"top_logprobs": list(map(entry, token.get("top_logprobs") or ()))} for token in tokens]


def _respell(delta: Json) -> None:
    """Content and arguments become strings. Parts that are not text, such as thinking, are no part of the answer."""
    if isinstance(parts := delta.get("content"), list):
        delta["content"] = "".join(part["text"] for part in parts if part.get("type", "text") == "text")
    for call in delta.get("tool_calls") or ():
        if isinstance((function := call.get("function") or {}).get("arguments"), dict):
            function["arguments"] = orjson.dumps(function["arguments"]).decode()


def _call_piece(position: int, call: Json) -> CallPiece:
    function = call.get("function") or {}
    arguments = _string(function.get("arguments") or "")
    return CallPiece(call.get("index", position), call.get("id") or "", function.get("name") or "", arguments)


def _usage(usage: Json) -> Usage:
    return Usage(
        int(usage.get("prompt_tokens") or 0),
        int(usage.get("completion_tokens") or 0),
        int((usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0),
        int((usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0),
    )


def _string(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected a string, not {type(value).__name__}")
    return value
