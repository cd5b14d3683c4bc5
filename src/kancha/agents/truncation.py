"""Drops the oldest turns of a conversation that has outgrown a model's context.

A turn begins with a user's message. Leading instructions and the latest turn always stay, and a tool call stays or
goes with its output.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import orjson

from kancha.core.items import text_of
from kancha.core.model import ModelRequest, Turn
from kancha.knowledge.terms import count_tokens

TOKENS_AROUND_A_MESSAGE = 6
TOKENS_FOR_A_REPLY = 1024
STEPS = 4


def fitted(request: ModelRequest, context_tokens: int) -> ModelRequest:
    """The request with room for its reply, by our estimate of its tokens."""
    reply = min(request.options.get("max_tokens") or min(TOKENS_FOR_A_REPLY, context_tokens // 4), context_tokens // 2)
    room = context_tokens - reply
    sizes = list(map(_size, request.turns))
    excess = sum(sizes) + count_tokens(orjson.dumps(list(request.tools)).decode()) - room
    # Cut in steps, so that the prompt begins the same way for several turns and the model's cache of it holds.
    step = max(room // STEPS, 1)
    return _without(request, sizes, -(-excess // step) * step) if excess > 0 else request


def halved(request: ModelRequest) -> ModelRequest | None:
    """For a request that the model found too long. None when there is no turn left to drop."""
    sizes = list(map(_size, request.turns))
    shorter = _without(request, sizes, sum(sizes) // 2)
    return shorter if len(shorter.turns) < len(request.turns) else None


def _without(request: ModelRequest, sizes: list[int], tokens: int) -> ModelRequest:
    turns = request.turns
    if not (starts := _starts(turns)):
        return request
    first = int(turns[0]["type"] == "message" and turns[0]["role"] == "system")
    before = [0, *accumulate(sizes)]
    cut = bisect_left(starts, before[first] + tokens, key=before.__getitem__)
    return replace(request, turns=[*turns[:first], *turns[starts[min(cut, len(starts) - 1)] :]])


def _starts(turns: Sequence[Turn]) -> list[int]:
    starts, waiting = [], set()
    for at, turn in enumerate(turns):
        if turn["type"] == "function_call":
            waiting.add(turn["call_id"])
        elif turn["type"] == "function_call_output":
            waiting.discard(turn["call_id"])
        elif turn["role"] == "user" and not waiting:
            starts.append(at)
    return starts


def _size(turn: Turn) -> int:
    if turn["type"] == "message":
        text = text_of(turn)
    else:
        text = f"{turn['name']} {turn['arguments']}" if turn["type"] == "function_call" else turn["output"]
    return count_tokens(text) + TOKENS_AROUND_A_MESSAGE
