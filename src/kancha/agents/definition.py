"""What an agent is, and what may be asked of one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from kancha.agents.bridges import ClientTool
from kancha.agents.templates import PromptUse
from kancha.core.items import Item, Json
from kancha.core.model import OutputFormat
from kancha.core.tool import ListedTool, Tool, ToolServer, WebQuery
from kancha.knowledge.filters import Narrowing
from kancha.models.catalog import Route


@dataclass(frozen=True, slots=True)
class Terms:
    """How the server runs a tool. With no `timeout`, the tool keeps to one by itself."""

    approval: bool = False
    timeout: float | None = 60
    max_result_chars: int = 100_000
    description: str | None = None


@dataclass(frozen=True, slots=True)
class ToolFilter:
    """With neither field, it takes every tool."""

    names: Sequence[str] | None = None
    read_only: bool | None = None

    def takes(self, tool: ListedTool) -> bool:
        is_read_only = (tool["annotations"] or {}).get("readOnlyHint") is True
        return (self.names is None or tool["name"] in self.names) and self.read_only in (None, is_read_only)


@dataclass(frozen=True, slots=True)
class OwnTool:
    tool: Tool
    terms: Terms


@dataclass(frozen=True, slots=True)
class Connector:
    """An MCP server of the project. All of its tools that are `allowed` come with it."""

    name: str
    server: ToolServer
    terms: Terms
    allowed: ToolFilter


@dataclass(frozen=True, slots=True)
class Definition:
    """An agent, ready to run. A bare model is one with nothing but a name and a route."""

    name: str
    route: Route
    instructions: str = ""
    knowledge: Sequence[str] = ()
    tools: Sequence[OwnTool | Connector] = ()
    output: OutputFormat | None = None
    options: Json = field(default_factory=dict)
    passage_tokens: int | None = None
    max_turns: int | None = None


@dataclass(frozen=True, slots=True)
class ServerUse:
    """An MCP server that a request brings. With `headers`, its `place` is a URL; without, a connector's name.

    A call needs approval unless `never` takes its tool and `always` does not.
    """

    label: str
    place: str
    headers: dict[str, str] | None
    description: str | None
    allowed: ToolFilter
    always: ToolFilter | None
    never: ToolFilter | None


@dataclass(frozen=True, slots=True)
class Selector:
    """`group` is a namespace, or an MCP server's label. What is None matches anything."""

    kind: Literal["function", "custom", "mcp", "shell", "local_shell", "apply_patch", "file_search", "web_search"]
    name: str | None = None
    group: str | None = None


@dataclass(frozen=True, slots=True)
class Choice:
    """`mode` and `forced` hold for the first model call, and `allowed` for all."""

    mode: Literal["auto", "none", "required"] = "auto"
    forced: Selector | None = None
    allowed: Sequence[Selector] | None = None


@dataclass(slots=True)
class Request:
    """`items` is the conversation so far.

    `instructions`, `knowledge`, `servers`, `web` and `tools`, which the client runs, add to the agent's. With
    `truncate`, the oldest turns are dropped when the model cannot read them all. From `compact_at` tokens, or with 0
    from near the model's limit, they are summarised. `can_approve` says whether the caller can answer a request for
    approval. Without `generate`, the request is checked and kept, and nothing is called.
    """

    items: list[Item]
    instructions: str | None = None
    prompt: PromptUse | None = None
    generate: bool = True
    tools: Sequence[ClientTool] = ()
    servers: Sequence[ServerUse] = ()
    web: WebQuery | None = None
    choice: Choice = Choice()
    max_tool_calls: int | None = None
    can_approve: bool = False
    output: OutputFormat | None = None
    options: Json = field(default_factory=dict)
    knowledge: Mapping[str, Narrowing] = field(default_factory=dict)
    top_k: int | None = None
    retrieval: bool = True
    truncate: bool = False
    compact_at: int | None = None
