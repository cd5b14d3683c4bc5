"""What a tool is, whoever provides it."""

from dataclasses import dataclass
from typing import Protocol, TypedDict

from kancha.core.caller import Caller
from kancha.core.items import Json
from kancha.core.principal import Principal
from kancha.core.usage import Usage


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """What a model is told about a tool. `parameters` is a JSON Schema."""

    name: str
    description: str | None
    parameters: Json | None
    strict: bool | None = None


@dataclass(frozen=True, slots=True)
class ToolResult:
    """`usage` is what the tool itself spent on models."""

    text: str
    failed: bool = False
    usage: Usage = Usage()  # noqa: RUF009


class Tool(Protocol):
    @property
    def spec(self) -> ToolSpec: ...

    async def call(self, arguments: Json, caller: Caller) -> ToolResult:
        """The loop limits its time and its result's size, and shows the model whatever it raises."""


class ListedTool(TypedDict):
    name: str
    description: str | None
    input_schema: Json
    annotations: Json | None


class ToolServer(Protocol):
    """An MCP server. When it cannot be reached, or answers out of protocol, these raise `UpstreamError`."""

    async def list_tools(self) -> list[ListedTool]: ...

    async def call(self, name: str, arguments: Json) -> ToolResult: ...


class ToolServers(Protocol):
    def at(self, url: str, headers: dict[str, str], who: Principal) -> ToolServer:
        """The server at a URL that a request gave. Using it raises `RequestError` if that address is not allowed."""


@dataclass(frozen=True, slots=True)
class WebQuery:
    """`domains` includes their subdomains. `country` is an ISO 3166 code, such as `PE`."""

    text: str
    limit: int = 5
    domains: tuple[str, ...] = ()
    country: str | None = None


class WebResult(TypedDict):
    title: str
    url: str
    snippet: str


class WebSearch(Protocol):
    async def search(self, query: WebQuery) -> list[WebResult]:
        """Plain text, with no markup. Raises `UpstreamError`."""


@dataclass(frozen=True, slots=True)
class Download:
    data: bytes
    media_type: str
    filename: str


class Fetcher(Protocol):
    async def get(self, url: str, max_bytes: int) -> Download:
        """For a URL that a request gave. Whatever goes wrong is a `RequestError` that names the cause."""
