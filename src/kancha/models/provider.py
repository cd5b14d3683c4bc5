"""What a provider plugin is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from kancha.core.health import Status
from kancha.core.model import Embedder, Model
from kancha.observability.activity import Activity


@dataclass(frozen=True, slots=True)
class ProviderContext:
    """`name` is the provider's name in the config, and `root` the folder that relative paths start from."""

    name: str
    root: Path
    activity: Activity


@dataclass(frozen=True, slots=True)
class Condition:
    """`unhealthy` means that it cannot answer at all. When it is not healthy, `detail` gives the next step."""

    status: Status
    detail: str


@dataclass(frozen=True, slots=True)
class Checkup(Condition):
    """The condition of a provider, which all of its models share, and of those that have `troubles` of their own."""

    troubles: Mapping[str, Condition] = field(default_factory=dict)


class Provider(Protocol):
    """A source of models, built as `cls(settings, context)`, where `settings` is an instance of `cls.Settings`.

    Building one, and asking it for a model, is quick and touches no network: the work starts when the model is used.
    """

    def chat(self, model: str) -> Model: ...

    def embedder(self, model: str) -> Embedder: ...

    async def list_models(self) -> list[str]:
        """The names, without the provider's, that are ready to use."""

    async def check(self, models: Sequence[str] = ()) -> Checkup:
        """`models` are those that the project's agents and aliases lead to."""

    async def close(self) -> None: ...
