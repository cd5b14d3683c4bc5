"""The one shortcut past the loop: Chat Completions to a bare model whose provider speaks it.

The request and the reply pass through whole, with the fields that we do not know. Only `id` and `model` change.
"""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import cast

from kancha.core.items import Item, Json, message
from kancha.core.model import CallPiece, Delta, Model, Text
from kancha.models.catalog import Route
from kancha.models.chat_format import ReplyReader
from kancha.models.openai_compatible import ChatModel
from kancha.runs.records import Run


def can_relay(route: Route) -> bool:
    return all(isinstance(model, ChatModel) for model in route.models)


async def relay(run: Run, route: Route, body: Json, forward: Callable[[list[Json]], Awaitable[None]]) -> None:
    """Hand the chunks of the reply, or the one completion, to `forward`."""
    said: list[Delta] = []
    has_spoken = False

    async def ask(model: Model) -> None:
        nonlocal has_spoken
        run.model, reader = (await model.profile()).name, ReplyReader()
        async with aclosing(cast(ChatModel, model).relay(body, reader)) as reply:
            async for chunks, deltas in reply:
                for chunk in chunks:
                    chunk["id"], chunk["model"] = run.id, run.model
                said.extend(deltas)
                has_spoken = True
                await forward(chunks)
        finish = reader.finish()
        run.usage, run.status = finish.usage, "completed" if finish.reason == "stop" else "incomplete"

    try:
        await route.attempt(ask, lambda: has_spoken)
    finally:
        run.output = _items(said) if run.keep_content else None


def _items(said: list[Delta]) -> list[Item]:
    """The reply in the form that every run's record has."""
    text = "".join([delta.text for delta in said if isinstance(delta, Text)])
    calls: dict[int, list[CallPiece]] = {}
    for delta in said:
        if isinstance(delta, CallPiece):
            calls.setdefault(delta.index, []).append(delta)
    items: list[Item] = [message("assistant", text)] if text else []
    for pieces in calls.values():
        first, arguments = pieces[0], "".join(piece.arguments for piece in pieces)
        items.append({"type": "function_call", "call_id": first.call_id, "name": first.name, "arguments": arguments})
    return items
