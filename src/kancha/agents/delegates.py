"""An agent as another agent's tool."""

from collections.abc import Callable
from dataclasses import dataclass

from kancha.agents.definition import Request
from kancha.agents.history import Thread
from kancha.agents.responder import Responder
from kancha.core.caller import Caller
from kancha.core.items import Json, message
from kancha.core.tool import ToolResult, ToolSpec
from kancha.core.usage import Usage
from kancha.runs.records import Runs

PARAMETERS = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The whole question or task. It sees nothing else."}},
    "required": ["input"],
    "additionalProperties": False,
}


class AgentTool:
    """Each call is a request of its own, with its own record. The responder comes late, since it has this tool."""

    def __init__(
        self, name: str, agent: str, purpose: str | None, runs: Runs, responder: Callable[[], Responder]
    ) -> None:
        self.spec = ToolSpec(name, purpose or f"Ask the agent {agent}.", PARAMETERS)
        self._agent, self._runs, self._responder = agent, runs, responder

    async def call(self, arguments: Json, caller: Caller) -> ToolResult:
        if not (isinstance(text := arguments.get("input"), str) and text.strip()):
            return ToolResult("Error: the argument 'input' must be the question or task, as text.", failed=True)
        request = Request([message("user", text)])
        with self._runs.record(caller.who, "response", self._agent, request.items, store=caller.keeps_content) as run:
            run.parent = _Delegator(caller.run_id)
            response = await self._responder().respond(run, request, Thread(store=False), once=caller.once)
        cut = "" if response.status == "completed" else "\n[The answer was cut short.]"
        return ToolResult(response.text + cut, usage=response.usage)


@dataclass(slots=True)
class _Delegator:
    run_id: str

    def add_usage(self, usage: Usage) -> None:
        """It comes back with the tool's result instead, which a rerun also gets."""
