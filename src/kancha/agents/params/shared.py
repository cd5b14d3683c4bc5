"""What Responses and Chat Completions have in common."""

from typing import ClassVar, Literal

from pydantic import Field

from kancha.core.items import Json
from kancha.core.model import OutputFormat
from kancha.core.params import Params, Shape


class SchemaParam(Shape):
    name: str = "output"
    description: str | None = None
    schema_: Json = Field(alias="schema")
    strict: bool | None = None

    def output(self) -> OutputFormat | None:
        return OutputFormat(self.schema_, self.name, self.description, self.strict)


class PlainFormat(Shape):
    type: Literal["text", "json_object"]

    def output(self) -> OutputFormat | None:
        return OutputFormat() if self.type == "json_object" else None


class AgentParams(Params):
    HINTS: ClassVar = frozenset(
        {"user", "safety_identifier", "service_tier", "storage_routing", "client_metadata", "stream_options"}
        | {"prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "prediction"}
    )
    model: str = Field(min_length=1, max_length=256)
    """An agent, an alias or PROVIDER/MODEL."""
    stream: bool | None = None
    store: bool | None = None
    """With false, nothing of the request or the reply is kept."""
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, ge=0, le=1)
    frequency_penalty: float | None = Field(default=None, ge=-2, le=2)
    presence_penalty: float | None = Field(default=None, ge=-2, le=2)
    parallel_tool_calls: bool | None = None
    retrieval: bool | None = None
    """With false, the agent's knowledge is not searched."""

    def options(self, **more: object) -> Json:
        return {
            name: value
            for name, value in ({n: getattr(self, n) for n in _SAMPLING} | more).items()
            if value is not None
        }


_SAMPLING = ("temperature", "top_p", "frequency_penalty", "presence_penalty", "parallel_tool_calls")
