"""Items: the parts of a conversation, in the shape of OpenAI's Responses API.

They are plain JSON, so the form in memory is also the form on the wire and in the database.
"""

from typing import Any, Literal, NotRequired, TypedDict

Json = dict[str, Any]
Role = Literal["user", "assistant", "system", "developer"]
ItemStatus = Literal["in_progress", "completed", "incomplete"]


class Citation(TypedDict):
    """Ties the sentence `text[start_index:index]` to `quote`, the words of the file that support it."""

    type: Literal["file_citation"]
    file_id: str
    filename: str
    page: int | None
    quote: str
    start_index: int
    index: int


class WebCitation(TypedDict):
    type: Literal["url_citation"]
    url: str
    title: str
    quote: str
    start_index: int
    end_index: int


Annotation = Citation | WebCitation


class InputText(TypedDict):
    type: Literal["input_text"]
    text: str


class InputImage(TypedDict):
    """A model is only ever given a `data:` URL. `source` is the URL or the file's id that it was fetched from."""

    type: Literal["input_image"]
    image_url: str
    detail: str
    source: NotRequired[str]


class InputFile(TypedDict):
    """`source` is a URL or a file's id. `content`, the file's text, is there once it has been read."""

    type: Literal["input_file"]
    filename: str | None
    source: str | None
    content: NotRequired[str]


class OutputText(TypedDict):
    type: Literal["output_text"]
    text: str
    annotations: list[Annotation]
    logprobs: NotRequired[list[Json]]


class Refused(TypedDict):
    type: Literal["refusal"]
    refusal: str


Part = InputText | InputImage | InputFile | OutputText | Refused


class Message(TypedDict):
    type: Literal["message"]
    role: Role
    content: list[Part]
    id: NotRequired[str]
    status: NotRequired[ItemStatus]


class Reasoning(TypedDict):
    """`encrypted_content` is what the adapter that made it needs in order to hand it back to its provider."""

    type: Literal["reasoning"]
    summary: list[Json]
    content: list[Json]
    encrypted_content: str | None
    id: NotRequired[str]
    status: NotRequired[ItemStatus]


class FunctionCall(TypedDict):
    """A call that the client runs."""

    type: Literal["function_call"]
    call_id: str
    name: str
    arguments: str
    namespace: NotRequired[str]
    id: NotRequired[str]
    status: NotRequired[ItemStatus]


class FunctionOutput(TypedDict):
    type: Literal["function_call_output"]
    call_id: str
    output: str | list[Part]
    id: NotRequired[str]


class BridgedCall(TypedDict):
    """A call that the client runs, of a kind that a model knows only as a function. Each kind has its own fields."""

    type: Literal["custom_tool_call", "shell_call", "local_shell_call", "apply_patch_call"]
    call_id: str
    name: NotRequired[str]
    namespace: NotRequired[str]
    input: NotRequired[str]
    action: NotRequired[Json]
    operation: NotRequired[Json]
    id: NotRequired[str]
    status: NotRequired[ItemStatus]


class BridgedOutput(TypedDict):
    type: Literal["custom_tool_call_output", "shell_call_output", "local_shell_call_output", "apply_patch_call_output"]
    call_id: str
    output: Any
    id: NotRequired[str]
    status: NotRequired[str]


class ServerCall(TypedDict):
    """A call that the server ran, with its result. Clients know an `mcp_call` as one that is not theirs to run."""

    type: Literal["mcp_call"]
    id: str
    server_label: str
    name: str
    arguments: str
    output: str | None
    status: ItemStatus | Literal["failed"]
    error: NotRequired[Json | None]
    approval_request_id: NotRequired[str | None]


class ToolListing(TypedDict):
    type: Literal["mcp_list_tools"]
    server_label: str
    tools: list[Any]
    error: str | None
    id: NotRequired[str]


class ApprovalRequest(TypedDict):
    """A call that the server will make only if the caller answers with an `ApprovalResponse` that approves it."""

    type: Literal["mcp_approval_request"]
    id: str
    server_label: str
    name: str
    arguments: str


class ApprovalResponse(TypedDict):
    type: Literal["mcp_approval_response"]
    approval_request_id: str
    approve: bool
    reason: str | None
    id: NotRequired[str]


class WebSearchCall(TypedDict):
    type: Literal["web_search_call"]
    id: str
    status: ItemStatus | Literal["failed"]
    action: Json
    results: list[Json] | None


class Compaction(TypedDict):
    """It stands for all that came before it."""

    type: Literal["compaction"]
    encrypted_content: str
    id: NotRequired[str]


class Reference(TypedDict):
    """Found only in a request, where it is replaced with the stored item."""

    type: Literal["item_reference"]
    id: str


class Source(TypedDict):
    """A passage that a search found. `quote` holds its best sentence for the query, or its best two, a line each."""

    file_id: str
    filename: str
    page: int | None
    heading: str
    text: str
    quote: str
    score: float
    attributes: Json


class Quote(TypedDict):
    """One sentence of a document, or one row of a table with the table's `header`."""

    file_id: str
    filename: str
    page: int | None
    heading: str
    header: str
    text: str


class Search(TypedDict):
    """Retrieval. When nothing `relevant` was found, the results and quotes are merely the nearest."""

    type: Literal["file_search_call"]
    id: str
    queries: list[str]
    status: ItemStatus
    relevant: bool
    results: list[Source] | None
    quotes: list[Quote]


Item = (
    Message
    | Reasoning
    | FunctionCall
    | FunctionOutput
    | BridgedCall
    | BridgedOutput
    | ServerCall
    | ToolListing
    | ApprovalRequest
    | ApprovalResponse
    | Search
    | WebSearchCall
    | Compaction
    | Reference
)
# The items that may hold parts, and the field that has them.
PARTS_FIELDS = {"message": "content", "function_call_output": "output", "custom_tool_call_output": "output"}


def text_part(role: Role, text: str) -> Part:
    if role == "assistant":
        return {"type": "output_text", "text": text, "annotations": []}
    return {"type": "input_text", "text": text}


def message(role: Role, text: str) -> Message:
    return {"type": "message", "role": role, "content": [text_part(role, text)]}


def text_of(item: Message) -> str:
    return text_in(item["content"])


def text_in(content: str | list[Part]) -> str:
    """The words, without images and files."""
    if isinstance(content, str):
        return content
    return "\n".join([str(text) for part in content if (text := part.get("text", part.get("refusal"))) is not None])


def thought_of(item: Reasoning) -> str:
    return "\n".join(part["text"] for part in item["content"] or item["summary"])


def place(filename: str, page: int | None) -> str:
    """Where a passage stands, for people to read."""
    return f"{filename}, page {page}" if page else filename
