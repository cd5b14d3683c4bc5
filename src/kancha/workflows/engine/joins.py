"""Events that are held until others come: for `ctx.collect_events`, and for steps with several event parameters."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from kancha.workflows.events import Event, HumanResponseEvent
from kancha.workflows.graph import Graph, Step

Numbered = tuple[int, Event]


@dataclass(slots=True)
class Buffer:
    need: dict[type[Event], int]
    have: dict[type[Event], list[Event]] = field(default_factory=dict)

    def missing(self) -> dict[type[Event], int]:
        return {kind: lack for kind, count in self.need.items() if (lack := count - len(self.have.get(kind, ()))) > 0}


@dataclass(slots=True)
class Joins:
    buffers: dict[tuple[str, str], Buffer] = field(default_factory=dict)
    held: dict[str, dict[type[Event], deque[Numbered]]] = field(default_factory=dict)

    def collect(self, step: str, name: str, event: Event, need: dict[type[Event], int]) -> list[Event] | None:
        """All of the buffer, if `event` completes it. An event that it has no place for is dropped."""
        buffer = self.buffers.get((step, name)) or Buffer(need)
        buffer.need, kind = need, type(event)
        if len(buffer.have.get(kind, ())) >= need.get(kind, 0):
            return None
        buffer.have.setdefault(kind, []).append(event)
        if buffer.missing():
            self.buffers[step, name] = buffer
            return None
        self.buffers.pop((step, name), None)
        return [member for members in buffer.have.values() for member in members]

    def hold(self, step: Step, number: int, event: Event) -> tuple[Event, ...] | None:
        """An event for each of the step's parameters, the oldest that will do, once there is one."""
        queues = self.held.setdefault(step.name, {})
        queues.setdefault(type(event), deque()).append((number, event))
        oldest = sorted(entry for queue in queues.values() for entry in islice(queue, len(step.inputs)))
        if (chosen := _assign(step, list(step.inputs.values()), oldest)) is None:
            return None
        for entry in chosen:
            queue = queues[type(entry[1])]
            queue.remove(entry)
            if not queue:
                del queues[type(entry[1])]
        if not queues:
            del self.held[step.name]
        return tuple(member for _, member in chosen)

    def stuck(self, graph: Graph) -> tuple[str, str] | None:
        """For a run in which no step is at work: a step whose join can never be completed, and what it lacks."""
        joins = list(self._lacks(graph))
        if not joins or any(all(_may_come(graph, kinds) for kinds, _ in lacks) for _, lacks in joins):
            return None
        if not all(self._only_joins(graph, graph.steps[name]) for name in graph.entrances):
            return None
        step, lacks = joins[0]
        return step, " and ".join(f"{count} {' or '.join(k.__name__ for k in kinds)}" for kinds, count in lacks)

    def _only_joins(self, graph: Graph, step: Step) -> bool:
        """Whether all that the step can get from outside would go into a join that it has begun."""
        needed = {kind for (name, _), buffer in self.buffers.items() if name == step.name for kind in buffer.need}
        return step.name in self.held or graph.from_outside.intersection(step.takes) <= needed

    def _lacks(self, graph: Graph) -> Iterator[tuple[str, list[tuple[Sequence[type[Event]], int]]]]:
        for (name, _), buffer in self.buffers.items():
            yield name, [((kind,), count) for kind, count in buffer.missing().items()]
        for name, queues in self.held.items():
            step, spare = graph.steps[name], {kind: len(queue) for kind, queue in queues.items()}
            lacks: list[tuple[Sequence[type[Event]], int]] = []
            for wanted in step.inputs.values():
                if filler := next((kind for kind, left in spare.items() if left and step.fits(kind, wanted)), None):
                    spare[filler] -= 1
                else:
                    lacks.append((wanted, 1))
            yield name, lacks


def _may_come(graph: Graph, kinds: Sequence[type[Event]]) -> bool:
    """From outside, or by way of it. A step that takes subclasses can be sent some that the graph never names."""
    made = (graph.start, *(kind for step in graph.steps.values() for kind in step.returns))
    return any(
        kind in graph.from_outside
        or (graph.takers(kind) and (issubclass(kind, HumanResponseEvent) or not issubclass(kind, made)))
        for kind in kinds
    )


def _assign(step: Step, parameters: list[tuple[type[Event], ...]], events: list[Numbered]) -> list[Numbered] | None:
    if not parameters:
        return []
    if len(events) < len(parameters):
        return None
    for at, entry in enumerate(events):
        if step.fits(type(entry[1]), parameters[0]):
            rest = _assign(step, parameters[1:], events[:at] + events[at + 1 :])
            if rest is not None:
                return [entry, *rest]
    return None
