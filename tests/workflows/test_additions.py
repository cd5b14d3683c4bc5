"""What the library does beyond LlamaIndex's."""

import asyncio
import copy
import json
from typing import Annotated, Any

import pytest
from pydantic import BaseModel

from kancha.workflows import Context, Workflow, step
from kancha.workflows.collect import Collect, Race
from kancha.workflows.errors import StepTimeoutError, WorkflowCancelledByUser, WorkflowRuntimeError
from kancha.workflows.events import (
    Event,
    HumanResponseEvent,
    InputRequiredEvent,
    StartEvent,
    StopEvent,
    WorkflowIdleEvent,
)
from kancha.workflows.retry_policy import retry_policy, stop_after_attempt, wait_none

TWICE = retry_policy(wait=wait_none(), stop=stop_after_attempt(2))


class Item(Event):
    n: int = 0


class Done(Event):
    n: int = 0


def flow(body, context=Context, **options):
    """A workflow of one step, whose result is what `body(ctx)` gives."""

    class One(Workflow):
        @step(**options)
        async def only(self, ev: StartEvent, ctx: context) -> StopEvent:
            return StopEvent(result=await body(ctx))

    return One(timeout=10)


async def ask(ctx, name="", **options):
    return (await ctx.wait_for_event(HumanResponseEvent, InputRequiredEvent(name=name), **options)).response


async def questions(handler, count=1):
    found = []
    async for event in handler.stream_events():
        found += [event] * isinstance(event, InputRequiredEvent)
        if len(found) == count:
            break
    return found


async def answer(handler, response, **fields):
    await handler.send_event(HumanResponseEvent(response=response, **fields))


async def reloaded(workflow, handler):
    saved = json.loads(json.dumps(handler.ctx.to_dict()))
    await handler.cancel_run()
    return workflow.run(ctx=Context.from_dict(workflow, saved))


async def test_a_step_that_outlasts_its_timeout_is_cancelled_and_retried():
    attempts = []

    async def slow(ctx):
        attempts.append(type(ctx.retry_info().last_exception))
        await asyncio.sleep(60)

    with pytest.raises(StepTimeoutError, match=r"'only' took longer than its timeout of 0\.01"):
        await flow(slow, timeout=0.01, retry_policy=TWICE).run()
    assert attempts == [type(None), StepTimeoutError]


@pytest.mark.parametrize("then", [0, 60])
async def test_waiting_does_not_use_up_a_steps_timeout(then):
    async def patient(ctx):
        await ctx.sleep(0.3)
        await ctx.store.set("woke", True)
        await asyncio.sleep(then)

    handler = flow(patient, timeout=0.2).run()
    await asyncio.wait([asyncio.ensure_future(handler.stop_event_result())])
    assert await handler.ctx.store.get("woke")
    assert isinstance(handler.exception(), StepTimeoutError) == bool(then)


async def test_a_rerun_gets_what_once_returned_or_raised_without_the_calls():
    calls = []

    async def pay(amount):
        calls.append(amount)
        if amount > 2:
            raise PermissionError("Too much.")
        return amount * 10

    async def body(ctx):
        paid = [await ctx.once("pay", pay, amount) for amount in (1, 2)]
        with pytest.raises(PermissionError, match="Too much"):
            await ctx.once("pay", pay, amount=3)
        async with ctx.store.edit_state() as state:
            state["edits"] = state.get("edits", 0) + 1
        return paid, await ask(ctx), await ctx.store.get("edits")

    await questions(handler := (workflow := flow(body)).run())
    await answer(handler := await reloaded(workflow, handler), "yes")
    assert (await handler, calls) == (([10, 20], "yes", 1), [1, 2, 3])


async def test_a_retry_calls_once_again_but_does_not_ask_again():
    calls = []

    async def body(ctx):
        await ctx.once("call", calls.append, await ask(ctx))
        return 1 / ctx.retry_info().retry_number

    await questions(handler := flow(body, retry_policy=TWICE).run())
    await answer(handler, "yes")
    assert (await handler, calls) == (1, ["yes", "yes"])


