"""The adapter for every service that speaks OpenAI's Chat Completions and Embeddings."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from pydantic import Field

from kancha.config.schema import ProviderSettings
from kancha.config.values import Secret, Url
from kancha.core.errors import UpstreamError, suggest
from kancha.core.items import Json
from kancha.core.model import Delta, Embeddings, ModelRequest, Profile
from kancha.models.chat_format import ReplyReader, request_body
from kancha.models.endpoint import Address, Endpoint
from kancha.models.provider import Checkup, Condition, ProviderContext

# OpenAI takes 2,048 inputs and 300,000 tokens in a request; 64 of the largest chunks stay under both.
EMBEDDING_BATCH = 64
MALFORMED = (AttributeError, KeyError, TypeError, ValueError)


class CompatibleSettings(ProviderSettings):
    base_url: Url
    """The API's base URL, such as `http://127.0.0.1:11434/v1`. May be `env:NAME` or `secret:KEY`."""
    api_key: Secret | None = None
    """Sent as a bearer token. May be `env:NAME` or `secret:KEY`."""
    timeout: float = Field(default=300, gt=0)
    """Seconds of silence after which a call fails."""


class OpenAISettings(CompatibleSettings):
    base_url: Url = Field(default="https://api.openai.com/v1", validate_default=True)
    """The API's base URL. May be `env:NAME` or `secret:KEY`."""
    api_key: Secret
    """The API key. May be `env:NAME` or `secret:KEY`."""


class ChatModel:
    def __init__(self, endpoint: Endpoint, model: str, profile: Profile, *, length_field: str = "max_tokens") -> None:
        self._endpoint = endpoint
        self._model = model
        self._profile = profile
        self._length_field = length_field

    async def profile(self) -> Profile:
        return self._profile

    async def stream(self, request: ModelRequest) -> AsyncGenerator[list[Delta], None]:
        body = request_body(self._model, request)
        if "max_tokens" in body:
            body[self._length_field] = body.pop("max_tokens")
        reader = ReplyReader()
        async with aclosing(self.relay(body, reader)) as reply:
            async for _, deltas in reply:
                if deltas:
                    yield deltas
        yield [reader.finish()]

    async def relay(self, body: Json, reader: ReplyReader) -> AsyncGenerator[tuple[list[Json], list[Delta]], None]:
        """Send a Chat Completions `body` as it is. Yield the chunks, or the one completion, and what they say."""
        body = {**body, "model": self._model}
        try:
            if not body.get("stream"):
                completion = await self._endpoint.call("/chat/completions", body)
                if not completion["choices"]:
                    raise ValueError
                deltas = reader.read([completion])
                self._check(reader)
                yield [completion], deltas
                return
            async with aclosing(self._endpoint.events("/chat/completions", body)) as events:
                async for chunks in events:
                    deltas = reader.read(chunks)
                    if deltas or not reader.breakdown:
                        yield chunks, deltas
                    self._check(reader)
        except MALFORMED:
            raise self._endpoint.failure("sent a reply that is not a chat completion. Check its base_url.") from None
        if not reader.finished(body.get("n") or 1):
            raise self._endpoint.cut_off()

    def _check(self, reader: ReplyReader) -> None:
        if reader.breakdown:
            raise self._endpoint.failure(f"broke off its reply ({reader.breakdown}). Try again.")


class RemoteEmbedder:
    def __init__(self, endpoint: Endpoint, model: str, name: str) -> None:
        self._endpoint = endpoint
        self._model = model
        self.name = name

    async def embed(self, texts: Sequence[str]) -> Embeddings:
        import numpy as np  # A server that only relays chat never pays for it.

        batches, tokens = [], 0
        try:
            for start in range(0, len(texts), EMBEDDING_BATCH):
                batch = list(texts[start : start + EMBEDDING_BATCH])
                reply = await self._endpoint.call("/embeddings", {"model": self._model, "input": batch})
                rows = sorted(reply["data"], key=lambda row: row.get("index", 0))
                batches.append(np.array([row["embedding"] for row in rows], np.float32))
                if batches[-1].ndim != 2 or len(rows) != len(batch):
                    raise ValueError
                tokens += int((reply.get("usage") or {}).get("prompt_tokens") or 0)
            return Embeddings(np.concatenate(batches), tokens)
        except MALFORMED:
            raise self._endpoint.failure(
                f"did not send one vector for each text. Is {self._model!r} an embedding model?"
            ) from None


class CompatibleProvider:
    Settings: type[CompatibleSettings] = CompatibleSettings
    length_field = "max_tokens"

    def __init__(self, settings: CompatibleSettings, context: ProviderContext) -> None:
        self._name = context.name
        self._endpoint = Endpoint(
            Address(
                label=f"Provider {context.name!r}",
                url=settings.base_url.reveal(),
                shown_url=str(settings.base_url),
                api_key=settings.api_key.reveal() if settings.api_key else None,
                timeout=settings.timeout,
            )
        )

    def chat(self, model: str) -> ChatModel:
        return ChatModel(self._endpoint, model, Profile(f"{self._name}/{model}"), length_field=self.length_field)

    def embedder(self, model: str) -> RemoteEmbedder:
        return RemoteEmbedder(self._endpoint, model, f"{self._name}/{model}")

    async def list_models(self) -> list[str]:
        listing = await self._endpoint.call("/models")
        try:
            return [str(model["id"]) for model in listing["data"] or ()]
        except MALFORMED:
            raise self._endpoint.failure("sent something other than a list of models. Check its base_url.") from None

    async def check(self, models: Sequence[str] = ()) -> Checkup:
        """A model that is not listed is only in doubt: some servers answer to any name, and some keep no list."""
        address = self._endpoint.address
        try:
            listed = await self.list_models()
        except UpstreamError as error:
            return Checkup("degraded" if error.status < 500 else "unhealthy", error.message)
        # Ollama lists `qwen3` as `qwen3:latest`, and Gemini puts `models/` before each name.
        known = {*listed, *(name.removeprefix("models/").removesuffix(":latest") for name in listed)}
        troubles = {
            model: Condition(
                "degraded",
                f"{address.label} does not list {model!r}.{suggest(model, listed) or ' Fetch the model there first.'}",
            )
            for model in models
            if model not in known
        }
        return Checkup("healthy", f"Answers at {address.shown_url}.", troubles)

    async def close(self) -> None:
        await self._endpoint.close()


class OpenAIProvider(CompatibleProvider):
    Settings = OpenAISettings
    length_field = "max_completion_tokens"  # Its reasoning models refuse the older name.
