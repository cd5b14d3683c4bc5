"""Names for annotating what a run returns."""

from typing import Any, TypeAlias, TypeVar

from kancha.workflows.events import StopEvent

StopEventT = TypeVar("StopEventT", bound=StopEvent)
RunResultT: TypeAlias = StopEventT | Any
