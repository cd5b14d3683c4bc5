"""The workflows that these tests host. Steps write in `log`, and some wait at `door` until a test opens it."""

import asyncio
import os
import signal
from pathlib import Path

from kancha import Project
from kancha.runs import lookout
from kancha.workflows import Context, Workflow, step
from kancha.workflows.events import Event, HumanResponseEvent, InputRequiredEvent, StartEvent, StopEvent

log = []
door = asyncio.Event()


class Tick(Event):
    n: int


class Tock(Event):
    n: int


class Order(StartEvent):
    amount: int


class Verdict(HumanResponseEvent):
    ok: bool


class Count(Workflow):
    """It counts to `to` in its store. At `fail` it fails until the door is open, and at `hold` it waits for that."""

    @step
    async def begin(self, ev: StartEvent, ctx: Context) -> Tick:
        await ctx.store.set("plan", dict(ev.items()))
        return Tick(n=1)

    @step
    async def count(self, ev: Tick, ctx: Context) -> Tick | StopEvent:
        log.append(ev.n)
        plan = await ctx.store.get("plan")
        if ev.n == plan.get("fail") and not door.is_set():
            raise ConnectionError("No line.")
        async with ctx.store.edit_state() as state:
            state["count"] = state.get("count", 0) + 1
        ctx.write_event_to_stream(Tick(n=ev.n))
        if ev.n == plan.get("hold"):
            await door.wait()
        return Tick(n=ev.n + 1) if ev.n < plan["to"] else StopEvent(result=await ctx.store.get("count"))


class Ask(Workflow):
    @step
    async def ask(self, ev: StartEvent, ctx: Context) -> StopEvent:
        await ctx.once("charge", log.append, f"charge {ev.get('name')}")
        ctx.report_progress(1, 2, "forms")
        question = InputRequiredEvent(name=ev.get("name"))
        answer = await ctx.wait_for_event(HumanResponseEvent, question, **ev.get("options", {}))
        return StopEvent(result=answer.response)


class Refund(Workflow):
    @step
    async def ask(self, ev: Order, ctx: Context) -> InputRequiredEvent:
        await ctx.store.set("amount", ev.amount)
        ctx.report_progress(1, 2, "forms")
        return InputRequiredEvent(prefix=f"Refund {ev.amount}?")

    @step
    async def decide(self, ev: Verdict, ctx: Context) -> StopEvent:
        return StopEvent(result=await ctx.store.get("amount") * ev.ok)


class Panel(Workflow):
    """The first name is the last to be asked about, except on a rerun."""

    @step
    async def ask(self, ev: StartEvent, ctx: Context) -> StopEvent:
        async def ask(name, seconds):
            await ctx.once("prepare", asyncio.sleep, seconds)
            return name, (await ctx.wait_for_event(HumanResponseEvent, InputRequiredEvent(name=name))).response

        return StopEvent(result=dict(await asyncio.gather(ask("ana", 0.02), ask("bo", 0))))


class Nap(Workflow):
    @step
    async def nap(self, ev: StartEvent, ctx: Context) -> StopEvent:
        log.append("nap")
        await ctx.sleep(ev.seconds)
        return StopEvent(result="rested")


class Parent(Workflow):
    """It runs `of` as a child for each of `each`."""

    @step
    async def delegate(self, ev: StartEvent, ctx: Context) -> StopEvent:
        child = {"ask": Ask, "count": Count, "parent": Parent}[ev.of]()
        return StopEvent(result=await asyncio.gather(*(ctx.run_child(child, **fields) for fields in ev.each)))


class Impatient(Workflow):
    """It can end while its child is still waiting."""

    @step
    async def delegate(self, ev: StartEvent, ctx: Context) -> StopEvent:
        return StopEvent(result=await ctx.run_child(Parent(), of="ask", each=[{}]))

    @step
    async def overrule(self, ev: StartEvent, ctx: Context) -> StopEvent:
        return StopEvent(result=(await ctx.wait_for_event(Verdict)).ok)


class Commission(Workflow):
    @step
    async def commission(self, ev: StartEvent, project: Project) -> StopEvent:
        return StopEvent(result=await project.workflow("count").run(run_id="job", to=2, hold=2))


class Consult(Workflow):
    @step
    async def consult(self, ev: StartEvent, ctx: Context, project: Project) -> StopEvent:
        async def ask():
            return (await project.agent("plain").run(ev.text)).text

        return StopEvent(result=await ctx.once("ask", ask))


