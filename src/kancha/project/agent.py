"""An agent, called from Python."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from dataclasses import replace
from typing import Literal, TypedDict, Unpack

import pydantic

from kancha.agents.output import retell
from kancha.agents.params.response import ResponseParams
from kancha.agents.work import Emit
from kancha.core.caller import Once, directly
from kancha.core.events import Event, Finished, Response
from kancha.core.items import Json
from kancha.core.principal import Principal
from kancha.project.services import Services
from kancha.runs.member import current_member
from kancha.workflows import Context


class Options(TypedDict, total=False):
    """What may go with an input. All but `output` mean what they do in the Responses API.

    `output` is a pydantic model or a JSON Schema; the answer must fit it, and is in `Response.parsed`.
    """

    instructions: str
    tools: Sequence[Json]
    tool_choice: str | Json
    max_tool_calls: int
    output: type[pydantic.BaseModel] | Json
    previous_response_id: str
    conversation: str
    session_id: str
    store: bool
    retrieval: bool
    truncation: Literal["auto", "disabled"]
    temperature: float
    max_output_tokens: int


class Agent:
    """Get one from `Project.agent`. An input is a question, or a list of Responses API items.

    In a step of a hosted run, its model and tool calls are recorded: if the step runs again, none is made twice.
    """

    def __init__(self, services: Services, who: Principal, name: str) -> None:
        self._services, self._who = services, who
        self.name = name

    async def run(self, input: str | Sequence[Json], **options: Unpack[Options]) -> Response:  # noqa: A002
        return await self._respond(input, options, None)

    async def stream(self, input: str | Sequence[Json], **options: Unpack[Options]) -> AsyncGenerator[Event, None]:  # noqa: A002
        """Yield events as they happen; the last holds the response. Closing the generator stops the model."""
        batches: asyncio.Queue[list[Event] | None] = asyncio.Queue(maxsize=1)

        async def respond() -> Response:
            try:
                return await self._respond(input, options, batches.put)
            finally:
                if not work.cancelling():
                    await batches.put(None)

        work, has_told = asyncio.create_task(respond()), False
        try:
            while (batch := await batches.get()) is not None:
                has_told = True
                for event in batch:
                    yield event
            response = await work
            for event in () if has_told else (*retell(response), Finished(response)):  # It was recorded.
                yield event
        finally:
            work.cancel()
            await asyncio.gather(work, return_exceptions=True)

    async def _respond(self, given: str | Sequence[Json], options: Options, emit: Emit | None) -> Response:
        services, fields = self._services, dict(options)
        output = options.get("output")
        if fields.pop("output", None) is not None:
            schema = output.model_json_schema() if isinstance(output, type) else output
            fields["text"] = {"format": {"type": "json_schema", "name": "output", "schema": schema}}
        params = ResponseParams.read({"model": self.name, "input": given, **fields})
        request, thread = params.request(), params.thread()
        if request.output and isinstance(output, type):
            request.output = replace(request.output, convert=output.model_validate_json)
        step = Context.get_step_context() if current_member() else None
        once: Once = step.once if step else directly

        async def respond() -> Response:
            with services.runs.record(self._who, "response", self.name, request.items, store=thread.store) as run:
                return await services.responder.respond(run, request, thread, emit, once)

        if not step:
            return await respond()
        about = params.model_dump_json().encode()
        response: Response = await step._in_step("once").once(f"agent {self.name}", respond, about)
        return response
