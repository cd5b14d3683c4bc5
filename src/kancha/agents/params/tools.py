"""The tools of a request, and its `tool_choice`."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_serializer, model_validator

from kancha.agents import bridges
from kancha.agents.bridges import ClientTool
from kancha.agents.definition import Selector, ServerUse, ToolFilter
from kancha.agents.params.unions import by_type
from kancha.core.items import Json
from kancha.core.params import Params, Shape
from kancha.core.tool import ToolSpec, WebQuery
from kancha.knowledge.filters import Narrowing

ToolName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,128}$")]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")]
HeaderValue = Annotated[str, Field(pattern=r"^[\t -~]*$")]
RESULTS_FOR_CONTEXT = {"low": 3, "medium": 5, "high": 10}


class ToolShape(Params):
    # Deferred tools are simply shown from the start, and nothing is made of what a tool says that it will return.
    HINTS: ClassVar = frozenset({"defer_loading", "output_schema"})
    UNSUPPORTED: ClassVar[Json] = {"allowed_callers": ["direct"], "async": False}


class FunctionParam(Shape):
    name: ToolName
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None

    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self.parameters, self.strict)


class FunctionToolParam(ToolShape, FunctionParam):
    type: Literal["function"]

    def tools(self) -> list[ClientTool]:
        return [bridges.function(self.spec())]


class InputFormat(Params):
    type: Literal["text", "grammar"]
    syntax: Literal["lark", "regex"] | None = None
    definition: str | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.type == "grammar" and not (self.syntax and self.definition):
            raise ValueError("a grammar needs a syntax and a definition")
        return self


class CustomToolParam(ToolShape):
    type: Literal["custom"]
    name: ToolName
    description: str | None = None
    format: InputFormat | None = None

    def tools(self) -> list[ClientTool]:
        grammar = self.format and self.format.definition and (self.format.syntax or "", self.format.definition)
        return [bridges.custom(self.name, self.description, grammar or None)]


class NamespaceParam(ToolShape):
    type: Literal["namespace"]
    name: ToolName
    description: str = ""
    members: list[Annotated[FunctionToolParam | CustomToolParam, Field(discriminator="type")]] = Field(alias="tools")

    def tools(self) -> list[ClientTool]:
        return [tool.within(self.name, self.description) for member in self.members for tool in member.tools()]


class Skill(Params):
    name: str
    description: str
    path: str


class ShellEnvironment(Params):
    type: Literal["local"]
    skills: list[Skill] | None = None


class ShellParam(ToolShape):
    type: Literal["shell"]
    environment: ShellEnvironment | None = None

    def tools(self) -> list[ClientTool]:
        skills = (self.environment and self.environment.skills) or ()
        return [bridges.shell([f"{skill.name} ({skill.path}): {skill.description}" for skill in skills])]


class FixedToolParam(ToolShape):
    type: Literal["local_shell", "apply_patch"]

    def tools(self) -> list[ClientTool]:
        return [bridges.LOCAL_SHELL if self.type == "local_shell" else bridges.APPLY_PATCH]


class SearchToolParam(Narrowing):
    type: Literal["file_search"]
    vector_store_ids: list[str] = Field(min_length=1, max_length=20)
    max_num_results: int | None = Field(default=None, ge=1, le=50)


class WebFilters(Params):
    allowed_domains: list[Annotated[str, Field(pattern=r"^[\w.-]+$", max_length=253)]] | None = Field(
        default=None, max_length=100
    )


class Location(Params):
    HINTS: ClassVar = frozenset({"city", "region", "timezone"})
    type: Literal["approximate"] = "approximate"
    country: str | None = Field(default=None, pattern=r"^[A-Za-z]{2}$")


class WebToolParam(Params):
    UNSUPPORTED: ClassVar[Json] = {
        "external_web_access": True,
        "search_content_types": ["text"],
        "image_settings": None,
    }
    type: Literal["web_search", "web_search_2025_08_26", "web_search_preview", "web_search_preview_2025_03_11"]
    filters: WebFilters | None = None
    search_context_size: Literal["low", "medium", "high"] | None = None
    user_location: Location | None = None

    def query(self) -> WebQuery:
        country = self.user_location and self.user_location.country
        domains = tuple((self.filters and self.filters.allowed_domains) or ())
        return WebQuery(
            "", RESULTS_FOR_CONTEXT[self.search_context_size or "medium"], domains, (country or "").upper() or None
        )


class FilterParam(Params):
    tool_names: list[str] | None = None
    read_only: bool | None = None

    def filter(self) -> ToolFilter:
        return ToolFilter(self.tool_names, self.read_only)


class ApprovalFilter(Params):
    always: FilterParam | None = None
    never: FilterParam | None = None


class McpParam(ToolShape):
    """With no `server_url`, it is the project's tool named by `connector_id`, or else by `server_label`."""

    UNSUPPORTED: ClassVar[Json] = {**ToolShape.UNSUPPORTED, "tunnel_id": None}
    type: Literal["mcp"]
    server_label: ToolName
    server_url: str | None = Field(default=None, max_length=4096)
    connector_id: str | None = Field(default=None, exclude=True)  # The SDK would refuse any id but OpenAI's own.
    server_description: str | None = None
    headers: dict[HeaderName, HeaderValue] | None = Field(default=None, exclude=True, max_length=64)
    authorization: HeaderValue | None = Field(default=None, exclude=True)
    allowed_tools: list[str] | FilterParam | None = None
    require_approval: Literal["always", "never"] | ApprovalFilter | None = None

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if self.server_url and self.connector_id:
            raise ValueError("give server_url or connector_id, not both")
        if not self.server_url and (self.headers or self.authorization):
            raise ValueError("a connector has its own credentials, so leave out headers and authorization")
        return self

    @field_serializer("server_url")
    def _without_secrets(self, url: str | None) -> str | None:
        """Paths and queries often hold keys."""
        try:
            parts = urlsplit(url or "")
        except ValueError:
            return None
        return url and f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"

    def use(self) -> ServerUse:
        allowed, approval = self.allowed_tools, self.require_approval
        rule = approval if isinstance(approval, ApprovalFilter) else ApprovalFilter()
        bearer = {"Authorization": f"Bearer {self.authorization.removeprefix('Bearer ')}"} if self.authorization else {}
        return ServerUse(
            label=self.server_label,
            place=self.server_url or self.connector_id or self.server_label,
            headers={**(self.headers or {}), **bearer} if self.server_url else None,
            description=self.server_description,
            allowed=allowed.filter() if isinstance(allowed, FilterParam) else ToolFilter(allowed),
            always=rule.always.filter() if rule.always else None,
            never=rule.never.filter() if rule.never else ToolFilter() if approval == "never" else None,
        )


