"""What the checkups of providers mean for a project. Only an agent that cannot answer at all makes it unhealthy."""

from collections.abc import Mapping, Sequence

from kancha.core.health import Component
from kancha.models.provider import Checkup, Condition

WELL = Condition("healthy", "")


def provider_state(name: str, checkup: Checkup) -> Component:
    details = [problem.detail for problem in (checkup, *checkup.troubles.values()) if problem.status != "healthy"]
    return Component(f"provider {name}", "degraded" if details else "healthy", " ".join(details) or checkup.detail)


def agent_state(name: str, models: Sequence[str], conditions: Mapping[str, Condition]) -> Component:
    """`models` are those that the agent tries, in order. One that has no entry in `conditions` is taken to be well."""
    name, found = f"agent {name}", [conditions.get(model, WELL) for model in models]
    problems = " ".join(dict.fromkeys(one.detail for one in found if one.status != "healthy"))
    if all(one.status == "unhealthy" for one in found):
        return Component(name, "unhealthy", f"It cannot answer. {problems}")
    return Component(name, "degraded" if problems else "healthy", problems or f"Uses {', then '.join(models)}.")
