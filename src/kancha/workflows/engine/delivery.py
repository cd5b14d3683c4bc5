"""Events from outside: which run of a family takes one, and what a family is waiting for."""

from collections.abc import Iterator

from kancha.workflows.engine.runner import Runner
from kancha.workflows.engine.waits import PREFIX, address_of
from kancha.workflows.errors import WorkflowRuntimeError
from kancha.workflows.events import Event
from kancha.workflows.graph import Graph


def check_target(graph: Graph, event: Event, name: str | None) -> None:
    if not isinstance(event, Event):
        raise WorkflowRuntimeError(f"Only an event can be sent, not a {type(event).__name__}. Wrap it in one.")
    if name is None:
        return
    if not (step := graph.steps.get(name)):
        raise WorkflowRuntimeError(f"There is no step {name[:100]!r}. Choose from: {', '.join(graph.steps)}.")
    if step.gathers:
        raise WorkflowRuntimeError(f"Step {name!r} takes its list from a returned list, so nothing can be sent to it.")
    if not step.accepts(type(event)):
        raise WorkflowRuntimeError(f"Step {name!r} does not take a {type(event).__name__}. Send it to another step.")


def family(runner: Runner) -> Iterator[Runner]:
    if not runner.stopped:
        yield runner
        for child in runner.children:
            yield from family(child)


def candidates(root: Runner, event: Event) -> list[Runner]:
    """The runs of a family that an event may be for. One that names its wait needs no search."""
    owner = root.waiting.get(address_of(event))
    return [owner] if owner else list(family(root))


def claims(runner: Runner, event: Event) -> int:
    """How many of the run's own questions `event` could be the answer to, up to 2. All silent waits count as one."""
    state, address = runner.state, address_of(event)
    waits = state.waits.matching(event, questions=2)
    if waits:
        return max(sum(wait.question is not None for wait in waits), 1)
    if not runner.program.graph.takers(type(event)):
        return 0
    return int(address in state.questions if address.startswith(PREFIX) else bool(state.questions))


def recipient(root: Runner, event: Event) -> Runner | None:
    """A run that is waiting for the event comes before one that merely has a step for it."""
    members = candidates(root, event)
    if waiting := next((runner for runner in members if claims(runner, event)), None):
        return waiting
    if address_of(event).startswith(PREFIX):
        return None
    kind = type(event)
    return next(
        (
            runner
            for runner in members
            if runner.program.graph.takers(kind) and (runner is root or kind in runner.program.graph.from_outside)
        ),
        None,
    )
