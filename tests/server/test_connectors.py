import json
import sys

from kancha.server.hosting import listen, url_of


async def test_connectors_and_their_tools_are_shown_without_their_secrets(start_server):
    clock = {"command": [sys.executable, "-m", "mcp_server_time"], "env": {"KEY": "hunter2"}}
    with listen("127.0.0.1", 0) as unused:
        down = {"url": f"{url_of(unused)}/hunter2?key=hunter2", "headers": {"Authorization": "Bearer hunter2"}}
    tools = {"clock": {"mcp": clock | {"allowed_tools": ["convert_time"]}, "approval": "always"}, "down": {"mcp": down}}
    server = await start_server(tools=tools)
    listed = await server.get("/connectors")
    assert [(one["id"], one["transport"], one["approval"]) for one in listed["data"]] == [
        ("clock", "stdio", "always"),
        ("down", "http", "never"),
    ]
    assert not any(word in json.dumps(listed) for word in ("hunter2", "KEY", "mcp_server_time", "127.0.0.1"))
    assert await server.get("/connectors/clock") == listed["data"][0]
    [tool] = (await server.get("/connectors/clock/tools"))["data"]
    assert (tool["name"], "time" in tool["input_schema"]["properties"]) == ("convert_time", True)
    for path, status, words in [("down/tools", 502, "tools.down"), ("clok", 404, "Did you mean 'clock'")]:
        async with server.http.get(f"/v1/connectors/{path}") as reply:
            text = await reply.text()
        assert (reply.status, words in text, "hunter2" in text) == (status, True, False)
