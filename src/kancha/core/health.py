from dataclasses import dataclass
from typing import Literal

Status = Literal["healthy", "degraded", "unhealthy"]


@dataclass(frozen=True, slots=True)
class Component:
    """The state of one part of a project. When it is not healthy, `detail` gives the next step."""

    name: str
    status: Status
    detail: str
