import inspect
from collections.abc import AsyncIterator
from typing import Annotated

import pytest

from kancha.workflows import Context, Workflow, catch_error, step
from kancha.workflows.collect import Cardinality, Collect
from kancha.workflows.errors import WorkflowConfigurationError, WorkflowValidationError
from kancha.workflows.events import (
    Event,
    HumanResponseEvent,
    InputRequiredEvent,
    StartEvent,
    StepFailedEvent,
    StopEvent,
)


class A(Event):
    pass


class B(Event):
    pass


class OtherStart(StartEvent):
    pass


class OtherStop(StopEvent):
    pass


def method(*annotations, decorator=step):
    """A step whose parameters have these annotations, and which returns the last."""

    async def function(self, **events):
        return StopEvent("ran")

    names = [f"p{n}" for n in range(len(annotations) - 1)]
    function.__qualname__ = "Made.function"
    function.__annotations__ = dict(zip([*names, "return"], annotations, strict=True))
    function.__signature__ = inspect.Signature([inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY) for n in names])
    return decorator(function)


def catcher(**options):
    return method(StepFailedEvent, StopEvent, decorator=catch_error(**options))


def workflow(*steps, **options):
    return type("Made", (Workflow,), {f"s{n}": function for n, function in enumerate(steps)})(**options)


WHOLE = method(StartEvent, StopEvent)


@pytest.mark.parametrize(
    "annotations",
    [
        (StopEvent,),
        (int, Context, StopEvent),
        (A | int, StopEvent),
        ("Missing", StopEvent),
        (A, AsyncIterator[B]),
        (A | B, A, StopEvent),
        (list[A], B, StopEvent),
        (list[A], list[B], StopEvent),
        (Annotated[A, Collect()], StopEvent),
        (Annotated[list[A], Collect(Cardinality())], StopEvent),
    ],
    ids=str,
)
def test_a_bad_signature_is_refused_where_it_is_written(annotations):
    with pytest.raises(WorkflowValidationError):
        method(*annotations)


def test_a_step_needs_a_return_annotation_and_a_workflow():
    async def unannotated(ev: StartEvent): ...

    async def homeless(ev: StartEvent) -> StopEvent: ...

    for function in (unannotated, homeless):
        with pytest.raises(WorkflowValidationError):
            step(function)


@pytest.mark.parametrize(
    "make",
    [
        lambda: method(A, B, decorator=step(num_workers=0)),
        lambda: method(A, B, decorator=catch_error),
        lambda: catcher(max_recoveries=0),
        lambda: catcher(for_steps="s0"),
        lambda: workflow(WHOLE, num_concurrent_runs=0),
        lambda: workflow(WHOLE, skip_graph_checks={"everything"}),
    ],
)
def test_bad_options_are_refused(make):
    with pytest.raises(WorkflowValidationError):
        make()


@pytest.mark.parametrize(
    "steps",
    [
        [],
        [method(A, StopEvent)],
        [method(StartEvent, A)],
        [WHOLE, method(OtherStart, None)],
        [WHOLE, method(A, OtherStop)],
    ],
)
def test_there_must_be_one_start_and_one_stop(steps):
    with pytest.raises(WorkflowConfigurationError):
        workflow(*steps)


FAULTS = {
    "never made": [method(A, StopEvent)],
    "never taken": [method(StartEvent, A)],
    "not an event": [method(StartEvent, str)],
    "takes a stop": [method(StopEvent, None)],
    "list without a fan-out": [method(StartEvent, A), method(list[A], StopEvent)],
    "join across levels": [method(StartEvent, list[A]), method(StartEvent, B), method(A, B, StopEvent)],
    "two general catchers": [catcher(), catcher()],
    "catcher of nothing": [catcher(for_steps=["absent"])],
    "catcher of a catcher": [catcher(for_steps=["s2"]), catcher()],
    "caught twice": [catcher(for_steps=["s0"]), catcher(for_steps=["s0"])],
}
OPTIONAL = {
    "reachability": [method(A, A | StopEvent)],
    "dead_end": [method(StartEvent, A), method(A, None)],
    "terminal_event": [method(StartEvent, HumanResponseEvent | StopEvent)],
}


@pytest.mark.parametrize("fault", FAULTS | OPTIONAL)
async def test_a_faulty_graph_is_refused_before_it_runs(fault):
    made = workflow(WHOLE, *(FAULTS | OPTIONAL)[fault])
    for call in (made.validate, made.run):
        with pytest.raises(WorkflowValidationError):
            call()


@pytest.mark.parametrize("check", OPTIONAL)
def test_a_check_can_be_skipped_for_one_instance(check):
    lenient = workflow(WHOLE, *OPTIONAL[check], skip_graph_checks={check})
    assert lenient.validate() is False
    with pytest.raises(WorkflowValidationError):
        type(lenient)().validate()


def test_a_check_can_be_skipped_for_one_step():
    apart = method(A, A, decorator=step(skip_graph_checks=["reachability", "dead_end"]))
    assert workflow(WHOLE, apart).validate() is False


async def test_validation_can_be_turned_off_except_for_catchers():
    made = workflow(WHOLE, *FAULTS["never made"], disable_validation=True)
    assert await made.run() == "ran"
    with pytest.raises(WorkflowValidationError):
        made.validate()
    with pytest.raises(WorkflowValidationError):
        await workflow(WHOLE, *FAULTS["caught twice"], disable_validation=True).run()


@pytest.mark.parametrize("extra", [method(StartEvent, InputRequiredEvent), method(HumanResponseEvent, StopEvent)])
def test_validate_tells_whether_a_person_takes_part(extra):
    assert workflow(WHOLE, extra).validate() is True
