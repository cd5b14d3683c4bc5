"""What the parts of the loop share while they make one response."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from kancha.agents.definition import Connector, Definition, Request
from kancha.agents.output import Output
from kancha.core.caller import Caller
from kancha.core.events import Event, Response
from kancha.core.items import Item
from kancha.core.tool import ToolServers, WebSearch
from kancha.knowledge.library import Library

T = TypeVar("T")
Emit = Callable[[list[Event]], Awaitable[None]]


@dataclass(frozen=True, slots=True)
class Equipment:
    """What a project has for any request to use."""

    library: Library
    servers: ToolServers
    connectors: Mapping[str, Connector]
    web: WebSearch | None


@dataclass(frozen=True, slots=True)
class Listener:
    """One that `remembers` keeps what it is told across a crash, so it is not told again."""

    emit: Emit
    remembers: bool = False


class Work:
    def __init__(
        self,
        agent: Definition,
        request: Request,
        response: Response,
        equipment: Equipment,
        caller: Caller,
        listener: Listener | None,
    ) -> None:
        self.agent, self.request, self.response = agent, request, response
        self.equipment, self.caller, self.listener = equipment, caller, listener
        self.output = Output(response)
        self.calls_left = request.max_tool_calls
        self.is_announced = False

    def spend_a_call(self) -> bool:
        """False once `max_tool_calls` of the server's own tools have been made."""
        if self.calls_left is None:
            return True
        self.calls_left -= 1
        return self.calls_left >= 0

    async def flush(self) -> None:
        if (events := self.output.take_events()) and self.listener:
            self.is_announced = True
            await self.listener.emit(events)

    async def stage(self, key: str, work: Callable[[], Awaitable[T]]) -> T:
        """Do `work`, which may add items. In a run that is taken up again, a finished stage only adds its items."""
        if not self.caller.is_durable:
            return await work()
        response, first = self.response, len(self.response.output)

        async def record() -> tuple[T, list[Item], str]:
            result = await work()
            await self.flush()
            return result, response.output[first:], response.model

        result, items, response.model = await self.caller.once(key, record)
        if len(response.output) == first:
            for item in items:
                self.output.add_whole(item)
            if self.listener and self.listener.remembers:
                self.output.take_events()
        return result
