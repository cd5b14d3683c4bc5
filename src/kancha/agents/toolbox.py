"""The tools of one response, under the names that its model sees."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kancha.agents.bridges import ClientTool, flat_name
from kancha.agents.definition import Connector, OwnTool, Selector, ServerUse, Terms, ToolFilter
from kancha.agents.output import begun
from kancha.agents.turns import WEB_SEARCH
from kancha.agents.work import Work
from kancha.core.errors import KanchaError, RequestError, UpstreamError, suggest
from kancha.core.items import Json, ToolListing
from kancha.core.tool import ListedTool, ToolResult, ToolSpec

WEB_SPEC = ToolSpec(
    WEB_SEARCH,
    "Search the web, for what is recent or what you do not know.",
    {
        "type": "object",
        "properties": {"query": {"type": "string"}},
        "required": ["query"],
        "additionalProperties": False,
    },
)


@dataclass(frozen=True, slots=True)
class ServerTool:
    """`label` is its MCP server's, or its agent's name. `name` is its own, which may differ from that in `spec`."""

    label: str
    name: str
    spec: ToolSpec
    terms: Terms
    call: Callable[[Json], Awaitable[ToolResult]]


@dataclass(frozen=True, slots=True)
class WebTool:
    spec: ToolSpec = WEB_SPEC


AnyTool = ClientTool | ServerTool | WebTool


class Toolbox:
    def __init__(self, tools: Sequence[AnyTool], allowed: Sequence[Selector] | None) -> None:
        if twice := next((name for name, count in Counter(t.spec.name for t in tools).items() if count > 1), None):
            raise RequestError(f"There are two tools named {twice!r}, counting the agent's. Rename one.", param="tools")
        self._all = tools
        self._servers = {(tool.label, tool.name): tool for tool in tools if isinstance(tool, ServerTool)}
        self.tools = list(tools) if allowed is None else self.select(allowed)

    def select(self, selectors: Iterable[Selector]) -> list[AnyTool]:
        chosen: set[str] = set()
        for selector in selectors:
            found = {tool.spec.name for tool in self._all if _matches(tool, selector)}
            if not found and selector.kind != "file_search":
                hint = suggest(selector.name or selector.kind, (tool.spec.name for tool in self._all))
                message = f"tool_choice requires a tool that is not there.{hint or ' Give the request a tool.'}"
                raise RequestError(message, param="tool_choice")
            chosen |= found
        return [tool for tool in self._all if tool.spec.name in chosen]

    def server_tool(self, label: str, name: str) -> ServerTool | None:
        return self._servers.get((label, name))

    def name_for_model(self, label: str, name: str) -> str:
        return tool.spec.name if (tool := self.server_tool(label, name)) else flat_name(name)


async def open_toolbox(work: Work) -> Toolbox:
    """Each MCP server is asked for its tools once, and not at all if the conversation already has its list."""
    agent, request = work.agent, work.request
    tools: list[AnyTool] = [_own(agent.name, own, work) for own in agent.tools if isinstance(own, OwnTool)]
    tools += request.tools
    if request.web:
        if not work.equipment.web:
            raise RequestError("This project has no web search. Add `web_search` to kancha.yaml.", param="tools")
        tools.append(WebTool())
    servers = [(own, None) for own in agent.tools if isinstance(own, Connector)]
    if servers or request.servers:
        listed = await _list_all(work, [*servers, *((_connect(use, work), use) for use in request.servers)])
        uses = Counter([*(tool.spec.name for tool in tools), *(tool.spec.name for tool in listed)])
        tools += [
            tool if uses[tool.spec.name] == 1 else _renamed(tool, flat_name(tool.label, tool.name)) for tool in listed
        ]
    return Toolbox(tools, request.choice.allowed)


def _own(label: str, own: OwnTool, work: Work) -> ServerTool:
    spec = replace(own.tool.spec, description=own.terms.description) if own.terms.description else own.tool.spec
    return ServerTool(label, spec.name, spec, own.terms, partial(own.tool.call, caller=work.caller))


def _connect(use: ServerUse, work: Work) -> Connector:
    equipment = work.equipment
    if use.headers is not None:
        return Connector(
            use.label, equipment.servers.at(use.place, use.headers, work.caller.who), Terms(), ToolFilter()
        )
    if connector := equipment.connectors.get(use.place):
        return replace(connector, name=use.label)
    hint = suggest(use.place, equipment.connectors) or " Give a server_url, or add it under `tools` in kancha.yaml."
    raise RequestError(f"This project has no connector {use.place[:100]!r}.{hint}", param="tools")


async def _list_all(work: Work, servers: list[tuple[Connector, ServerUse | None]]) -> list[ServerTool]:
    if twice := next((label for label, count in Counter(c.name for c, _ in servers).items() if count > 1), None):
        raise RequestError(
            f"Two MCP servers have the label {twice!r}, counting the agent's. Rename one.", param="tools"
        )
    known = {
        i["server_label"]: i["tools"] for i in work.request.items if i["type"] == "mcp_list_tools" and not i["error"]
    }
    tools: list[ServerTool] = []
    asking = {
        connector.name: asyncio.ensure_future(work.caller.once(f"list/{connector.name}", connector.server.list_tools))
        for connector, use in servers
        if not (use and connector.name in known and _has_all(known[connector.name], use))
    }
    try:
        for connector, use in servers:
            if connector.name not in asking:
                listed = known[connector.name]
            elif use:
                listed = await work.stage(
                    f"listed/{use.label}", partial(_show, work, connector, use, asking[use.label])
                )
            else:
                listed = await asking[connector.name]
            tools += [_listed(connector, use, tool) for tool in _allowed(listed, connector, use)]
    finally:
        for task in asking.values():
            task.cancel()
        await asyncio.gather(*asking.values(), return_exceptions=True)
    return tools


def _has_all(listed: list[ListedTool], use: ServerUse) -> bool:
    """A conversation's list holds only what was allowed when it was made."""
    return {tool["name"] for tool in listed}.issuperset(use.allowed.names or ())


