"""Agents and workflows together: each as the other's part."""

import asyncio
import json

import openai
import pytest

from kancha import ConfigError, Project
from kancha.testing import Call, Hang, Say
from kancha.workflows.events import HumanResponseEvent

FLOWS = '''
import asyncio
from pathlib import Path

from kancha import Project
from kancha.workflows import Context, Workflow, step
from kancha.workflows.events import Event, HumanResponseEvent, InputRequiredEvent, StartEvent, StopEvent


class Claim(StartEvent):
    amount: int


class Words(Event):
    delta: str


class Refund(Workflow):
    """Pay a customer back."""

    @step
    async def decide(self, ev: Claim, ctx: Context) -> StopEvent:
        if ev.amount < 0:
            raise ValueError("nothing is owed")
        if ev.amount > 100:
            await ctx.wait_for_event(HumanResponseEvent, InputRequiredEvent(prefix="Pay it?"))
        return StopEvent(result={"paid": ev.amount})


class Echo(Workflow):
    @step
    async def echo(self, ev: StartEvent, ctx: Context) -> StopEvent:
        if ev.input == "Hang":
            ctx.write_event_to_stream(Words(delta="Hm"))
            await asyncio.Event().wait()
        if ev.input == "Ask":
            await ctx.wait_for_event(HumanResponseEvent, InputRequiredEvent(prefix="Really?"))
        for word in ("You ", "said "):
            ctx.write_event_to_stream(Words(delta=word))
        return StopEvent(result=f"You said {ev.input} after {len(ev.messages) - 1}")


class Draft(Workflow):
    @step
    async def write(self, ev: StartEvent, ctx: Context, project: Project) -> StopEvent:
        reply = await project.agent(ev.agent).run("How much annual leave do I get?")
        streamed = [event.delta async for event in project.agent("plain").stream("Hi") if hasattr(event, "delta")]
        await ctx.wait_for_event(HumanResponseEvent, InputRequiredEvent())
        return StopEvent(result=[reply.text, len(reply.citations), "".join(streamed)])


class Panel(Workflow):
    @step
    async def poll(self, ev: StartEvent, ctx: Context, project: Project) -> StopEvent:
        async def ask(question):
            await ctx.sleep(0)
            return (await project.agent("plain").run(question)).text

        answers = await asyncio.gather(*map(ask, ["Same?", "Same?", "Other?"]))
        await ctx.wait_for_event(HumanResponseEvent, InputRequiredEvent())
        return StopEvent(result=answers)


def tally():
    with (Path(__file__).parent / "tally").open("a") as file:
        file.write("x")
    return "counted"
'''
SECTIONS = {
    "workflows": {
        "refund": "flows.py:Refund",
        "echo": "flows.py:Echo",
        "draft": "flows.py:Draft",
        "panel": "flows.py:Panel",
    },
    "tools": {"tally": {"python": "flows.py:tally"}},
    "agents": {
        "clerk": {"model": "default", "tools": ["refund"]},
        "parrot": {"workflow": "echo"},
        "counter": {"model": "default", "tools": ["tally"], "knowledge": ["handbook"]},
        "boss": {"model": "default", "tools": ["plain"]},
    },
}
LEAVE = "Full-time employees get 27 days of paid annual leave each year."


@pytest.fixture
def folder(write_project):
    (write_project() / "flows.py").write_text(FLOWS)
    return write_project(**SECTIONS)


@pytest.fixture
async def project(open_project, folder):
    return await open_project(**SECTIONS)


@pytest.fixture
async def server(start_server, folder):
    return await start_server(**SECTIONS)


async def until(check):
    async with asyncio.timeout(30):
        while not await check():
            await asyncio.sleep(0.01)


def last_result(model):
    return model.requests[-1]["messages"][-1]["content"]


async def test_a_workflow_is_a_tool_described_by_its_start_event(project, model):
    model.add(Call("refund", {"amount": 5}), Say("Paid.", expect='{"paid":5}'))
    assert (await project.agent("clerk").run("Refund me.")).text == "Paid."
    spec = model.requests[0]["tools"][0]["function"]
    assert (spec["description"], spec["parameters"]["required"]) == ("Pay a customer back.", ["amount"])


@pytest.mark.parametrize(("amount", "cause"), [(-1, "nothing is owed"), ("much", "amount")])
async def test_its_failure_is_a_result(project, model, amount, cause):
    model.add(Call("refund", {"amount": amount}), Say("Sorry.", expect=cause))
    assert (await project.agent("clerk").run("Refund me.")).output[0]["status"] == "failed"


