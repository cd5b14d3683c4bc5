from datetime import timedelta

import pytest

from kancha.workflows import Context, Workflow, catch_error, step
from kancha.workflows import retry_policy as r
from kancha.workflows.events import Event, StartEvent, StepFailedEvent, StopEvent


class Again(Event):
    pass


def flaky(policy, errors):
    """A workflow that raises each of `errors` in turn and then succeeds. `seen` holds each attempt's `retry_info`."""

    class Flaky(Workflow):
        @step(retry_policy=policy)
        async def fetch(self, ctx: Context, ev: StartEvent) -> StopEvent:
            self.seen.append(info := ctx.retry_info())
            if info.retry_number < len(errors):
                raise errors[info.retry_number]
            return StopEvent("fetched")

    Flaky.seen = []
    return Flaky


def caused(error, *causes):
    if causes:
        error.__cause__ = caused(*causes)
    return error


async def test_a_step_is_retried_and_told_why():
    workflow = flaky(r.retry_policy(wait=r.wait_fixed(0.001)), [OSError("a"), OSError("b")])()
    assert await workflow.run() == "fetched"
    first, _, third = workflow.seen
    assert first == r.RetryInfo(0, 0.0, None, None)
    assert (third.retry_number, str(third.last_exception), third.last_failed_at.utcoffset()) == (2, "b", timedelta())
    assert third.elapsed_seconds > 0


@pytest.mark.parametrize(
    ("policy", "attempts"),
    [
        (None, 1),
        (r.retry_policy(wait=r.wait_none()), 3),
        (r.retry_policy(wait=r.wait_none(), retry=r.retry_if_exception_message("0")), 2),
    ],
)
async def test_the_last_error_is_raised(policy, attempts):
    workflow = flaky(policy, [OSError(n) for n in range(5)])()
    with pytest.raises(OSError, match=str(attempts - 1)):
        await workflow.run()
    assert len(workflow.seen) == attempts


async def test_a_policy_of_ones_own_may_take_a_seed_or_not():
    asked = []

    class Plain:
        def next(self, elapsed_time, attempts, error):
            asked.append((attempts, str(error)))
            return 0

    class Seeded:
        def next(self, elapsed_time, attempts, error, *, seed=None):
            asked.append(type(seed))
            return 0

    await flaky(Plain(), [OSError("a"), OSError("b")])().run()
    await flaky(Seeded(), [OSError()])().run()
    assert asked == [(1, "a"), (2, "b"), int]


async def test_a_catcher_gets_the_failure_once_retries_are_spent():
    class Caught(flaky(r.retry_policy(wait=r.wait_none()), [OSError("down")] * 3)):
        @catch_error
        async def report(self, ctx: Context, ev: StepFailedEvent) -> StopEvent:
            return StopEvent(ev)

    failure = await Caught().run(url="u")
    assert (failure.step_name, failure.attempts, str(failure.exception)) == ("fetch", 3, "down")
    assert (failure.input_event, failure.failed_at.utcoffset()) == (StartEvent(url="u"), timedelta())


async def test_a_named_catcher_comes_before_the_general_one():
    class Layered(flaky(None, [OSError()])):
        @catch_error(for_steps=["fetch"])
        async def fall_back(self, ev: StepFailedEvent) -> Again:
            return Again()

        @step
        async def mirror(self, ev: Again) -> StopEvent:
            raise KeyError

        @catch_error
        async def give_up(self, ev: StepFailedEvent) -> StopEvent:
            return StopEvent(ev.step_name)

    assert await Layered().run() == "mirror"


@pytest.mark.parametrize("sends", [False, True])
async def test_recoveries_are_limited(sends):
    calls = []

    class Circular(Workflow):
        @step
        async def fetch(self, ev: StartEvent | Again) -> StopEvent:
            calls.append(ev)
            raise OSError("down")

        @catch_error(max_recoveries=2)
        async def again(self, ctx: Context, ev: StepFailedEvent) -> Again | None:
            return ctx.send_event(Again()) if sends else Again()

    with pytest.raises(OSError, match="down"):
        await Circular(timeout=2).run()
    assert len(calls) == 3


async def test_a_catcher_that_raises_fails_the_run():
    class Worse(flaky(None, [OSError()])):
        @catch_error
        async def report(self, ev: StepFailedEvent) -> StopEvent:
            raise KeyError

    with pytest.raises(KeyError):
        await Worse().run()


