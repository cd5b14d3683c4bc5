"""Drops the oldest turns of a conversation that has outgrown a model's context.

A turn begins with a user's message. Leading instructions and the latest turn always stay, and a tool call stays or
goes with its output.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import orjson

from kancha.agents.turns import size_of
from kancha.core.model import ModelRequest, Turn
from kancha.knowledge.terms import count_tokens

TOKENS_FOR_A_REPLY = 1024
STEPS = 4


def estimate(request: ModelRequest) -> int:
    """The tokens of a request, as near as can be told without the model's own tokenizer."""
    described = [*request.tools, *filter(None, [request.output and request.output.schema])]
    return sum(map(size_of, request.turns)) + sum(count_tokens(orjson.dumps(each).decode()) for each in described)


def fitted(request: ModelRequest, context_tokens: int) -> ModelRequest:
    """The request with room for its reply, by our estimate of its tokens."""
    reply = min(request.options.get("max_tokens") or min(TOKENS_FOR_A_REPLY, context_tokens // 4), context_tokens // 2)
    room = context_tokens - reply
    sizes = list(map(size_of, request.turns))
    excess = estimate(request) - room
    # Cut in steps, so that the prompt begins the same way for several turns and the model's cache of it holds.
    step = max(room // STEPS, 1)
    return _without(request, sizes, -(-excess // step) * step) if excess > 0 else request


def halved(request: ModelRequest) -> ModelRequest | None:
    """For a request that the model found too long. None when there is no turn left to drop."""
    sizes = list(map(size_of, request.turns))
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
        elif turn["type"] == "message" and turn["role"] == "user" and not waiting:
            starts.append(at)
    return starts