async def test_when_it_waits_for_a_person_the_tool_returns_the_id_of_its_run(project, model):
    model.add(Call("refund", {"amount": 500}), "I have asked.")
    response = await project.agent("clerk").run("Refund me.")
    state = json.loads(last_result(model))
    assert (state["status"], state["questions"][0]["prefix"]) == ("waiting", "Pay it?")
    run = project.run(state["run_id"])
    assert (await run.record())["parent_id"] == response.id
    await run.send(HumanResponseEvent())
    assert await run.result() == {"paid": 500}


async def test_a_workflow_is_served_as_an_agent(sdk):
    first = await sdk.responses.create(model="parrot", input="one")
    assert (first.output_text, first.model) == ("You said one after 0", "parrot")
    stream = await sdk.responses.create(model="parrot", input="two", previous_response_id=first.id, stream=True)
    deltas = [event.delta async for event in stream if event.type == "response.output_text.delta"]
    assert deltas == ["You ", "said ", "two after 2"]
    chat = await sdk.chat.completions.create(model="parrot", messages=[{"role": "user", "content": "three"}])
    assert chat.choices[0].message.content == "You said three after 0"
    assert "parrot" in [model.id async for model in sdk.models.list()]


async def test_as_an_agent_it_tells_of_a_wait_and_refuses_tools(sdk):
    assert (await sdk.responses.create(model="parrot", input="Ask")).output_text.startswith("Really?\nThe run run_")
    with pytest.raises(openai.BadRequestError, match="is a workflow"):
        await sdk.responses.create(model="parrot", input="Hi", tools=[{"type": "function", "name": "f"}])


async def test_as_an_agent_it_keeps_to_a_limit_on_tokens_and_refuses_logprobs(sdk):
    body = {"model": "parrot", "input": "one", "max_output_tokens": 3}
    *_, last = [event async for event in await sdk.responses.create(**body, stream=True)]
    for response in (last.response, await sdk.responses.create(**body)):
        assert (response.status, response.output_text) == ("incomplete", "You said one")
    with pytest.raises(openai.BadRequestError, match="has no logprobs"):
        await sdk.responses.create(**body, top_logprobs=1)


async def test_a_client_that_leaves_cancels_the_run(server):
    async with await server.sdk.responses.create(model="parrot", input="Hang", stream=True) as stream:
        response_id = (await anext(stream)).response.id

    async def is_cancelled():
        return [run["status"] for run in (await server.get(f"/runs?parent_id={response_id}"))["data"]] == ["cancelled"]

    await until(is_cancelled)


async def test_a_step_that_runs_again_repeats_no_model_or_tool_call(folder, model):
    model.add(Call("tally"), Hang("Full-time"))
    async with Project.open(folder, on_activity=lambda _: None) as project:
        run = await project.workflow("draft").start(agent="counter")
        await until(lambda: asyncio.sleep(0, len(model.requests) == 2))

    model.add(Say(LEAVE, expect="counted"), "Hello there.")
    async with Project.open(folder) as project:
        await anext(event async for event in project.run(run.id).events() if event["type"] == "InputRequiredEvent")

    async with Project.open(folder) as project:
        await (run := project.run(run.id)).send(HumanResponseEvent())
        assert await run.result() == [LEAVE, 1, "Hello there."]
        assert (await run.record())["output_tokens"] > 0
    assert ((folder / "tally").read_text(), len(model.requests)) == ("x", 4)


async def test_the_tasks_of_a_step_may_call_one_agent_at_once(folder, model):
    model.add("Yes.", "Yes.", "Yes.")
    async with Project.open(folder) as project:
        run = await project.workflow("panel").start()
        await anext(event async for event in run.events() if event["type"] == "InputRequiredEvent")
    async with Project.open(folder) as project:
        await (run := project.run(run.id)).send(HumanResponseEvent())
        assert await run.result() == ["Yes."] * 3


async def test_an_agent_is_another_agents_tool(server, model):
    model.add(
        Call("plain", {"input": "Say hello."}), Say("Hello.", expect="Be brief."), Say("It said so.", expect="Hello.")
    )
    response = await server.sdk.responses.create(model="boss", input="Ask your colleague.")
    assert [item.type for item in response.output] == ["mcp_call", "message"]
    [child] = (await server.get(f"/runs?parent_id={response.id}"))["data"]
    assert (child["name"], child["output_tokens"]) == ("plain", 1)
    assert response.usage.output_tokens == 4 + 1 + 3


@pytest.mark.parametrize(
    ("agents", "complaint"),
    [
        ({"plain": {"model": "default", "tools": ["boss"]}}, "in a circle"),
        ({"parrot": {"workflow": "echo", "model": "default"}}, "A workflow answers"),
        ({"parrot": {"workflow": "ehco"}}, "Did you mean 'echo'"),
    ],
)
async def test_a_config_that_cannot_work_is_refused(open_project, folder, agents, complaint):
    with pytest.raises(ConfigError, match=complaint):
        await open_project(**SECTIONS | {"agents": SECTIONS["agents"] | agents})
