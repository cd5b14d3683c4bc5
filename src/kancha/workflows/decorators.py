"""`@step` and `@catch_error`. Both give the function back as it was, so it can still be called directly."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, Protocol, TypeVar, cast, get_args, overload

from kancha.core.errors import suggest
from kancha.workflows.errors import WorkflowValidationError
from kancha.workflows.events import StepFailedEvent
from kancha.workflows.graph import Step
from kancha.workflows.signature import read_step

if TYPE_CHECKING:
    from kancha.workflows.retry_policy import RetryPolicy
    from kancha.workflows.workflow import Workflow

__all__ = ["StepFunction", "StepGraphCheck", "WorkflowGraphCheck", "catch_error", "step"]

WorkflowGraphCheck = Literal["reachability", "terminal_event", "dead_end"]
StepGraphCheck = Literal["reachability", "dead_end"]

_P = ParamSpec("_P")
_R_co = TypeVar("_R_co", covariant=True)
_F = TypeVar("_F", bound=Callable[..., Any])
_SCOPES = 3  # A class body, the function around it, and that function's caller.


class StepFunction(Protocol[_P, _R_co]):
    """A function that `@step` has marked."""

    __name__: str
    __qualname__: str

    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R_co: ...


@overload
def step(func: _F) -> _F: ...
@overload
def step(
    *,
    workflow: "type[Workflow] | None" = None,
    num_workers: int = 4,
    retry_policy: "RetryPolicy | None" = None,
    skip_graph_checks: list[StepGraphCheck] | None = None,
    accept_event_subclasses: bool = False,
    timeout: float | None = None,
) -> Callable[[_F], _F]: ...
def step(
    func: Callable[..., Any] | None = None,
    *,
    workflow: "type[Workflow] | None" = None,
    num_workers: int = 4,
    retry_policy: "RetryPolicy | None" = None,
    skip_graph_checks: list[StepGraphCheck] | None = None,
    accept_event_subclasses: bool = False,
    timeout: float | None = None,
) -> Any:
    """Make a method a step: it gets the events that its parameters name, and returns those of its return annotation.

    A function outside a class needs `workflow`. At most `num_workers` calls go on at once in a run. `timeout` is the
    seconds that one attempt may take before it fails with `StepTimeoutError`.
    """
    _check_count("num_workers", num_workers)
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
        raise WorkflowValidationError(f"A step's timeout must be a number of seconds above 0, not {timeout!r}.")

    def mark(function: _F, caller: FrameType | None = None) -> _F:
        declared = replace(
            read_step(function, _local_names(caller or sys._getframe(1))),
            num_workers=num_workers,
            retry_policy=retry_policy,
            skipped_checks=known_checks(skip_graph_checks),
            accepts_subclasses=accept_event_subclasses,
            timeout=timeout,
        )
        cast(Any, function).__step__ = declared
        scope = function.__qualname__.rpartition(".")[0]
        if not scope or scope.endswith("<locals>"):
            if workflow is None:
                raise WorkflowValidationError(
                    f"The step {declared.name!r} is outside a class. Name its workflow: @step(workflow=MyWorkflow)."
                )
            workflow.add_step(function)
        return function

    return mark if func is None else mark(func, sys._getframe(1))


@overload
def catch_error(func: _F) -> _F: ...
@overload
def catch_error(*, for_steps: list[str] | None = None, max_recoveries: int = 1) -> Callable[[_F], _F]: ...
def catch_error(
    func: Callable[..., Any] | None = None, *, for_steps: list[str] | None = None, max_recoveries: int = 1
) -> Any:
    """Make a method the step that gets a `StepFailedEvent` when one of `for_steps` has used up its retries.

    Without `for_steps` it covers every step that no other catcher names. One chain of events may pass through it
    `max_recoveries` times; the next failure fails the run.
    """
    _check_count("max_recoveries", max_recoveries)
    if not (for_steps is None or (isinstance(for_steps, list) and all(isinstance(name, str) for name in for_steps))):
        raise WorkflowValidationError(f"for_steps must be a list of the names of steps, not {for_steps!r}.")

    def mark(function: _F, caller: FrameType | None = None) -> _F:
        declared = read_step(function, _local_names(caller or sys._getframe(1)))
        if list(declared.inputs.values()) != [(StepFailedEvent,)]:
            raise WorkflowValidationError(f"The catcher {declared.name!r} must take one event, a StepFailedEvent.")
        catches = None if for_steps is None else tuple(for_steps)
        cast(Any, function).__step__ = replace(declared, num_workers=1, max_recoveries=max_recoveries, catches=catches)
        return function

    return mark if func is None else mark(func, sys._getframe(1))


def declared_step(function: object) -> Step | None:
    """What a decorator here recorded on `function`, or on the function that it wraps."""
    found = getattr(function, "__step__", None)
    return found if isinstance(found, Step) else None


def known_checks(names: Iterable[str] | None) -> frozenset[str]:
    """The value of a `skip_graph_checks` option, which must name only checks that exist."""
    checks, known = frozenset(names or ()), get_args(WorkflowGraphCheck)
    if unknown := sorted(checks.difference(known)):
        raise WorkflowValidationError(f"There is no graph check called {unknown[0]!r}.{suggest(unknown[0], known)}")
    return checks


def _check_count(option: str, value: object) -> None:
    if not (isinstance(value, int) and value > 0):
        raise WorkflowValidationError(f"{option} must be a whole number from 1 up, not {value!r}.")


def _local_names(frame: FrameType | None) -> dict[str, Any]:
    names: dict[str, Any] = {}
    for _ in range(_SCOPES):
        if frame is None:
            break
        names = {**frame.f_locals, **names}
        if frame.f_locals is frame.f_globals:
            break
        frame = frame.f_back
    return names
