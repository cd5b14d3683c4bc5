"""Models that run on this machine. Nothing heavy is imported, fetched or started until one of them is used."""

import asyncio
from collections.abc import Sequence
from functools import partial

from kancha.core.errors import KanchaError, NotFoundError
from kancha.models.local.auto import Auto
from kancha.models.local.chat import LocalModel
from kancha.models.local.embedder import LocalEmbedder
from kancha.models.local.names import ModelFile, Names
from kancha.models.local.pool import Pool
from kancha.models.local.settings import LocalSettings
from kancha.models.local.sources import AUTO, CHAT_MODELS, EMBEDDING_MODELS, Source, find_source
from kancha.models.local.store import Store
from kancha.models.provider import Checkup, Condition, ProviderContext


class LocalProvider:
    Settings = LocalSettings

    def __init__(self, settings: LocalSettings, context: ProviderContext) -> None:
        self._name = context.name
        self._may_download = settings.download
        self._names = Names(settings, context.root)
        self._store = Store(context.activity, download=settings.download)
        self._auto = Auto(self._store, context.activity)
        self._pool = Pool(settings, context.activity)
        self._embedders = {
            name: LocalEmbedder(f"{context.name}/{name}", source, self._store, settings.threads)
            for name, source in EMBEDDING_MODELS.items()
        }

    def chat(self, model: str) -> LocalModel:
        target = self._auto if model == AUTO else self._names.resolve(model)
        return LocalModel(self._name, partial(self._fetch, target), self._pool)

    def embedder(self, model: str) -> LocalEmbedder:
        source = find_source(model)
        if source and source.name in self._embedders:
            return self._embedders[source.name]
        known = ", ".join(embedder.name for embedder in self._embedders.values())
        raise NotFoundError(
            f"There is no local embedding model {model!r}. Choose from: {known}.", param="model", code="model_not_found"
        )

    async def list_models(self) -> list[str]:
        return await asyncio.to_thread(self._ready_names)

    async def check(self, models: Sequence[str] = ()) -> Checkup:
        try:
            auto = self._auto.current() if AUTO in models else None
        except KanchaError as error:
            return Checkup("degraded", error.message)
        troubles = {model: trouble for model in models if (trouble := self._trouble(model))}
        if auto and (caveat := self._auto.caveat(auto)):
            troubles[AUTO] = Condition("degraded", caveat)
        if crashes := self._pool.troubles:
            return Checkup("degraded", " ".join(crashes), troubles)
        detail = f"{self._name}/{AUTO} is {auto.source.name}." if auto else "Models are started on first use."
        return Checkup("healthy", detail, troubles)

    async def close(self) -> None:
        embedders = [embedder.close() for embedder in self._embedders.values()]
        await asyncio.gather(self._pool.close(), self._store.close(), *embedders)

    def _trouble(self, model: str) -> Condition | None:
        """Why a model's file cannot be had, as far as that is known without the network."""
        if (source := find_source(model)) and source.name in self._embedders:
            return None
        try:
            candidates = list(CHAT_MODELS.values()) if model == AUTO else [self._names.resolve(model)]
            if self._may_download or any(isinstance(one, ModelFile) or self._store.find(one) for one in candidates):
                return None
        except KanchaError as error:
            return Condition("unhealthy", error.message)
        advice = f"Run `kancha models pull {model}`."
        return Condition("unhealthy", f"{self._name}/{model} is not here, and downloads are turned off. {advice}")

    async def _fetch(self, target: Auto | Source | ModelFile) -> ModelFile:
        if isinstance(target, ModelFile):
            return target
        stored = await (target.fetch() if isinstance(target, Auto) else self._store.fetch(target))
        name = stored.source.name
        return ModelFile(name, stored.files[0], f"If it is damaged, run `kancha models remove {name}` and try again.")

    def _ready_names(self) -> list[str]:
        return [AUTO, *(stored.source.name for stored in self._store.contents()), *self._names.on_disk()]
