"""Fits a request to what the engine and the model's template can do. Pure translation."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import orjson

from kancha.core.errors import RequestError
from kancha.core.items import Json, message, text_in, text_of
from kancha.core.model import CallPiece, ModelRequest, OutputFormat, Turn
from kancha.core.tool import ToolSpec
from kancha.models.local.traits import Traits

NO_ARGUMENTS = {"type": "object", "properties": {}, "additionalProperties": False}


def forced_tools(request: ModelRequest) -> list[ToolSpec]:
    """The tools of which one must be called. The engine ignores such a demand, so a grammar has to meet it."""
    choice = request.tool_choice
    if not choice.name and choice.mode != "required":
        return []
    if tools := [tool for tool in request.tools if choice.name in (None, tool.name)]:
        return tools
    raise RequestError("tool_choice asks for a tool that is not among the tools. Add it.", param="tool_choice")


def adapt(request: ModelRequest, name: str, traits: Traits) -> ModelRequest:
    """The request as the engine should get it. An `opening` that is left in it is also its last turn."""
    _refuse_images(request.turns, name)
    turns = list(request.turns) if traits.shows_calls else _calls_as_text(request.turns)
    tools = () if request.tool_choice.mode == "none" else request.tools
    output = request.output
    if forced := forced_tools(request):
        turns, tools, output = _instruct(turns, _call_instruction(forced)), (), OutputFormat(_call_schema(forced))
    elif tools and not traits.shows_tools and _has_a_result(request.turns):
        tools = ()  # The call was forced, and what is left is to answer from its result.
    elif tools and not traits.shows_tools:
        raise RequestError(
            f"{name} cannot choose among tools: its chat template has no place for them. Use a model that can, "
            "such as Qwen3-1.7B, or force a call with tool_choice, or leave the tools out.",
            param="tools",
        )
    options = {"temperature": 0, **request.options}
    if "repetition_penalty" in options:
        options["repeat_penalty"] = options.pop("repetition_penalty")
    if traits.reply_tokens:
        options.setdefault("max_tokens", traits.reply_tokens)
    opening = "" if output else request.opening  # A grammar decides how its reply begins.
    if (effort := options.pop("reasoning_effort", "none")) != "none" and not opening.strip():
        options["chat_template_kwargs"] = {"enable_thinking": True, "reasoning_effort": effort}
    if wants_logprobs := bool(options.get("logprobs")):
        options["top_logprobs"] = (
            options.get("top_logprobs") or 1
        )  # The engine takes none for 20, and 0 for no logprobs.
    if opening.strip():
        # A token carries the space before it, so a prompt that ends in a space is followed by nonsense.
        turns.append(message("assistant", opening.rstrip()))
        options |= {"continue_final_message": True, "add_generation_prompt": False}
    stream = not (tools and wants_logprobs)  # The engine does not stream the two together.
    return replace(request, turns=turns, tools=tools, output=output, options=options, opening=opening, stream=stream)


def read_call(text: str, tools: Sequence[ToolSpec]) -> CallPiece | None:
    """The call in a reply that was forced to be one, unless the reply was stopped before its end."""
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
    name, arguments = (tools[0].name, value) if len(tools) == 1 else (value["name"], value["arguments"])
    return CallPiece(0, name=name, arguments=_compact(arguments))


def _has_a_result(turns: Sequence[Turn]) -> bool:
    """Whether a tool has answered since the user last spoke."""
    ends = (turn for turn in reversed(turns) if turn["type"] == "function_call_output" or turn.get("role") == "user")
    return any(turn["type"] == "function_call_output" for turn in islice(ends, 1))


def _refuse_images(turns: Sequence[Turn], name: str) -> None:
    contents = [turn["output"] for turn in turns if turn["type"] == "function_call_output"]
    contents += [turn["content"] for turn in turns if turn["type"] == "message"]
    if any(part["type"] == "input_image" for content in contents if not isinstance(content, str) for part in content):
        raise RequestError(f"{name} reads only text. Leave the image out, or use another provider.", param="input")


def _calls_as_text(turns: Sequence[Turn]) -> list[Turn]:
    """Some templates insist that roles take turns, so calls or results that follow one another share a message."""
    names = {turn["call_id"]: turn["name"] for turn in turns if turn["type"] == "function_call"}
    told: list[Turn] = []
    for turn in turns:
        if turn["type"] == "message":
            told.append(turn)
        if turn["type"] == "message" or turn["type"] == "reasoning":
            continue
        if turn["type"] == "function_call":
            entry = message("assistant", f"I called {turn['name']} with {turn['arguments']}.")
        else:
            entry = message(
                "user", f"The result of {names.get(turn['call_id'], 'the call')}: {text_in(turn['output'])}"
            )
        if told and (last := told[-1])["type"] == "message" and last["role"] == entry["role"]:
            entry["content"][:0] = last["content"]
            told.pop()
        told.append(entry)
    return told


def _instruct(turns: list[Turn], instruction: str) -> list[Turn]:
    """Many templates allow one system message only, at the start."""
    if turns and (first := turns[0])["type"] == "message" and first["role"] in ("system", "developer"):
        return [message("system", f"{text_of(first)}\n\n{instruction}"), *turns[1:]]
    return [message("system", instruction), *turns]


def _call_instruction(tools: Sequence[ToolSpec]) -> str:
    """A grammar limits what a model may write, but tells it nothing of what the words mean."""
    lines = [f"- {tool.name}: {tool.description or ''} Arguments: {_compact(_parameters(tool))}" for tool in tools]
    if len(tools) == 1:
        return "\n".join(["Reply with the arguments for this function, as JSON.", *lines])
    return "\n".join(['Call one of these functions. Reply with its "name" and "arguments", as JSON.', *lines])


def _call_schema(tools: Sequence[ToolSpec]) -> Json:
    if len(tools) == 1:
        return _parameters(tools[0])
    calls = [
        {
            "type": "object",
            "properties": {
                "name": {"const": tool.name},
                "arguments": _moved(_parameters(tool), f"#/anyOf/{position}/properties/arguments"),
            },
            "required": ["name", "arguments"],
            "additionalProperties": False,
        }
        for position, tool in enumerate(tools)
    ]
    return {"anyOf": calls}


def _parameters(tool: ToolSpec) -> Json:
    return {"type": "object", **tool.parameters} if tool.parameters else NO_ARGUMENTS


def _moved(schema: Any, place: str) -> Any:
    """The schema with its references to itself corrected, now that it lies at `place` inside another."""
    if isinstance(schema, list):
        return [_moved(entry, place) for entry in schema]
    if not isinstance(schema, dict):
        return schema
    moved = {key: _moved(value, place) for key, value in schema.items()}
    if isinstance(reference := schema.get("$ref"), str) and reference.startswith("#"):
        moved["$ref"] = place + reference[1:]
    return moved


def _compact(value: object) -> str:
    return orjson.dumps(value).decode()
