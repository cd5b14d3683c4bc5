"""Ids for the items that came without one."""

from collections.abc import Sequence
from typing import cast

from kancha.agents.output import ID_LENGTH
from kancha.core.items import Item

SUFFIX_LENGTH = 8
PREFIXES = {"message": "msg_", "reasoning": "rs_", "function_call": "fc_", "function_call_output": "fco_"}


def identified(items: Sequence[Item], owner_id: str) -> list[Item]:
    """Each gets the id of its place in what `owner_id` stored, which is the same every time. So does a repeated id."""
    seen, named = set(), []
    for at, item in enumerate(items):
        if not item.get("id") or item["id"] in seen:
            item = cast(Item, {**item, "id": f"{PREFIXES.get(item['type'], 'item_')}{owner_id[-ID_LENGTH:]}f{at:07x}"})
        seen.add(item["id"])
        named.append(item)
    return named


def response_of(item_id: str) -> str:
    """The id of the response that an item of ours belongs to."""
    return f"resp_{item_id[-ID_LENGTH - SUFFIX_LENGTH : -SUFFIX_LENGTH]}"
