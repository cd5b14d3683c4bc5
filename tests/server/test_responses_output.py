"""What a model says, as items and events; and those items as the next turn's input."""

import json

import openai
import pydantic
import pytest

from kancha.testing import Call, Cut, Interleave, Refuse, Say, Think
from tests.server.streams import WEATHER, ask, heard, kinds, offered, result_of

CLOCK = {**WEATHER, "name": "clock"}
LIMA, CUSCO = {"city": "Lima", "days": 2}, {"city": "Cusco", "days": 3}


async def test_every_kind_of_reply_is_the_same_streamed_and_plain(sdk, model):
    lima, cusco = Call("weather", LIMA), Call("weather", CUSCO)
    for script, expected, status in [
        ([Think("Let me see."), "Yes, it is."], ["reasoning", "message"], "completed"),
        (Refuse("I will not."), ["message"], "completed"),
        ("", ["message"], "completed"),
        (["One moment.", lima, cusco], ["message", "function_call", "function_call"], "completed"),
        (["\n\n", Call("weather", "")], ["function_call"], "completed"),
        (Interleave([lima, cusco]), ["function_call", "function_call"], "completed"),
        (Call("weather", "{oops"), ["function_call"], "completed"),
        ([Think("Let me"), Say("", finish="length")], ["reasoning"], "incomplete"),
        ([Call("weather", '{"ci'), Say("", finish="length")], ["function_call"], "incomplete"),
        (Say("Well", finish="content_filter"), ["message"], "incomplete"),
    ]:
        model.add(script, script, "Fine.")
        streamed = await ask(sdk, tools=[WEATHER])
        plain = await sdk.responses.create(model="default", input="Go", tools=[WEATHER])
        assert (kinds(streamed), streamed.status, plain.status) == (expected, status, status)
        hidden = {"id", "call_id"}
        assert [i.model_dump(exclude=hidden) for i in streamed.output] == [
            i.model_dump(exclude=hidden) for i in plain.output
        ]
        calls = [item for item in plain.output if item.type == "function_call" and item.status == "completed"]
        await ask(sdk, [*plain.output, *map(result_of, calls), {"role": "user", "content": "On"}], store=False)


async def test_interleaved_calls_come_out_whole_even_if_they_share_an_id(sdk, model):
    model.add(Interleave([Call("weather", LIMA, id="call_0"), Call("weather", CUSCO, id="call_0")]), "Both warm.")
    first = await ask(sdk, tools=[WEATHER])
    assert [json.loads(call.arguments) for call in first.output] == [LIMA, CUSCO]
    await ask(sdk, list(map(result_of, first.output)), previous_response_id=first.id)
    assert [role for role, _ in heard(model)] == ["user", "assistant", "tool", "tool"]


async def test_text_after_a_call_goes_back_before_its_result(sdk, model):
    model.add([Call("weather", LIMA), "Checking."], "Warm.")
    first = await ask(sdk, tools=[WEATHER])
    await ask(sdk, [result_of(first.output[0])], previous_response_id=first.id)
    assert heard(model) == [("user", "Go"), ("assistant", "Checking."), ("tool", "warm")]


async def test_reasoning_goes_back_with_its_call_and_not_with_an_answer(sdk, model):
    model.add([Think("I need data."), Call("weather")], [Think("Now I know."), "Warm."], "Yes.")
    first = await ask(sdk, tools=[WEATHER], store=False, reasoning={"effort": "low", "summary": "auto"})
    assert (first.output[0].content[0].text, model.requests[0]["reasoning_effort"]) == ("I need data.", "low")
    second = await ask(sdk, [{"role": "user", "content": "Go"}, *first.output, result_of(first.output[1])])
    await ask(sdk, "Sure?", previous_response_id=second.id)
    thoughts = [entry.get("reasoning_content") for entry in model.requests[2]["messages"]]
    assert thoughts == [None, "I need data.", None, None, None]


