"""What a provider plugin is."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from kancha.core.health import Component
from kancha.core.model import Embedder, Model
from kancha.observability.activity import Activity


@dataclass(frozen=True, slots=True)
class ProviderContext:
    """`name` is the provider's name in the config, and `root` the folder that relative paths start from."""

    name: str
    root: Path
    activity: Activity


class Provider(Protocol):
    """A source of models, built as `cls(settings, context)`, where `settings` is an instance of `cls.Settings`.

    Building one, and asking it for a model, is quick and touches no network: the work starts when the model is used.
    """

    def chat(self, model: str) -> Model: ...

    def embedder(self, model: str) -> Embedder: ...

    async def list_models(self) -> list[str]:
        """The names, without the provider's, that are ready to use."""

    async def check(self) -> Component: ...

    async def close(self) -> None: ...
