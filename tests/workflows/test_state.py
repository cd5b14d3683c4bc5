import asyncio
import json

import pytest
from pydantic import BaseModel

from kancha.workflows import Context, Workflow, step
from kancha.workflows.context import JsonSerializer, PickleSerializer
from kancha.workflows.context.state_store import DictState, InMemoryStateStore
from kancha.workflows.errors import ContextSerdeError, ContextStateError
from kancha.workflows.events import Event, StartEvent, StopEvent


class Bump(Event):
    pass


class Basket(BaseModel):
    owner: str = "nobody"
    fruit: list[str] = []


class Hamper(Basket):
    ribbon: str = "red"


class Visits(Workflow):
    @step
    async def visit(self, ctx: Context, ev: StartEvent) -> StopEvent:
        await ctx.store.set("visits", await ctx.store.get("visits", default=0) + 1)
        return StopEvent(await ctx.store.get("visits"))


class Shop(Workflow):
    @step
    async def pick(self, ctx: Context[Basket], ev: StartEvent) -> StopEvent:
        async with ctx.store.edit_state() as basket:
            basket.fruit.append(ev.fruit)
        return StopEvent(await ctx.store.get_state())


@pytest.fixture(params=["before a run", "in a step", "alone"])
def using(request):
    """Awaits a function of a store, for each place in which a store can be had."""

    class Runner(Workflow):
        @step
        async def call(self, ctx: Context, ev: StartEvent) -> StopEvent:
            return StopEvent(await ev.function(ctx.store))

    return {
        "before a run": lambda function: function(Context(Runner()).store),
        "in a step": lambda function: Runner().run(function=function),
        "alone": lambda function: function(InMemoryStateStore(DictState())),
    }[request.param]


def saved(ctx, **options):
    return json.loads(json.dumps(ctx.to_dict(**options)))


async def test_paths_reach_into_dicts_lists_and_models(using):
    async def program(store):
        await store.set("trip.legs", [{"to": "Puno"}])
        await store.set("trip.legs.0.to", "Arica")
        await store.set("basket", Basket())
        await store.set("basket.owner", "guest")
        return await store.get("trip"), await store.get("trip.legs.0.to"), await store.get("basket.owner")

    assert await using(program) == ({"legs": [{"to": "Arica"}]}, "Arica", "guest")


async def test_a_missing_path_needs_a_default(using):
    assert await using(lambda store: store.get("no.such", default=None)) is None
    with pytest.raises(ValueError, match="such"):
        await using(lambda store: store.get("no.such"))


async def test_keys_may_be_named_like_methods(using):
    async def program(store):
        await store.set("items", [1])
        return await store.get("items"), await store.get("keys", None)

    assert await using(program) == ([1], None)


async def test_the_whole_state_can_be_edited_replaced_and_cleared(using):
    async def program(store):
        async with store.edit_state() as state:
            state["a"], state.b = 1, [2]
        edited = dict(await store.get_state())
        await store.set_state(DictState(c=3))
        replaced = dict(await store.get_state())
        await store.clear()
        return edited, replaced, dict(await store.get_state())

    assert await using(program) == ({"a": 1, "b": [2]}, {"c": 3}, {})


async def test_an_edit_that_raises_changes_nothing(using):
    async def program(store):
        await store.set("list", [1])
        try:
            async with store.edit_state() as state:
                state["list"].append(2)
                state["new"] = True
                raise OSError
        except OSError:
            return dict(await store.get_state())

    assert await using(program) == {"list": [1]}


async def test_a_read_during_an_edit_sees_the_state_before_it(using):
    async def program(store):
        await store.set("n", 1)
        async with store.edit_state() as state:
            state["n"] = 2
            during = await store.get("n")
        return during, await store.get("n")

    assert await using(program) == (1, 2)


async def test_a_value_is_read_as_the_object_that_was_stored(using):
    async def program(store):
        await store.set("list", [])
        (await store.get("list")).append(1)
        return await store.get("list")

    assert await using(program) == [1]


async def test_concurrent_edits_take_turns():
    class Tally(Workflow):
        @step
        async def spread(self, ev: StartEvent) -> list[Bump]:
            return [Bump() for _ in range(12)]

        @step
        async def bump(self, ctx: Context, ev: Bump) -> Event:
            async with ctx.store.edit_state() as state:
                before = state.get("n", 0)
                await asyncio.sleep(0)
                state["n"] = before + 1
            return Event()

        @step
        async def total(self, ctx: Context, events: list[Event]) -> StopEvent:
            return StopEvent(await ctx.store.get("n"))

    assert await Tally().run() == 12


