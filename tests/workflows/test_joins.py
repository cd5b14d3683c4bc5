import asyncio
from typing import Annotated

import pytest

from kancha.workflows import Context, Workflow, catch_error, step
from kancha.workflows.collect import All, Collect, Take
from kancha.workflows.errors import WorkflowRuntimeError
from kancha.workflows.events import CollectionReleaseEvent, Event, StartEvent, StepFailedEvent, StopEvent
from kancha.workflows.retry_policy import retry_policy, wait_none


class Job(Event):
    n: int


class Done(Event):
    n: int


class Left(Event):
    pass


class Right(Event):
    pass


def numbers(events):
    return sorted(event.n for event in events)


class Squares(Workflow):
    @step
    async def spread(self, ev: StartEvent) -> list[Job]:
        return [Job(n=n) for n in range(ev.count)]

    @step
    async def work(self, ev: Job) -> Done | None:
        return Done(n=ev.n**2)

    @step
    async def gather(self, events: list[Done]) -> StopEvent:
        return StopEvent(numbers(events))


@pytest.mark.parametrize("workers", [1, 3])
async def test_sent_events_share_a_steps_workers(workers):
    active, counts = set(), []

    class Sending(Workflow):
        @step
        async def spread(self, ctx: Context, ev: StartEvent) -> Job | None:
            for n in range(7):
                ctx.send_event(Job(n=n))

        @step(num_workers=workers)
        async def work(self, ev: Job) -> Done:
            active.add(ev.n)
            while len(counts) + len(active) < workers:
                await asyncio.sleep(0)
            await asyncio.sleep(0.005)
            counts.append(len(active))
            active.remove(ev.n)
            return Done(n=ev.n)

        @step
        async def gather(self, ctx: Context, ev: Done) -> StopEvent | None:
            events = ctx.collect_events(ev, [Done] * 7)
            await asyncio.sleep(0)
            return events and StopEvent(numbers(events))

    assert await Sending().run() == list(range(7))
    assert max(counts) == workers


async def test_collected_events_come_in_the_order_asked_and_buffers_are_apart():
    pairs = []

    class Pairs(Workflow):
        @step
        async def spread(self, ctx: Context, ev: StartEvent) -> Left | Right | None:
            for event in (Right(key="a"), Right(key="b"), Left(key="b"), Left(key="a")):
                ctx.send_event(event)

        @step(num_workers=1)
        async def pair(self, ctx: Context, ev: Left | Right) -> StopEvent | None:
            assert ctx.collect_events(ev, []) == []
            if pair := ctx.collect_events(ev, [Left, Right], buffer_id=ev.key):
                pairs.append(pair)
            return StopEvent() if len(pairs) == 2 else None

    await Pairs().run()
    assert pairs == [[Left(key="b"), Right(key="b")], [Left(key="a"), Right(key="a")]]


async def test_a_step_that_fails_after_collecting_gets_the_set_again():
    class Shaky(Workflow):
        @step
        async def spread(self, ctx: Context, ev: StartEvent) -> Done:
            ctx.send_event(Done(n=1))
            return Done(n=2)

        @step(num_workers=1, retry_policy=retry_policy(wait=wait_none()))
        async def gather(self, ctx: Context, ev: Done) -> StopEvent | None:
            events = ctx.collect_events(ev, [Done, Done])
            if events and not ctx.retry_info().retry_number:
                raise OSError
            return events and StopEvent(numbers(events))

    assert await Shaky(timeout=2).run() == [1, 2]


async def test_an_event_can_be_sent_to_one_step():
    class Aimed(Workflow):
        @step
        async def begin(self, ctx: Context, ev: StartEvent) -> Job | None:
            ctx.send_event(Job(n=1), step=ev.to)

        @step
        async def east(self, ev: Job) -> StopEvent:
            return StopEvent("east")

        @step
        async def west(self, ev: Job) -> StopEvent:
            return StopEvent("west")

    assert await Aimed().run(to="west") == "west"
    for wrong in ("north", "begin"):
        with pytest.raises(WorkflowRuntimeError):
            await Aimed().run(to=wrong)


@pytest.mark.parametrize("count", [0, 1, 9])
async def test_a_returned_list_is_gathered(count):
    assert await Squares().run(count=count) == [n**2 for n in range(count)]


@pytest.mark.parametrize(("count", "left"), [(1, []), (4, [1, 3])])
async def test_a_branch_may_drop_out(count, left):
    class Odd(Squares):
        @step
        async def work(self, ev: Job) -> Done | None:
            return Done(n=ev.n) if ev.n % 2 else None

    assert await Odd().run(count=count) == left


async def test_a_list_may_hold_a_union_and_feed_two_steps():
    class Mixed(Workflow):
        @step
        async def spread(self, ev: StartEvent) -> list[Job | Done]:
            return [Job(n=1), Done(n=2), Job(n=3)]

        @step
        async def everything(self, events: Annotated[list[Job | Done], Collect(All())]) -> Left:
            return Left(seen=numbers(events))

        @step
        async def jobs(self, events: list[Job]) -> Right:
            return Right(seen=numbers(events))

        @step
        async def join(self, left: Left, right: Right) -> StopEvent:
            return StopEvent((left.seen, right.seen))

    assert await Mixed().run() == ([1, 2, 3], [1, 3])


async def test_a_step_may_return_a_list_or_one_other_event():
    class Either(Squares):
        @step
        async def spread(self, ev: StartEvent) -> list[Job] | StopEvent:
            return ev.give

    assert await Either().run(give=StopEvent("early")) == "early"
    assert await Either().run(give=[Job(n=3)]) == [9]
    with pytest.raises(WorkflowRuntimeError):
        await Either().run(give=Job(n=3))


