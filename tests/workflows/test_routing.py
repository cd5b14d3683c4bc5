import asyncio
import functools
import threading
from contextvars import ContextVar
from typing import Optional

import pytest

from kancha.workflows import Context, Workflow, step
from kancha.workflows.errors import WorkflowRuntimeError, WorkflowValidationError
from kancha.workflows.events import Event, StartEvent, StopEvent


class Count(Event):
    n: int


class Order(StartEvent):
    cups: int


class Bill(StopEvent):
    total: int


class Cafe(Workflow):
    @step
    async def charge(self, ev: Order) -> Bill:
        return Bill(total=ev.cups * 3)


class Countdown(Workflow):
    @step
    async def begin(self, ev: StartEvent) -> Count:
        return Count(n=ev.n)

    @step
    async def tick(self, ev: Count) -> Count | StopEvent:
        return Count(n=ev.n - 1) if ev.n else StopEvent(result="liftoff")


async def test_a_step_can_loop():
    assert await Countdown().run(n=20) == "liftoff"


async def test_a_custom_start_event_is_made_from_keywords_or_given():
    assert await Cafe().run(cups="2") == Bill(total=6)
    assert await Cafe().run(start_event=Order(cups=1)) == Bill(total=3)


async def test_a_bad_start_is_refused_at_once():
    with pytest.raises(WorkflowRuntimeError):
        Cafe().run(cups="many")
    with pytest.raises(ValueError, match="start_event"):
        Cafe().run(start_event=Count(n=1))


def test_a_workflow_describes_itself():
    assert (Cafe().start_event_class, Cafe().stop_event_class, set(Cafe().events)) == (Order, Bill, {Order, Bill})
    assert (Cafe().workflow_name, Cafe(workflow_name="till").workflow_name) == (f"{__name__}.Cafe", "till")


async def test_every_step_that_takes_an_event_gets_it():
    class Both(Workflow):
        @step
        async def one(self, ev: StartEvent) -> Count:
            return Count(n=1)

        @step
        async def two(self, ev: StartEvent) -> Count:
            return Count(n=2)

        @step
        async def add(self, ctx: Context, ev: Count) -> Optional[StopEvent]:  # noqa: UP045
            both = ctx.collect_events(ev, [Count, Count])
            return both and StopEvent(sum(count.n for count in both))

    assert await Both().run() == 3


async def test_a_sync_step_runs_in_a_thread_with_the_callers_variables():
    user = ContextVar("user")

    class Blocking(Workflow):
        @step
        def send(self, ctx: Context, ev: StartEvent) -> Count:
            return Count(n=threading.get_ident())

        @step
        def work(self, ev: Count) -> StopEvent:
            return StopEvent((ev.n, user.get()))

    user.set("guest")
    thread, seen = await Blocking().run()
    assert thread != threading.get_ident()
    assert seen == "guest"


async def test_free_functions_join_a_workflow_even_after_it_has_run():
    class Open(Workflow):
        pass

    @step(workflow=Open)
    async def finish(ev: StartEvent) -> StopEvent:
        await asyncio.sleep(0.02)
        return StopEvent("slow")

    workflow = Open()
    assert await workflow.run() == "slow"

    @step(workflow=Open)
    async def hurry(ctx: Context, ev: StartEvent) -> StopEvent:
        return StopEvent("quick")

    assert await workflow.run() == "quick"
    with pytest.raises(WorkflowValidationError):
        Open.add_step(hurry)
    with pytest.raises(WorkflowValidationError):
        Open.add_step(lambda ev: None)


async def test_a_subclass_inherits_and_overrides_steps():
    class Aborted(Countdown):
        @step
        async def tick(self, ev: Count) -> StopEvent:
            return StopEvent(f"held at {ev.n}")

    assert await Countdown().run(n=3) == "liftoff"
    assert await Aborted().run(n=3) == "held at 3"


async def test_a_step_can_be_replaced_on_the_class_or_on_one_instance(monkeypatch):
    class Other:
        @step
        async def charge(self, ev: Order) -> Bill:
            return Bill(total=0)

    special = Cafe()
    special.charge = Other().charge
    assert (await special.run(cups=1)).total == 0
    assert (await Cafe().run(cups=1)).total == 3
    monkeypatch.setattr(Cafe, "charge", Other.charge)
    assert (await Cafe().run(cups=1)).total == 0


