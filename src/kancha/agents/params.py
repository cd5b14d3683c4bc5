"""A request for a response, as the Responses API spells it. The server and the library both read it here."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Discriminator, Field, Tag

from kancha.agents.definition import Request
from kancha.agents.history import Thread
from kancha.core.items import Item, Json, Part, Role, text_part
from kancha.core.model import OutputFormat, ToolChoice
from kancha.core.params import Metadata, Params, Shape, unsupported
from kancha.core.tool import ToolSpec

RESULTS = "file_search_call.results"
ToolName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,128}$")]


class TextParam(Shape):
    type: Literal["input_text", "output_text", "text"]
    text: str

    def part(self, role: Role) -> Part:
        return text_part(role, self.text)


class RefusalParam(Shape):
    type: Literal["refusal"]
    refusal: str

    def part(self, role: Role) -> Part:
        return text_part(role, self.refusal)


class ImageParam(Shape):
    type: Literal["input_image"]
    image_url: str
    detail: str | None = None

    def part(self, role: Role) -> Part:
        return {"type": "input_image", "image_url": self.image_url, "detail": self.detail or "auto"}


class MessageParam(Shape):
    type: Literal["message"] | None = None
    role: Role
    content: str | list[Annotated[TextParam | RefusalParam | ImageParam, Field(discriminator="type")]]

    def item(self) -> Item:
        role, content = self.role, self.content
        parts = [text_part(role, content)] if isinstance(content, str) else [part.part(role) for part in content]
        return {"type": "message", "role": role, "content": parts}


class CallParam(Shape):
    type: Literal["function_call"]
    call_id: str
    name: str
    arguments: str

    def item(self) -> Item:
        return {"type": "function_call", "call_id": self.call_id, "name": self.name, "arguments": self.arguments}


class CallOutputParam(Shape):
    type: Literal["function_call_output"]
    call_id: str
    output: str | list[TextParam]

    def item(self) -> Item:
        return {"type": "function_call_output", "call_id": self.call_id, "output": joined(self.output)}


class ServerCallParam(Shape):
    type: Literal["mcp_call"]
    id: str
    server_label: str
    name: str
    arguments: str
    output: str | None = None

    def item(self) -> Item:
        return {
            "type": "mcp_call",
            "id": self.id,
            "server_label": self.server_label,
            "name": self.name,
            "arguments": self.arguments,
            "output": self.output,
            "status": "completed",
        }


class SearchParam(Shape):
    """An earlier search, sent back as history. Each turn searches afresh, so a model is not shown it."""

    type: Literal["file_search_call"]


def _item_type(item: Any) -> Any:
    return item.get("type") or "message" if isinstance(item, dict) else getattr(item, "type", None)


ItemParam = Annotated[
    Annotated[MessageParam, Tag("message")]
    | Annotated[CallParam, Tag("function_call")]
    | Annotated[CallOutputParam, Tag("function_call_output")]
    | Annotated[ServerCallParam, Tag("mcp_call")]
    | Annotated[SearchParam, Tag("file_search_call")],
    Discriminator(
        _item_type,
        custom_error_type="item_type",
        custom_error_message="its type is not message, function_call, its output, mcp_call or file_search_call",
    ),
]


class FunctionParam(Shape):
    name: ToolName
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None

    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self.parameters, self.strict)


class FunctionToolParam(FunctionParam):
    type: Literal["function"]


class SearchToolParam(Params):
    UNSUPPORTED: ClassVar = {"filters": None, "ranking_options": None}
    type: Literal["file_search"]
    vector_store_ids: list[str] = Field(min_length=1, max_length=20)
    max_num_results: int | None = Field(default=None, ge=1, le=50)


class NamedChoice(Shape):
    type: Literal["function"]
    name: str


class SearchChoice(Shape):
    type: Literal["file_search"]


class SchemaParam(Shape):
    name: str = "output"
    description: str | None = None
    schema_: Json = Field(alias="schema")
    strict: bool | None = None

    def output(self) -> OutputFormat | None:
        return OutputFormat(self.schema_, self.name, self.description, self.strict)


class SchemaFormat(SchemaParam):
    type: Literal["json_schema"]


class PlainFormat(Shape):
    type: Literal["text", "json_object"]

    def output(self) -> OutputFormat | None:
        return OutputFormat() if self.type == "json_object" else None


class TextSettings(Shape):
    format: Annotated[PlainFormat | SchemaFormat, Field(discriminator="type")] | None = None
    verbosity: Literal["low", "medium", "high"] | None = None


class Reasoning(Shape):
    effort: str | None = None


class AgentParams(Params):
    """What Responses and Chat Completions have in common."""

    HINTS: ClassVar = frozenset(
        {
            "user",
            "safety_identifier",
            "service_tier",
            "prompt_cache_key",
            "prompt_cache_options",
            "prompt_cache_retention",
        }
        | {"stream_options", "prediction"}
    )
    model: str = Field(min_length=1, max_length=256)
    """An agent, an alias or PROVIDER/MODEL."""
    stream: bool | None = None
    store: bool | None = None
    """With false, nothing of the request or the reply is kept."""
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, ge=0, le=1)
    parallel_tool_calls: bool | None = None
    retrieval: bool | None = None
    """With false, the agent's knowledge is not searched."""

    def options(self, **more: object) -> Json:
        given = {"temperature": self.temperature, "top_p": self.top_p, "parallel_tool_calls": self.parallel_tool_calls}
        return {name: value for name, value in (given | more).items() if value is not None}


