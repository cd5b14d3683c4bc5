"""The grammar of a Responses stream, and ways to ask that hold every reply to it."""

import re
from itertools import pairwise

ENDINGS = {"completed": "completed", "incomplete": "incomplete", "failed": "failed", "cancelled": "incomplete"}
TEXT = r"content_part.added (output_text.(delta|annotation.added) )*output_text.done content_part.done "
# What may come between an item's `output_item.added` and its `output_item.done`.
GRAMMAR = {
    "message": rf"{TEXT}|content_part.added (refusal.delta )*refusal.done content_part.done ",
    "reasoning": r"(content_part.added (reasoning_text.delta )+reasoning_text.done content_part.done )?",
    "function_call": r"(@_arguments.delta )*@_arguments.done ",
    "custom_tool_call": r"(@_input.delta )*@_input.done ",
    "shell_call": r"(@_command.added (@_command.delta )*@_command.done )*",
    "local_shell_call": "",
    "apply_patch_call": "",
    "mcp_approval_request": "",
    "mcp_list_tools": r"@.in_progress @.(completed|failed) ",
    "mcp_call": r"@.in_progress (@_arguments.delta )*@_arguments.done @.(completed|failed) ",
    "file_search_call": r"@.in_progress @.searching (@.completed )?",
    "web_search_call": r"@.in_progress @.searching (@.completed )?",
    "compaction": r"@.compacting ",
}
WEATHER = {"type": "function", "name": "weather", "parameters": {"type": "object"}, "strict": False}


def checked(events, *, remade=0):
    """The final response of a sound stream. `remade` items are in the stream but not in the response."""
    assert [event.sequence_number for event in events] == list(range(len(events)))
    names = [event.type.removeprefix("response.") for event in events]
    final = events[-1].response
    opening = ["created", "queued", "in_progress"] if final.background else ["created", "in_progress"]
    assert (names[: len(opening)], names[-1]) == (opening, ENDINGS[final.status])
    assert {(event.response.id, len(event.response.output)) for event in events[: len(opening)]} == {(final.id, 0)}
    bounds = [*(at for at, name in enumerate(names) if name == "output_item.added"), len(events) - 1]
    assert bounds[0] == len(opening)
    items = [_item(index, events[start:end]) for index, (start, end) in enumerate(pairwise(bounds))]
    assert len({item.id for item in items}) == len(items) == len(final.output) + remade
    kept = {item.id for item in final.output}
    assert [item.to_dict() for item in items if item.id in kept] == [item.to_dict() for item in final.output]
    return final


def _item(index, events):
    added, *inner, done = events
    item = done.item
    assert (done.type, added.item.id, added.item.type) == ("response.output_item.done", item.id, item.type)
    assert {event.output_index for event in events} == {index}
    assert {event.item_id for event in inner} <= {item.id}
    assert getattr(added.item, "status", "in_progress") == "in_progress" != getattr(item, "status", None)
    sentence = "".join(event.type.removeprefix("response.") + " " for event in inner)
    assert re.fullmatch(GRAMMAR[item.type].replace("@", item.type), sentence), sentence
    pieces = "".join(event.delta for event in inner if event.type.endswith(".delta"))
    assert _said(added.item) + pieces == _said(item) or item.type == "mcp_approval_request"
    for event in inner:
        if event.type == "response.content_part.done":
            assert event.part.to_dict() == item.content[0].to_dict()
        elif event.type.endswith(".done") and item.type != "shell_call":
            assert _said(event) == pieces
    if item.type == "message" and item.content[0].type == "output_text":
        cited = [event for event in inner if event.type.endswith("annotation.added")]
        assert [event.annotation_index for event in cited] == list(range(len(item.content[0].annotations)))
    return item


def _said(holder):
    if holder.type == "shell_call":
        return "".join(holder.action.commands)
    if holder.type in ("message", "reasoning"):
        return "".join(map(_said, holder.content))
    return next((getattr(holder, key) for key in ("text", "refusal", "arguments", "input") if hasattr(holder, key)), "")


async def ask(sdk, input="Go", model="default", **request):  # noqa: A002
    """Streams a response through the SDK's accumulator, and checks it against what is stored by its last event."""
    async with sdk.responses.stream(model=model, input=input, **request) as stream:
        events = []
        async for event in stream:
            events.append(event)
            if event.type.removeprefix("response.") in ENDINGS and request.get("store", True):
                stored = await sdk.responses.retrieve(event.response.id)
    final = events[-1].response = type(events[0].response).model_validate(_unparsed(events[-1].response.to_dict()))
    checked(events)
    if request.get("store", True):
        assert stored.to_dict() == final.to_dict()
        await sdk.responses.input_items.list(final.id, limit=100)
    return final


def _unparsed(value):
    """Without what the accumulator adds."""
    if isinstance(value, dict):
        return {key: _unparsed(inner) for key, inner in value.items() if not key.startswith("parsed")}
    return list(map(_unparsed, value)) if isinstance(value, list) else value


def kinds(response):
    return [item.type for item in response.output]


def result_of(call, output="warm", kind="function_call_output"):
    return {"type": kind, "call_id": call.call_id, "output": output}


def heard(model, at=-1):
    """The messages of a call to the model, as (role, content)."""
    return [(entry["role"], entry["content"]) for entry in model.requests[at]["messages"]]


def offered(model, at=-1):
    return [tool["function"]["name"] for tool in model.requests[at].get("tools", ())]
