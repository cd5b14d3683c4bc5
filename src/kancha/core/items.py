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


class InputText(TypedDict):
    type: Literal["input_text"]
    text: str


class InputImage(TypedDict):
    type: Literal["input_image"]
    image_url: str
    detail: str


class OutputText(TypedDict):
    type: Literal["output_text"]
    text: str
    annotations: list[Citation]


Part = InputText | InputImage | OutputText


class Message(TypedDict):
    type: Literal["message"]
    role: Role
    content: list[Part]
    id: NotRequired[str]
    status: NotRequired[ItemStatus]


class FunctionCall(TypedDict):
    """A call that the client runs."""

    type: Literal["function_call"]
    call_id: str
    name: str
    arguments: str
    id: NotRequired[str]
    status: NotRequired[ItemStatus]


class FunctionOutput(TypedDict):
    type: Literal["function_call_output"]
    call_id: str
    output: str


class ServerCall(TypedDict):
    """A call that the server ran, with its result. Clients know an `mcp_call` as one that is not theirs to run."""

    type: Literal["mcp_call"]
    id: str
    server_label: str
    name: str
    arguments: str
    output: str | None
    status: ItemStatus | Literal["failed"]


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


Item = Message | FunctionCall | FunctionOutput | ServerCall | Search


def text_part(role: Role, text: str) -> Part:
    if role == "assistant":
        return {"type": "output_text", "text": text, "annotations": []}
    return {"type": "input_text", "text": text}


def message(role: Role, text: str) -> Message:
    return {"type": "message", "role": role, "content": [text_part(role, text)]}


def text_of(item: Message) -> str:
    return "\n".join([part["text"] for part in item["content"] if part["type"] != "input_image"])


def place(filename: str, page: int | None) -> str:
    """Where a passage stands, for people to read."""
    return f"{filename}, page {page}" if page else filename