async def test_a_cut_reply_closes_what_was_open_and_the_conversation_can_go_on(sdk, model):
    for script in ([Think("Hm, well"), Cut()], [Call("weather", '{"ci'), Cut()]):
        model.add(script, "Fine.")
        failed = await ask(sdk, tools=[WEATHER])
        assert (failed.status, failed.error.code, failed.output[0].status) == ("failed", "server_error", "incomplete")
        await ask(sdk, "Again", previous_response_id=failed.id)
        assert heard(model) == [("user", "Go"), ("user", "Again")]


async def test_logprobs_come_with_each_delta_and_with_the_whole(sdk, model):
    model.add("One two", "One two", "One two")
    stream = await sdk.responses.create(model="default", input="Go", top_logprobs=2, stream=True)
    deltas = [event async for event in stream if event.type == "response.output_text.delta"]
    assert [(d.logprobs[0].token, len(d.logprobs[0].top_logprobs)) for d in deltas] == [("One", 2), (" two", 2)]
    whole = await ask(sdk, include=["message.output_text.logprobs"])
    assert [entry.bytes for entry in whole.output[0].content[0].logprobs] == [list(b"One"), list(b" two")]
    assert (await ask(sdk)).output[0].content[0].logprobs == []


async def test_tool_choice_in_every_form(sdk, model):
    group = {"type": "namespace", "name": "crm", "description": "Customers.", "tools": [{**WEATHER, "name": "find"}]}
    tools = [WEATHER, CLOCK, {"type": "custom", "name": "sql"}, {"type": "shell"}, {"type": "apply_patch"}, group]
    everything = ["weather", "clock", "sql", "shell", "apply_patch", "crm__find"]
    some = [{"type": "function", "name": "clock"}, {"type": "shell"}]

    def named(name):
        return {"type": "function", "function": {"name": name}}

    for choice, sent, names in [
        ("auto", None, everything),
        ("none", "none", everything),
        ("required", "required", everything),
        ({"type": "function", "name": "clock"}, named("clock"), everything),
        ({"type": "function", "name": "find"}, named("crm__find"), everything),
        ({"type": "custom", "name": "sql"}, named("sql"), everything),
        ({"type": "shell"}, named("shell"), everything),
        ({"type": "apply_patch"}, named("apply_patch"), everything),
        ({"type": "allowed_tools", "mode": "auto", "tools": some}, None, ["clock", "shell"]),
        ({"type": "allowed_tools", "mode": "required", "tools": some}, "required", ["clock", "shell"]),
    ]:
        model.add("Fine.")
        response = await ask(sdk, tools=tools, tool_choice=choice)
        assert (model.requests[-1].get("tool_choice"), offered(model)) == (sent, names)
        assert response.to_dict()["tool_choice"] == choice
    for choice in ({"type": "function", "name": "clok"}, {"type": "web_search_preview"}, {"type": "image_generation"}):
        with pytest.raises(openai.BadRequestError, match="tool_choice"):
            await ask(sdk, tools=tools, tool_choice=choice)


async def test_a_forced_call_that_makes_no_sense_is_forced_again(sdk, model):
    patch = {"type": "apply_patch"}
    model.add(*(Call("apply_patch", {"type": kind, "path": "a"}) for kind in ("update_file", "delete_file")))
    assert kinds(await ask(sdk, tools=[patch], tool_choice=patch)) == ["mcp_call", "apply_patch_call"]
    assert model.requests[1]["tool_choice"] == model.requests[0]["tool_choice"]


async def test_a_call_that_is_not_allowed_never_reaches_the_client(sdk, model):
    only_clock = {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "clock"}]}
    for choice in ("none", only_clock):
        model.add(Call("weather"), Say("Sorry.", expect="no tool named 'weather'"))
        assert kinds(await ask(sdk, tools=[WEATHER, CLOCK], tool_choice=choice)) == ["mcp_call", "message"]
    model.add([Call("weather"), Call("clock")])
    assert [call.name for call in (await ask(sdk, tools=[WEATHER, CLOCK], parallel_tool_calls=False)).output] == [
        "weather"
    ]
    assert model.requests[-1]["parallel_tool_calls"] is False


