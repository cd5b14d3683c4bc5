"""How events become invocations: routing, fan-outs and joins. Part of the reducer, and as pure."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from kancha.workflows.collect import Race, Take
from kancha.workflows.engine.state import FanOut, Invocation, State
from kancha.workflows.engine.waits import Wait
from kancha.workflows.events import Event, InputRequiredEvent, UnhandledEvent
from kancha.workflows.graph import Graph, Step

NO_RECOVERIES: Mapping[str, int] = {}


@dataclass(frozen=True, slots=True)
class Lost:
    """An invocation lost a race."""

    invocation: Invocation


# For the runner: an invocation to start, a wait that opened or ended, an event to publish, an invocation to stop.
Signal = Invocation | Wait | Event | Lost


class Flow:
    def __init__(self, graph: Graph, state: State) -> None:
        self.graph, self.state = graph, state
        self.signals: list[Signal] = []

    def next_id(self) -> int:
        self.state.last_id += 1
        return self.state.last_id

    def route(self, event: Event, target: str | None, branch_of: int | None, recoveries: Mapping[str, int]) -> None:
        """A step that is woken by the event does not also start with it."""
        woken = self._wake(event) if self.state.waits.open else ()
        takers = self.graph.takers(type(event)) if target is None else (self.graph.steps[target],)
        for step in takers:
            if step.name in woken:
                continue
            if step.gathers:
                self._gather(step, event, branch_of)
            elif len(step.inputs) == 1:
                self.invoke(step, (event,), branch_of, recoveries)
            elif events := self.state.joins.hold(step, self.next_id(), event):
                self.invoke(step, events, branch_of, recoveries)
        if not (takers or woken or isinstance(event, InputRequiredEvent)):
            kind, idle = type(event), len(self.state.invocations) <= len(self.state.waits.open)
            name = f"{kind.__module__}.{kind.__name__}"
            self.signals.append(UnhandledEvent(event_type=kind.__name__, qualified_name=name, idle=idle))

    def invoke(
        self, step: Step, events: tuple[Event, ...], branch_of: int | None, recoveries: Mapping[str, int]
    ) -> Invocation:
        invocation = Invocation(self.next_id(), step, events, branch_of, recoveries)
        self.state.invocations[invocation.id] = invocation
        if branch_of and (fan_out := self.state.fan_outs.get(branch_of)):
            fan_out.open.add(invocation.id)
        self.signals.append(invocation)
        return invocation

    def retire(self, invocation: Invocation) -> None:
        if self.state.invocations.pop(invocation.id, None):
            for wait in invocation.waits.values():
                if not wait.outcome:
                    self.settle(wait, "abandoned", None)
            if invocation.branch_of:
                self._leave(invocation.branch_of, invocation.id)

    def settle(
        self, wait: Wait, outcome: Literal["expired", "answered", "abandoned"], answer: Event | Exception | None
    ) -> None:
        wait.outcome, wait.answer = outcome, answer
        self.state.waits.remove(wait)
        self.signals.append(wait)

    def fan_out(self, source: Invocation, events: Sequence[Event]) -> None:
        gathered: dict[str, list[Event]] = {name: [] for name in self.graph.gatherers.get(source.step.name, ())}
        # It counts as one of its own branches until all have begun, so that it cannot close early.
        fan_out = FanOut(number := self.next_id(), source.branch_of, gathered, {number})
        self.state.fan_outs[number] = fan_out
        if outer := self.state.fan_outs.get(source.branch_of or 0):
            outer.inner.add(number)
            if gathered:
                outer.open.add(number)
        for event in events:
            if number in self.state.fan_outs:
                self.route(event, None, number, source.recoveries)
        self._leave(number, number)

    def _wake(self, event: Event) -> set[str]:
        answered = self.state.waits.matching(event)
        for wait in answered:
            self.settle(wait, "answered", event)
        return {wait.step for wait in answered}

    def _gather(self, step: Step, event: Event, branch_of: int | None) -> None:
        if branch_of is None:
            message = "Step %r takes its list from a returned list, so it ignores a %s that came from none."
            logging.getLogger("kancha.workflows").warning(message, step.name, type(event).__name__)
        elif (fan_out := self.state.fan_outs.get(branch_of)) and step.name in fan_out.gathered:
            fan_out.gathered[step.name].append(event)
            if isinstance(step.gathers, Take) and len(fan_out.gathered[step.name]) == step.gathers.n:
                self._release(fan_out, step.name)
                if isinstance(step.gathers, Race):
                    self._stop_branches(fan_out)
                    self._close(fan_out)

    def _release(self, fan_out: FanOut, name: str) -> None:
        self.invoke(self.graph.steps[name], tuple(fan_out.gathered.pop(name)), fan_out.branch_of, NO_RECOVERIES)
        if not fan_out.gathered and fan_out.branch_of:
            self._leave(fan_out.branch_of, fan_out.id)

    def _leave(self, branch_of: int, member: int) -> None:
        if fan_out := self.state.fan_outs.get(branch_of):
            fan_out.open.discard(member)
            if not fan_out.open:
                self._close(fan_out)

    def _close(self, fan_out: FanOut) -> None:
        del self.state.fan_outs[fan_out.id]
        if outer := self.state.fan_outs.get(fan_out.branch_of or 0):
            outer.inner.discard(fan_out.id)
        for name in list(fan_out.gathered):
            self._release(fan_out, name)

    def _stop_branches(self, fan_out: FanOut) -> None:
        for number in sorted(fan_out.inner):
            self._stop_branches(self.state.fan_outs.pop(number))
        for number in sorted(fan_out.open):
            if invocation := self.state.invocations.get(number):
                invocation.branch_of = None
                self.signals.append(Lost(invocation))
                self.retire(invocation)
