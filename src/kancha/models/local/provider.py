"""Models that run on this machine."""

from kancha.core.errors import NotFoundError, UnavailableError
from kancha.core.health import Component
from kancha.core.home import kancha_home
from kancha.core.model import Model
from kancha.models.local.embedder import LocalEmbedder
from kancha.models.local.settings import LocalSettings
from kancha.models.local.sources import EMBEDDING_MODELS, find_source
from kancha.models.local.store import Store
from kancha.models.provider import ProviderContext


class LocalProvider:
    Settings = LocalSettings

    def __init__(self, settings: LocalSettings, context: ProviderContext) -> None:
        self._name = context.name
        self._store = Store(kancha_home() / "models", context.activity, download=settings.download)
        self._embedders = {
            name: LocalEmbedder(f"{context.name}/{name}", source, self._store, settings.threads)
            for name, source in EMBEDDING_MODELS.items()
        }

    def chat(self, model: str) -> Model:
        raise UnavailableError("Local chat is not built yet.")

    def embedder(self, model: str) -> LocalEmbedder:
        source = find_source(model)
        if source and source.name in self._embedders:
            return self._embedders[source.name]
        known = ", ".join(embedder.name for embedder in self._embedders.values())
        raise NotFoundError(
            f"There is no local embedding model {model!r}. Choose from: {known}.", param="model", code="model_not_found"
        )

    async def list_models(self) -> list[str]:
        return [stored.source.name for stored in self._store.contents()]

    async def check(self) -> Component:
        return Component(f"provider {self._name}", "healthy", "")

    async def close(self) -> None:
        for embedder in self._embedders.values():
            await embedder.close()
