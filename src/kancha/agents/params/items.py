"""Items as a caller sends them. Every item that we give out is among these, with or without its id and status."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, cast

from pydantic import Field, model_validator

from kancha.agents.params.content import FileParam, ImageParam, PartParam, parts_of
from kancha.agents.params.unions import by_type
from kancha.core.errors import RequestError
from kancha.core.ids import new_id
from kancha.core.items import Item, ItemStatus, Json, Role
from kancha.core.params import Shape

Id = Annotated[str, Field(max_length=256)]


class ItemShape(Shape):
    """By default an item is its fields. Those that a caller may leave out have defaults."""

    id: Id | None = None

    def item(self) -> Item:
        return cast(Item, self.fields())

    def fields(self, *omitted: str) -> Json:
        fields = self.model_dump(exclude=set(omitted))
        return {name: value for name, value in fields.items() if value is not None or name not in _ONLY_IF_GIVEN}


_ONLY_IF_GIVEN = {"id", "namespace", "status"}
_CALL_ERRORS = ("mcp_tool_execution_error", "mcp_protocol_error", "http_error")


class MessageParam(ItemShape):
    type: Literal["message"] | None = None
    role: Role
    content: str | list[PartParam]

    def item(self) -> Item:
        parts = () if isinstance(self.content, str) else self.content
        if self.role == "assistant" and any(isinstance(part, ImageParam | FileParam) for part in parts):
            raise RequestError(
                "An assistant's message holds only text. Send images and files as the user.", param="input"
            )
        item: Item = {"type": "message", "role": self.role, "content": parts_of(self.content, self.role)}
        return cast(Item, {**item, "id": self.id}) if self.id else item


class Passage(Shape):
    type: str
    text: str


class ReasoningParam(ItemShape):
    type: Literal["reasoning"]
    summary: list[Passage] | None = None
    content: list[Passage] | None = None
    encrypted_content: str | None = None

    def item(self) -> Item:
        summary = [{"type": "summary_text", "text": part.text} for part in self.summary or ()]
        content = [{"type": "reasoning_text", "text": part.text} for part in self.content or ()]
        return cast(Item, self.fields() | {"summary": summary, "content": content})


class CallShape(ItemShape):
    call_id: str = Field(min_length=1)
    status: ItemStatus | None = None


class CallParam(CallShape):
    type: Literal["function_call"]
    name: str
    arguments: str
    namespace: str | None = None


class CustomCallParam(CallShape):
    type: Literal["custom_tool_call"]
    name: str
    input: str
    namespace: str | None = None


class ShellAction(Shape):
    commands: list[str]
    timeout_ms: int | None = Field(default=None, ge=0, lt=2**53)
    max_output_length: int | None = Field(default=None, ge=0, lt=2**53)


class ShellCallParam(CallShape):
    type: Literal["shell_call"]
    action: ShellAction


class ExecAction(Shape):
    type: Literal["exec"] = "exec"
    command: list[str]
    env: dict[str, str] | None = Field(default_factory=dict)
    working_directory: str | None = None
    timeout_ms: int | None = Field(default=None, ge=0, lt=2**53)


class LocalShellCallParam(CallShape):
    type: Literal["local_shell_call"]
    action: ExecAction


class PatchOperation(Shape):
    type: Literal["create_file", "update_file", "delete_file"]
    path: str
    diff: str | None = None

    @model_validator(mode="after")
    def _has_its_diff(self) -> Self:
        if self.diff is None and self.type != "delete_file":
            raise ValueError(f"{self.type} needs a diff")
        return self


class PatchCallParam(CallShape):
    type: Literal["apply_patch_call"]
    operation: PatchOperation


class CallOutputParam(ItemShape):
    type: Literal["function_call_output", "custom_tool_call_output"]
    call_id: str
    output: str | list[PartParam]

    def item(self) -> Item:
        output = self.output if isinstance(self.output, str) else parts_of(self.output, "user")
        return cast(Item, self.fields("output") | {"output": output})


class ShellOutcome(Shape):
    type: Literal["exit", "timeout"]
    exit_code: int | None = Field(default=None, ge=-(2**53), lt=2**53)


class CommandOutput(Shape):
    stdout: str = ""
    stderr: str = ""
    outcome: ShellOutcome


class ShellOutputParam(ItemShape):
    type: Literal["shell_call_output"]
    call_id: str
    output: list[CommandOutput]


class LocalShellOutputParam(ItemShape):
    """The API names the call in `id`, and clients also in `call_id`."""

    type: Literal["local_shell_call_output"]
    call_id: str | None = None
    output: str

    def item(self) -> Item:
        return cast(Item, self.fields() | {"call_id": self.call_id or self.id or ""})


class PatchOutputParam(ItemShape):
    type: Literal["apply_patch_call_output"]
    call_id: str
    status: Literal["completed", "failed"] | None = None
    output: str | None = None


class ServerCallParam(ItemShape):
    type: Literal["mcp_call"]
    server_label: str
    name: str
    arguments: str
    output: str | None = None
    error: Json | str | None = None
    approval_request_id: str | None = None

    def item(self) -> Item:
        error = self.error
        if isinstance(error, str) or (error is not None and error.get("type") not in _CALL_ERRORS):
            error = {"type": "mcp_tool_execution_error", "content": error}
        status = "failed" if error else "incomplete" if self.output is None else "completed"
        return cast(Item, self.fields() | {"id": self.id or new_id("mcp_"), "error": error, "status": status})


class ListedToolParam(Shape):
    name: str
    description: str | None = None
    input_schema: Json
    annotations: Json | None = None


class ListingParam(ItemShape):
    type: Literal["mcp_list_tools"]
    server_label: str
    tools: list[ListedToolParam]
    error: str | None = None


class ApprovalRequestParam(ItemShape):
    type: Literal["mcp_approval_request"]
    id: Id
    server_label: str
    name: str
    arguments: str


class ApprovalResponseParam(ItemShape):
    type: Literal["mcp_approval_response"]
    approval_request_id: str
    approve: bool = Field(strict=True)
    reason: str | None = None


class SearchParam(ItemShape):
    """Each turn searches afresh, so a model is not shown an earlier search, and its results are not kept."""

    type: Literal["file_search_call"]
    queries: list[str] = Field(default_factory=list)

    def item(self) -> Item:
        return cast(Item, self.fields() | {"status": "completed", "relevant": True, "results": None, "quotes": []})


class WebAction(Shape):
    type: str = "search"
    query: str | None = None


class WebResultParam(Shape):
    type: Literal["text_result"] = "text_result"
    title: str | None = None
    url: str | None = None
    snippet: str | None = None


class WebSearchParam(ItemShape):
    type: Literal["web_search_call"]
    action: WebAction = Field(default_factory=WebAction)
    results: list[WebResultParam] | None = None

    def item(self) -> Item:
        return cast(Item, self.fields() | {"id": self.id or new_id("ws_"), "status": "completed"})


class CompactionParam(ItemShape):
    type: Literal["compaction"]
    encrypted_content: str


class ReferenceParam(ItemShape):
    type: Literal["item_reference"] | None = None
    id: Id

    def item(self) -> Item:
        return {"type": "item_reference", "id": self.id}


def _untyped(given: dict[str, Any]) -> str:
    return "item_reference" if given.keys() <= {"id", "type"} and given.get("id") else "message"


if TYPE_CHECKING:
    ItemParam = ItemShape
else:
    ItemParam = by_type(
        *(MessageParam, ReasoningParam, CallParam, CallOutputParam, CustomCallParam, ShellCallParam, ShellOutputParam),
        *(LocalShellCallParam, LocalShellOutputParam, PatchCallParam, PatchOutputParam, ServerCallParam, ListingParam),
        *(ApprovalRequestParam, ApprovalResponseParam, SearchParam, WebSearchParam, CompactionParam, ReferenceParam),
        untyped=_untyped,
    )
