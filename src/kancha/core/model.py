"""What a chat model and an embedder are, whoever provides them."""

from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol, runtime_checkable

from kancha.core.caller import Caller
from kancha.core.items import FunctionCall, FunctionOutput, Json, Message, Reasoning
from kancha.core.tool import ToolSpec
from kancha.core.usage import Usage

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Turn = Message | Reasoning | FunctionCall | FunctionOutput
FinishReason = Literal["stop", "length", "content_filter"]
TOO_LONG = "context_length_exceeded"  # The code of the error for a prompt that a model has no room for.


@dataclass(frozen=True, slots=True)
class OutputFormat:
    """Asks for JSON: any object, or one that fits `schema`. `convert` may make a Python object of the text."""

    schema: Json | None = None
    name: str = "output"
    description: str | None = None
    strict: bool | None = None
    convert: Callable[[str], Any] | None = None


@dataclass(frozen=True, slots=True)
class ToolChoice:
    """`name` narrows `required` to one tool."""

    mode: Literal["auto", "none", "required"] = "auto"
    name: str | None = None


@dataclass(slots=True)
class ModelRequest:
    """One call to a model.

    `options` holds sampling settings under their Chat Completions names (`temperature`, `max_tokens`, `stop`, ...).
    `opening` is how the reply must begin, and is part of the reply; only a model whose profile `needs_opening` gets
    one, and its reply then ends with the paragraph. With `stream` off nobody is watching, so the model
    may deliver its reply in one piece.
    """

    turns: Sequence[Turn]
    tools: Sequence[ToolSpec] = ()
    tool_choice: ToolChoice = ToolChoice()
    output: OutputFormat | None = None
    options: Json = field(default_factory=dict)
    opening: str = ""
    stream: bool = True
    caller: Caller | None = None


@dataclass(slots=True)
class Text:
    """`logprobs` has an entry for each token, in the form that both of OpenAI's APIs use."""

    text: str
    logprobs: list[Json] | None = None


@dataclass(slots=True)
class Refusal:
    text: str


@dataclass(slots=True)
class Thought:
    """Part of the model's reasoning. `seal` comes back in the reasoning turn, as its `encrypted_content`."""

    text: str
    seal: str | None = None


@dataclass(slots=True)
class CallPiece:
    """Part of the tool call numbered `index`. Its first piece has the name, and the id if the model gave one."""

    index: int
    call_id: str = ""
    name: str = ""
    arguments: str = ""


@dataclass(slots=True)
class Finish:
    reason: FinishReason
    usage: Usage


Delta = Text | Refusal | Thought | CallPiece | Finish


@dataclass(frozen=True, slots=True)
class Profile:
    """The model that really answers, and how to prompt it.

    `passage_tokens` is how much retrieved text it reads well and in good time. A model that `needs_opening` stays
    with the passages only if its reply is begun for it. `context_tokens` is the most that a prompt and its reply
    may have together, if that is known.
    """

    name: str
    passage_tokens: int = 4000
    needs_opening: bool = False
    context_tokens: int | None = None


class Model(Protocol):
    async def profile(self) -> Profile:
        """May take long the first time: a local model is fetched and started here."""

    def stream(self, request: ModelRequest) -> AsyncGenerator[list[Delta], None]:
        """Yield deltas, in lists as they arrive, ending with one `Finish`. A reply that is cut off raises instead.

        Closing the generator stops the model.
        """


@runtime_checkable
class Counting(Protocol):
    """A model that can count a request's tokens exactly, without answering it."""

    async def count(self, request: ModelRequest) -> int: ...


@dataclass(frozen=True, slots=True)
class Embeddings:
    """One row for each text."""

    vectors: "NDArray[np.float32]"
    tokens: int


class Embedder(Protocol):
    @property
    def name(self) -> str:
        """PROVIDER/MODEL. Vectors can be compared only when they come from embedders of one name."""

    async def embed(self, texts: Sequence[str]) -> Embeddings: ...
