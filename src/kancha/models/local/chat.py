"""A local chat model: the ordinary adapter, with what the engine and small models need around it."""

import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace

from kancha.core.errors import KanchaError, RequestError, UpstreamError
from kancha.core.items import Json
from kancha.core.model import TOO_LONG, Delta, Finish, ModelRequest, Profile, Text, Thought
from kancha.core.tool import ToolSpec
from kancha.core.usage import Usage
from kancha.models.chat_format import ReplyReader, request_body
from kancha.models.local.engine import CrashError, Engine
from kancha.models.local.names import ModelFile
from kancha.models.local.pool import Pool
from kancha.models.local.prompting import adapt, forced_tools, read_call
from kancha.models.local.repetition import is_circling
from kancha.models.openai_compatible import ChatModel

Reply = AsyncGenerator[list[Delta], None]
OVERFLOW = re.compile(r"\((\d+) tokens\) exceeds the available context size")


class LocalModel:
    """It has no `relay`, so that no request reaches the engine without being fitted to it."""

    def __init__(self, provider: str, fetch: Callable[[], Awaitable[ModelFile]], pool: Pool) -> None:
        self._provider = provider
        self._fetch = fetch
        self._pool = pool
        self._file: ModelFile | None = None

    async def profile(self) -> Profile:
        file = await self._locate()
        async with self._pool.use(file) as supervisor:
            return (await supervisor.traits()).profile(f"{self._provider}/{file.name}")

    async def stream(self, request: ModelRequest) -> Reply:
        file = await self._locate()
        name = f"{self._provider}/{file.name}"
        async with self._pool.use(file) as supervisor, supervisor.slot() as engine:
            adapted = adapt(request, name, engine.traits)
            # Whoever sets a length, wants JSON or asks a large model may really want a hundred lines that are alike.
            trusted = "max_tokens" in request.options or adapted.output or not engine.traits.reply_tokens
            reply = _generate(engine, name, adapted, stop_circling=not trusted)
            if tools := forced_tools(request):
                reply = _as_call(reply, tools)
            elif adapted.opening:
                reply = _opened(reply, adapted.opening)
            is_trimmed = request.options.get("logprobs") and not request.options.get("top_logprobs")
            try:
                async with aclosing(reply):
                    async for deltas in reply:
                        yield _without_alternatives(deltas) if is_trimmed else deltas
            except UpstreamError as error:
                raise await _diagnose(error, engine, name) from None

    async def count(self, request: ModelRequest) -> int:
        file = await self._locate()
        name = f"{self._provider}/{file.name}"
        async with self._pool.use(file) as supervisor, supervisor.slot() as engine:
            body = request_body(name, replace(adapt(request, name, engine.traits), stream=False))
            return int((await engine.endpoint.call("/chat/completions/input_tokens", body))["input_tokens"])

    async def _locate(self) -> ModelFile:
        """Settled once, so that the model which answers is the one that the profile named."""
        self._file = self._file or await self._fetch()
        return self._file


async def _generate(engine: Engine, name: str, request: ModelRequest, *, stop_circling: bool) -> Reply:
    """As a rule a stream, even when nobody is watching: only a stream can be stopped when it starts to circle."""
    body = request_body(name, request) | {"timings_per_token": True}
    model, reader, text = ChatModel(engine.endpoint, name, Profile(name)), ReplyReader(), ""
    async with aclosing(model.relay(body, reader)) as reply:
        async for chunks, deltas in reply:
            end = _paragraph_end(text, deltas) if request.opening else None
            if deltas := deltas[:end]:
                yield deltas
            text += _text_of(deltas)
            if end is not None:
                finish = Finish("stop", _usage_so_far(chunks[-1]))
                break
            if stop_circling and is_circling(text) and not reader.finished(1):
                finish = Finish("length", _usage_so_far(chunks[-1]))
                break
        else:
            finish = reader.finish()
    yield [finish]


def _paragraph_end(text: str, deltas: list[Delta]) -> int | None:
    """How many of `deltas` come before a blank line, unless a colon leads on to what follows it.

    A model that must have its reply begun for it answers in its first paragraph, and makes things up after that.
    """
    for position, delta in enumerate(deltas):
        text += _text_of([delta])
        if text.endswith("\n\n") and text.strip() and not text.rstrip().endswith(":"):
            return position
    return None


async def _opened(reply: Reply, opening: str) -> Reply:
    """The engine streams only what follows the opening. It waits for the first words, so a refusal comes before it."""
    async with aclosing(reply):
        first = await anext(reply)
        if isinstance(start := first[0], Text):
            start.text = start.text.removeprefix(opening[len(opening.rstrip()) :])
        yield [Text(opening), *first]
        async for deltas in reply:
            yield deltas


async def _as_call(reply: Reply, tools: Sequence[ToolSpec]) -> Reply:
    deltas: list[Delta] = []
    async with aclosing(reply):
        async for batch in reply:
            deltas += batch
            if thoughts := [delta for delta in batch if isinstance(delta, Thought)]:
                yield [*thoughts]
    call, finish = read_call(_text_of(deltas), tools), deltas[-1]
    yield [call, finish] if call else [finish]


async def _diagnose(error: UpstreamError, engine: Engine, name: str) -> KanchaError:
    if too_long := OVERFLOW.search(error.message):
        return RequestError(
            f"The prompt has {too_long[1]} tokens, and {name} reads at most {engine.traits.context_tokens}. "
            "Shorten it, or raise the local provider's context_tokens.",
            code=TOO_LONG,
        )
    if error.status >= 500 and await engine.has_died():
        return CrashError(f"{name} stopped in the middle of its reply ({engine.fate}). Try again: it will restart.")
    return error


def _without_alternatives(deltas: list[Delta]) -> list[Delta]:
    for token in (token for delta in deltas if isinstance(delta, Text) for token in delta.logprobs or ()):
        token["top_logprobs"] = []
    return deltas


def _text_of(deltas: list[Delta]) -> str:
    return "".join(delta.text for delta in deltas if isinstance(delta, Text))


def _usage_so_far(chunk: Json) -> Usage:
    timings = chunk.get("timings", {})
    cached = timings.get("cache_n", 0)
    return Usage(timings.get("prompt_n", 0) + cached, timings.get("predicted_n", 0), cached)
