"""What a caller may know of a workflow: its events and its graph, but nothing of the machine's files."""

import inspect
from pathlib import PurePath

from pydantic.json_schema import GenerateJsonSchema

from kancha.core.errors import NotFoundError
from kancha.core.items import Json
from kancha.runs.envelopes import Envelope
from kancha.runs.served import Served
from kancha.workflows import Workflow
from kancha.workflows.events import Event
from kancha.workflows.representation import (
    WorkflowResourceConfigNode,
    WorkflowResourceNode,
    get_workflow_representation,
)


class _Lenient(GenerateJsonSchema):
    def handle_invalid_for_json_schema(self, schema: object, error_info: str) -> Json:
        """A field of a class that JSON cannot describe is left open."""
        return {}


def schema_of(kind: type[Event]) -> Json:
    return kind.model_json_schema(schema_generator=_Lenient)


def event_schemas(served: Served) -> list[Json]:
    kinds = dict.fromkeys([*served.workflow.events, *served.types])
    return [schema_of(kind) for kind in kinds if issubclass(kind, Event)]


def event_schema(served: Served, name: str) -> Json:
    if kind := served.codec.declared.events().get(name):
        return schema_of(kind)
    refusal = served.unknown_event(Envelope(name, None))
    raise NotFoundError(refusal.message, code=refusal.code)


def graph_of(served: Served) -> Json:
    graph = get_workflow_representation(served.workflow)
    if graph.description == inspect.getdoc(Workflow):
        graph.description = None
    for node in graph.nodes:
        if isinstance(node, WorkflowResourceNode):
            node.source_file = node.source_file and PurePath(node.source_file).name
        elif isinstance(node, WorkflowResourceConfigNode):
            name = PurePath(node.config_file or "").name
            node.label = name if node.label == node.config_file else node.label
            node.config_file, node.config_value = name, None
    return graph.model_dump(mode="json")
