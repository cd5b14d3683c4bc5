"""The MCP servers of the config. Where one is, and how it is started, is never shown: either may hold a key."""

from fastapi import APIRouter, Request, Response

from kancha.agents.definition import Connector
from kancha.core.errors import NotFoundError, suggest
from kancha.core.items import Json
from kancha.project.services import Services
from kancha.server.exchange import caller, json_reply, while_connected
from kancha.server.lists import listing

router = APIRouter(prefix="/v1/connectors", tags=["connectors"])


@router.get("")
async def list_connectors(request: Request) -> Response:
    services, _ = caller(request)
    return json_reply(listing([_shown(services, connector) for connector in services.connectors.values()]))


@router.get("/{connector_id}")
async def retrieve_connector(request: Request, connector_id: str) -> Response:
    services, _ = caller(request)
    return json_reply(_shown(services, _find(services, connector_id)))


@router.get("/{connector_id}/tools")
async def list_connector_tools(request: Request, connector_id: str) -> Response:
    connector = _find(caller(request)[0], connector_id)
    async with while_connected(request.receive):
        tools = await connector.server.list_tools()
    allowed = [{"object": "connector.tool", **tool} for tool in tools if connector.allowed.takes(tool)]
    return json_reply(listing(allowed, key="name"))


def _find(services: Services, name: str) -> Connector:
    if connector := services.connectors.get(name):
        return connector
    hint = suggest(name, services.connectors) or " Add an MCP server under `tools` in kancha.yaml."
    raise NotFoundError(f"This project has no connector {name[:100]!r}.{hint}")


def _shown(services: Services, connector: Connector) -> Json:
    tool = services.config.tools[connector.name]
    return {
        "id": connector.name,
        "object": "connector",
        "transport": "stdio" if tool.mcp and tool.mcp.command else "http",
        "description": tool.description,
        "approval": tool.approval,
        "allowed_tools": connector.allowed.names,
    }
