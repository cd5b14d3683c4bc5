"""The base class of workflows."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from pydantic import ValidationError

from kancha.workflows.context.context import Context
from kancha.workflows.context.serializers import BaseSerializer
from kancha.workflows.context.state_store import DictState, blank
from kancha.workflows.decorators import WorkflowGraphCheck, known_checks
from kancha.workflows.engine.host import Gate, Program
from kancha.workflows.engine.values import Values
from kancha.workflows.errors import WorkflowConfigurationError, WorkflowRuntimeError, WorkflowValidationError
from kancha.workflows.events import Event, StartEvent, StopEvent
from kancha.workflows.graph import Graph
from kancha.workflows.handler import WorkflowHandler
from kancha.workflows.resource import ResourceManager, check_configs
from kancha.workflows.validation import check_addition, check_runnable, graph_of, validate

__all__ = ["Workflow"]


class Workflow:
    """Subclass it, and mark methods with `@step`. One instance can have many runs at once.

    A run fails after `timeout` seconds. Those past `num_concurrent_runs` wait their turn. `serializer` is the default
    of its contexts. `runtime` must be None: to make runs durable, let a project or a `WorkflowServer` host them.
    """

    __is_workflow__ = True
    _added_steps: ClassVar[dict[str, Callable[..., Any]]]

    def __init__(
        self,
        timeout: float | None = 45.0,
        disable_validation: bool = False,
        verbose: bool = False,
        resource_manager: ResourceManager | None = None,
        num_concurrent_runs: int | None = None,
        runtime: None = None,
        workflow_name: str | None = None,
        skip_graph_checks: set[WorkflowGraphCheck] | None = None,
        serializer: BaseSerializer | None = None,
    ) -> None:
        if num_concurrent_runs is not None and (type(num_concurrent_runs) is not int or num_concurrent_runs < 1):
            raise WorkflowValidationError(
                f"num_concurrent_runs must be 1 or more, or None, not {num_concurrent_runs!r}."
            )
        if runtime is not None:
            raise WorkflowConfigurationError("Kancha has one runtime. Leave `runtime` out; a host makes runs durable.")
        graph_of(self)
        self._timeout, self._verbose, self._serializer = timeout, verbose, serializer
        self._disable_validation, self._skip_graph_checks = disable_validation, known_checks(skip_graph_checks)
        self._resource_manager = resource_manager or ResourceManager()
        self._workflow_name = workflow_name
        self.__gate = Gate(num_concurrent_runs) if num_concurrent_runs else None
        self.__checked: Graph | None = None

    @property
    def workflow_name(self) -> str:
        return self._workflow_name or f"{type(self).__module__}.{type(self).__qualname__}"

    @property
    def serializer(self) -> BaseSerializer | None:
        return self._serializer

    @property
    def start_event_class(self) -> type[StartEvent]:
        return graph_of(self).start

    @property
    def stop_event_class(self) -> type[StopEvent]:
        return graph_of(self).stop

    @property
    def events(self) -> list[type[Event]]:
        """The types that its steps take or return."""
        steps = graph_of(self).steps.values()
        return list(dict.fromkeys(kind for step in steps for kind in (*step.takes, *step.returns)))

    @classmethod
    def add_step(cls, func: Callable[..., Any]) -> None:
        check_addition(cls, func)
        cls._added_steps = {**vars(cls).get("_added_steps", {}), func.__name__: func}

    def run(
        self, ctx: Context[Any] | None = None, start_event: StartEvent | None = None, **kwargs: Any
    ) -> WorkflowHandler:
        """Start a run, with `start_event` or with one made of the keywords. `run_id` names the run instead.

        A `ctx` brings its store along. If it was saved in the middle of a run, that run goes on.
        """
        program, run_id = self._program(), kwargs.pop("run_id", None)
        ctx = Context(self) if ctx is None else ctx
        fresh = start_event is not None or bool(kwargs)
        run = ctx._begin(program, lambda: self._start_event(start_event, kwargs), run_id, fresh)
        return WorkflowHandler(self.workflow_name, ctx, run)

    def validate(self, *, validate_resource_configs: bool = True, validate_resources: bool = False) -> bool:
        """Raise if the steps do not fit together. True means that the workflow asks a person or takes an answer."""
        asks = validate(graph := graph_of(self), self._skip_graph_checks)
        if validate_resource_configs:
            check_configs(graph)
        if validate_resources:
            asyncio.run(self._resource_manager.check(graph))
        return asks

    def _program(self, *, checked: bool = True) -> Program:
        graph = graph_of(self)
        if checked and graph is not self.__checked:
            check_runnable(graph) if self._disable_validation else Workflow.validate(self)
            self.__checked = graph

        def blank_values() -> Values:
            return Values(blank(graph.state_type or DictState, WorkflowRuntimeError))

        resources = self._resource_manager
        return Program(self, graph, self._timeout, resources, self.__gate, self._verbose, Context._of, blank_values)

    def _start_event(self, given: StartEvent | None, fields: Mapping[str, Any]) -> StartEvent:
        kind = self.start_event_class
        if given is None:
            try:
                return kind(**fields)
            except ValidationError as error:
                problems = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
                raise WorkflowRuntimeError(f"The keywords do not make a {kind.__name__}. {problems}.") from error
        if not isinstance(given, StartEvent):
            raise ValueError(f"start_event must be a StartEvent, not a {type(given).__name__}.")
        if fields:
            logging.getLogger("kancha.workflows").warning("With a start_event, %s is ignored.", ", ".join(fields))
        return given
