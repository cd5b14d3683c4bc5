"""A project with a tool of every kind that the server runs. Its Python tools leave a trace."""

from types import SimpleNamespace

import pytest
from starlette.responses import PlainTextResponse

from tests.tools.test_mcp_http import Lab, hosted

TOOLS = """
import threading
from pathlib import Path

def trace(word):
    with (Path(__file__).parent / "trace").open("a") as file:
        print(word, file=file)

def note():
    trace("note")
    return "noted"

def pay(amount: int):
    trace("pay")
    return f"paid {amount}"

def ramble():
    return "x" * 500

def stall():
    threading.Event().wait()

def stall_once():
    trace("stall")
    if (Path(__file__).parent / "trace").read_text().count("stall") == 1:
        stall()
    return "at last"
"""


@pytest.fixture
async def stock(stack, write_project):
    """The project's folder and config, and an MCP server on the SDK. `mcp` is that server as a request's tool."""
    lab = Lab("stateless")
    address = f"127.0.0.1:{await stack.enter_async_context(hosted(lab))}"
    url = f"http://{address}/mcp"
    settings = {
        "note": {},
        "pay": {"approval": "always"},
        "ramble": {"max_result_chars": 100},
        "stall": {"timeout": 0.05},
        "stall_once": {},
    }
    tools = {name: {"python": f"tools.py:{name}", **more} for name, more in settings.items()}
    sections = {
        "models": {"gpt-*": "default"},
        "network": {"allow_private": [address]},
        "tools": tools | {"open": {"mcp": {"url": url}}, "guarded": {"mcp": {"url": url}, "approval": "always"}},
        "agents": {
            "cashier": {"model": "default", "tools": list(tools)},
            "boss": {"model": "default", "tools": ["cashier"]},
        },
    }
    folder = write_project(**sections)
    (folder / "tools.py").write_text(TOOLS)
    (folder / "trace").touch()
    keys = {"server_url": f"{url}?key=hunter3", "authorization": "hunter1", "headers": {"X-Key": "hunter2"}}
    return SimpleNamespace(
        lab=lab,
        folder=folder,
        sections=sections,
        mcp={"type": "mcp", "server_label": "lab", **keys},
        refusal=PlainTextResponse("hunter2 is no key", 401),
        trace=lambda: (folder / "trace").read_text().split(),
    )


@pytest.fixture
async def shop(stock, start_server):
    stock.server = await start_server(**stock.sections)
    stock.sdk = stock.server.sdk
    return stock
