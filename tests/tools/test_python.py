import asyncio
import datetime
import threading
from typing import Annotated

import pytest
from pydantic import Field

from kancha import ConfigError
from kancha.core.tool import ToolResult
from kancha.tools.python import MAX_RESULT_LENGTH, PythonTool


async def book(day: datetime.date, json: Annotated[int, Field(description="Seats")] = 1):
    """Book a desk."""
    return {"weekday": day.weekday(), "seats": json, "day": day}


async def test_the_signature_gives_the_schema_and_converts_the_arguments():
    tool = PythonTool("book", book, 5)
    assert (tool.spec.description, tool.spec.parameters["required"]) == ("Book a desk.", ["day"])
    assert tool.spec.parameters["properties"]["json"]["description"] == "Seats"
    assert await tool.call('{"day": "2026-01-06"}') == ToolResult('{"weekday":1,"seats":1,"day":"2026-01-06"}')
    assert "colour: Extra inputs" in (await tool.call('{"day": "2026-01-06", "colour": 1}')).text


@pytest.mark.parametrize("error", [ValueError("no desk"), SystemExit("no desk"), StopIteration("no desk")])
async def test_a_failure_is_a_result(error):
    def fail():
        raise error

    result = await PythonTool("fail", fail, 5).call("{}")
    assert result.failed
    assert "no desk" in result.text


async def test_a_blocking_function_neither_stalls_the_loop_nor_outlasts_its_timeout():
    release = threading.Event()
    patient = asyncio.create_task(PythonTool("wait", lambda: release.wait(), 30).call("{}"))
    assert await PythonTool("wait", lambda: release.wait(), 0.05).call("{}") == ToolResult(
        "Error: no result after 0.05 s", True
    )
    release.set()
    assert (await patient).text == "true"


async def test_a_huge_result_is_cut_and_says_so():
    text = (await PythonTool("flood", lambda: "x" * 10**6, 5).call("{}")).text
    assert len(text) < MAX_RESULT_LENGTH + 100
    assert "had 1,000,000 characters" in text


def test_a_signature_that_json_cannot_fill_is_a_config_error():
    def lock(which: threading.Event): ...

    for function in (lock, lambda *many: None):
        with pytest.raises(ConfigError, match="cannot be given as JSON"):
            PythonTool("lock", function, 5)


async def test_a_cancellation_inside_the_function_is_a_failure_and_one_from_outside_is_not():
    started = asyncio.Event()

    async def wait(give_up: bool):
        work = asyncio.create_task(asyncio.Event().wait())
        work.cancel() if give_up else started.set()
        await work

    tool = PythonTool("wait", wait, 30)
    result = await tool.call('{"give_up": true}')
    assert result.failed
    assert "CancelledError" in result.text

    call = asyncio.create_task(tool.call('{"give_up": false}'))
    await started.wait()
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
