import json
import threading
from contextlib import aclosing

import pytest

from kancha import ConfigError
from kancha.testing import Call, Say
from kancha.tools.python import PythonTool

TOOLS = '''
import asyncio, datetime, threading
from typing import Annotated
from pydantic import Field

release = threading.Event()


async def book(day: datetime.date, json: Annotated[int, Field(description="Seats")] = 1):
    """Book a desk."""
    return {"weekday": day.weekday(), "seats": json, "day": day}


def fail(how: str):
    raise {"value": ValueError, "exit": SystemExit, "stop": StopIteration}[how]("no desk")


def block():
    return release.wait(30)


def unblock():
    release.set()


def flood():
    return "x" * 10**6


async def give_up():
    work = asyncio.create_task(asyncio.Event().wait())
    work.cancel()
    await work
'''


@pytest.fixture
def results(open_project, write_project, model):
    """What the model is shown after it has made `calls` at once."""

    async def results(*calls, **settings):
        (write_project() / "desks.py").write_text(TOOLS)
        tools = {call.name: {"python": f"desks.py:{call.name}", **settings} for call in calls}
        project = await open_project(tools=tools, agents={"clerk": {"model": "default", "tools": list(tools)}})
        model.add(list(calls), Say("Done."))
        assert (await project.agent("clerk").run("Go.")).text == "Done."
        return [entry["content"] for entry in model.requests[-1]["messages"] if entry["role"] == "tool"]

    return results


async def test_the_signature_gives_the_schema_and_converts_the_arguments(results, model):
    booked, refused = await results(Call("book", {"day": "2026-01-06"}), Call("book", {"day": "2026-01-06", "hue": 1}))
    assert json.loads(booked) == {"weekday": 1, "seats": 1, "day": "2026-01-06"}
    assert "hue: Extra inputs" in refused
    spec = model.requests[0]["tools"][0]["function"]
    assert (spec["description"], spec["parameters"]["required"]) == ("Book a desk.", ["day"])
    assert spec["parameters"]["properties"]["json"]["description"] == "Seats"


async def test_a_failure_is_a_result(results):
    *failures, given_up = await results(
        *(Call("fail", {"how": how}) for how in ("value", "exit", "stop")), Call("give_up")
    )
    assert [text.startswith("Error") and "no desk" in text for text in failures] == [True] * 3
    assert "CancelledError" in given_up


async def test_a_blocking_function_stalls_nothing_else(results):
    assert await results(Call("block"), Call("unblock")) == ["true", "null"]


async def test_a_call_ends_at_its_timeout(results):
    assert await results(Call("block"), timeout=0.05) == ["Error: no result after 0.05 s"]


async def test_a_huge_result_is_cut_and_says_so(results):
    [text] = await results(Call("flood"), max_result_chars=500)
    assert text == "x" * 500 + "\n[Cut here: the result had 1,000,000 characters.]"


async def test_a_caller_that_gives_up_is_not_answered_with_a_result(open_project, write_project, model):
    (write_project() / "desks.py").write_text(TOOLS)
    project = await open_project(
        tools={"block": {"python": "desks.py:block"}}, agents={"clerk": {"model": "default", "tools": ["block"]}}
    )
    model.add(Call("block"))
    async with aclosing(project.agent("clerk").stream("Go.")) as stream:
        await anext(event async for event in stream if event.type == "response.output_item.added")
    assert len(model.requests) == 1


def test_a_signature_that_json_cannot_fill_is_a_config_error():
    def lock(which: threading.Event): ...

    for function in (lock, lambda *many: None):
        with pytest.raises(ConfigError, match="cannot be given as JSON"):
            PythonTool("lock", function)
