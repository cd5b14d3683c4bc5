"""With the real mcp-server-time, and with a server on the SDK that misbehaves on request."""

import asyncio
import json
import os
import sys

import psutil
import pytest

from kancha.config.schema import McpConfig, NetworkConfig
from kancha.core.errors import UpstreamError
from kancha.tools.mcp import McpServers, session
from kancha.tools.network import Network

LAB = """
import json, os, pathlib, sys
import anyio
from mcp.server.mcpserver import MCPServer

server = MCPServer("lab", log_level="ERROR")

@server.tool()
def describe() -> str:
    return json.dumps({"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ)})

@server.tool()
def crash() -> str:
    with open("crashes", "a") as file:
        file.write("x")
    print("starting\\nthe key", os.environ["TOKEN"], "is bad", file=sys.stderr, flush=True)
    os._exit(1)

@server.tool()
async def wait() -> str:
    pathlib.Path("waiting").touch()
    try:
        await anyio.sleep_forever()
    finally:
        pathlib.Path("cancelled").touch()

server.run()
"""
ONE_HANDSHAKE = """
import json, sys
results = {
    "initialize": {"protocolVersion": "2024-11-05", "capabilities": {}, "serverInfo": {"name": "a", "version": "1"}},
    "server/discover": {"supportedVersions": ["2026-07-28"], "capabilities": {}},
}
listing = {"tools": [{"name": "a", "inputSchema": {"type": "object"}}]}
results = {sys.argv[1]: results[sys.argv[1]], "tools/list": listing}
for message in filter(lambda message: "id" in message, map(json.loads, sys.stdin)):
    if message["method"] == "initialize" != sys.argv[1]:
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    else:
        reply = {"result": {"resultType": "complete", "ttlMs": 0, "cacheScope": "public", **results[message["method"]]}}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
"""
STUBBORN = ["sh", "-c", "trap '' TERM; sleep 60 & echo $$ $! > pids.tmp; mv pids.tmp pids; wait"]


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
async def servers(tmp_path):
    servers = McpServers(Network(NetworkConfig()), tmp_path)
    yield servers
    await servers.close()


@pytest.fixture
def lab(servers, tmp_path):
    (tmp_path / "lab.py").write_text(LAB)
    return servers.configured("lab", McpConfig(command=[sys.executable, "lab.py"], env={"TOKEN": "hunter2"}))


async def describe(lab):
    return json.loads((await lab.call("describe", {})).text)


async def states(servers):
    return {component.name: component.status for component in await servers.check()}


async def test_the_time_server_lists_and_answers(servers):
    clock = servers.configured("clock", McpConfig(command=[sys.executable, "-m", "mcp_server_time"]))
    assert await states(servers) == {}
    tools = {tool["name"]: tool for tool in await clock.list_tools()}
    assert tools["get_current_time"]["input_schema"]["required"] == ["timezone"]
    assert tools["convert_time"]["annotations"]["readOnlyHint"] is True
    arguments = {"source_timezone": "America/Lima", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    assert json.loads((await clock.call("convert_time", arguments)).text)["time_difference"] == "+14.0h"
    wrong = await clock.call("get_current_time", {"timezone": "Mars/Olympus"})
    assert (wrong.failed, "Mars/Olympus" in wrong.text, (await clock.call("other", {})).failed) == (True, True, True)
    assert await states(servers) == {"mcp:clock": "healthy"}


async def test_one_child_serves_all_calls_in_the_projects_folder_without_our_secrets(
    servers, lab, tmp_path, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "ours")
    first, *others = await asyncio.gather(*(describe(lab) for _ in range(5)))
    assert others == [first] * 4
    assert (first["cwd"], first["env"]["TOKEN"], "OPENAI_API_KEY" in first["env"]) == (str(tmp_path), "hunter2", False)

    call = asyncio.create_task(lab.call("wait", {}))
    await until((tmp_path / "waiting").exists)
    call.cancel()
    await until((tmp_path / "cancelled").exists)
    assert await describe(lab) == first
    await servers.close()
    assert is_gone(first["pid"])


async def test_a_child_that_dies_is_started_again_and_its_call_is_not_repeated(servers, lab, tmp_path, capsys):
    with pytest.raises(UpstreamError, match=r"'lab' stopped before it answered: the key \*+ is bad. Check tools.lab"):
        await lab.call("crash", {})
    log = capsys.readouterr().err
    assert ("starting" in log, "hunter2" in log, await states(servers)) == (True, False, {"mcp:lab": "degraded"})

    pid = (await describe(lab))["pid"]
    os.kill(pid, 9)
    async with asyncio.timeout(30):
        while await states(servers) == {"mcp:lab": "healthy"}:
            await asyncio.sleep(0.02)
    assert (await describe(lab))["pid"] != pid
    assert ((tmp_path / "crashes").read_text(), await states(servers)) == ("x", {"mcp:lab": "healthy"})


@pytest.mark.parametrize(
    ("command", "cause"),
    [(["./absent"], "Cannot run './absent': No such file"), (["echo", "hello"], "stopped before it answered")],
)
async def test_a_command_that_is_no_server_is_named(servers, command, cause):
    with pytest.raises(UpstreamError, match=cause):
        await servers.configured("wrong", McpConfig(command=command)).list_tools()


@pytest.mark.parametrize("handshake", ["initialize", "server/discover"])
async def test_a_server_may_know_only_the_older_handshake_or_only_the_newer(servers, handshake):
    server = servers.configured("one", McpConfig(command=[sys.executable, "-c", ONE_HANDSHAKE, handshake]))
    assert [tool["name"] for tool in await server.list_tools()] == ["a"]


async def test_a_child_that_never_answers_is_given_up_and_ended(servers, tmp_path, monkeypatch):
    monkeypatch.setattr(session, "START_SECONDS", 1)
    monkeypatch.setattr("mcp.client.stdio.PROCESS_TERMINATION_TIMEOUT", 0.5)
    monkeypatch.setattr("mcp.client.stdio.FORCE_KILL_TIMEOUT", 0.1)
    with pytest.raises(UpstreamError, match="took too long"):
        await servers.configured("mute", McpConfig(command=STUBBORN)).list_tools()
    await until(lambda: all(map(is_gone, (tmp_path / "pids").read_text().split())))


async def test_no_child_outlives_a_killed_kancha_and_the_sdk_waits_for_its_first_use(tmp_path):
    program = f"""
import pathlib, sys, uvloop
from kancha.config.schema import McpConfig, NetworkConfig
from kancha.tools.mcp import McpServers
from kancha.tools.network import Network
server = McpServers(Network(NetworkConfig()), pathlib.Path.cwd()).configured("mute", McpConfig(command={STUBBORN}))
assert "mcp" not in sys.modules
uvloop.run(server.list_tools())
"""
    kancha = await asyncio.create_subprocess_exec(sys.executable, "-c", program, cwd=tmp_path)
    try:
        await until((tmp_path / "pids").exists)
        family = [child.pid for child in psutil.Process(kancha.pid).children(recursive=True)]
    finally:
        kancha.kill()
        await kancha.wait()
    assert {int(pid) for pid in (tmp_path / "pids").read_text().split()} < set(family)
    await until(lambda: all(map(is_gone, family)))
