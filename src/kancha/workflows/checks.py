"""The faults that a graph can have. Each check yields sentences, and the first check to find any raises them."""

from collections.abc import Iterable, Iterator

from kancha.core.errors import suggest
from kancha.workflows.errors import WorkflowValidationError
from kancha.workflows.events import EventType, HumanResponseEvent, InputRequiredEvent, StepFailedEvent, StopEvent
from kancha.workflows.graph import Graph, Step
from kancha.workflows.levels import Levels, reach

_EXITS = (StopEvent, InputRequiredEvent)


def check_graph(graph: Graph, skipped: frozenset[str]) -> None:
    levels = Levels(graph.steps)
    for faults in (_unfed_lists(graph, levels), _never_made(graph), _never_taken(graph), _split_joins(graph, levels)):
        _refuse(faults)
    check_runnable(graph)
    optional = {"reachability": _unreachable, "terminal_event": _loose_answers, "dead_end": _dead_ends}
    _refuse(
        f"{fault} To allow it, put {name!r} in skip_graph_checks."
        for name, check in optional.items()
        if name not in skipped
        for fault in check(graph)
    )


def check_runnable(graph: Graph) -> None:
    """What must hold even with validation turned off: a step has one catcher, and a run has one type of state."""
    _refuse(_unclear_catchers(graph))
    for step in graph.steps.values():
        if step.state_type and graph.state_type and not issubclass(graph.state_type, step.state_type):
            raise ValueError(
                f"The step {step.name!r} wants a state of type {step.state_type.__name__}, and another step wants "
                f"{graph.state_type.__name__}. Use one type, or make one a subclass of the other."
            )


def _refuse(faults: Iterable[str]) -> None:
    if message := " ".join(faults):
        raise WorkflowValidationError(message)


def _made(graph: Graph) -> list[EventType]:
    return [graph.start, *(kind for step in graph.steps.values() for kind in step.returns)]


def _answers(graph: Graph) -> set[EventType]:
    return {kind for step in graph.steps.values() for kind in step.takes if issubclass(kind, HumanResponseEvent)}


def _lacking(step: Step, available: Iterable[EventType]) -> list[EventType]:
    return [wanted for wanted in step.takes if not any(step.fits(kind, (wanted,)) for kind in available)]


def _takers(graph: Graph, kind: EventType) -> list[Step]:
    return [] if issubclass(kind, StopEvent) else [step for step in graph.steps.values() if step.accepts(kind)]


def _next_steps(graph: Graph, step: Step) -> list[Step]:
    return [taker for kind in step.returns for taker in _takers(graph, kind)]


def _unfed_lists(graph: Graph, levels: Levels) -> Iterator[str]:
    fanned_out = {kind for level in levels.by_fan_out.values() for kind in level}
    for step in graph.steps.values():
        for kind in _lacking(step, fanned_out) if step.gathers else ():
            yield (
                f"The step {step.name!r} takes a list of {kind.__name__}, but no returned list leads to one. "
                "Return a list from an earlier step, or pair ctx.send_event with ctx.collect_events."
            )


def _split_joins(graph: Graph, levels: Levels) -> Iterator[str]:
    places = [levels.around({graph.start, *_answers(graph)}, set()), *levels.by_fan_out.values()]
    for step in graph.steps.values():
        if len(step.inputs) > 1 and all(_lacking(step, place) for place in places):
            yield (
                f"The step {step.name!r} joins {' and '.join(kind.__name__ for kind in step.takes)}, which never meet: "
                "they must all come from one fan-out, or all from outside any. Gather the fan-out first."
            )


def _never_made(graph: Graph) -> Iterator[str]:
    made = _made(graph)
    for step in graph.steps.values():
        if any(issubclass(kind, StopEvent) for kind in step.takes):
            yield f"The step {step.name!r} takes a StopEvent, which ends the run. Hand it another event."
        for kind in _lacking(step, made):
            if not issubclass(kind, (*_EXITS, HumanResponseEvent, StepFailedEvent)):
                yield (
                    f"The step {step.name!r} takes {kind.__name__}, which no step returns. "
                    "Add it to the return annotation of the step that returns or sends it."
                )


def _never_taken(graph: Graph) -> Iterator[str]:
    for step in graph.steps.values():
        for stray in step.stray_returns:
            name = getattr(stray, "__name__", stray)
            yield f"The step {step.name!r} returns {name}, which is not an event. Annotate it with events or None."
        for kind in step.returns:
            if not (issubclass(kind, (*_EXITS, HumanResponseEvent)) or _takers(graph, kind)):
                yield f"The step {step.name!r} returns {kind.__name__}, which no step takes. Add a step for it."


def _unclear_catchers(graph: Graph) -> Iterator[str]:
    catchers = [step for step in graph.steps.values() if step.max_recoveries]
    if len(general := [repr(step.name) for step in catchers if step.catches is None]) > 1:
        yield f"The catchers {' and '.join(general)} each cover every step. Give for_steps to all but one."
    ordinary = graph.steps.keys() - {step.name for step in catchers}
    covered = set()
    for catcher in catchers:
        for name in catcher.catches or ():
            if name not in ordinary:
                yield f"The catcher {catcher.name!r} covers {name!r}, which is no @step.{suggest(name, ordinary)}"
            elif name in covered:
                yield f"The step {name!r} is in for_steps twice. Leave it to one catcher."
            covered.add(name)


def _unreachable(graph: Graph) -> Iterator[str]:
    entries = {graph.start, *_answers(graph), *(kind for kind in _made(graph) if issubclass(kind, HumanResponseEvent))}
    first = [step for step in graph.steps.values() if step.max_recoveries or any(map(step.accepts, entries))]
    reached = reach(first, lambda step: _next_steps(graph, step))
    for step in graph.steps.values():
        if step not in reached and "reachability" not in step.skipped_checks:
            yield f"Nothing leads to the step {step.name!r}, from the start or from a person's answer."


def _loose_answers(graph: Graph) -> Iterator[str]:
    for kind in dict.fromkeys(_made(graph)):
        if not (issubclass(kind, _EXITS) or _takers(graph, kind)):
            yield f"No step takes {kind.__name__}, and it neither ends the run nor asks a person."


def _dead_ends(graph: Graph) -> Iterator[str]:
    before: dict[Step, list[Step]] = {step: [] for step in graph.steps.values()}
    for step in before:
        for later in _next_steps(graph, step):
            before[later].append(step)
    last = [step for step in before if any(issubclass(kind, _EXITS) for kind in step.returns)]
    ending = reach(last, before.__getitem__)
    for step in before:
        if step.returns and step not in ending and "dead_end" not in step.skipped_checks:
            yield f"Nothing leads from the step {step.name!r} to the end of the run or to a question for a person."
