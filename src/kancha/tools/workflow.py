"""A workflow as a tool."""

import asyncio
import inspect
from contextlib import aclosing, suppress

import orjson
import pydantic

from kancha.core.caller import Caller
from kancha.core.errors import ConfigError
from kancha.core.items import Json
from kancha.core.tool import ToolResult, ToolSpec
from kancha.core.usage import Usage
from kancha.runs.envelopes import Envelope
from kancha.runs.errands import Errands, fields_of, result_text
from kancha.runs.records import UNFINISHED
from kancha.runs.served import Served


class WorkflowTool:
    """The start event's fields are its arguments. A run that waits for a person, or outlasts `patience`, goes on by
    itself, and the tool returns its id."""

    def __init__(self, name: str, served: Served, errands: Errands, patience: float) -> None:
        self._served, self._errands, self._patience = served, errands, patience
        self.spec = describe(name, served)

    async def call(self, arguments: Json, caller: Caller) -> ToolResult:
        async with self._errands.run(self._served, Envelope(None, arguments), caller) as errand:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._patience), aclosing(errand.events()) as stream:
                    async for _ in stream:
                        pass
            record = await errand.record()
        usage = Usage(record["input_tokens"], record["output_tokens"])
        if record["status"] not in UNFINISHED:
            return ToolResult(result_text(await errand.result()), usage=usage)
        questions = [fields_of(wait["question"]) for wait in record["waits"] if wait["question"]]
        state = {"run_id": errand.id, "status": record["status"], **({"questions": questions} if questions else {})}
        return ToolResult(orjson.dumps(state).decode(), usage=usage)


def describe(name: str, served: Served) -> ToolSpec:
    start = served.program.graph.start
    try:
        schema = start.model_json_schema()
    except pydantic.PydanticUserError:
        raise ConfigError(f"The fields of {start.__name__} cannot be given as JSON. Use plainer types.") from None
    about = vars(type(served.workflow)).get("__doc__")
    parameters = {key: value for key, value in schema.items() if key not in ("title", "description")}
    return ToolSpec(name, inspect.cleandoc(about) if about else f"Run the workflow {served.name}.", parameters)