async def test_runs_share_state_only_through_a_context():
    workflow = Visits()
    ctx = Context(workflow)
    await ctx.store.set("visits", 10)
    assert [await workflow.run(ctx=ctx), await workflow.run(), await workflow.run(ctx=ctx)] == [11, 1, 12]
    await ctx.store.set("visits", 20)
    assert await workflow.run(ctx) == 21


async def test_typed_state_starts_from_its_defaults_and_survives_saving():
    handler = Shop().run(fruit="fig")
    assert await handler == Basket(fruit=["fig"])
    workflow = Shop()
    ctx = Context.from_dict(workflow, saved(handler.ctx))
    await ctx.store.set("owner", "guest")
    assert await workflow.run(ctx=ctx, fruit="lime") == Basket(owner="guest", fruit=["fig", "lime"])
    await ctx.store.clear()
    assert await ctx.store.get_state() == Basket()


async def test_the_most_derived_state_type_wins():
    class Gift(Shop):
        @step
        async def admire(self, ctx: Context[Hamper], ev: StartEvent) -> None:
            pass

        @step
        async def ignore(self, ctx: Context[DictState], ev: StartEvent) -> None:
            pass

    assert await Gift().run(fruit="fig") == Hamper(fruit=["fig"])
    store = Context(Gift()).store
    await store.set("ribbon", "blue")
    await store.set_state(Basket(owner="guest"))
    assert await store.get_state() == Hamper(owner="guest", ribbon="blue")
    with pytest.raises(ValueError, match="Hamper"):
        await store.set_state(DictState())


async def test_unrelated_state_types_are_refused():
    class Crate(BaseModel):
        pass

    class Muddle(Shop):
        @step
        async def other(self, ctx: Context[Crate], ev: StartEvent) -> None:
            pass

    with pytest.raises(ValueError, match="Crate"):
        await Muddle().run(fruit="fig")


async def test_a_saved_context_is_a_copy():
    handler = Visits().run()
    await handler
    data = saved(handler.ctx)
    for _ in range(2):
        assert await Visits().run(ctx=Context.from_dict(Visits(), data)) == 2
    assert await Visits().run(ctx=Context.from_dict(Visits(), saved(handler.ctx, include_state=False))) == 1


async def test_the_serializer_decides_what_can_be_saved():
    handler = Visits().run()
    await handler
    await handler.ctx.store.set("basket", Basket(owner="guest"))
    ctx = Context.from_dict(Visits(), saved(handler.ctx, serializer=JsonSerializer()), serializer=JsonSerializer())
    assert await ctx.store.get("basket") == Basket(owner="guest")
    await handler.ctx.store.set("seen", {1, 2})
    with pytest.raises(ValueError, match="seen"):
        handler.ctx.to_dict()
    ctx = Context.from_dict(Visits(), saved(handler.ctx, serializer=PickleSerializer()), serializer=PickleSerializer())
    assert await ctx.store.get("seen") == {1, 2}


async def test_a_workflow_can_name_its_serializer():
    workflow = Visits(serializer=PickleSerializer())
    handler = workflow.run()
    await handler
    await handler.ctx.store.set("seen", {1})
    assert await Context.from_dict(workflow, saved(handler.ctx)).store.get("seen") == {1}


async def test_a_store_can_be_saved_by_itself():
    data = InMemoryStateStore(Basket(owner="guest")).to_dict(JsonSerializer())
    assert await InMemoryStateStore.from_dict(data, JsonSerializer()).get_state() == Basket(owner="guest")


def test_damaged_data_is_refused():
    with pytest.raises(ContextSerdeError):
        Context.from_dict(Visits(), {"version": 1, "state": 3})


async def test_a_context_refuses_calls_that_do_not_fit_the_moment():
    ctx = Context(Visits())
    assert not ctx.is_running
    for call in (ctx.send_event, ctx.write_event_to_stream, lambda event: ctx.collect_events(event, [Bump])):
        with pytest.raises(ContextStateError):
            call(Bump())
    handler = Visits().run(ctx=ctx)
    assert ctx.is_running
    with pytest.raises(ContextStateError):
        Visits().run(ctx=ctx)
    with pytest.raises(ContextStateError):
        await ctx.wait_for_event(Bump)
    await handler
    assert not ctx.is_running
