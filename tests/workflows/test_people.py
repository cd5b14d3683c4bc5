import asyncio
import json

import pytest

from kancha.workflows import Context, Workflow, step
from kancha.workflows.events import (
    Event,
    HumanResponseEvent,
    InputRequiredEvent,
    StartEvent,
    StopEvent,
    WorkflowIdleEvent,
)


class Question(InputRequiredEvent):
    topic: str


class Answer(HumanResponseEvent):
    topic: str
    text: str


class Topic(Event):
    name: str


class Noted(Event):
    text: str


class Greeter(Workflow):
    @step
    async def ask(self, ctx: Context, ev: StartEvent) -> InputRequiredEvent:
        await ctx.store.set("greeting", ev.greeting)
        return InputRequiredEvent(prefix="Name?")

    @step
    async def greet(self, ctx: Context, ev: HumanResponseEvent) -> StopEvent:
        return StopEvent(f"{await ctx.store.get('greeting')} {ev.response}")


class Survey(Workflow):
    @step
    async def spread(self, ev: StartEvent) -> list[Topic]:
        return [Topic(name=name) for name in ev.topics]

    @step(num_workers=1)
    async def ask(self, ctx: Context, ev: Topic) -> Noted:
        answer = await ctx.wait_for_event(Answer, Question(topic=ev.name), requirements={"topic": ev.name})
        return Noted(text=f"{ev.name}={answer.text}")

    @step
    async def report(self, events: list[Noted]) -> StopEvent:
        return StopEvent(sorted(event.text for event in events))


async def until(handler, kind):
    stream = handler.stream_events(expose_internal=True)
    async for event in stream:
        if isinstance(event, kind):
            await stream.aclose()
            return event
    raise AssertionError(await handler)


async def moved(handler, workflow):
    """Save a run, end it, and go on with it in another workflow."""
    data = json.dumps(handler.ctx.to_dict())
    await handler.cancel_run()
    return workflow.run(ctx=Context.from_dict(workflow, json.loads(data)))


async def test_a_returned_question_is_streamed_and_answered():
    handler = Greeter().run(greeting="Hola")
    assert (await until(handler, InputRequiredEvent)).prefix == "Name?"
    handler.ctx.send_event(HumanResponseEvent(response="guest"))
    assert await handler == "Hola guest"


async def test_a_run_is_saved_at_a_question_and_resumed():
    handler = Greeter().run(greeting="Hola")
    await until(handler, InputRequiredEvent)
    resumed = await moved(handler, Greeter())
    await resumed.send_event(HumanResponseEvent(response="guest"), step="greet")
    assert await resumed == "Hola guest"


async def test_waits_free_their_worker_and_match_their_requirements():
    handler = Survey().run(topics="ab")
    assert [(await until(handler, Question)).topic for _ in "ab"] == ["a", "b"]
    await until(handler, WorkflowIdleEvent)
    for topic in "xba":
        await handler.send_event(Answer(topic=topic, text=topic.upper()))
    assert await handler == ["a=A", "b=B"]


async def test_a_half_answered_fan_out_is_saved_and_resumed():
    handler = Survey().run(topics="ab")
    await until(handler, WorkflowIdleEvent)
    await handler.send_event(Answer(topic="b", text="early"))
    await until(handler, WorkflowIdleEvent)
    resumed = await moved(handler, Survey(timeout=2))
    await asyncio.sleep(0.02)
    await resumed.send_event(Answer(topic="a", text="late"))
    assert await resumed == ["a=late", "b=early"]


async def test_a_step_can_wait_twice_and_asks_each_question_once():
    class Form(Workflow):
        @step
        async def fill(self, ctx: Context, ev: StartEvent) -> StopEvent:
            city = await ctx.wait_for_event(Answer, Question(topic="city"), "city", {"topic": "city"})
            day = await ctx.wait_for_event(Answer, Question(topic="day"), "day", {"topic": "day"})
            return StopEvent([city.text, day.text])

    handler, asked = Form().run(), []
    async for event in handler.stream_events():
        if isinstance(event, Question):
            asked.append(event.topic)
            handler.ctx.send_event(Answer(topic=event.topic, text=event.topic.upper()))
    assert (asked, await handler) == (["city", "day"], ["CITY", "DAY"])


async def test_a_wait_can_be_answered_by_another_step():
    class Inner(Workflow):
        @step
        async def listen(self, ctx: Context, ev: StartEvent) -> StopEvent:
            return StopEvent((await ctx.wait_for_event(Noted)).text)

        @step
        async def speak(self, ctx: Context, ev: StartEvent) -> None:
            await asyncio.sleep(0.02)
            ctx.send_event(Noted(text="psst"))

    assert await Inner(timeout=2).run() == "psst"


@pytest.mark.parametrize("caught", [True, False])
async def test_a_wait_times_out_inside_the_step(caught):
    class Hasty(Workflow):
        @step
        async def ask(self, ctx: Context, ev: StartEvent) -> StopEvent:
            try:
                return StopEvent(await ctx.wait_for_event(Answer, timeout=0.01))
            except TimeoutError:
                if caught:
                    return StopEvent("no answer")
                raise

    [outcome] = await asyncio.gather(Hasty().run(), return_exceptions=True)
    assert outcome == "no answer" if caught else isinstance(outcome, TimeoutError)


async def test_resuming_repeats_only_the_step_that_was_running_and_keeps_what_was_collected():
    calls = []

    class Slow(Workflow):
        gate = asyncio.Event()

        @step
        async def spread(self, ctx: Context, ev: StartEvent) -> Topic | Noted:
            calls.append("spread")
            ctx.send_event(Noted(text="first"))
            return Topic(name="second")

        @step
        async def linger(self, ev: Topic) -> Noted:
            calls.append("linger")
            await self.gate.wait()
            return Noted(text=ev.name)

        @step
        async def gather(self, ctx: Context, ev: Noted) -> StopEvent | None:
            calls.append("gather")
            events = ctx.collect_events(ev, [Noted, Noted])
            return events and StopEvent([event.text for event in events])

    handler = Slow().run()
    while len(calls) < 3 or await handler.ctx.running_steps() != ["linger"]:
        await asyncio.sleep(0.001)
    resumed = await moved(handler, Slow(timeout=2))
    Slow.gate.set()
    assert await resumed == ["first", "second"]
    assert calls[3:] == ["linger", "gather"]
