"""Programs written with `openai-agents`, each run plain and streamed."""

import agents
import pydantic
import pytest
from agents import Agent, Runner

from kancha.testing import Call, Say, Think
from tests.server.streams import heard


@pytest.fixture
def run(shop, monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    config = agents.RunConfig(model=agents.OpenAIResponsesModel("default", shop.sdk), tracing_disabled=True)

    async def run(agent, given="Go", *, streamed, **options):
        if not streamed:
            return await Runner.run(agent, given, run_config=config, **options)
        result = Runner.run_streamed(agent, given, run_config=config, **options)
        assert "raw_response_event" in [event.type async for event in result.stream_events()]
        return result

    return run


@agents.function_tool
def height(city: str) -> int:
    """How high a city stands."""
    return {"Cusco": 3399}[city]


class City(pydantic.BaseModel):
    name: str
    metres: int


async def test_tools_handoffs_and_structured_output(run, model):
    geographer = Agent("Geographer", instructions="Know places.", tools=[height], output_type=City)
    for streamed in (False, True):
        model.add(
            Call("transfer_to_geographer"),
            [Think("Look it up."), Call("height", {"city": "Cusco"}, expect="Know places.")],
            Say('{"name": "Cusco", "metres": 3399}', expect="3399"),
            "Yes.",
        )
        result = await run(Agent("Desk", handoffs=[geographer]), streamed=streamed)
        assert (result.last_agent, result.final_output) == (geographer, City(name="Cusco", metres=3399))
        assert model.requests[-1]["messages"][-2]["reasoning_content"] == "Look it up."
        await run(Agent("Desk"), [*result.to_input_list(), {"role": "user", "content": "Sure?"}], streamed=streamed)


async def test_every_way_to_remember(run, shop, model):
    agent = Agent("Desk", tools=[height])
    for streamed in (False, True):
        for memory in [
            {"session": agents.OpenAIConversationsSession(openai_client=shop.sdk)},
            {"conversation_id": (await shop.sdk.conversations.create()).id},
            {"auto_previous_response_id": True},
        ]:
            model.add([Think("Hm."), Call("height", {"city": "Cusco"})], "High.", "Yes.")
            first = await run(agent, streamed=streamed, **memory)
            link = {"previous_response_id": first.last_response_id} if "auto_previous_response_id" in memory else {}
            await run(agent, "Sure?", streamed=streamed, **memory, **link)
            assert [text for _, text in heard(model)] == ["Go", None, "3399", "High.", "Sure?"]


async def test_a_session_that_compacts(run, shop, model):
    inner = agents.SQLiteSession("s")
    session = agents.OpenAIResponsesCompactionSession("s", inner, client=shop.sdk, model="gpt-5")
    model.add("Hello.", "They met.", Say("Yes.", expect="They met."))
    await run(Agent("Desk"), session=session, streamed=False)
    await session.run_compaction({"force": True})
    await run(Agent("Desk"), session=session, streamed=True)
    inner.close()


async def test_hosted_mcp_with_approval_by_callback_and_by_interruption(run, shop, model):
    config = {**shop.mcp, "require_approval": "always"}
    for streamed in (False, True):
        shop.lab.runs.clear()
        model.add(*[Call("add", {"a": 1, "b": 2}), Say("Three.", expect="3")] * 2)
        tool = agents.HostedMCPTool(config, on_approval_request=lambda _: {"approve": True})
        assert (await run(Agent("Desk", tools=[tool]), streamed=streamed)).final_output == "Three."

        agent = Agent("Desk", tools=[agents.HostedMCPTool(config)])
        paused = await run(agent, streamed=streamed)
        assert len(shop.lab.runs) == 1
        (state := paused.to_state()).approve(paused.interruptions[0])
        assert ((await run(agent, state, streamed=streamed)).final_output, len(shop.lab.runs)) == ("Three.", 2)


async def test_a_coding_agent(run, model):
    files = {}

    class Editor:
        def create_file(self, operation):
            files[operation.path] = agents.apply_diff("", operation.diff, mode="create")

        def update_file(self, operation):
            files[operation.path] = agents.apply_diff(files[operation.path], operation.diff)

        def delete_file(self, operation):
            del files[operation.path]

    tools = [
        agents.ShellTool(executor=lambda request: files[request.data.action.commands[0].removeprefix("cat ")]),
        agents.LocalShellTool(executor=lambda request: f"ran {request.data.action.command[0]}"),
        agents.ApplyPatchTool(editor=Editor()),
    ]
    for streamed in (False, True):
        model.add(
            Call("apply_patch", {"type": "create_file", "path": "a", "diff": "+one\n+two\n"}),
            Call("apply_patch", {"type": "update_file", "path": "a", "diff": "@@\n one\n-two\n+three\n"}),
            Call("shell", {"commands": ["cat a"]}),
            Call("local_shell", {"command": ["ls"]}, expect="one\nthree"),
            Call("apply_patch", {"type": "delete_file", "path": "a"}, expect="ran ls"),
            "Done.",
        )
        assert ((await run(Agent("Coder", tools=tools), streamed=streamed)).final_output, files) == ("Done.", {})


async def test_an_agents_own_tools_are_left_to_the_server(shop, model):
    model.add(Call("note"), Say("Noted.", expect="noted"))
    agent = Agent("Desk", model=agents.OpenAIResponsesModel("cashier", shop.sdk))
    result = await Runner.run(agent, "Go", run_config=agents.RunConfig(tracing_disabled=True))
    assert (result.final_output, shop.trace()) == ("Noted.", ["note"])
