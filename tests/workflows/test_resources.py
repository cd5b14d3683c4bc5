from typing import Annotated

import pytest
from pydantic import BaseModel

from kancha.workflows import Workflow, step
from kancha.workflows.errors import WorkflowValidationError
from kancha.workflows.events import Event, StartEvent, StopEvent
from kancha.workflows.resource import Resource, ResourceConfig, ResourceManager


class Next(Event):
    pass


class Limits(BaseModel):
    rate: int


def notebook():
    return []


def hen(other: "Annotated[object, Resource(egg)]"):
    return other


def egg(other: "Annotated[object, Resource(hen)]"):
    return other


def needing(annotation):
    """A workflow of two steps, whose result is the resource that each of them got."""

    class Needy(Workflow):
        @step
        async def first(self, ev: StartEvent, thing: annotation) -> Next:
            return Next(thing=thing)

        @step
        async def second(self, ev: Next, thing: annotation) -> StopEvent:
            return StopEvent((ev.thing, thing))

    return Needy


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


async def test_a_cached_resource_lasts_as_long_as_the_workflow():
    needy = needing(Annotated[list, Resource(notebook)])
    workflow = needy()
    assert len({id(thing) for thing in (*await workflow.run(), *await workflow.run())}) == 1
    assert (await needy().run())[0] is not (await workflow.run())[0]


async def test_an_uncached_resource_is_made_for_each_call_and_shared_within_it():
    scratch = Annotated[list, Resource(notebook, cache=False)]

    async def both(one: scratch, other: scratch):
        return one, other

    first, second = await needing(Annotated[tuple, Resource(both, cache=False)])().run()
    assert first[0] is first[1]
    assert first[0] is not second[0]


async def test_a_manager_can_be_shared_and_filled_beforehand():
    manager = ResourceManager()
    await manager.set("notebook", ["given"])
    assert await needing(Annotated[list, Resource(notebook)])(resource_manager=manager).run() == (["given"], ["given"])
    assert manager.get_all() == {"notebook": ["given"]}
    assert await manager.get(Resource(notebook)) == ["given"]


async def test_a_factory_can_need_a_config(tmp_path):
    (tmp_path / "app.json").write_text('{"api": {"limits": {"rate": "5"}}}')

    async def client(limits: Annotated[Limits, ResourceConfig("app.json", path_selector="api.limits")]):
        return f"{limits.rate + 1} a second"

    assert (await needing(Annotated[str, Resource(client)])().run())[0] == "6 a second"


async def test_string_annotations_may_name_local_factories():
    def inner():
        return 2

    def outer(n: "Annotated[int, Resource(inner)]"):
        return n * 3

    class Quoted(Workflow):
        @step
        async def only(self, ev: StartEvent, n: "Annotated[int, Resource(outer)]") -> StopEvent:
            return StopEvent(n)

    assert await Quoted().run() == 6


@pytest.mark.parametrize("text", [None, "{", '{"other": {}}', '{"api": 3}', '{"api": {"rate": "fast"}}'])
async def test_a_bad_config_is_found_before_the_run(text, tmp_path):
    if text:
        (tmp_path / "app.json").write_text(text)

    def client(limits: Annotated[Limits, ResourceConfig("app.json", "api")]):
        raise AssertionError

    workflow = needing(Annotated[str, Resource(client)])()
    with pytest.raises(WorkflowValidationError, match=r"app\.json"):
        workflow.run()
    assert workflow.validate(validate_resource_configs=False) is False


def test_a_config_must_be_json():
    with pytest.raises(ValueError, match="JSON"):
        ResourceConfig("app.yaml")


async def test_a_factory_that_raises_fails_the_run():
    def broken():
        raise OSError("refused")

    with pytest.raises(OSError, match="refused"):
        await needing(Annotated[str, Resource(broken)])().run()


async def test_a_cycle_fails_the_run():
    with pytest.raises(ValueError, match="hen -> egg -> hen"):
        await needing(Annotated[object, Resource(hen)])().run()


def test_factories_are_tried_in_validation_only_on_request():
    workflow = needing(Annotated[object, Resource(hen)])()
    workflow.validate()
    with pytest.raises(WorkflowValidationError, match="hen -> egg -> hen"):
        workflow.validate(validate_resources=True)
