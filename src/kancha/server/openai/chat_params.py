"""A Chat Completions request, read as a request to an agent."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, model_validator

from kancha.agents import bridges
from kancha.agents.definition import Choice, Request, Selector
from kancha.agents.params.content import RefusalParam, TextParam, joined
from kancha.agents.params.shared import AgentParams, PlainFormat, SchemaParam
from kancha.agents.params.tools import FunctionParam
from kancha.core.items import Item, Json, Part, Role, text_part
from kancha.core.model import OutputFormat
from kancha.core.params import Shape, unsupported
from kancha.models.chat_format import SEALS


class Envelope(Shape):
    """What we must know of a request that is only relayed."""

    model: str = Field(min_length=1, max_length=256)
    messages: list[Json] = Field(min_length=1)
    stream: bool | None = Field(default=None, strict=True)
    store: bool | None = None
    n: int | None = Field(default=None, ge=1, strict=True)


class ImageUrl(Shape):
    url: str
    detail: str | None = None


class ChatImage(Shape):
    type: Literal["image_url"]
    image_url: ImageUrl

    def part(self, role: Role) -> Part:
        return {"type": "input_image", "image_url": self.image_url.url, "detail": self.image_url.detail or "auto"}


class Invocation(Shape):
    name: str
    arguments: str


class ChatCall(Shape):
    id: str
    function: Invocation


class ChatMessage(Shape):
    role: Role
    content: str | list[Annotated[TextParam | RefusalParam | ChatImage, Field(discriminator="type")]] | None = None
    tool_calls: list[ChatCall] | None = None
    reasoning_content: str | None = None
    reasoning: str | Json | None = None
    refusal: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _loses_nothing(cls, given: Any) -> Any:
        for name in ("audio", "function_call") if isinstance(given, dict) else ():
            if given.get(name):
                raise unsupported("messages", f"a message's {name!r}")
        return given

    def items(self) -> Iterator[Item]:
        role, content = self.role, self.content or self.refusal or ""
        for seal, field in SEALS.items() if role == "assistant" else ():
            if isinstance(text := getattr(self, field), str) and text:
                thought = [{"type": "reasoning_text", "text": text}]
                yield {"type": "reasoning", "summary": [], "content": thought, "encrypted_content": seal}
                break
        if content or not self.tool_calls:
            parts = [text_part(role, content)] if isinstance(content, str) else [part.part(role) for part in content]
            yield {"type": "message", "role": role, "content": parts}
        for call in self.tool_calls or ():
            yield {
                "type": "function_call",
                "call_id": call.id,
                "name": call.function.name,
                "arguments": call.function.arguments,
            }


class ToolMessage(Shape):
    role: Literal["tool"]
    tool_call_id: str
    content: str | list[TextParam]

    def items(self) -> Iterator[Item]:
        yield {"type": "function_call_output", "call_id": self.tool_call_id, "output": joined(self.content)}


class ChatTool(Shape):
    type: Literal["function"]
    function: FunctionParam


class ChatSchemaFormat(Shape):
    type: Literal["json_schema"]
    json_schema: SchemaParam

    def output(self) -> OutputFormat | None:
        return self.json_schema.output()


class StreamOptions(Shape):
    include_usage: bool | None = None


class ChatParams(AgentParams):
    """For a bare model at an OpenAI-compatible provider, any other field is passed on as it is."""

    UNSUPPORTED: ClassVar[Json] = {
        "audio": None,
        "function_call": None,
        "functions": None,
        "metadata": {},
        "modalities": ["text"],
        "moderation": None,
        "n": 1,
        "web_search_options": None,
    }
    messages: list[Annotated[ChatMessage | ToolMessage, Field(discriminator="role")]] = Field(min_length=1)
    tools: list[ChatTool] | None = None
    tool_choice: Literal["auto", "none", "required"] | ChatTool | None = None
    response_format: Annotated[PlainFormat | ChatSchemaFormat, Field(discriminator="type")] | None = None
    stream_options: StreamOptions | None = None
    max_tokens: int | None = Field(default=None, ge=1, le=2**31)
    max_completion_tokens: int | None = Field(default=None, ge=1, le=2**31)
    stop: str | list[str] | None = None
    seed: int | None = Field(default=None, ge=-(2**63), lt=2**63)
    logit_bias: dict[str, Annotated[int, Field(ge=-100, le=100)]] | None = None
    reasoning_effort: str | None = None
    verbosity: str | None = None
    logprobs: bool | None = None
    top_logprobs: int | None = Field(default=None, ge=0, le=20)
    top_k: int | None = Field(default=None, ge=-1, lt=2**31)
    """A sampling setting that OpenAI lacks and other providers have, as are `min_p` and `repetition_penalty`."""
    min_p: float | None = Field(default=None, ge=0, le=1)
    repetition_penalty: float | None = Field(default=None, gt=0)

    def request(self) -> Request:
        choice = self.tool_choice or "auto"
        return Request(
            items=[item for message in self.messages for item in message.items()],
            tools=[bridges.function(tool.function.spec()) for tool in self.tools or ()],
            choice=Choice(choice)
            if isinstance(choice, str)
            else Choice("required", Selector("function", choice.function.name)),
            output=self.response_format.output() if self.response_format else None,
            options=self.options(
                max_tokens=self.max_completion_tokens or self.max_tokens,
                logprobs=self.logprobs or bool(self.top_logprobs) or None,
                top_logprobs=self.top_logprobs or None,
                **{name: getattr(self, name) for name in _PASSED_ON},
            ),
            retrieval=self.retrieval is not False,
        )


_PASSED_ON = ("stop", "seed", "logit_bias", "reasoning_effort", "verbosity", "top_k", "min_p", "repetition_penalty")