async def test_a_list_must_be_declared():
    class Undeclared(Workflow):
        @step
        async def begin(self, ev: StartEvent) -> StopEvent:
            return [StopEvent()]

    with pytest.raises(WorkflowRuntimeError):
        await Undeclared().run()


async def test_nested_fan_outs_are_gathered_apart():
    class Nested(Workflow):
        @step
        async def rows(self, ev: StartEvent) -> list[Left]:
            return [Left(width=width) for width in (3, 0, 2)]

        @step
        async def cells(self, ev: Left) -> list[Job]:
            return [Job(n=ev.width * 10 + n) for n in range(ev.width)]

        @step
        async def work(self, ev: Job) -> Done:
            await asyncio.sleep(0)
            return Done(n=ev.n)

        @step
        async def row(self, events: list[Done]) -> Right:
            return Right(cells=numbers(events))

        @step
        async def table(self, events: list[Right]) -> StopEvent:
            return StopEvent(sorted(event.cells for event in events))

    assert await Nested().run() == [[], [20, 21], [30, 31, 32]]


async def test_a_gatherer_can_fan_out_again():
    class Twice(Squares):
        @step
        async def gather(self, events: list[Done]) -> list[Left]:
            return [Left(n=event.n + 1) for event in events]

        @step
        async def finish(self, events: list[Left]) -> StopEvent:
            return StopEvent(numbers(events))

    assert await Twice().run(count=3) == [1, 2, 5]


async def test_a_fan_out_can_be_repeated_in_a_loop():
    class Rounds(Squares):
        @step
        async def spread(self, ev: StartEvent | Left) -> list[Job]:
            return [Job(n=n) for n in range(ev.count)]

        @step
        async def gather(self, events: list[Done]) -> Left | StopEvent:
            return Left(count=len(events) + 1) if len(events) < 3 else StopEvent(numbers(events))

    assert await Rounds().run(count=1) == [0, 1, 4]


async def test_take_runs_once_with_the_first_and_lets_the_rest_finish():
    taken, finished, batches = asyncio.Event(), asyncio.Event(), []

    class First(Squares):
        @step
        async def work(self, ev: Job) -> Done:
            if ev.n == 0:
                await taken.wait()
                finished.set()
            return Done(n=ev.n)

        @step
        async def gather(self, events: Annotated[list[Done], Collect(Take(2))]) -> StopEvent:
            batches.append(numbers(events))
            taken.set()
            await finished.wait()
            await asyncio.sleep(0.01)
            return StopEvent()

    await First(timeout=2).run(count=3)
    assert batches == [[1, 2]]


async def test_take_makes_do_with_fewer():
    class Few(Squares):
        @step
        async def gather(self, events: Annotated[list[Done], Collect(Take(5))]) -> StopEvent:
            return StopEvent(numbers(events))

    assert await Few().run(count=2) == [0, 1]


async def test_several_parameters_are_filled_in_order_of_arrival():
    class Two(Workflow):
        @step
        async def one(self, ev: StartEvent) -> Job:
            return Job(n=1)

        @step
        async def two(self, ev: Job) -> Done:
            return Done(n=2)

        @step
        async def three(self, ev: Done) -> Left:
            return Left()

        @step
        async def again(self, ev: Left) -> Right:
            return Right(n=3)

        @step
        async def join(self, last: Right, ctx: Context, first: Job, second: Done) -> StopEvent:
            return StopEvent([first.n, second.n, last.n])

    assert await Two().run() == [1, 2, 3]


async def test_two_parameters_may_have_one_type():
    class Twins(Workflow):
        @step
        async def spread(self, ctx: Context, ev: StartEvent) -> Job:
            ctx.send_event(Job(n=1))
            return Job(n=2)

        @step
        async def join(self, one: Job, other: Job) -> StopEvent:
            return StopEvent(numbers([one, other]))

    assert await Twins().run() == [1, 2]


async def test_a_join_inside_a_fan_out_is_gathered():
    class Inside(Squares):
        @step
        async def work(self, ev: Job) -> Left:
            return Left(n=ev.n)

        @step
        async def check(self, ev: Job) -> Right:
            return Right(n=ev.n * 10)

        @step
        async def join(self, left: Left, right: Right) -> Done:
            return Done(n=left.n + right.n)

    totals = await Inside(timeout=2).run(count=3)
    assert (len(totals), sum(totals)) == (3, 33)


async def test_a_caught_branch_stays_in_its_fan_out():
    class Patched(Squares):
        @step
        async def work(self, ev: Job) -> Done:
            return Done(n=6 // ev.n)

        @catch_error
        async def patch(self, ev: StepFailedEvent) -> Done:
            return Done(n=-1)

    assert await Patched().run(count=3) == [-1, 3, 6]


async def test_a_catcher_sees_the_list_that_a_gatherer_failed_on():
    class Broken(Squares):
        @step
        async def gather(self, events: list[Done]) -> StopEvent:
            raise OSError

        @catch_error
        async def report(self, ev: StepFailedEvent) -> StopEvent:
            return StopEvent(ev.input_event)

    batch = await Broken().run(count=3)
    assert isinstance(batch, CollectionReleaseEvent)
    assert numbers(batch.events) == [0, 1, 4]


@pytest.mark.parametrize("n", [0, -1, 1.5])
def test_take_needs_a_count(n):
    with pytest.raises(ValueError, match="Take"):
        Take(n)