@pytest.mark.parametrize(
    ("condition", "yes", "no"),
    [
        (r.retry_if_exception(lambda error: bool(error.args)), OSError(1), OSError()),
        (r.retry_if_exception_type((KeyError, OSError)), TimeoutError(), ValueError()),
        (r.retry_if_not_exception_type(OSError), KeyError(), OSError()),
        (r.retry_unless_exception_type(OSError), KeyError(), OSError()),
        (r.retry_if_exception_message("a.c"), OSError("a.c"), OSError("abc")),
        (r.retry_if_exception_message(""), OSError(), OSError("a")),
        (r.retry_if_exception_message(match=r"5\d\d"), OSError("got 503"), OSError("got 404")),
        (r.retry_if_not_exception_message(match="404"), OSError("got 503"), OSError("got 404")),
        (r.retry_if_exception_cause_type(OSError), caused(KeyError(), KeyError(), OSError()), OSError()),
        (r.retry_never() | r.retry_if_exception_type(OSError), OSError(), KeyError()),
        (r.retry_always() & r.retry_if_exception_type(OSError), OSError(), KeyError()),
        ((lambda error: bool(error.args)) & r.retry_always(), OSError(1), OSError()),
        ((lambda error: bool(error.args)) | r.retry_never(), OSError(1), OSError()),
    ],
)
def test_conditions(condition, yes, no):
    assert (condition(yes), condition(no)) == (True, False)


@pytest.mark.parametrize(
    ("wait", "delays"),
    [
        (r.wait_fixed(timedelta(minutes=1)), [60, 60, 60, 60]),
        (r.wait_exponential(), [1, 2, 4, 8]),
        (r.wait_exponential(multiplier=2, exp_base=3, min=4, max=20), [4, 6, 18, 20]),
        (r.wait_incrementing(1, 2, max=6), [1, 3, 5, 6]),
        (r.wait_incrementing(1, -1), [1, 0, 0, 0]),
        (r.wait_chain(r.wait_none(), r.wait_fixed(1), r.wait_exponential()), [0, 1, 4, 8]),
        (r.wait_fixed(1) + r.wait_exponential(), [2, 3, 5, 9]),
        (sum([r.wait_fixed(1), r.wait_fixed(2)]), [3, 3, 3, 3]),
        (r.wait_random(1, 3), [2.69] * 4),
        (r.wait_exponential_jitter(max=5), [1.84, 2.84, 4.84, 5]),
        (r.wait_random_exponential(max=5), [0.84, 1.69, 3.38, 4.22]),
        (r.wait_full_jitter(min=1), [1, 1.84, 3.53, 6.91]),
    ],
)
def test_waits(wait, delays):
    policy = r.retry_policy(wait=wait, stop=r.stop_never())
    assert [round(policy.next(0, attempt, OSError(), seed=0), 2) for attempt in (1, 2, 3, 4)] == delays


@pytest.mark.parametrize(
    ("stop", "retries"),
    [
        (r.stop_after_attempt(3), 2),
        (r.stop_after_delay(timedelta(seconds=40)), 3),
        (r.stop_before_delay(45), 3),
        (r.stop_after_attempt(2) | r.stop_after_delay(60), 1),
        (r.stop_after_attempt(2) & r.stop_after_delay(60), 5),
        ((lambda attempts, elapsed, upcoming_sleep: attempts > 4) | r.stop_never(), 4),
    ],
)
def test_stops(stop, retries):
    delays = [r.retry_policy(stop=stop).next(attempt * 10, attempt, OSError()) for attempt in range(1, 8)]
    assert delays == [5] * retries + [None] * (7 - retries)


def test_the_older_policies_work_and_warn():
    with pytest.deprecated_call():
        policies = r.ConstantDelayRetryPolicy(2, delay=7), r.ExponentialBackoffRetryPolicy(3, 2, 3, jitter=False)
    assert [[policy.next(0, n, OSError()) for n in (1, 2, 3)] for policy in policies] == [[7, None, None], [2, 6, None]]
    assert all(isinstance(policy, r.RetryPolicy) for policy in policies)


def test_incomplete_parts_are_refused():
    for options in ({}, {"message": "a", "match": "b"}):
        with pytest.raises(TypeError):
            r.retry_if_exception_message(**options)
    with pytest.raises(ValueError, match="wait_chain"):
        r.wait_chain()
