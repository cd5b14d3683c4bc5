"""Workflows for the tests of routes, clients and commands. Projects get a copy of this file as `flows.py`."""

import asyncio
import json
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel

from kancha.workflows import Context, Workflow, step
from kancha.workflows.events import Event, HumanResponseEvent, InputRequiredEvent, StartEvent, StopEvent
from kancha.workflows.resource import Resource, ResourceConfig

HERE = Path(__file__).parent


def write_flows(folder, **sections):
    """Make `folder` a project that hosts these workflows."""
    folder.mkdir(exist_ok=True)
    (folder / "flows.py").write_text(Path(__file__).read_text())
    (folder / "settings.json").write_text('{"token": "hush-hush"}')
    config = {"version": 1, "name": "demo", "workflows": WORKFLOWS, **sections}
    (folder / "kancha.yaml").write_text(json.dumps(config, indent=1))
    return folder


class Order(StartEvent):
    item: str
    count: int = 1
    tags: list[str] = []  # noqa: RUF012


class Packed(Event):
    number: int


class Receipt(StopEvent):
    item: str
    count: int
    tags: list[str]


class Verdict(HumanResponseEvent):
    approved: bool
    note: str = ""


class Echo(Workflow):
    @step
    async def echo(self, ctx: Context, ev: StartEvent) -> StopEvent:
        print("printed by a step")
        ctx.write_event_to_stream(Event(**dict(ev.items())))
        await ctx.sleep(ev.get("nap", 0))
        return StopEvent(result=ev.get("say", dict(ev.items())))


class Shop(Workflow):
    """Packs an order."""

    @step
    async def pack(self, ctx: Context, ev: Order) -> Receipt:
        for number in range(ev.count):
            ctx.write_event_to_stream(Packed(number=number))
        return Receipt(item=ev.item, count=ev.count, tags=ev.tags)


class Ask(Workflow):
    @step
    async def ask(self, ctx: Context, ev: StartEvent) -> StopEvent:
        question = InputRequiredEvent(prefix=ev.get("prefix", "May I?"))
        verdict = await ctx.wait_for_event(Verdict, question, requirements=ev.get("needs"))
        return StopEvent(result=[verdict.approved, verdict.note])


class Twice(Workflow):
    @step
    async def both(self, ctx: Context, ev: StartEvent) -> StopEvent:
        children = (ctx.run_child(Ask(), prefix=prefix) for prefix in ("First?", "Second?"))
        return StopEvent(result=await asyncio.gather(*children))


class Greet(Workflow):
    @step
    async def ask(self, ev: StartEvent) -> InputRequiredEvent:
        return InputRequiredEvent(prefix="Your name?")

    @step
    async def greet(self, ev: HumanResponseEvent) -> StopEvent:
        return StopEvent(result=f"Hello, {ev.response}")


class Gated(Workflow):
    """Needs the file `open`. Without it, it fails, or with `hold` stays at work."""

    @step
    async def enter(self, ctx: Context, ev: StartEvent) -> StopEvent:
        ctx.write_event_to_stream(Event(at="the gate"))
        while not (HERE / "open").exists():
            if not ev.get("hold"):
                raise ValueError("The gate is shut.")
            await asyncio.sleep(0.02)
        return StopEvent(result="through")


class Settings(BaseModel):
    token: str


def connect(settings: Annotated[Settings, ResourceConfig(str(HERE / "settings.json"))]) -> str:
    return settings.token


class Wired(Workflow):
    @step
    async def call(self, ev: StartEvent, link: Annotated[str, Resource(connect)]) -> StopEvent:
        return StopEvent(result=len(link))


WORKFLOWS = {name.lower(): f"flows.py:{name}" for name in ("Echo", "Shop", "Ask", "Twice", "Greet", "Gated", "Wired")}
