"""Generated workflows. A plan is a tree of tuples; `build` makes real steps and event types of it.

Whatever a step does is marked with a tag that says where in the plan it is, and `tags_of` says which tags must occur.
"""

import asyncio
import itertools
from collections import Counter
from typing import Annotated

from hypothesis import strategies as st
from pydantic import BaseModel

from kancha.workflows import Context, Workflow, catch_error, step
from kancha.workflows.collect import All, Collect, Race, Take
from kancha.workflows.events import (
    Event,
    HumanResponseEvent,
    InputRequiredEvent,
    StartEvent,
    StepFailedEvent,
    StopEvent,
)
from kancha.workflows.retry_policy import retry_policy, stop_after_attempt, wait_none

ACTIONS = st.lists(st.sampled_from(["edit", "set", "once", "wait", "sleep", "yield", "tasks"]), max_size=3).map(tuple)
TOKENS = itertools.count()


class Ledger(BaseModel):
    count: int = 0
    tags: list[str] = []
    notes: dict[str, object] = {}


class Token(Event):
    path: list[int]


def plans(depth, *, in_list=False, alone=True):
    """An event that is sent belongs to no list's fan-out, and a join of two parameters cannot tell rounds apart."""
    single = st.tuples(st.sampled_from(["act", "act", "flaky", "caught"]), ACTIONS)
    if not depth:
        return single
    same = plans(depth - 1, in_list=in_list, alone=alone)
    joins = st.sampled_from([All(), All(), Take(1), Race(1), Race(2)])
    kinds = [
        st.tuples(st.just("chain"), same, same),
        st.tuples(st.just("loop"), same),
        st.tuples(st.just("list"), plans(depth - 1, in_list=True, alone=False), st.integers(0, 3), joins),
        st.tuples(st.just("child"), plans(depth - 1)),
    ]
    if not in_list:
        kinds.append(st.tuples(st.just("send"), plans(depth - 1, alone=False)))
    if alone:
        kinds.append(st.tuples(st.just("pair"), same, same))
    return st.one_of(*kinds, single)


def tags_of(plan, name="n", path=(), sure=True):
    """Each tag, and whether it must occur. A branch that loses may be cut short."""
    kind, inner = plan[:2]
    if kind in ("act", "flaky", "caught"):
        for attempt, (at, action) in itertools.product(range(2 if kind == "flaky" else 1), enumerate(inner)):
            tag = f"{name} {list(path)} {attempt} {at}"
            yield from ((f"{tag} {task}", sure) for task in "ab") if action == "tasks" else [(tag, sure)]
    elif kind in ("chain", "pair", "child"):
        for at, part in enumerate(plan[1:]):
            yield from tags_of(part, f"{name}{at}", path, sure)
    else:
        count, join = plan[2:] or (2, All())
        for at in range(count):
            yield from tags_of(inner, f"{name}0", (*path, at), sure and join == All())