class ResponseParams(AgentParams):
    UNSUPPORTED: ClassVar[Json] = {
        "background": False,
        "context_management": [],
        "conversation": None,
        "max_tool_calls": None,
        "prompt": None,
        "top_logprobs": 0,
    }
    input: str | list[ItemParam]
    instructions: str | None = None
    """Added after the agent's own, for this turn only."""
    previous_response_id: str | None = None
    session_id: str | None = Field(default=None, min_length=1, max_length=256)
    """Continues from the latest response that was made with this id."""
    tools: list[Annotated[FunctionToolParam | SearchToolParam, Field(discriminator="type")]] | None = None
    tool_choice: Literal["auto", "none", "required"] | NamedChoice | SearchChoice | None = None
    """With `{"type": "file_search"}`, the answer comes only from the documents."""
    truncation: Literal["auto", "disabled"] | None = None
    """With `auto`, the oldest turns are dropped when the conversation outgrows the model's context."""
    text: TextSettings | None = None
    reasoning: Reasoning | None = None
    max_output_tokens: int | None = Field(default=None, ge=1, le=2**31)
    include: list[Literal["file_search_call.results", "reasoning.encrypted_content"]] | None = None
    metadata: Metadata | None = None

    def request(self) -> Request:
        given = [MessageParam(role="user", content=self.input)] if isinstance(self.input, str) else self.input
        searches = [tool for tool in self.tools or () if isinstance(tool, SearchToolParam)]
        functions = [tool.spec() for tool in self.tools or () if isinstance(tool, FunctionToolParam)]
        choice = self.tool_choice or "auto"
        must_search = choice == "required" and bool(searches) and self.retrieval is not False
        if isinstance(choice, NamedChoice):
            tool_choice = ToolChoice("required", choice.name)
        elif isinstance(choice, SearchChoice):
            tool_choice = ToolChoice("none")
        else:  # A search that is required has been made by the time the model is called.
            tool_choice = ToolChoice("auto" if must_search else choice)
        return Request(
            items=[entry.item() for entry in given if not isinstance(entry, SearchParam)],
            instructions=self.instructions,
            tools=functions,
            tool_choice=tool_choice,
            output=self.text.format.output() if self.text and self.text.format else None,
            options=self.options(
                max_tokens=self.max_output_tokens,
                reasoning_effort=self.reasoning and self.reasoning.effort,
                verbosity=self.text and self.text.verbosity,
            ),
            knowledge=[store for tool in searches if choice != "none" for store in tool.vector_store_ids],
            top_k=max((tool.max_num_results or 0 for tool in searches), default=0) or None,
            retrieval=self.retrieval is not False,
            must_search=must_search,
            only_documents=isinstance(choice, SearchChoice),
            truncate=self.truncation == "auto",
        )

    def thread(self) -> Thread:
        if self.session_id and self.store is False:
            raise unsupported("store", "store: false together with session_id")
        echo = self.model_dump(include=_ECHOED, by_alias=True, exclude_none=True)
        return Thread(self.store is not False, self.previous_response_id, self.session_id, echo)


_ECHOED = {
    "instructions",
    "temperature",
    "top_p",
    "parallel_tool_calls",
    "max_output_tokens",
    "metadata",
    "include",
} | {*("tools", "tool_choice", "text", "reasoning", "truncation")}


def joined(content: str | list[TextParam]) -> str:
    return content if isinstance(content, str) else "\n".join(part.text for part in content)