async def test_the_sdk_parses_answers_refusals_and_arguments(sdk, model):
    class Trip(pydantic.BaseModel):
        city: str
        days: int

    model.add([Think("Hm."), json.dumps(LIMA)], Refuse("No."), Call("Trip", LIMA), "{}")
    request = {"model": "default", "input": "Go"}
    async with sdk.responses.stream(**request, text_format=Trip) as stream:
        assert (await stream.get_final_response()).output_parsed == Trip(**LIMA)
    refused = await sdk.responses.parse(**request, text_format=Trip)
    assert (refused.output_parsed, refused.output[0].content[0].refusal) == (None, "No.")
    called = await sdk.responses.parse(**request, tools=[openai.pydantic_function_tool(Trip)])
    assert called.output[0].parsed_arguments == Trip(**LIMA)
    misfit = await ask(sdk, text={"format": {"type": "json_schema", "name": "t", "schema": Trip.model_json_schema()}})
    assert (misfit.status, "does not fit" in misfit.error.message) == ("failed", True)


async def test_bridged_tools_go_there_and_back(sdk, model):
    grammar = {"type": "grammar", "syntax": "regex", "definition": "SELECT .*"}
    members = [{**WEATHER, "name": "find"}, {"type": "custom", "name": "note"}]
    tools = [
        {"type": "custom", "name": "sql", "format": grammar},
        {"type": "namespace", "name": "crm", "description": "Customers.", "tools": members},
        *({"type": kind} for kind in ("shell", "local_shell", "apply_patch")),
    ]
    patch = {"type": "update_file", "path": "a.py", "diff": "@@\n-a\n+b\n"}
    calls = [
        Call("sql", {"input": "SELECT 1"}),
        Call("crm__find", {"name": "Ana"}),
        Call("crm__note", {"input": "Called."}),
        Call("shell", {"commands": ["ls", "pwd"], "timeout_ms": 5}),
        Call("local_shell", {"type": "exec", "command": ["ls", "-l"], "env": {}}),
        Call("apply_patch", patch),
    ]
    model.add(calls, "Done.", "Done.")
    first = await ask(sdk, tools=tools)
    sql, find, note, shell, local, edit = first.output
    assert "SELECT .*" in str(model.requests[0]["tools"][0])
    assert (sql.input, find.namespace, find.name, note.namespace, note.name) == (
        "SELECT 1",
        "crm",
        "find",
        "crm",
        "note",
    )
    assert (shell.action.commands, local.action.command, edit.operation.to_dict()) == (
        ["ls", "pwd"],
        ["ls", "-l"],
        patch,
    )
    ran = [
        {"stdout": "a.py", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}},
        {"stdout": "", "stderr": "slow", "outcome": {"type": "timeout"}},
    ]
    results = [
        result_of(sql, "1", "custom_tool_call_output"),
        result_of(find, "Found."),
        result_of(note, [{"type": "input_text", "text": "Noted."}], "custom_tool_call_output"),
        result_of(shell, ran, "shell_call_output"),
        {"type": "local_shell_call_output", "id": local.call_id, "output": "total 0"},
        {**result_of(edit, "No such line.", "apply_patch_call_output"), "status": "failed"},
    ]
    await ask(sdk, results, tools=tools, previous_response_id=first.id)
    bare = [item.model_dump(exclude={"id", "status"}) for item in first.output]
    await ask(sdk, [{"role": "user", "content": "Go"}, *bare, *results], tools=tools)
    assert model.requests[1]["messages"] == model.requests[2]["messages"]
    made = [call["function"] for call in model.requests[1]["messages"][1]["tool_calls"]]
    assert [Call(call["name"], json.loads(call["arguments"])) for call in made] == calls
    assert [text for _, text in heard(model)[2:]] == [
        *("1", "Found.", "Noted.", "a.py\nExit code: 0\n\nstderr: slow\nIt timed out."),
        *("total 0", "The patch failed. No such line."),
    ]


async def test_a_bridged_call_that_makes_no_sense_goes_back_to_the_model(sdk, model):
    tools = [{"type": "shell"}, {"type": "custom", "name": "sql"}]
    model.add(Call("shell", {"command": "ls"}), Call("sql", "SELECT 1", expect="'commands' is required"))
    failed, call = (await ask(sdk, tools=tools)).output
    assert (failed.type, failed.status, call.input) == ("mcp_call", "failed", "SELECT 1")
