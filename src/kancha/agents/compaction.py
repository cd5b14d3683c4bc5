"""Has a model summarise the older part of a conversation."""

from collections.abc import Sequence
from contextlib import aclosing

from kancha.agents.summaries import INTRODUCTION, is_instruction
from kancha.agents.turns import size_of, words_of
from kancha.core.caller import Caller
from kancha.core.errors import KanchaError, UpstreamError
from kancha.core.items import Json, message
from kancha.core.model import TOO_LONG, Finish, Model, ModelRequest, Profile, Text, Turn
from kancha.core.usage import Usage
from kancha.knowledge.terms import cut

TOKENS_IF_UNKNOWN = 100_000
MIN_PIECE_TOKENS = 100
MAX_SUMMARY_TOKENS = 4000
TASK = (
    "Summarise the conversation above for an assistant who must carry on with it and will see nothing else. Keep the "
    "user's goals and wishes, the facts, names, numbers and paths that came up, what has been done and what is left."
)
OPTIONS = ("temperature", "top_p", "frequency_penalty", "presence_penalty", "reasoning_effort", "verbosity")
SPEAKERS = {"function_call": "Tool call", "function_call_output": "Tool result"}


def threshold(asked: int, profile: Profile) -> int:
    return asked or (profile.context_tokens or TOKENS_IF_UNKNOWN) * 4 // 5


def divide(turns: Sequence[Turn], room: int) -> tuple[list[Turn], list[Turn]]:
    """The turns to summarise, and those to keep: instructions, the latest question, and as much after it as fits."""
    instructions = list(filter(is_instruction, turns))
    rest = [turn for turn in turns if not is_instruction(turn)]
    asked = [at for at, turn in enumerate(rest) if turn["type"] == "message" and turn["role"] == "user"]
    start = asked[-1] if asked else 0
    old, kept = rest[:start], rest[start:]
    if sum(map(size_of, kept)) > room and (last_round := _last_round(kept)) > 1:
        old, kept = rest[: start + last_round], [*kept[: bool(asked)], *kept[last_round:]]
    is_only_a_summary = len(old) == 2 and words_of(old[0]).startswith(INTRODUCTION)
    return ([], list(turns)) if is_only_a_summary else (old, [*instructions, *kept])


async def summarise(model: Model, turns: Sequence[Turn], options: Json, caller: Caller) -> tuple[str, Usage]:
    """A conversation that the model cannot read at once is read in pieces, each after the summary of those before."""
    most = options.get("max_tokens", MAX_SUMMARY_TOKENS)
    options = {name: value for name, value in options.items() if name in OPTIONS}
    room = ((await model.profile()).context_tokens or TOKENS_IF_UNKNOWN) // 2
    said = (turn for turn in turns if turn["type"] != "reasoning")
    text = "\n\n".join(
        f"{SPEAKERS.get(turn['type']) or str(turn.get('role')).title()}: {words_of(turn)}" for turn in said
    )
    summary, usage, pieces = "", Usage(), cut(text, room)[::-1]
    while pieces:
        options["max_tokens"] = min(room // 3, most, MAX_SUMMARY_TOKENS)
        try:
            summary, spent = await _ask(model, summary, pieces[-1], options, caller)
        except KanchaError as error:
            if error.code != TOO_LONG or (room := room // 2) < MIN_PIECE_TOKENS:
                raise
            pieces = [part for piece in pieces for part in cut(piece, room)[::-1]]
        else:
            usage += spent
            pieces.pop()
    return summary, usage


async def _ask(model: Model, summary: str, piece: str, options: Json, caller: Caller) -> tuple[str, Usage]:
    prompt = "\n\n".join(filter(None, [summary and f"Summary of what came before: {summary}", piece, TASK]))
    request = ModelRequest([message("user", prompt)], options=dict(options), stream=False, caller=caller)
    async with aclosing(model.stream(request)) as stream:
        deltas = [delta async for batch in stream for delta in batch]
    if not (text := "".join(delta.text for delta in deltas if isinstance(delta, Text)).strip()):
        raise UpstreamError("The model gave an empty summary, so the conversation was left as it is. Try again.")
    return text, next((delta.usage for delta in deltas if isinstance(delta, Finish)), Usage())


def _last_round(turns: Sequence[Turn]) -> int:
    """Where the model's latest calls begin. No call is parted from its result."""
    start, waiting = 0, set()
    for at, turn in enumerate(turns):
        if turn["type"] == "function_call":
            waiting.add(turn["call_id"])
        elif turn["type"] == "function_call_output":
            waiting.discard(turn["call_id"])
            start = at + 1 if not waiting and at + 1 < len(turns) else start
    return start
