from typing import Annotated

import pytest
from pydantic import BaseModel

from kancha.workflows import Workflow, step
from kancha.workflows.events import Event, HumanResponseEvent, InputRequiredEvent, StartEvent, StopEvent
from kancha.workflows.representation import WorkflowGraph, get_workflow_representation
from kancha.workflows.resource import Resource, ResourceConfig


class Draft(Event):
    words: int


class Poem(Draft):
    pass


class Style(BaseModel):
    tone: str


@pytest.fixture
def graph(tmp_path):
    (file := tmp_path / "style.json").write_text('{"tone": "dry"}')

    def pen(style: Annotated[Style, ResourceConfig(str(file), label="House style")]):
        """Writes."""

    class Desk(Workflow):
        """Drafts and asks."""

        @step
        async def write(self, ev: StartEvent, tool: Annotated[str, Resource(pen)]) -> list[Poem]:
            """The first try."""

        @step(accept_event_subclasses=True)
        async def show(self, ev: Draft) -> InputRequiredEvent | None: ...

        @step
        async def close(self, ev: HumanResponseEvent) -> StopEvent: ...

    assert get_workflow_representation(Desk) == get_workflow_representation(Desk())
    return get_workflow_representation(Desk)


def arrows(graph):
    labels = {node.id: node.label for node in graph.nodes}
    return {(labels[edge.source], labels[edge.target], edge.label) for edge in graph.edges}


def test_edges_follow_events_people_and_resources(graph):
    assert arrows(graph) == {
        ("StartEvent", "write", None),
        ("write", "Poem", None),
        ("Poem", "show", None),
        ("Draft", "show", None),
        ("show", "InputRequiredEvent", None),
        ("InputRequiredEvent", "external_step", None),
        ("external_step", "HumanResponseEvent", None),
        ("HumanResponseEvent", "close", None),
        ("close", "StopEvent", None),
        ("write", "str", "tool"),
        ("str", "House style", "style"),
    }


def test_nodes_describe_what_they_stand_for(graph):
    nodes = {node.label: node for node in graph.nodes}
    poem, pen, style = nodes["Poem"], nodes["str"], nodes["House style"]
    assert (graph.name, graph.description, nodes["write"].description) == ("Desk", "Drafts and asks.", "The first try.")
    assert (poem.event_types, poem.produced_by, poem.event_schema["required"]) == (
        ["Poem", "Draft"],
        ["write"],
        ["words"],
    )
    assert (poem.is_subclass_of("Draft"), poem.is_subclass_of("StopEvent"), poem.truncated_label(3)) == (
        True,
        False,
        "Po*",
    )
    assert (pen.node_type, pen.description, pen.source_file) == ("resource", "Writes.", __file__)
    assert (style.type_name, style.config_value) == ("Style", {"tone": "dry"})
    assert WorkflowGraph.model_validate_json(graph.model_dump_json()) == graph


def test_filtering_joins_the_edges_around_a_node(graph):
    assert arrows(graph.filter_by_node_type("event", "resource")) == {
        ("write", "show", "Poem"),
        ("show", "external_step", "InputRequiredEvent"),
        ("external_step", "close", "HumanResponseEvent"),
        ("write", "House style", "str"),
    }