async def test_tasks_that_a_rerun_could_mix_up_must_name_their_calls_apart():
    async def task(ctx, n, name):
        return await ctx.once(name, str, await ctx.once("first", abs, n))

    assert await flow(lambda ctx: asyncio.gather(task(ctx, 1, "a"), task(ctx, 2, "b"))).run() == ["1", "2"]
    with pytest.raises(WorkflowRuntimeError, match=r"call once\('a'\).*a name of its own"):
        await flow(lambda ctx: asyncio.gather(task(ctx, 1, "a"), task(ctx, 2, "a"))).run()
    with pytest.raises(WorkflowRuntimeError, match="a name and a function"):
        await flow(lambda ctx: ctx.once("call", 5)).run()


async def test_a_sleep_keeps_its_time_across_a_save():
    lengths = [0.05, 600]

    async def body(ctx):
        ctx.write_event_to_stream(InputRequiredEvent())
        await ctx.sleep(lengths.pop(0))

    await questions(handler := (workflow := flow(body)).run())
    await (await reloaded(workflow, handler))
    assert lengths == []


async def test_events_and_questions_come_up_through_children_and_survive_a_save():
    async def inner(ctx):
        await ctx.store.set("inner", True)
        ctx.write_event_to_stream(Item(n=1))
        return await ask(ctx)

    middle = flow(lambda ctx: ctx.run_child(flow(inner)))
    handler = (workflow := flow(lambda ctx: ctx.run_child(middle))).run()
    events = handler.stream_events()
    assert await anext(events) == Item(n=1)
    question = await anext(events)
    handler = await reloaded(workflow, await reloaded(workflow, handler))
    await answer(handler, "yes", wait_id=question.wait_id)
    assert [type(event) async for event in handler.stream_events()] == [StopEvent]
    assert (await handler, await handler.ctx.store.get("inner", None)) == ("yes", None)


async def test_questions_that_children_return_are_answered_by_their_ids():
    class Form(Workflow):
        @step
        async def ask(self, ev: StartEvent) -> InputRequiredEvent:
            return InputRequiredEvent(name=ev.name)

        @step
        async def take(self, ev: HumanResponseEvent) -> StopEvent:
            return StopEvent(result=ev.response)

    handler = flow(lambda ctx: asyncio.gather(*(ctx.run_child(Form(), name=name) for name in "abc"))).run()
    for question in reversed(await questions(handler, 3)):
        await answer(handler, question.name, wait_id=question.wait_id)
    assert await handler == ["a", "b", "c"]


async def test_a_childs_error_is_raised_in_its_parent():
    async def fail(_):
        raise KeyError("llama")

    with pytest.raises(KeyError, match="llama"):
        await flow(lambda ctx: ctx.run_child(flow(fail))).run()


@pytest.mark.parametrize("how", ["cancel", "give up"])
async def test_a_child_is_cancelled_with_the_step_that_waits_for_it(how):
    unwound = asyncio.Event()

    async def inner(ctx):
        try:
            await ask(ctx)
        finally:
            unwound.set()

    async def outer(ctx):
        child = asyncio.ensure_future(ctx.run_child(flow(inner)))
        await ctx.wait_for_event(Done)
        child.cancel()
        await unwound.wait()

    await questions(handler := flow(outer).run())
    await (handler.cancel_run() if how == "cancel" else handler.send_event(Done()))
    [outcome] = await asyncio.gather(handler, return_exceptions=True)
    assert unwound.is_set()
    assert isinstance(outcome, WorkflowCancelledByUser) if how == "cancel" else outcome is None


async def test_a_race_cancels_the_losers_that_work_wait_or_queue():
    began, cancelled = [], []

    class Sprint(Workflow):
        @step
        async def spread(self, ev: StartEvent) -> list[Item]:
            return [Item(n=n) for n in range(4)]

        @step(num_workers=2)
        async def sprint(self, ev: Item, ctx: Context) -> Done:
            began.append(ev.n)
            try:
                await (ask(ctx) if ev.n == 0 else asyncio.sleep(60 if ev.n == 1 else 0))
            except asyncio.CancelledError:
                cancelled.append(ev.n)
                raise
            return Done(n=ev.n)

        @step
        async def judge(self, done: Annotated[list[Done], Collect(Race())]) -> StopEvent:
            await asyncio.sleep(0)
            return StopEvent(result=(done[0].n, sorted(cancelled)))

    assert (await Sprint().run(), began) == ((2, [0, 1]), [0, 1, 2])