async def test_steps_may_be_wrapped_from_either_side_and_called_directly():
    def doubled(function):
        @functools.wraps(function)
        async def wrapper(*args, **kwargs):
            return Count(n=(await function(*args, **kwargs)).n * 2)

        return wrapper

    class Wrapped(Workflow):
        @doubled
        @step
        async def first(self, ev: Order) -> Count:
            return Count(n=ev.cups)

        @step
        async def last(self, ev: Count) -> StopEvent:
            return StopEvent(ev.n)

    class Inside(Wrapped):
        @step
        @doubled
        async def first(self, ev: Order) -> Count:
            return Count(n=ev.cups + 1)

    assert (await Wrapped().run(cups=1), await Inside().run(cups=1)) == (2, 4)
    assert await Wrapped().last(Count(n=5)) == StopEvent(5)


async def test_annotations_may_be_strings_that_name_local_classes():
    class Local(Event):
        pass

    class Quoted(Workflow):
        @step
        async def first(self, ev: "StartEvent") -> "Local | None":
            return Local()

        @step(num_workers=1)
        async def last(self, message: "Local", context: "Context", unrelated: int = 4) -> "StopEvent":
            return StopEvent(await context.store.get("absent", unrelated))

    assert await Quoted().run() == 4


async def test_subclasses_of_an_event_go_only_to_steps_that_ask_for_them():
    seen = []

    class Big(Count):
        pass

    class Sorter(Workflow):
        @step
        async def begin(self, ev: StartEvent) -> Count | Big:
            return Big(n=9)

        @step
        async def exact(self, ev: Count) -> None:
            seen.append(ev)

        @step(accept_event_subclasses=True)
        async def loose(self, ev: Count) -> StopEvent:
            return StopEvent(type(ev))

    assert await Sorter().run() is Big
    assert seen == []


async def test_returning_something_other_than_an_event_fails_the_run():
    class Wrong(Workflow):
        @step
        async def begin(self, ev: StartEvent) -> StopEvent:
            return "done"

    with pytest.raises(WorkflowRuntimeError):
        await Wrong().run()


async def test_objects_pass_between_steps_as_they_are():
    lock = threading.Lock()

    class Passing(Workflow):
        @step
        async def begin(self, ctx: Context, ev: StartEvent) -> Count:
            await ctx.store.set("lock", ev.lock)
            return Count(n=1, lock=ev.lock)

        @step
        async def end(self, ctx: Context, ev: Count) -> StopEvent:
            return StopEvent([ev.lock, await ctx.store.get("lock")])

    assert await Passing().run(lock=lock) == [lock, lock]


async def test_a_step_can_run_another_workflow():
    class Outer(Workflow):
        @step
        async def begin(self, ctx: Context, ev: StartEvent) -> StopEvent:
            bill = await Cafe().run(cups=2)
            await Context.get_step_context().store.set("total", bill.total)
            return StopEvent(await ctx.store.get("total"))

    assert await Outer().run() == 6
    with pytest.raises(WorkflowRuntimeError):
        Context.get_step_context()


@pytest.mark.parametrize(("limit", "peak"), [(None, 5), (2, 2)])
async def test_concurrent_runs_can_be_limited(limit, peak):
    active, counts = set(), []

    class Busy(Workflow):
        @step
        async def work(self, ev: StartEvent) -> StopEvent:
            active.add(ev.n)
            while len(counts) + len(active) < peak:
                await asyncio.sleep(0)
            await asyncio.sleep(0.01)
            counts.append(len(active))
            active.remove(ev.n)
            return StopEvent(ev.n)

    workflow = Busy(num_concurrent_runs=limit)
    assert await asyncio.gather(*(workflow.run(n=n) for n in range(5))) == [0, 1, 2, 3, 4]
    assert max(counts) == peak


async def test_verbose_names_each_step(capsys):
    await Countdown(verbose=True).run(n=0)
    printed = capsys.readouterr().out
    assert "begin" in printed
    assert "tick" in printed