class Builder:
    """`seen` has the run and invocation of each step that begins, and the result of each call that `once` makes."""

    def __init__(self, typed):
        self.context = Context[Ledger] if typed else Context
        self.seen = []

    def build(self, plan, name="n"):
        steps, first, last = {}, event(f"{name}In"), event(f"{name}Out")

        async def begin(ev, ctx):
            await ctx.store.set("count", 0)
            await ctx.store.set("tags", [])
            await ctx.store.set("notes", {})
            return first(path=ev.get("path", []))

        async def end(ev, ctx):
            async with ctx.store.edit_state() as state:
                assert state.count == len(state.tags)
                assert all(state.tags[at] == tag[3:] for tag, at in state.notes.items() if tag.startswith("at "))
                return StopEvent(result=state.tags)

        self.add(steps, "begin", begin, StartEvent, first)
        self.add(steps, "end", end, last, StopEvent)
        self.place(steps, plan, name, first, last)
        return type(f"Flow{name}", (Workflow,), steps)(timeout=20)

    def add(self, steps, name, body, takes, gives, decorator=None, other=None):
        async def run(ev, ctx):
            execution = ctx._effects.execution
            self.seen.append((execution.runner.host.run_id, execution.invocation.id))
            return await body(ev, ctx)

        async def one(_self, ev, ctx):
            return await run(ev, ctx)

        async def two(_self, ev, other, ctx):
            assert ev.path == other.path
            return await run(ev, ctx)

        function = two if other else one
        function.__annotations__ = {"ev": takes, "ctx": self.context, "return": gives}
        if other:
            function.__annotations__["other"] = other
        function.__name__, function.__qualname__ = name, f"Flow.{name}"
        steps[name] = (decorator or step(num_workers=2))(function)

    def place(self, steps, plan, name, first, last):
        getattr(self, f"place_{'act' if plan[0] in ('flaky', 'caught') else plan[0]}")(steps, plan, name, first, last)

    def inside(self, steps, plan, name):
        ends = event(f"{name}Before"), event(f"{name}After")
        self.place(steps, plan, name, *ends)
        return ends

    def place_act(self, steps, plan, name, first, last):
        kind, actions = plan

        async def act(ev, ctx):
            attempt = ctx.retry_info().retry_number
            for at, action in enumerate(actions):
                await self.perform(ctx, action, f"{name} {ev.path} {attempt} {at}")
            if kind == "caught" or (kind == "flaky" and not attempt):
                raise ConnectionError(name)
            return last(path=ev.path)

        async def recover(ev, ctx):
            assert (type(ev.exception), str(ev.exception)) == (ConnectionError, name)
            return last(path=ev.input_event.path)

        again = retry_policy(wait=wait_none(), stop=stop_after_attempt(2)) if kind == "flaky" else None
        self.add(steps, name, act, first, last, step(num_workers=2, retry_policy=again))
        if kind == "caught":
            catcher = catch_error(for_steps=[name], max_recoveries=99)
            self.add(steps, f"{name}_recover", recover, StepFailedEvent, last, catcher)

    def place_chain(self, steps, plan, name, first, last):
        self.place(steps, plan[1], f"{name}0", first, middle := event(f"{name}Middle"))
        self.place(steps, plan[2], f"{name}1", middle, last)

    def place_loop(self, steps, plan, name, first, last):
        before, after = self.inside(steps, plan[1], f"{name}0")

        async def turn(ev, ctx):
            if isinstance(ev, first):
                return before(path=[*ev.path, 0])
            return last(path=ev.path[:-1]) if ev.path[-1] else before(path=[*ev.path[:-1], 1])

        self.add(steps, name, turn, first | after, before | last)

    def place_list(self, steps, plan, name, first, last):
        _, body, count, join = plan
        before, after = self.inside(steps, body, f"{name}0")

        async def spread(ev, ctx):
            return [before(path=[*ev.path, at]) for at in range(count)] or [after(path=[*ev.path, 0])]

        async def gather(events, ctx):
            assert len({each.path[-1] for each in events}) == len(events) == min(count or 1, getattr(join, "n", 9))
            return last(path=events[0].path[:-1])

        self.add(steps, name, spread, first, list[before | after])
        self.add(steps, f"{name}_join", gather, Annotated[list[after], Collect(join)], last)

    def place_send(self, steps, plan, name, first, last):
        before, after = self.inside(steps, plan[1], f"{name}0")

        async def spread(ev, ctx):
            ctx.send_event(before(path=[*ev.path, 0]))
            async with ctx.store.edit_state():
                ctx.send_event(before(path=[*ev.path, 1]))

        async def gather(ev, ctx):
            if events := ctx.collect_events(ev, [after, after], str(ev.path[:-1])):
                assert {each.path[-1] for each in events} == {0, 1}
                await asyncio.sleep(0)
                return last(path=ev.path[:-1])
            return None

        self.add(steps, name, spread, first, before | None)
        self.add(steps, f"{name}_join", gather, after, last | None)

    def place_pair(self, steps, plan, name, first, last):
        left, right = (self.inside(steps, plan[at + 1], f"{name}{at}") for at in (0, 1))

        async def spread(ev, ctx):
            ctx.send_event(left[0](path=ev.path))
            return right[0](path=ev.path)

        async def gather(ev, ctx):
            return last(path=ev.path)

        self.add(steps, name, spread, first, left[0] | right[0])
        self.add(steps, f"{name}_join", gather, left[1], last, other=right[1])

    def place_child(self, steps, plan, name, first, last):
        child = self.build(plan[1], f"{name}0")

        async def delegate(ev, ctx):
            for tag in await ctx.run_child(child, path=ev.path):
                await self.count(ctx, tag)
            return last(path=ev.path)

        self.add(steps, name, delegate, first, last)

    async def perform(self, ctx, action, tag):
        if action == "tasks":
            await asyncio.gather(self.task(ctx, f"{tag} a", 5), self.task(ctx, f"{tag} b", 0))
            return
        if action == "set":
            before = await ctx.store.get("count")
            await ctx.store.set(f"notes.read {tag}", before)
            assert await ctx.store.get(f"notes.read {tag}") == before
        elif action == "once":
            await ctx.store.set(f"notes.once {tag}", token := await ctx.once("call", self.call, tag, 1))
            assert await ctx.store.get(f"notes.once {tag}") == token
        elif action == "wait":
            await self.ask(ctx, tag)
        elif action != "edit":
            await (ctx.sleep(0) if action == "sleep" else asyncio.sleep(0))
        await self.mark(ctx, tag)

    async def task(self, ctx, tag, delay):
        """The one that starts first is the slower, but not when its call is replayed."""
        assert (await ctx.once("call", self.call, tag, delay))[0] == tag
        await self.ask(ctx, tag)
        await self.mark(ctx, tag)

    async def call(self, tag, delay):
        self.seen.append(tag)
        for _ in range(delay):
            await asyncio.sleep(0)
        return tag, next(TOKENS)

    async def ask(self, ctx, tag):
        attempt = f"attempt {ctx.retry_info().retry_number}"  # Or a retry would be given the earlier answer.
        answer = await ctx.wait_for_event(HumanResponseEvent, InputRequiredEvent(question=tag), waiter_id=attempt)
        assert answer.response == tag

    async def mark(self, ctx, tag):
        await self.count(ctx, tag)
        ctx.write_event_to_stream(Event(tag=tag))

    async def count(self, ctx, tag):
        async with ctx.store.edit_state() as state:
            at = state.count
            await asyncio.sleep(0)
            state.count = at + 1
            state.tags.append(tag)
        await ctx.store.set(f"notes.at {tag}", at)


def event(name):
    return type(name, (Token,), {"__module__": __name__})


def check_tags(plan, tags):
    expected, counts = dict(tags_of(plan)), Counter(tags)
    assert {tag for tag, sure in expected.items() if sure} <= counts.keys() <= expected.keys()
    assert set(counts.values()) <= {1}
