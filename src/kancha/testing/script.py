"""A chat model that follows a script, and fails the test on any call that the script does not foresee."""

import asyncio
import json
import re
import threading
from collections import deque
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from dataclasses import KW_ONLY, dataclass
from itertools import count, zip_longest
from typing import Any, Literal, Self

from kancha.core.errors import UpstreamError
from kancha.core.ids import new_id
from kancha.core.items import Json
from kancha.core.model import Delta, ModelRequest, Profile
from kancha.models.chat_format import ReplyReader, request_body


@dataclass(frozen=True)
class _Step:
    """`expect` is text that the request's messages must hold."""

    _: KW_ONLY
    expect: str = ""


@dataclass(frozen=True)
class Say(_Step):
    """Answer with `text`, a word at a time. Each word has made-up logprobs if the request asks for them."""

    text: str
    finish: Literal["stop", "length", "content_filter"] = "stop"


@dataclass(frozen=True)
class Think(_Step):
    """Give `text` as reasoning."""

    text: str


@dataclass(frozen=True)
class Refuse(_Step):
    """Decline to answer, with `text` as the refusal."""

    text: str


@dataclass(frozen=True)
class Call(_Step):
    """Call a tool. `arguments` may be a string, to send what is not JSON. Without an `id`, one is made up."""

    name: str
    arguments: Json | str = "{}"
    _: KW_ONLY
    id: str | None = None


@dataclass(frozen=True)
class Interleave(_Step):
    """Make these calls together, a piece of each in turn, as some providers do."""

    calls: Sequence[Call]


@dataclass(frozen=True)
class Fail(_Step):
    """Refuse the request with an HTTP status."""

    status: int = 500
    message: str = "The script says to fail."
    retry_after: int | None = None
    code: str | None = None


@dataclass(frozen=True)
class Cut(_Step):
    """Say `text`, and then break off."""

    text: str = ""


@dataclass(frozen=True)
class Hang(_Step):
    """Say `text`, and then nothing until the caller gives up, which sets the model's `hung_up`."""

    text: str = ""


Part = str | Say | Think | Refuse | Call | Interleave | Cut | Hang
Step = Part | Sequence[Part] | Fail


class BrokenOffError(UpstreamError):
    pass


class ScriptedModel:
    """Each call takes the next step. A string stands for `Say`, and a list for one reply with several parts.

    `requests` keeps each call as a Chat Completions body.
    As a context manager it checks, at the end, that every call was foreseen and every step was used.
    """

    def __init__(self, *steps: Step) -> None:
        self._steps = deque(steps)
        self._problems: list[str] = []
        self.requests: list[Json] = []
        self.hung_up = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None or self._problems:
            self.verify()

    def add(self, *steps: Step) -> None:
        self._steps.extend(steps)

    def verify(self) -> None:
        unused = [f"The script has steps that were never reached: {list(self._steps)}"] if self._steps else []
        if problems := self._problems or unused:
            raise AssertionError("\n".join(problems))

    async def profile(self) -> Profile:
        return Profile("testing/scripted")

    async def stream(self, request: ModelRequest) -> AsyncGenerator[list[Delta], None]:
        reader = ReplyReader()
        async with aclosing(self._play(request_body("scripted", request))) as chunks:
            async for chunk in chunks:
                yield reader.read([chunk])
        yield [reader.finish()]

    async def _play(self, body: Json) -> AsyncGenerator[Json, None]:
        """The chunks of the next step's reply. Usage counts words."""
        steps = self._next(body)
        step = steps[-1]
        if isinstance(step, Fail):
            raise UpstreamError(
                step.message, status=step.status, code=step.code, retry_after=str(step.retry_after or "") or None
            )
        deltas = list(_deltas(steps))
        try:
            for delta in deltas:
                yield {"choices": [{"index": 0, "delta": delta, "finish_reason": None, **_logprobs(delta, body)}]}
            if isinstance(step, Hang):
                await asyncio.Event().wait()
        except (asyncio.CancelledError, GeneratorExit):
            self.hung_up.set()
            raise
        if isinstance(step, Cut):
            raise BrokenOffError("The scripted model stopped before its reply was complete.")
        read = len(_text_of(body).split())
        yield {
            "choices": [{"index": 0, "delta": {}, "finish_reason": _finish_reason(steps)}],
            "usage": {"prompt_tokens": read, "completion_tokens": len(deltas), "total_tokens": read + len(deltas)},
        }

    def _next(self, body: Json) -> Sequence[_Step]:
        self.requests.append(body)
        number, text = len(self.requests), _text_of(body)
        if not self._steps:
            raise self._unforeseen(f"Call {number} came after the end of the script. It said: {text[-500:]!r}")
        step = self._steps.popleft()
        parts = [step] if isinstance(step, str | _Step) else step
        steps = [Say(part) if isinstance(part, str) else part for part in parts]
        for expected in (step.expect for step in steps):
            if expected not in text:
                raise self._unforeseen(f"Call {number} should have held {expected!r}. It said: {text[-500:]!r}")
        return steps

    def _unforeseen(self, problem: str) -> AssertionError:
        self._problems.append(problem)
        return AssertionError(problem)


def _deltas(steps: Sequence[_Step]) -> Iterator[Json]:
    numbers = count()
    for step in steps:
        if isinstance(step, Call | Interleave):
            calls = [_pieces(call, next(numbers)) for call in (step.calls if isinstance(step, Interleave) else [step])]
            yield from ({"tool_calls": [piece]} for pieces in zip_longest(*calls) for piece in pieces if piece)
        elif isinstance(step, Say | Think | Refuse | Cut | Hang):
            field = (
                "reasoning_content" if isinstance(step, Think) else "refusal" if isinstance(step, Refuse) else "content"
            )
            yield from ({field: word} for word in _words(step.text))


def _pieces(call: Call, index: int) -> Iterator[Json]:
    function = {"name": call.name, "arguments": ""}
    yield {"index": index, "id": call.id or new_id("call_"), "type": "function", "function": function}
    for word in _words(call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)):
        yield {"index": index, "function": {"arguments": word}}


def _logprobs(delta: Json, body: Json) -> Json:
    if not (body.get("logprobs") and (word := delta.get("content"))):
        return {}
    tokens = [word, *(f"<{rank}>" for rank in range(1, body.get("top_logprobs") or 0))]
    ranked = [{"token": token, "logprob": -0.5 - at, "bytes": list(token.encode())} for at, token in enumerate(tokens)]
    return {"logprobs": {"content": [ranked[0] | {"top_logprobs": ranked[: body.get("top_logprobs") or 0]}]}}


def _finish_reason(steps: Sequence[_Step]) -> str:
    if isinstance(last := steps[-1], Say) and last.finish != "stop":
        return last.finish
    return "tool_calls" if any(isinstance(step, Call | Interleave) for step in steps) else "stop"


def _words(text: str) -> list[str]:
    return re.findall(r"\s*\S+|\s+", text)


def _text_of(body: Json) -> str:
    contents: list[Any] = [message.get("content") or "" for message in body["messages"]]
    return "\n".join(c if isinstance(c, str) else "\n".join(part.get("text", "") for part in c) for c in contents)