async def test_parallel_approvals_go_by_their_ids_and_else_to_the_oldest():
    handler = flow(lambda ctx: asyncio.gather(ask(ctx), ask(ctx), ask(ctx), ask(ctx, waiter_id="mine"))).run()
    asked = await questions(handler, 4)
    assert len({question.wait_id for question in asked}) == 4
    for response in ("third", "a second answer to the third"):
        await answer(handler, response, wait_id=asked[2].wait_id)
    await answer(handler, "fourth", wait_id="mine")
    await answer(handler, "first")
    await answer(handler, "second")
    assert await handler == ["first", "second", "third", "fourth"]


async def test_a_second_answer_to_a_named_wait_does_not_answer_another():
    handler = flow(lambda ctx: asyncio.gather(ask(ctx, waiter_id="a"), ask(ctx, waiter_id="b"), ask(ctx))).run()
    await questions(handler, 3)
    for response, wait_id in (("yes", "a"), ("yes again", "a"), ("mistyped", "B"), ("no", "b")):
        await answer(handler, response, wait_id=wait_id)
    await answer(handler, "last")
    assert await handler == ["yes", "no", "last"]


async def test_a_question_may_bring_its_own_wait_id():
    async def own(ctx, wait_id):
        return (await ctx.wait_for_event(HumanResponseEvent, InputRequiredEvent(wait_id=wait_id))).response

    handler = flow(lambda ctx: asyncio.gather(own(ctx, "a"), own(ctx, "b"))).run()
    for question in reversed(await questions(handler, 2)):
        await answer(handler, question.wait_id, wait_id=question.wait_id)
    assert await handler == ["a", "b"]


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        (lambda ctx: ctx.wait_for_event("Item"), "takes an event class"),
        (lambda ctx: ctx.wait_for_event(Item, "Go on?"), "an event as its question"),
        (lambda ctx: ctx.run_child(type(flow(ask))), r"Pass One\(\)"),
    ],
)
async def test_a_wrong_wait_or_child_is_named(body, advice):
    with pytest.raises(WorkflowRuntimeError, match=advice):
        await flow(body).run()


async def test_a_step_that_gives_up_one_wait_for_the_next_holds_no_worker():
    class Queue(Workflow):
        @step
        async def spread(self, ev: StartEvent) -> list[Item]:
            return [Item(n=n) for n in range(3)]

        @step(num_workers=1)
        async def work(self, ev: Item, ctx: Context) -> StopEvent | None:
            if ev.n == 0:
                with pytest.raises(TimeoutError):
                    async with asyncio.timeout(0.01):
                        await ask(ctx)
                await ask(ctx)
            await asyncio.sleep(0.05)
            return StopEvent() if ev.n == 2 else None

    assert await Queue(timeout=10).run() is None


def joining(begin):
    class Join(Workflow):
        @step
        async def spread(self, ev: StartEvent, ctx: Context) -> Item | Done:
            begin(ctx)
            return Item()

        @step
        async def join(self, ev: Item | Done, ctx: Context) -> StopEvent | None:
            return ctx.collect_events(ev, [Item, Done, Done]) and StopEvent(result="joined")

    return Join(timeout=10)


def later(ctx, count):
    for _ in range(count):
        asyncio.get_running_loop().call_later(0.02, ctx.send_event, Done())


@pytest.mark.parametrize("begin", [lambda ctx: ctx.send_event(Done()), lambda ctx: later(ctx, 1)])
async def test_a_join_that_can_never_complete_names_the_missing_event(begin):
    with pytest.raises(WorkflowRuntimeError, match="'join' can never go on: it lacks 1 Done"):
        await joining(begin).run()


async def test_a_join_waits_for_a_callback_that_still_has_a_steps_context():
    assert await joining(lambda ctx: later(ctx, 2)).run() == "joined"


class Signed(HumanResponseEvent):
    pass


class Extra(Item):
    pass


def open_join(body):
    class Join(Workflow):
        @step
        async def spread(self, ev: StartEvent) -> Extra:
            return Extra()

        @step(accept_event_subclasses=True)
        async def join(self, ev: Item | HumanResponseEvent, ctx: Context) -> StopEvent | None:
            return StopEvent(result="joined") if body(ctx, ev) else None

    return Join(timeout=10)