async def _show(
    work: Work, connector: Connector, use: ServerUse, asking: Awaitable[list[ListedTool]]
) -> list[ListedTool]:
    """The item is added only once the server has answered, so that a refused address can still be a 400."""
    item: ToolListing = {
        "type": "mcp_list_tools",
        "id": work.output.new_id("mcpl_"),
        "server_label": use.label,
        "tools": [],
        "error": None,
    }
    try:
        listed = _allowed(await asking, connector, use)
    except RequestError:
        raise
    except KanchaError as error:
        work.output.finish(work.output.add(begun(item)), {**item, "error": error.message})
        await work.flush()
        raise UpstreamError(error.message, status=424, code="mcp_list_tools_failed") from None
    work.output.add_whole({**item, "tools": listed})
    return listed


def _allowed(listed: list[ListedTool], connector: Connector, use: ServerUse | None) -> list[ListedTool]:
    return [tool for tool in listed if connector.allowed.takes(tool) and (not use or use.allowed.takes(tool))]


def _listed(connector: Connector, use: ServerUse | None, tool: ListedTool) -> ServerTool:
    """A request can ask for more approvals than the config does, but never for fewer."""
    terms, name = connector.terms, tool["name"]
    if use and not (use.never and use.never.takes(tool) and not (use.always and use.always.takes(tool))):
        terms = replace(terms, approval=True)
    description = "\n\n".join(filter(None, [(use and use.description) or terms.description, tool["description"]]))
    spec = ToolSpec(flat_name(name), description or None, tool["input_schema"])
    return ServerTool(connector.name, name, spec, terms, partial(connector.server.call, name))


def _renamed(tool: ServerTool, name: str) -> ServerTool:
    return replace(tool, spec=replace(tool.spec, name=name))


def _matches(tool: AnyTool, selector: Selector) -> bool:
    if isinstance(tool, WebTool):
        return selector.kind == "web_search"
    if isinstance(tool, ServerTool):
        kinds, group = ("mcp", "function"), tool.label
    else:
        kinds, group = (
            (tool.kind, tool.kind if selector.name or not tool.namespace else "function"),
            tool.namespace or "",
        )
    names = (None, tool.name, tool.spec.name)
    return selector.kind in kinds and selector.name in names and selector.group in (None, group)
