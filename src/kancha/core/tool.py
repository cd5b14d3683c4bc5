from dataclasses import dataclass
from typing import Protocol

from kancha.core.items import Json


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """What a model is told about a tool. `parameters` is a JSON Schema."""

    name: str
    description: str | None
    parameters: Json | None
    strict: bool | None = None


@dataclass(frozen=True, slots=True)
class ToolResult:
    text: str
    failed: bool = False


class Tool(Protocol):
    @property
    def spec(self) -> ToolSpec: ...

    async def call(self, arguments: str) -> ToolResult:
        """Run with the model's JSON `arguments`. A failure is a result, so that the model can see it and recover."""
