"""A run's state as plain data, and back. The store's values are saved beside it, by whoever keeps the snapshot."""

from collections import deque
from collections.abc import Iterator
from typing import Any, Protocol

from kancha.core.items import Json
from kancha.workflows.engine.joins import Buffer
from kancha.workflows.engine.state import Entry, Failures, FanOut, Invocation, State
from kancha.workflows.engine.values import MISSING, Values
from kancha.workflows.engine.waits import Wait
from kancha.workflows.errors import JournalMismatchError
from kancha.workflows.graph import Graph, Step

COUNTERS = ("status", "salt", "last_id", "finished", "spent", "since")
PLAIN_IN_WAIT = ("id", "invocation", "step", "kind", "main", "deadline", "subclasses", "name", "outcome")
CODED_IN_WAIT = ("expects", "question", "answer")


class Coder(Protocol):
    """Turns users' values, and also exceptions and classes, into JSON's."""

    def dump(self, value: Any) -> Any: ...

    def load(self, data: Any) -> Any: ...


def save(state: State, coder: Coder) -> Json:
    dump, joins = coder.dump, state.joins
    return {name: getattr(state, name) for name in COUNTERS} | {
        "ending": dump(state.ending),
        "error": dump(state.error),
        "invocations": [_save_invocation(invocation, coder) for invocation in state.invocations.values()],
        "fan_outs": [
            [fan.id, fan.branch_of, _each(fan.gathered, dump), sorted(fan.open), sorted(fan.inner)]
            for fan in state.fan_outs.values()
        ],
        "buffers": [
            [step, name, [[dump(kind), count] for kind, count in buffer.need.items()], [dump(e) for e in _held(buffer)]]
            for (step, name), buffer in joins.buffers.items()
        ],
        "held": [
            [step, number, dump(event)]
            for step, queues in joins.held.items()
            for queue in queues.values()
            for number, event in queue
        ],
        "questions": [[key, step, dump(event)] for key, (step, event) in state.questions.items()],
    }


def restore(data: Json, values: Values, graph: Graph, coder: Coder) -> State:
    load = coder.load
    state = State(values, **{name: data[name] for name in COUNTERS})
    state.ending, state.error = load(data["ending"]), load(data["error"])
    for saved in data["invocations"]:
        invocation = state.invocations[saved["id"]] = _restore_invocation(saved, graph, coder)
        _check_inputs(invocation)
    waits = [wait for invocation in state.invocations.values() for wait in invocation.waits.values()]
    for wait in sorted((wait for wait in waits if not wait.outcome), key=Wait.number):
        state.waits.add(wait)
    for number, branch_of, gathered, branches, inner in data["fan_outs"]:
        members = {_step(graph, name).name: [load(event) for event in events] for name, events in gathered.items()}
        state.fan_outs[number] = FanOut(number, branch_of, members, set(branches), set(inner))
    for step, name, need, events in data["buffers"]:
        buffer = state.joins.buffers[_step(graph, step).name, name] = Buffer({load(kind): n for kind, n in need})
        for event in map(load, events):
            buffer.have.setdefault(type(event), []).append(event)
    for step, number, saved in data["held"]:
        event = load(saved)
        state.joins.held.setdefault(_step(graph, step).name, {}).setdefault(type(event), deque()).append(
            (number, event)
        )
    state.questions = {key: (step, load(event)) for key, step, event in data["questions"]}
    return state


def _save_invocation(invocation: Invocation, coder: Coder) -> Json:
    dump, failures = coder.dump, invocation.failures
    return {
        "id": invocation.id,
        "step": invocation.step.name,
        "events": [dump(event) for event in invocation.events],
        "branch_of": invocation.branch_of,
        "recoveries": dict(invocation.recoveries),
        "failures": failures
        and [failures.count, failures.first_began, failures.last_at, dump(failures.last_error), failures.retry_at],
        "log": {scope: list(_save_entries(entries, coder)) for scope, entries in invocation.log.items()},
        "waits": [
            {name: getattr(wait, name) for name in PLAIN_IN_WAIT}
            | {name: dump(getattr(wait, name)) for name in CODED_IN_WAIT}
            | {"requirements": {key: dump(value) for key, value in wait.requirements.items()}}
            for wait in invocation.waits.values()
        ],
    }


def _restore_invocation(data: Json, graph: Graph, coder: Coder) -> Invocation:
    load = coder.load
    events = tuple(map(load, data["events"]))
    invocation = Invocation(data["id"], _step(graph, data["step"]), events, data["branch_of"], data["recoveries"])
    if data["failures"]:
        count, began, at, error, retry_at = data["failures"]
        invocation.failures = Failures(count, began, at, load(error), retry_at)
    invocation.log = {scope: [_restore_entry(entry, coder) for entry in log] for scope, log in data["log"].items()}
    for saved in data["waits"]:
        fields = {name: saved[name] for name in PLAIN_IN_WAIT} | {name: load(saved[name]) for name in CODED_IN_WAIT}
        requirements = {key: load(value) for key, value in saved["requirements"].items()}
        invocation.waits[saved["id"]] = Wait(**fields, requirements=requirements)
    return invocation


def _save_entries(entries: list[Entry], coder: Coder) -> Iterator[list[Any]]:
    dump = coder.dump
    for kind, key, result, binding in entries:
        if kind == "read" and (result := _maybe(result, coder)) is None:
            continue
        if kind == "edit":
            seen = {name: _maybe(value, coder) for name, value in result[0].items()}
            result = [{name: value for name, value in seen.items() if value is not None}, result[1]]
        elif kind in ("collect", "once") and result is not None:
            result = [dump(part) for part in result]
        yield [kind, list(key) if isinstance(key, tuple) else key, result, binding]


def _restore_entry(saved: list[Any], coder: Coder) -> Entry:
    kind, key, result, binding = saved
    if kind == "read":
        result = coder.load(result[0]) if result else MISSING
    elif kind == "edit":
        result = {name: coder.load(value[0]) if value else MISSING for name, value in result[0].items()}, result[1]
    elif kind in ("collect", "once") and result is not None:
        result = [coder.load(part) for part in result]
    return Entry(kind, tuple(key) if isinstance(key, list) else key, result, binding)


def _maybe(value: Any, coder: Coder) -> list[Any] | None:
    """A value that a step saw in the store. If it cannot be saved, the rerun will look at the store again."""
    try:
        return [] if value is MISSING else [coder.dump(value)]
    except Exception:
        return None


def _each(groups: dict[str, list[Any]], dump: Any) -> Json:
    return {name: [dump(member) for member in members] for name, members in groups.items()}


def _held(buffer: Buffer) -> list[Any]:
    return [event for events in buffer.have.values() for event in events]


def _step(graph: Graph, name: str) -> Step:
    if name not in graph.steps:
        raise JournalMismatchError(f"it names the step {name!r}, which is gone")
    return graph.steps[name]


def _check_inputs(invocation: Invocation) -> None:
    step, events = invocation.step, invocation.events
    if not ((step.gathers or len(events) == len(step.inputs)) and all(step.accepts(type(event)) for event in events)):
        names = ", ".join(sorted({type(event).__name__ for event in events}))
        raise JournalMismatchError(f"it gives {names} to the step {step.name!r}, which no longer takes that")
