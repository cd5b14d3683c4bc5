"""A Python function as a tool."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Annotated, Any

import orjson
import pydantic
import pydantic_core

from kancha.core.caller import Caller
from kancha.core.errors import ConfigError
from kancha.core.items import Json
from kancha.core.tool import ToolResult, ToolSpec


class PythonTool:
    """The signature gives the schema and checks the arguments; the docstring tells the model what it is for."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self._function = function
        try:
            self._arguments = _arguments_model(name, function)
            schema = self._arguments.model_json_schema()
        except (pydantic.PydanticUserError, NameError, TypeError, ValueError) as error:
            reason = str(error).partition(". ")[0].partition("\n")[0]
            raise ConfigError(
                f"The parameters of {name!r} cannot be given as JSON: {reason}. Use plainer types."
            ) from None
        del schema["title"]
        self.spec = ToolSpec(name, inspect.getdoc(function), schema)

    async def call(self, arguments: Json, caller: Caller) -> ToolResult:
        try:
            given = self._arguments.model_validate_json(orjson.dumps(arguments))
        except pydantic.ValidationError as error:
            problems = "; ".join(f"{'.'.join(map(str, p['loc'])) or 'arguments'}: {p['msg']}" for p in error.errors())
            return ToolResult(f"Error: wrong arguments. {problems}", failed=True)
        fields = self._arguments.model_fields
        values = {str(fields[name].alias): value for name, value in given}
        result = await self._run(values)
        return ToolResult(result if isinstance(result, str) else pydantic_core.to_json(result, fallback=str).decode())

    async def _run(self, values: dict[str, Any]) -> Any:
        if inspect.iscoroutinefunction(self._function):
            return await self._function(**values)
        # A thread of its own, and a daemon: a function that hangs can then neither starve other work nor stop an exit.
        outcome: Future[Any] = Future()
        outcome.set_running_or_notify_cancel()

        def work() -> None:
            try:
                outcome.set_result(self._function(**values))
            except (StopIteration, SystemExit, KeyboardInterrupt) as error:  # These cannot cross into a task.
                outcome.set_exception(RuntimeError(repr(error)))
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=work, name=f"kancha-tool-{self.spec.name}", daemon=True).start()
        result = await asyncio.wrap_future(outcome)
        return await result if inspect.isawaitable(result) else result


def _arguments_model(name: str, function: Callable[..., Any]) -> type[pydantic.BaseModel]:
    """Fields go by aliases, since a parameter may have a name that pydantic keeps for itself, such as `json`."""
    fields: dict[str, Any] = {}
    for position, parameter in enumerate(inspect.signature(function, eval_str=True).parameters.values()):
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{parameter.name} is not a plain named parameter")
        annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[f"field_{position}"] = (Annotated[annotation, pydantic.Field(alias=parameter.name)], default)
    return pydantic.create_model(name, __config__=pydantic.ConfigDict(extra="forbid"), **fields)
