"""From a name in a request to the models that may answer it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TypeVar

from kancha.config.schema import DEFAULT_EMBEDDING, Config
from kancha.core.errors import KanchaError, NotFoundError, UnavailableError, UpstreamError, suggest
from kancha.core.health import Component
from kancha.core.model import Embedder, Model
from kancha.models.health import agent_state, provider_state
from kancha.models.provider import Checkup, Provider

T = TypeVar("T")
SECONDS_TO_ANSWER_A_PROBE = 5


@dataclass(frozen=True, slots=True)
class Route:
    """Models to try in order."""

    models: list[Model]

    async def attempt(self, call: Callable[[Model], Awaitable[T]], has_spoken: Callable[[], bool]) -> T:
        """Call each model until one succeeds. Once a model `has_spoken`, its failure is final."""
        for model in self.models[:-1]:
            try:
                return await call(model)
            except (UpstreamError, UnavailableError):
                if has_spoken():
                    raise
        return await call(self.models[-1])


class Catalog:
    """`stand_ins` answer in place of the aliases or models whose names they have."""

    def __init__(self, providers: Mapping[str, Provider], config: Config, stand_ins: Mapping[str, Model]) -> None:
        self._providers = providers
        self._aliases = config.models
        self._agents = {name: agent.model for name, agent in config.agents.items() if agent.model}
        self._agent_names = list(config.agents)
        self._stand_ins = stand_ins

    def route(self, name: str) -> Route:
        return Route([self._chat(target) for target in self._targets(name)])

    def embedder(self, name: str) -> Embedder:
        """An alias gives its first model only: vectors from another could not be compared with the others."""
        if "/" not in (target := self._targets(name)[0]):
            what = f"{name!r} is an agent" if name in self._agent_names else f"This project has no model {name!r}"
            raise NotFoundError(
                f"{what}. For embeddings, use PROVIDER/MODEL or an alias of one, such as {DEFAULT_EMBEDDING}.",
                param="model",
                code="model_not_found",
            )
        provider, model = self._locate(target)
        return provider.embedder(model)

    async def names(self) -> list[str]:
        """Agents, aliases, and the models of each provider that answers."""
        listings = await asyncio.gather(*(self._list(name) for name in self._providers))
        return [*self._plain_names(), *(model for listing in listings for model in listing)]

    async def confirm(self, name: str) -> None:
        """Raise unless `name` is an agent, an alias, or a model that its provider lists."""
        if name not in self._agent_names and self._targets(name) == [name]:
            provider, model = self._locate(name)
            if model not in (known := await provider.list_models()):
                raise NotFoundError(
                    f"{name!r} is not among its provider's models.{suggest(model, known)}",
                    param="model",
                    code="model_not_found",
                )

    async def check(self) -> list[Component]:
        """The state of each provider, as far as it bears on the models that the config names, and of each agent."""
        named = {target for name in (*self._aliases, *self._agents.values()) for target in self._targets(name)}
        used = [target.partition("/")[::2] for target in sorted(named - self._stand_ins.keys())]
        probes = (self._check(name, [model for owner, model in used if owner == name]) for name in self._providers)
        checkups = dict(zip(self._providers, await asyncio.gather(*probes), strict=True))
        conditions = {f"{owner}/{model}": checkups[owner].troubles.get(model, checkups[owner]) for owner, model in used}
        return [
            *(provider_state(name, checkup) for name, checkup in checkups.items()),
            *(agent_state(name, self._targets(model), conditions) for name, model in self._agents.items()),
        ]

    def _targets(self, name: str) -> list[str]:
        """Follow aliases. A pattern never captures a provider's own models."""
        prefix, _, model = name.partition("/")
        if name in self._stand_ins or (model and prefix in self._providers):
            return [name]
        alias = self._aliases.get(name) or next(
            (alias for pattern, alias in self._aliases.items() if fnmatchcase(name, pattern)), None
        )
        return [found for target in alias.use for found in self._targets(target)] if alias else [name]

    def _chat(self, name: str) -> Model:
        if name in self._stand_ins:
            return self._stand_ins[name]
        provider, model = self._locate(name)
        return provider.chat(model)

    def _locate(self, name: str) -> tuple[Provider, str]:
        prefix, _, model = name.partition("/")
        if model and prefix in self._providers:
            return self._providers[prefix], model
        if model:
            hint = f"it has no provider {prefix!r}.{suggest(prefix, self._providers)}"
        else:
            hint = f"use an agent, an alias or PROVIDER/MODEL.{suggest(name, self._plain_names())}"
        raise NotFoundError(f"This project has no model {name!r}: {hint}", param="model", code="model_not_found")

    def _plain_names(self) -> list[str]:
        return [*self._agent_names, *(name for name in self._aliases if not set(name) & set("*?["))]

    async def _list(self, name: str) -> list[str]:
        try:
            async with asyncio.timeout(SECONDS_TO_ANSWER_A_PROBE):
                return [f"{name}/{model}" for model in await self._providers[name].list_models()]
        except (KanchaError, TimeoutError):
            return []  # One provider that is down must not hide the others; `check` tells of it.

    async def _check(self, name: str, models: list[str]) -> Checkup:
        try:
            async with asyncio.timeout(SECONDS_TO_ANSWER_A_PROBE):
                return await self._providers[name].check(models)
        except TimeoutError:
            return Checkup("unhealthy", f"Provider {name!r} gave no answer in {SECONDS_TO_ANSWER_A_PROBE} s. Is it up?")
