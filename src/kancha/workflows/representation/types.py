"""The nodes and edges of a drawn workflow, as they go over the wire."""

from collections import defaultdict
from typing import Any, Literal

from pydantic import BaseModel, Field


class WorkflowNodeBase(BaseModel):
    id: str
    label: str

    def truncated_label(self, max_length: int) -> str:
        """The label in at most `max_length` characters, of which the last is `*` if some were cut."""
        return self.label[: max_length - 1] + "*" if len(self.label) > max_length else self.label


class WorkflowStepNode(WorkflowNodeBase):
    """A step, described by its docstring."""

    node_type: Literal["step"] = "step"
    description: str | None = None


class WorkflowEventNode(WorkflowNodeBase):
    """A class of event. `event_types` names it and then its bases, and `produced_by` the steps that return it."""

    node_type: Literal["event"] = "event"
    event_type: str
    event_types: list[str]
    event_schema: dict[str, Any] | None = None
    produced_by: list[str] = Field(default_factory=list)

    def is_subclass_of(self, *type_names: str) -> bool:
        return not set(type_names).isdisjoint(self.event_types)


class WorkflowExternalNode(WorkflowNodeBase):
    """Whoever answers the workflow's questions."""

    node_type: Literal["external"] = "external"


class WorkflowResourceNode(WorkflowNodeBase):
    """A `Resource`, with the name, place and docstring of its factory."""

    node_type: Literal["resource"] = "resource"
    type_name: str | None = None
    getter_name: str | None = None
    source_file: str | None = None
    source_line: int | None = None
    description: str | None = None


class WorkflowResourceConfigNode(WorkflowNodeBase):
    """A `ResourceConfig`. `config_value` is what the file holds, or None if it cannot be read."""

    node_type: Literal["resource_config"] = "resource_config"
    type_name: str | None = None
    config_file: str | None = None
    path_selector: str | None = None
    config_schema: dict[str, Any] | None = None
    config_value: dict[str, Any] | None = None
    description: str | None = None


class WorkflowGenericNode(WorkflowNodeBase):
    """A node of any other type, for graphs that you build yourself."""

    node_type: str
    event_type: str | None = None
    event_types: list[str] | None = None

    def is_subclass_of(self, *type_names: str) -> bool:
        return not set(type_names).isdisjoint(self.event_types or ())


WorkflowGraphNode = (
    WorkflowStepNode
    | WorkflowEventNode
    | WorkflowExternalNode
    | WorkflowResourceNode
    | WorkflowResourceConfigNode
    | WorkflowGenericNode
)


class WorkflowGraphEdge(BaseModel):
    """An arrow between two ids. One that points to a resource is labelled with the parameter's name."""

    source: str
    target: str
    label: str | None = None


class WorkflowGraph(BaseModel):
    """A workflow, under the name and docstring of its class."""

    name: str
    nodes: list[WorkflowGraphNode]
    edges: list[WorkflowGraphEdge]
    description: str | None = None

    def filter_by_node_type(self, *node_types: str) -> "WorkflowGraph":
        """The graph without nodes of these types. A path through them becomes an edge, labelled with the first."""
        kept = {node.id: node for node in self.nodes if node.node_type not in node_types}
        dropped = {node.id: node.label for node in self.nodes if node.id not in kept}
        leaving = defaultdict(list)
        for edge in reversed(self.edges):
            leaving[edge.source].append(edge)
        edges = []
        for source in kept:
            seen = set()
            pending = [(edge.target, dropped.get(edge.target, edge.label)) for edge in leaving[source]]
            while pending:
                target, label = pending.pop()
                if target in kept and target not in seen:
                    edges.append(WorkflowGraphEdge(source=source, target=target, label=label))
                elif target in dropped and target not in seen:
                    pending += [(edge.target, label) for edge in leaving[target]]
                seen.add(target)
        return self.model_copy(update={"nodes": list(kept.values()), "edges": edges})
