"""Draws a workflow from its annotations. It need not be valid, and nothing of it is run."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Any

from pydantic import BaseModel, PydanticUserError

from kancha.workflows.events import Event, EventType, HumanResponseEvent, InputRequiredEvent, StopEvent
from kancha.workflows.graph import Step
from kancha.workflows.representation.types import (
    WorkflowEventNode,
    WorkflowExternalNode,
    WorkflowGraph,
    WorkflowGraphEdge,
    WorkflowGraphNode,
    WorkflowResourceConfigNode,
    WorkflowResourceNode,
    WorkflowStepNode,
)
from kancha.workflows.resource import Resource, ResourceConfig, ResourceDescriptor
from kancha.workflows.validation import steps_of

_PERSON = "external_step"


def get_workflow_representation(workflow: object) -> WorkflowGraph:
    """The steps, events and resources of a workflow or of its class."""
    cls = workflow if isinstance(workflow, type) else type(workflow)
    drawing = _Drawing(steps_of(workflow))
    edges = [WorkflowGraphEdge(source=source, target=target, label=label) for source, target, label in drawing.edges]
    return WorkflowGraph(
        name=cls.__name__, nodes=list(drawing.nodes.values()), edges=edges, description=inspect.getdoc(cls)
    )


class _Drawing:
    def __init__(self, steps: Mapping[str, Step]) -> None:
        self.steps = steps.values()
        self.kinds = dict.fromkeys(kind for step in self.steps for kind in (*step.takes, *step.returns))
        self.asks = any(issubclass(kind, InputRequiredEvent) for step in self.steps for kind in step.returns)
        self.nodes: dict[str, WorkflowGraphNode] = {}
        self.edges: dict[tuple[str, str, str | None], None] = {}
        for step in self.steps:
            self.draw_step(step)

    def link(self, source: str, target: str, label: str | None = None) -> None:
        self.edges[source, target, label] = None

    def draw_step(self, step: Step) -> None:
        name = step.name
        self.nodes[name] = WorkflowStepNode(id=name, label=name, description=inspect.getdoc(step.function))
        for kind in step.takes:
            self.draw_event(kind)
        for kind in step.returns:
            self.draw_event(kind)
            self.link(name, kind.__name__)
            if issubclass(kind, InputRequiredEvent):
                self.nodes[_PERSON] = WorkflowExternalNode(id=_PERSON, label=_PERSON)
                self.link(kind.__name__, _PERSON)
        for kind in filter(step.accepts, self.kinds):
            if kind in step.takes or not issubclass(kind, StopEvent):
                self.link(kind.__name__, name)
            if self.asks and issubclass(kind, HumanResponseEvent):
                self.link(_PERSON, kind.__name__)
        for parameter, resource in step.resources.items():
            self.link(name, self.draw_resource(resource), parameter)

    def draw_event(self, kind: EventType) -> None:
        if (name := kind.__name__) not in self.nodes:
            bases = (base for base in kind.__mro__[1:] if issubclass(base, Event) and base is not Event)
            self.nodes[name] = WorkflowEventNode(
                id=name,
                label=name,
                event_type=name,
                event_types=[name, *(base.__name__ for base in bases)],
                event_schema=_schema(kind),
                produced_by=[step.name for step in self.steps if kind in step.returns],
            )

    def draw_resource(self, resource: ResourceDescriptor) -> str:
        node = _config_node(resource) if isinstance(resource, ResourceConfig) else _factory_node(resource)
        if node.id not in self.nodes:
            self.nodes[node.id] = node
            for parameter, needed, _ in resource.get_dependencies():
                self.link(node.id, self.draw_resource(needed), parameter)
        return node.id


def _factory_node(resource: ResourceDescriptor) -> WorkflowResourceNode:
    node = WorkflowResourceNode(id="", label=resource.name, getter_name=resource.name)
    if isinstance(resource, Resource):
        node.type_name = _type_name(resource.annotation)
        node.label = node.type_name or resource.name
        node.description = inspect.getdoc(resource.factory)
        with suppress(TypeError, OSError):  # Builtins, partials and code typed at a prompt have no source.
            node.source_file = inspect.getfile(resource.factory)
            node.source_line = inspect.getsourcelines(resource.factory)[1]
    node.id = _id("resource", resource.name, node.source_file or "unknown")
    return node


def _config_node(config: ResourceConfig) -> WorkflowResourceConfigNode:
    file, value, type_name = str(config.path.resolve()), None, _type_name(config.annotation)
    with suppress(OSError, ValueError):
        file, value = config.config_file, config.read()
    return WorkflowResourceConfigNode(
        id=_id("resource_config", file, config.path_selector or ""),
        label=config.label or type_name or file,
        type_name=type_name,
        config_file=file,
        path_selector=config.path_selector,
        config_schema=_schema(config.annotation),
        config_value=value if isinstance(value, dict) else None,
        description=config.description,
    )


def _schema(kind: Any) -> dict[str, Any] | None:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        with suppress(PydanticUserError):  # A field may be of a class that JSON cannot describe.
            return kind.model_json_schema()
    return None


def _type_name(annotation: Any) -> str | None:
    return None if annotation is None else getattr(annotation, "__name__", str(annotation))


def _id(prefix: str, *parts: str) -> str:
    return f"{prefix}_{sha256(':'.join(parts).encode()).hexdigest()[:12]}"
