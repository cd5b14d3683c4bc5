"""What Kancha promises of steps, resources and drawings beyond what LlamaIndex does."""

import asyncio
import subprocess
import sys
import threading
from functools import partial
from typing import Annotated

import pytest
from pydantic import BaseModel

from kancha import KanchaError
from kancha.workflows import Workflow, errors, step
from kancha.workflows.events import Event, HumanResponseEvent, InputRequiredEvent, StartEvent, StopEvent
from kancha.workflows.representation import (
    WorkflowGenericNode,
    WorkflowGraph,
    WorkflowGraphEdge,
    get_workflow_representation,
    to_mermaid,
)
from kancha.workflows.resource import Resource, ResourceConfig, ResourceManager
from kancha.workflows.retry_policy import wait_exponential, wait_exponential_jitter
from kancha.workflows.validation import graph_of


class Approved(Event):
    pass


class Place(BaseModel):
    name: str


class Approval(Workflow):
    @step
    async def ask(self, ev: StartEvent) -> InputRequiredEvent: ...

    @step
    async def hear(self, ev: HumanResponseEvent) -> Approved: ...

    @step
    async def pay(self, ev: Approved) -> StopEvent: ...


async def north(other: "Annotated[object, Resource(south)]"): ...


async def south(other: "Annotated[object, Resource(north)]"): ...


def test_the_library_imports_nothing_heavy():
    program = "import sys, kancha.workflows.representation, kancha.workflows.testing; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"sqlalchemy", "fastapi", "structlog", "aiohttp", "numpy"} & set(loaded)


def test_every_error_is_a_kancha_error():
    kinds = [kind for kind in vars(errors).values() if getattr(kind, "__module__", "") == errors.__name__]
    assert {kind("why").describe()["message"] for kind in kinds if issubclass(kind, KanchaError)} == {"why"}
    assert all(issubclass(kind, KanchaError) for kind in kinds)
    assert issubclass(errors.StepTimeoutError, TimeoutError)


def test_instances_share_a_graph_that_knows_what_comes_from_outside():
    graph = graph_of(Approval())
    assert graph is graph_of(Approval()) is graph_of(Approval)
    assert (graph.entrances, graph.from_outside) == ({"hear"}, {HumanResponseEvent, Approved, StopEvent})


def test_a_validation_error_names_the_step_and_the_event_on_one_line():
    class Unheard(Approval):
        hear = None

    with pytest.raises(
        errors.WorkflowValidationError, match=r"^The step 'pay' takes Approved, which no step returns.*$"
    ):
        Unheard().validate()


@pytest.mark.parametrize("options", [{"timeout": 0}, {"timeout": "1"}, {"skip_graph_checks": ["dead-end"]}])
def test_a_bad_option_is_refused(options):
    with pytest.raises(errors.WorkflowValidationError):

        class Bad(Workflow):
            @step(**options)
            async def only(self, ev: StartEvent) -> StopEvent: ...


async def test_a_slow_factory_is_called_once_for_all_who_ask():
    async def connect():
        await asyncio.sleep(0)
        return object()

    manager = ResourceManager()
    assert len(set(await asyncio.gather(*(manager.get(Resource(connect)) for _ in range(3))))) == 1
    assert len(set(await asyncio.gather(*(manager.get(Resource(connect, cache=False)) for _ in range(3))))) == 3


async def test_a_cycle_entered_from_both_ends_is_refused():
    manager = ResourceManager()
    outcomes = await asyncio.gather(manager.get(Resource(north)), manager.get(Resource(south)), return_exceptions=True)
    assert [type(outcome) for outcome in outcomes] == [ValueError, ValueError]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_config_is_read_as_editors_save_it(encoding, tmp_path):
    (file := tmp_path / "PLACE.JSON").write_text('{\r\n"name": "Huánuco"\r\n}\r\n', encoding)

    class Reader(Workflow):
        @step
        async def read(self, ev: StartEvent, place: Annotated[Place, ResourceConfig(str(file))]) -> StopEvent:
            return StopEvent(place.name)

    assert await Reader().run() == "Huánuco"


@pytest.mark.parametrize("wait", [wait_exponential(), wait_exponential_jitter()])
def test_a_wait_stays_at_its_limit_however_many_attempts_were_made(wait):
    assert wait(5000) == 60


def test_a_workflow_is_drawn_even_where_schemas_sources_and_files_are_lacking():
    class Locked(StartEvent):
        lock: threading.Event

    class Odd(Workflow):
        @step
        async def only(
            self,
            ev: Locked,
            notes: Annotated[dict, Resource(dict)],
            number: Annotated[int, Resource(partial(int, "3"))],
            place: Annotated[Place, ResourceConfig("absent.json")],
        ) -> StopEvent: ...

    nodes = {node.label: node for node in get_workflow_representation(Odd).nodes}
    assert (nodes["Locked"].event_schema, nodes["dict"].source_file, nodes["Place"].config_value) == (None, None, None)


def test_mermaid_shows_steps_events_and_people():
    lines = {line.strip() for line in to_mermaid(Approval()).splitlines()}
    assert {"flowchart TD", 'n0["ask"]', 'n1(["StartEvent"])', 'n3(("external_step"))', "n1 --> n0"} <= lines


def test_mermaid_keeps_labels_as_text():
    node = WorkflowGenericNode(id="end", label='"] <b>\n_é_ #1;', node_type="tool")
    graph = WorkflowGraph(name="g", nodes=[node], edges=[WorkflowGraphEdge(source="end", target="end", label="a|b")])
    assert [line.strip() for line in to_mermaid(graph).splitlines()[1:]] == [
        'n0["#34;#93; #60;b#62; #95;é#95; #35;1#59;"]',
        'n0 -->|"a#124;b"| n0',
    ]