class Manager(Workflow):
    @step
    async def manage(self, ev: StartEvent, ctx: Context) -> StopEvent:
        return StopEvent(result=await ctx.run_child(Consult(), text=ev.text))


class Carry(Workflow):
    """It hands `cargo` through several steps and the store."""

    @step
    async def carry(self, ev: StartEvent | Tick, ctx: Context) -> Tick | StopEvent:
        await ctx.store.set(f"copy{(n := getattr(ev, 'n', 0))}", ev.cargo)
        if n < 5:
            return Tick(n=n + 1, cargo=ev.cargo)
        await ctx.wait_for_event(Verdict)
        return StopEvent(result=await ctx.store.get("copy3") == ev.cargo)


class Unstorable(Workflow):
    @step
    async def give(self, ev: StartEvent, ctx: Context) -> StopEvent:
        if ev.get("progress") and not door.is_set():
            ctx.report_progress(2**70)
        return StopEvent(result=None if ev.get("progress") else object())


class Fickle(Workflow):
    @step
    async def decide(self, ev: StartEvent, ctx: Context) -> StopEvent:
        await ctx.store.set("open" if door.is_set() else "shut", True)
        return StopEvent(result=(await ctx.wait_for_event(Verdict)).ok)


class Old(Workflow):
    @step
    async def first(self, ev: StartEvent) -> Tick:
        log.append("first")
        return Tick(n=1)

    @step
    async def second(self, ev: Tick, ctx: Context) -> StopEvent:
        return StopEvent(result=("old", (await ctx.wait_for_event(Verdict)).ok))


class New(Workflow):
    first = Old.first

    @step
    async def renamed(self, ev: Tick, ctx: Context) -> StopEvent:
        return StopEvent(result="new")


class Tally(Workflow):
    """For processes that get killed. It notes in the file `trace` what it does, and kills itself at `die`."""

    @step
    async def begin(self, ev: StartEvent, ctx: Context) -> Tick:
        await ctx.store.set("plan", dict(ev.items()))
        return Tick(n=1)

    @step
    async def count(self, ev: Tick, ctx: Context) -> Tick | Tock | None:
        plan = await ctx.store.get("plan")
        note(plan, f"begin {ev.n}")
        async with ctx.store.edit_state() as state:
            state["count"] = state.get("count", 0) + 1
        ctx.send_event(Tock(n=ev.n))
        ctx.write_event_to_stream(Tick(n=ev.n))
        await ctx.once("pay", note, plan, f"pay {ev.n}")
        if ev.n == plan.get("die") and "died" not in Path(plan["trace"]).read_text():
            note(plan, "died")
            os.kill(os.getpid(), signal.SIGKILL)
        return Tick(n=ev.n + 1) if ev.n < plan["to"] else None

    @step
    async def total(self, ev: Tock, ctx: Context) -> StopEvent | None:
        tocks = ctx.collect_events(ev, [Tock] * await ctx.store.get("plan.to"))
        return tocks and StopEvent(result=(await ctx.store.get("count"), sorted(tock.n for tock in tocks)))


class Killer(Workflow):
    """While the file `poison` is there, a `guilty` run kills its process, and any other is still at work by then."""

    @step
    async def work(self, ev: StartEvent) -> StopEvent:
        if Path(ev.poison).exists():
            await asyncio.sleep(0.1 if ev.guilty else 0.4)
            if ev.guilty:
                os.kill(os.getpid(), signal.SIGKILL)
        else:
            await door.wait()
        return StopEvent(result="done")


def one_at_a_time():
    return Count(num_concurrent_runs=1)


def hasty_count():
    return Count(timeout=0.3)


def hasty_ask():
    return Ask(timeout=0.3)


def names():
    return [name for name, kind in globals().items() if isinstance(kind, type) and Workflow in kind.__bases__]


def note(plan, line):
    with Path(plan["trace"]).open("a") as trace:
        print(line, file=trace)


def host(folder, name=None, fields=None, serve=False):
    """The whole life of another process: it starts a run with the id `it`, or serves, and waits to be killed."""

    async def live():
        async with Project.open(folder, on_activity=lambda _: None) as project:
            if serve:
                project._services.serve()
            if name:
                await project.workflow(name).start(run_id="it", **fields)
            await asyncio.sleep(60)

    lookout.SECONDS_BETWEEN_LOOKS = lookout.SECONDS_BETWEEN_IDLE_LOOKS = 0.02
    asyncio.run(live())
