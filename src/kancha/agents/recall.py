"""What one connection remembers of responses that were not stored, so that it can go on from them."""

from dataclasses import dataclass

import orjson

from kancha.agents.history import History, Thread
from kancha.agents.summaries import is_instruction
from kancha.core.errors import RequestError
from kancha.core.events import Response
from kancha.core.items import Item
from kancha.core.principal import Principal

MAX_BYTES = 64 * 2**20


@dataclass(frozen=True, slots=True)
class Memory:
    """The whole conversation up to the end of a response."""

    response_id: str | None
    items: list[Item]
    size: int


class Recall:
    """It holds the latest of each lane. Past `MAX_BYTES`, the lane that was answered longest ago is forgotten."""

    def __init__(self, history: History, who: Principal) -> None:
        self._history, self._who = history, who
        self._latest: dict[str | None, Memory] = {}

    async def before(self, thread: Thread) -> Memory | None:
        """Give a thread that will not be stored its earlier turns. They are returned too, for `keep`."""
        memory = next((one for one in self._latest.values() if one.response_id == thread.previous_id), None)
        if thread.store:
            if memory:
                raise RequestError(
                    f"The response {thread.previous_id!r} was not stored, so what follows it cannot be. "
                    "Send store: false.",
                    param="store",
                )
            return None
        if memory is None:
            items = await self._history.before(self._who, thread)
            memory = Memory(thread.previous_id, items, _size(items))
        thread.earlier = memory.items
        return memory

    def keep(self, lane: str | None, before: Memory, asked: list[Item], response: Response) -> None:
        turn = [*asked, *response.output]
        if summaries := [at for at, item in enumerate(turn) if item["type"] == "compaction"]:
            instructions = filter(is_instruction, [*before.items, *turn[: summaries[-1]]])
            before, turn = Memory(None, [], 0), [*instructions, *turn[summaries[-1] :]]
        self._latest.pop(lane, None)
        self._latest[lane] = Memory(response.id, [*before.items, *turn], before.size + _size(turn))
        while sum(memory.size for memory in self._latest.values()) > MAX_BYTES:
            del self._latest[next(iter(self._latest))]


def _size(items: list[Item]) -> int:
    return len(orjson.dumps(items, option=orjson.OPT_SERIALIZE_NUMPY))
