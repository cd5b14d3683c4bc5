"""One measurement for workflows.py, in the interpreter of whichever library it is of: `python -P FILE LIBRARY CASE N`.

The workflows are the same code for Kancha and LlamaIndex. Each case is warmed up on a small run, checks its result,
and prints the CPU seconds of the whole process, with its threads.
"""

import asyncio
import importlib
import json
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypedDict

LIBRARY, CASE, SIZE = sys.argv[1], sys.argv[2], int(sys.argv[3])
PACKAGE = "kancha.workflows" if LIBRARY == "kancha" else "workflows"
library, events = importlib.import_module(PACKAGE), importlib.import_module(f"{PACKAGE}.events")
Context, Workflow, step = library.Context, library.Workflow, library.step
StopEvent = events.StopEvent


class Begin(events.StartEvent):
    size: int


class Tick(events.Event):
    number: int
    size: int


class Done(events.Event):
    number: int
    size: int


class Loop(Workflow):
    @step
    async def begin(self, ev: Begin) -> Tick:
        return Tick(number=1, size=ev.size)

    @step
    async def count(self, ev: Tick) -> Tick | StopEvent:
        return Tick(number=ev.number + 1, size=ev.size) if ev.number < ev.size else StopEvent(result=ev.number)


class ListFan(Workflow):
    @step
    async def begin(self, ev: Begin) -> list[Tick]:
        return [Tick(number=number, size=ev.size) for number in range(ev.size)]

    @step
    async def work(self, ev: Tick) -> Done:
        return Done(number=ev.number, size=ev.size)

    @step
    async def join(self, done: list[Done]) -> StopEvent:
        return StopEvent(result=len({event.number for event in done}))


class SendFan(Workflow):
    @step
    async def begin(self, ev: Begin, ctx: Context) -> Tick | None:
        self.expected = [Done] * ev.size
        for number in range(ev.size):
            ctx.send_event(Tick(number=number, size=ev.size))

    @step
    async def work(self, ev: Tick) -> Done:
        return Done(number=ev.number, size=ev.size)

    @step(num_workers=1)
    async def join(self, ev: Done, ctx: Context) -> StopEvent | None:
        done = ctx.collect_events(ev, self.expected)
        return done and StopEvent(result=len({event.number for event in done}))


class Approval(Workflow):
    @step
    async def ask(self, ev: Begin, ctx: Context) -> StopEvent:
        await ctx.store.set("size", ev.size)
        await ctx.wait_for_event(events.HumanResponseEvent, events.InputRequiredEvent(prefix="Go on?"))
        return StopEvent(result=await ctx.store.get("size"))


@asynccontextmanager
async def in_memory(kind):
    workflow = kind(timeout=None)

    async def run(size):
        return await workflow.run(size=size)

    yield run


@asynccontextmanager
async def hosted(folder, workflow):
    from kancha import Project

    sys.modules["cases"], sys.modules[__name__].hosted_workflow = sys.modules[__name__], workflow
    config = {"version": 1, "name": "bench", "workflows": {"flow": "cases:hosted_workflow"}}
    (folder / "kancha.yaml").write_text(json.dumps(config))
    async with Project.open(folder) as project:
        yield project.workflow("flow")


@asynccontextmanager
async def durable_kancha(folder):
    async with hosted(folder, Loop(timeout=None)) as workflow:
        yield lambda size: workflow.run(size=size)


@asynccontextmanager
async def durable_llamaindex(folder):
    import httpx
    from llama_agents.server import SqliteWorkflowStore, WorkflowServer

    server = WorkflowServer(workflow_store=SqliteWorkflowStore(str(folder / "runs.db")))
    server.add_workflow("flow", Loop(timeout=None))
    client = httpx.AsyncClient(transport=httpx.ASGITransport(server.app), base_url="http://server", timeout=None)

    async def run(size):
        reply = await client.post("/workflows/flow/run", json={"start_event": {"size": size}})
        return reply.json()["result"]["value"]["result"]

    async with server.contextmanager(), client:
        yield run


@asynccontextmanager
async def durable_langgraph(folder):
    """With its synchronous saver, which costs less than its asynchronous one, and a checkpoint before each step."""
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import END, START, StateGraph

    class State(TypedDict):
        number: int
        size: int

    graph = StateGraph(State)
    graph.add_node("count", lambda state: {"number": state["number"] + 1})
    graph.add_edge(START, "count")
    graph.add_conditional_edges("count", lambda state: "count" if state["number"] < state["size"] else END)
    with SqliteSaver.from_conn_string(str(folder / "runs.db")) as saver:
        compiled = graph.compile(checkpointer=saver)

        async def run(size):
            settings = {"configurable": {"thread_id": str(size)}, "recursion_limit": size + 10}
            return compiled.invoke({"number": 0, "size": size}, settings, durability="sync")["number"]

        yield run


async def cpu_seconds(opening):
    async with opening as run:
        assert await run(20) == 20
        began = time.process_time()
        assert await run(SIZE) == SIZE
        return time.process_time() - began


async def megabytes_for_waiting(folder):
    """What the process has grown by, once that many runs wait. The first and the last are then answered."""
    import psutil

    async with hosted(folder, Approval()) as workflow:

        async def start(count):
            ids = []
            while len(ids) < count:
                runs = await asyncio.gather(*(workflow.start(size=len(ids) + at) for at in range(50)))
                while (await runs[-1].record())["status"] != "waiting":
                    await asyncio.sleep(0.01)
                ids += runs
            await asyncio.sleep(3)
            return ids[0], ids[-1]

        await start(50)
        before = psutil.Process().memory_info().rss
        first, last = await start(SIZE)
        grown = psutil.Process().memory_info().rss - before
        for run, size in ((first, 0), (last, SIZE - 1)):
            await run.send("HumanResponseEvent")
            assert await run.result() == size
    return grown / 1e6


async def main():
    with tempfile.TemporaryDirectory() as name:
        if CASE == "waiting":
            return await megabytes_for_waiting(Path(name))
        if CASE == "durable":
            return await cpu_seconds(globals()[f"durable_{LIBRARY}"](Path(name)))
        return await cpu_seconds(in_memory({"loop": Loop, "list": ListFan, "send": SendFan}[CASE]))


if __name__ == "__main__":
    print(asyncio.run(main()))
