"""What a compaction item holds: a summary, and the turns that were kept word for word.

Callers store these items, so this is a stored format. It is encoded and not encrypted: it holds only what the caller
sent or was sent, and it is checked like any other input when it comes back.
"""

import base64
from collections.abc import Sequence
from typing import Annotated, Literal, cast

import orjson
from pydantic import Field

from kancha.core.errors import RequestError
from kancha.core.items import Item, Json, Role, message, text_in, text_of
from kancha.core.model import Turn
from kancha.core.params import Shape

PREFIX = "kancha.1."
INTRODUCTION = "Our conversation so far was too long to keep. This is a summary of it:"


class _Said(Shape):
    type: Literal["message"]
    role: Role
    text: str


class _Called(Shape):
    type: Literal["function_call"]
    call_id: str
    name: str
    arguments: str


class _Got(Shape):
    type: Literal["function_call_output"]
    call_id: str
    output: str


class _Packed(Shape):
    summary: str
    kept: list[Annotated[_Said | _Called | _Got, Field(discriminator="type")]]


def pack(summary: str, kept: Sequence[Turn]) -> str:
    data = orjson.dumps({"summary": summary, "kept": [_plain(turn) for turn in kept if turn["type"] != "reasoning"]})
    return PREFIX + base64.urlsafe_b64encode(data).decode()


def retold(summary: str, kept: Sequence[Turn]) -> list[Turn]:
    """Instructions come first, and the summary is an exchange of its own: some models insist that roles take turns."""
    told = [message("user", f"{INTRODUCTION}\n\n{summary}"), message("assistant", "Understood.")]
    return [*filter(is_instruction, kept), *told, *(turn for turn in kept if not is_instruction(turn))]


def unfolded(items: Sequence[Item]) -> Sequence[Item]:
    """The items from the last compaction on, with what it holds in its place. Instructions before it still count."""
    for at in reversed(range(len(items))):
        if (item := items[at])["type"] == "compaction":
            turns = _unpack(item["encrypted_content"])
            known = {text_of(turn) for turn in turns if turn["type"] == "message" and is_instruction(turn)}
            before = [i for i in items[:at] if i["type"] == "message" and is_instruction(i) and text_of(i) not in known]
            return [*before, *turns, *items[at + 1 :]]
    return items


def is_instruction(item: Item) -> bool:
    return item["type"] == "message" and item["role"] in ("system", "developer")


def _plain(turn: Turn) -> Json:
    if turn["type"] == "message":
        return {"type": "message", "role": turn["role"], "text": text_of(turn)}
    if turn["type"] == "function_call_output":
        return {**turn, "output": text_in(turn["output"])}
    return dict(turn)


def _unpack(content: str) -> list[Turn]:
    try:
        if not content.startswith(PREFIX):
            raise ValueError
        packed = _Packed.model_validate_json(base64.urlsafe_b64decode(content.removeprefix(PREFIX)))
    except ValueError:
        raise RequestError(
            "A compaction item was not made by Kancha, or was changed. Send the items that it stands for instead.",
            param="input",
            code="invalid_encrypted_content",
        ) from None
    kept = [message(t.role, t.text) if isinstance(t, _Said) else cast(Turn, t.model_dump()) for t in packed.kept]
    return retold(packed.summary, kept)