@pytest.mark.parametrize(
    ("body", "sent"),
    [
        (lambda ctx, ev: ctx.collect_events(ev, [Extra, Signed]), Signed()),
        (lambda ctx, ev: ctx.collect_events(ev, [Extra, Item]), Item()),
        (lambda ctx, ev: isinstance(ev, Signed) or ctx.collect_events(ev, [Extra, Extra]), Signed()),
    ],
)
async def test_a_join_holds_off_while_an_event_from_outside_could_move_its_step(body, sent):
    handler = open_join(body).run()
    async for event in handler.stream_events(expose_internal=True):
        if isinstance(event, WorkflowIdleEvent):
            handler.ctx.send_event(sent)
    assert await handler == "joined"


async def test_a_join_that_an_answer_would_not_complete_still_fails():
    with pytest.raises(WorkflowRuntimeError, match="lacks 1 Extra and 1 HumanResponseEvent"):
        await open_join(lambda ctx, ev: ctx.collect_events(ev, [Extra, Extra, HumanResponseEvent])).run()


async def test_a_join_of_parameters_names_what_it_lacks():
    class Pair(Workflow):
        @step
        async def spread(self, ev: StartEvent) -> Item | Done:
            return Item()

        @step
        async def join(self, item: Item, done: Done) -> StopEvent:
            return StopEvent()

    with pytest.raises(WorkflowRuntimeError, match="lacks 1 Done"):
        await Pair().run()


class Heavy:
    copies = 0

    def __deepcopy__(self, memo):
        Heavy.copies += 1
        return Heavy()


class Shelf(BaseModel):
    count: int = 0
    rows: list[Any] = []
    index: dict[Any, Any] = {}


@pytest.mark.parametrize("context", [Context, Context[Shelf]])
async def test_an_edit_copies_only_what_it_looks_at(context, monkeypatch):
    monkeypatch.setattr(Heavy, "copies", 0)

    async def body(ctx):
        await ctx.store.set("rows", [Heavy() for _ in range(100)])
        await ctx.store.set("index", {n: Heavy() for n in range(100)})
        async with ctx.store.edit_state() as state:
            state.count = 1
        async with ctx.store.edit_state() as state:
            state.rows.append(1)
            state.index["new"] = state.index.get("old", 1)
        assert Heavy.copies == 0
        async with ctx.store.edit_state() as state:
            assert state.index[5] is state.index[5]
        state = await ctx.store.get_state()
        return Heavy.copies, type(state.rows), len(state.rows), type(state.index), len(state.index)

    assert await flow(body, context).run() == (1, list, 101, dict, 101)


@pytest.mark.parametrize("size", [3, 100])
@pytest.mark.parametrize(
    "reach",
    [
        lambda state: state.rows[0],
        lambda state: state.rows[-2:][0],
        lambda state: state.rows.pop(),
        lambda state: next(reversed(state.rows)),
        lambda state: [*state.rows][1],
        lambda state: ([] + state.rows)[1],  # noqa: RUF005
        lambda state: sorted(state.rows, key=len)[1],
        lambda state: copy.copy(state.rows)[1],
        lambda state: copy.copy(state).rows[1],
        lambda state: state.index[1],
        lambda state: state.index.get(1),
        lambda state: state.index.setdefault(1),
        lambda state: state.index.pop(1),
        lambda state: next(iter(state.index.values())),
        lambda state: {**state.index}[1],
        lambda state: ({} | state.index)[1],
    ],
)
async def test_an_edit_that_raises_changes_nothing_however_it_reached_in(size, reach):
    def full():
        return Shelf(rows=[[n] for n in range(size)], index={n: [n] for n in range(size)})

    async def body(ctx):
        await ctx.store.set_state(full())
        with pytest.raises(ZeroDivisionError):  # noqa: PT012
            async with ctx.store.edit_state() as state:
                reach(state).append("changed")
                state.count = 1 // 0
        return await ctx.store.get_state()

    assert await flow(body, Context[Shelf]).run() == full()


async def test_what_was_read_never_changes_afterwards():
    async def body(ctx):
        await ctx.store.set("order.lines", [{"n": 1}])
        seen = [await ctx.store.get("order")]
        await ctx.store.set("order.lines.0.n", 2)
        seen.append(await ctx.store.get("order"))
        async with ctx.store.edit_state() as state:
            state["order"]["lines"][0]["n"] = 3
        return [order["lines"][0]["n"] for order in (*seen, await ctx.store.get("order"))]

    assert await flow(body).run() == [1, 2, 3]
