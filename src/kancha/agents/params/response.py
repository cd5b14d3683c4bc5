"""The body of `POST /responses`."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from kancha.agents.definition import Choice, Request
from kancha.agents.history import Thread
from kancha.agents.params.items import ItemParam
from kancha.agents.params.prompt import PromptParam
from kancha.agents.params.shared import AgentParams, PlainFormat, SchemaParam
from kancha.agents.params.tools import (
    AllowedTools,
    ChoiceParam,
    ClientToolParam,
    McpParam,
    SearchToolParam,
    ToolParam,
    ToolPick,
    WebToolParam,
)
from kancha.core.errors import RequestError
from kancha.core.items import Item, Json, message
from kancha.core.params import Metadata, Params, Shape

Includable = Literal[
    "file_search_call.results",
    "web_search_call.results",
    "web_search_call.action.sources",
    "message.input_image.image_url",
    "message.output_text.logprobs",
    "reasoning.encrypted_content",
    "computer_call_output.output.image_url",
    "code_interpreter_call.outputs",
]


class SchemaFormat(SchemaParam):
    type: Literal["json_schema"]


class TextSettings(Params):
    format: Annotated[PlainFormat | SchemaFormat, Field(discriminator="type")] | None = None
    verbosity: Literal["low", "medium", "high"] | None = None


class ReasoningSettings(Params):
    """A reasoning item holds the model's own words, so there is no summary to ask for."""

    HINTS: ClassVar = frozenset({"summary", "generate_summary", "context"})
    UNSUPPORTED: ClassVar[Json] = {"mode": "standard", "experimental": None}
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None


class ConversationId(Shape):
    id: str


class ContextManagement(Params):
    type: Literal["compaction"]
    compact_threshold: int | None = Field(default=None, ge=1, le=2**31)
    """In tokens. By default, four fifths of the model's context."""


class ResponseParams(AgentParams):
    UNSUPPORTED: ClassVar[Json] = dict.fromkeys(("access_programs", "background_options", "image", "moderation"))
    input: str | list[ItemParam] | None = None
    instructions: str | None = None
    """Added after the agent's own, for this turn only."""
    prompt: PromptParam | None = None
    """A stored prompt. Its text comes before `instructions`."""
    previous_response_id: str | None = None
    conversation: str | ConversationId | None = None
    session_id: str | None = Field(default=None, min_length=1, max_length=256)
    """Continues from the latest response that was made with this id."""
    background: bool | None = None
    tools: list[ToolParam] | None = Field(default=None, max_length=512)
    tool_choice: Literal["auto", "none", "required"] | ChoiceParam | None = None
    """With `{"type": "file_search"}`, the answer comes only from the documents."""
    max_tool_calls: int | None = Field(default=None, ge=0, le=1000)
    truncation: Literal["auto", "disabled"] | None = None
    """With `auto`, the oldest turns are dropped when the conversation outgrows the model's context."""
    context_management: list[ContextManagement] | None = Field(default=None, max_length=1)
    text: TextSettings | None = None
    reasoning: ReasoningSettings | None = None
    max_output_tokens: int | None = Field(default=None, ge=1, le=2**31)
    top_logprobs: int | None = Field(default=None, ge=0, le=20)
    include: list[Includable] | None = None
    metadata: Metadata | None = None

    def items(self) -> list[Item]:
        return [message("user", self.input)] if isinstance(self.input, str) else [e.item() for e in self.input or ()]

    def request(self) -> Request:
        logprobs = bool(self.top_logprobs) or "message.output_text.logprobs" in (self.include or ())
        request = Request(
            items=self.items(),
            instructions=self.instructions,
            prompt=self.prompt.use() if self.prompt else None,
            choice=self._choice(),
            output=self.text.format.output() if self.text and self.text.format else None,
            options=self.options(
                max_tokens=self.max_output_tokens,
                reasoning_effort=self.reasoning and self.reasoning.effort,
                verbosity=self.text and self.text.verbosity,
                logprobs=logprobs or None,
                top_logprobs=self.top_logprobs or None,
            ),
            retrieval=self.retrieval is not False,
            truncate=self.truncation == "auto",
            compact_at=self.context_management[0].compact_threshold or 0 if self.context_management else None,
            max_tool_calls=self.max_tool_calls,
            can_approve=True,
        )
        if self.tools:
            self._add_tools(request, self.tools)
        return request

    def thread(self) -> Thread:
        conversation = self.conversation.id if isinstance(self.conversation, ConversationId) else self.conversation
        if conversation and (self.previous_response_id or self.session_id):
            other = "previous_response_id" if self.previous_response_id else "session_id"
            raise RequestError(f"Both conversation and {other} say what came before. Leave one out.", param=other)
        for name in ("conversation", "session_id", "background") if self.store is False else ():
            if getattr(self, name):
                raise RequestError(
                    f"With store: false nothing is kept, and {name} needs that. Leave one out.",
                    param="store",
                    code="unsupported_parameter",
                )
        previous_id = self.previous_response_id or None
        return Thread(self.store is not False, previous_id, self.session_id, self._echo(), conversation or None)

    def _echo(self) -> Json:
        """The settings that a response repeats, with every field that the API promises."""
        echo = self.model_dump(include=_ECHOED, by_alias=True, exclude_none=True)
        if self.model_extra:
            echo |= {name: value for name in _ECHOED_HINTS if isinstance(value := self.model_extra.get(name), str)}
        if self.prompt:
            echo["prompt"] = self.prompt.echo()
        if self.reasoning:
            echo["reasoning"] = {"effort": self.reasoning.effort, "summary": None}
        if self.text and not self.text.format:
            echo["text"]["format"] = {"type": "text"}
        if self.tools:
            echo["tools"] = [_UNSET | tool if tool["type"] == "function" else tool for tool in echo["tools"]]
        if isinstance(choice := self.tool_choice, ToolPick) and choice.type in ("namespace", "local_shell"):
            # The SDK has no such choices, and this means the same.
            echo["tool_choice"] = {"type": "allowed_tools", "mode": "required", "tools": [echo["tool_choice"]]}
        return echo

    def _choice(self) -> Choice:
        choice = self.tool_choice or "auto"
        if isinstance(choice, AllowedTools):
            return Choice(choice.mode, allowed=[pick.selector() for pick in choice.tools])
        return Choice(choice) if isinstance(choice, str) else Choice("required", choice.selector())

    def _add_tools(self, request: Request, tools: list[ToolParam]) -> None:
        searches = [tool for tool in tools if isinstance(tool, SearchToolParam)]
        request.tools = [each for tool in tools if isinstance(tool, ClientToolParam) for each in tool.tools()]
        request.servers = [tool.use() for tool in tools if isinstance(tool, McpParam)]
        request.web = next((tool.query() for tool in tools if isinstance(tool, WebToolParam)), None)
        request.knowledge = {store: tool for tool in searches for store in tool.vector_store_ids}
        request.top_k = max((tool.max_num_results or 0 for tool in searches), default=0) or None


_ECHOED = {
    *("instructions", "temperature", "top_p", "frequency_penalty", "presence_penalty", "top_logprobs", "metadata"),
    *("tools", "tool_choice", "parallel_tool_calls", "max_tool_calls", "max_output_tokens", "text", "reasoning"),
    *("include", "truncation", "background"),
}
_ECHOED_HINTS = ("user", "safety_identifier", "prompt_cache_key")
_UNSET = dict.fromkeys(("description", "parameters", "strict"))
