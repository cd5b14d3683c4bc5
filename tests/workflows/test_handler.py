import asyncio

import pytest

from kancha.workflows import Context, Workflow, step
from kancha.workflows.errors import WorkflowCancelledByUser, WorkflowRuntimeError, WorkflowTimeoutError
from kancha.workflows.events import (
    Event,
    StartEvent,
    StepState,
    StepStateChanged,
    StopEvent,
    UnhandledEvent,
    WorkflowCancelledEvent,
    WorkflowFailedEvent,
    WorkflowTimedOutEvent,
)
from kancha.workflows.handler import WorkflowHandler
from kancha.workflows.testing import WorkflowTestRunner

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


class Word(Event):
    text: str


class Speaker(Workflow):
    @step
    async def speak(self, ctx: Context, ev: StartEvent) -> StopEvent:
        for text in ev.text.split():
            ctx.write_event_to_stream(Word(text=text))
        return StopEvent(len(ev.text))


class Stuck(Workflow):
    @step
    async def hang(self, ctx: Context, ev: StartEvent) -> StopEvent:
        self.interrupted = asyncio.Event()
        ctx.write_event_to_stream(Word(text="waiting"))
        try:
            await asyncio.Event().wait()
        finally:
            self.interrupted.set()


async def streamed(handler, **options):
    return [event async for event in handler.stream_events(**options)]


async def test_the_stream_ends_with_the_stop_event_and_is_read_once():
    handler = Speaker().run(text="a b")
    assert await streamed(handler) == [Word(text="a"), Word(text="b"), StopEvent(3)]
    assert await handler == await handler == 3
    with pytest.raises(WorkflowRuntimeError):
        await streamed(handler)


async def test_the_stream_can_be_read_after_the_end():
    handler = Speaker().run(text="a")
    await handler
    assert await streamed(handler) == [Word(text="a"), StopEvent(1)]


async def test_a_second_reader_goes_on_where_the_first_left_off():
    handler = Speaker().run(text="a b")
    async for _ in handler.stream_events():
        break
    assert await streamed(handler) == [Word(text="b"), StopEvent(3)]


async def test_a_handler_tells_how_the_run_stands():
    handler = Speaker().run(text="a", run_id="mine")
    assert isinstance(handler, WorkflowHandler)
    assert (handler.run_id, handler.is_done(), handler.done(), handler.get_stop_event()) == ("mine", False, False, None)
    assert await handler.stop_event_result() == handler.get_stop_event() == StopEvent(1)
    assert (handler.is_done(), handler.exception(), handler.cancelled()) == (True, None, False)
    assert handler.ctx.get_result() == 1
    assert "mine" in str(handler)


async def test_a_run_proceeds_without_being_awaited_and_fits_asyncio():
    handler = Speaker().run(text="a")
    while not handler.is_done():
        await asyncio.sleep(0)
    assert await asyncio.wait_for(handler, 5) == 1


async def test_internal_events_show_each_step():
    events = await streamed(Speaker().run(text=""), expose_internal=True)
    changes = [(e.name, e.step_state, e.worker_id) for e in events if isinstance(e, StepStateChanged)]
    assert changes == [("speak", StepState.RUNNING, "0"), ("speak", StepState.NOT_RUNNING, "0")]
    assert events[0].input_event_name == "StartEvent"


async def test_an_event_that_nothing_takes_is_reported():
    handler = Stuck().run()
    await handler.send_event(Word(text="hello"))
    async for event in handler.stream_events(expose_internal=True):
        if isinstance(event, UnhandledEvent):
            break
    assert (event.event_type, event.qualified_name, event.idle) == ("Word", f"{__name__}.Word", False)
    await handler.cancel_run()


async def test_a_failure_ends_the_stream_and_is_raised_as_it_is():
    handler = Speaker().run(text=None)
    [failed] = await streamed(handler)
    with pytest.raises(AttributeError) as caught:
        await handler
    assert isinstance(failed, WorkflowFailedEvent)
    assert (failed.step_name, failed.attempts, failed.exception) == ("speak", 1, caught.value)
    assert handler.exception() is caught.value


async def test_a_run_times_out():
    workflow = Stuck(timeout=0.2)
    handler = workflow.run()
    assert (await streamed(handler))[-1] == WorkflowTimedOutEvent(timeout=0.2, active_steps=["hang"])
    with pytest.raises(WorkflowTimeoutError):
        await handler
    await workflow.interrupted.wait()


async def test_a_run_can_be_cancelled():
    workflow = Stuck(timeout=None)
    handler = workflow.run()
    stream = handler.stream_events()
    await anext(stream)
    assert await handler.ctx.running_steps() == ["hang"]
    await handler.cancel_run()
    assert [event async for event in stream] == [WorkflowCancelledEvent()]
    with pytest.raises(WorkflowCancelledByUser):
        await handler
    assert handler.cancelled()
    await workflow.interrupted.wait()


async def test_cancelling_a_finished_run_changes_nothing():
    handler = Speaker().run(text="a")
    await handler
    await handler.cancel_run()
    assert await handler == 1


async def test_a_hard_cancel_cancels_whoever_awaits():
    handler = Stuck().run()
    await anext(handler.stream_events())
    handler.cancel()
    with pytest.raises(asyncio.CancelledError):
        await handler


async def test_a_stop_event_interrupts_the_other_steps():
    class Impatient(Stuck):
        @step
        async def leave(self, ev: StartEvent) -> StopEvent:
            await asyncio.sleep(0.02)
            return StopEvent("gone")

    workflow = Impatient()
    assert await workflow.run() == "gone"
    await workflow.interrupted.wait()


async def test_the_test_runner_collects_the_stream():
    runner = WorkflowTestRunner(Speaker())
    outcome = await runner.run(StartEvent(text="a b"))
    assert (outcome.result, outcome.event_types) == (3, {StepStateChanged: 2, Word: 2, StopEvent: 1})
    again = await runner.run(StartEvent(text="a"), ctx=outcome.ctx, expose_internal=False, exclude_events=[StopEvent])
    assert again.collected == [Word(text="a")]