class ToolPick(Shape):
    """Names one tool of the request or the agent, or all of an MCP server's."""

    type: Literal[
        "function", "custom", "namespace", "mcp", "shell", "local_shell", "apply_patch", "file_search",
        "web_search", "web_search_2025_08_26", "web_search_preview", "web_search_preview_2025_03_11",
    ]  # fmt: skip
    name: str | None = None
    namespace: str | None = None
    server_label: str | None = None

    @model_validator(mode="after")
    def _is_named(self) -> Self:
        if self.type in ("function", "custom", "namespace") and not self.name:
            raise ValueError(f"a choice of type {self.type} needs a name")
        if self.type == "mcp" and not self.server_label:
            raise ValueError("a choice of type mcp needs a server_label")
        return self

    @field_serializer("type")
    def _as_the_sdk_knows_it(self, kind: str) -> str:
        return "web_search_preview" if kind.startswith("web_search") else kind

    def selector(self) -> Selector:
        if self.type == "namespace":
            return Selector("function", None, self.name)
        kind: Any = "web_search" if self.type.startswith("web_search") else self.type
        return Selector(kind, self.name, self.server_label or self.namespace)


class AllowedTools(Shape):
    type: Literal["allowed_tools"]
    mode: Literal["auto", "required"] = "auto"
    tools: list[ToolPick]


ClientToolParam = FunctionToolParam | CustomToolParam | NamespaceParam | ShellParam | FixedToolParam
if TYPE_CHECKING:
    ToolParam = ClientToolParam | SearchToolParam | WebToolParam | McpParam
    ChoiceParam = ToolPick | AllowedTools
else:
    ToolParam = by_type(*ClientToolParam.__args__, SearchToolParam, WebToolParam, McpParam)
    ChoiceParam = by_type(ToolPick, AllowedTools)
