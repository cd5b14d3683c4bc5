"""Which events belong to which fan-out, worked out from annotations alone.

A returned list opens a level. The level holds the list's events and all that ordinary steps make of them. A step with
a list parameter closes it: what that step returns belongs to the level outside. So from outside, a fan-out looks like
one step that returns whatever its gatherers return.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TypeVar

from kancha.workflows.events import EventType
from kancha.workflows.graph import Step

_Node = TypeVar("_Node", bound=Hashable)


def reach(seeds: Iterable[_Node], following: Callable[[_Node], Iterable[_Node]]) -> set[_Node]:
    """The seeds and everything that follows from them."""
    found: set[_Node] = set()
    fresh = set(seeds)
    while fresh:
        found |= fresh
        fresh = {after for node in fresh for after in following(node)} - found
    return found


class Levels:
    def __init__(self, steps: Mapping[str, Step]) -> None:
        self._gathering = [step for step in steps.values() if step.gathers]
        self._ordinary = [step for step in steps.values() if not step.gathers]
        self.by_fan_out = {name: self.around(step.returns, {step}) for name, step in steps.items() if step.fans_out}

    def around(self, kinds: Iterable[EventType], within: set[Step]) -> set[EventType]:
        """The level of `kinds`. A loop back to one of the fan-outs that it lies `within` adds nothing."""

        def following(kind: EventType) -> list[EventType]:
            return [made for step in self._ordinary if step.accepts(kind) for made in self._outcome(step, within)]

        return reach(kinds, following)

    def gatherers(self, level: set[EventType]) -> list[Step]:
        return [step for step in self._gathering if any(map(step.accepts, level))]

    def _outcome(self, step: Step, within: set[Step]) -> Iterable[EventType]:
        if not step.fans_out:
            return step.returns
        if step in within:
            return ()
        inside = within | {step}
        closers = self.gatherers(self.around(step.returns, inside))
        return {made for closer in closers for made in self._outcome(closer, inside if step.gathers else within)}
