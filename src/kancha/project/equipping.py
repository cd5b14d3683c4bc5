"""Builds a project's agents and tools from its config."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from kancha.agents.bridges import flat_name
from kancha.agents.definition import Connector, Definition, OwnTool, Terms, ToolFilter
from kancha.agents.delegates import AgentTool
from kancha.agents.responder import Responder
from kancha.agents.workflow_model import WorkflowModel
from kancha.config.loader import LoadedConfig
from kancha.config.schema import AgentConfig, ToolConfig
from kancha.core.errors import ConfigError, RequestError
from kancha.core.model import OutputFormat
from kancha.core.tool import Tool
from kancha.models.catalog import Catalog, Route
from kancha.project.pointers import Pointers
from kancha.runs.errands import Errands
from kancha.runs.served import Served
from kancha.tools.mcp import McpServers
from kancha.tools.python import PythonTool
from kancha.tools.workflow import WorkflowTool


@dataclass(frozen=True, slots=True)
class Code:
    """What the config points to in Python files."""

    tools: dict[str, Tool]
    workflows: list[Served]


def load_code(loaded: LoadedConfig) -> Code:
    pointers, code = Pointers(loaded.root), Code({}, [])
    for name, tool in loaded.config.tools.items():
        if tool.python:
            with _blaming(loaded, "tools", name, "python"):
                code.tools[name] = PythonTool(name, pointers.load(tool.python))
    for name, pointer in loaded.config.workflows.items():
        with _blaming(loaded, "workflows", name):
            code.workflows.append(Served(name, pointers.workflow(pointer)))
    return code


@dataclass(frozen=True, slots=True)
class Outfitter:
    loaded: LoadedConfig
    code: Code
    catalog: Catalog
    errands: Errands
    servers: McpServers
    responder: Callable[[], Responder]

    def connectors(self) -> dict[str, Connector]:
        return {
            name: Connector(
                name, self.servers.configured(name, tool.mcp), _terms(tool), ToolFilter(tool.mcp.allowed_tools)
            )
            for name, tool in self.loaded.config.tools.items()
            if tool.mcp
        }

    def agents(self, connectors: dict[str, Connector]) -> dict[str, Definition]:
        return {name: self._agent(name, agent, connectors) for name, agent in self.loaded.config.agents.items()}

    def _agent(self, name: str, agent: AgentConfig, connectors: dict[str, Connector]) -> Definition:
        with _blaming(self.loaded, "agents", name, "tools"):
            tools = [connectors.get(tool) or self._tool(tool) for tool in agent.tools]
        with _blaming(self.loaded, "agents", name, "workflow" if agent.workflow else "model"):
            if agent.workflow:
                route = Route([WorkflowModel(name, self.errands.engine.find(agent.workflow), self.errands)])
            else:
                route = self.catalog.route(agent.model or "")
        return Definition(
            name=name,
            route=route,
            instructions=agent.instructions,
            knowledge=agent.knowledge,
            tools=tools,
            output=None if agent.output_schema is None else OutputFormat(agent.output_schema),
            options={} if agent.temperature is None else {"temperature": agent.temperature},
            passage_tokens=agent.passage_tokens,
            max_turns=agent.max_turns,
        )

    def _tool(self, name: str) -> OwnTool:
        """A name that is not under `tools` is a workflow's or an agent's."""
        config = self.loaded.config
        tool = config.tools.get(name) or (
            ToolConfig(workflow=name) if name in config.workflows else ToolConfig(agent=name)
        )
        if tool.workflow:
            served = self.errands.engine.find(tool.workflow)
            return OwnTool(WorkflowTool(name, served, self.errands, tool.timeout), replace(_terms(tool), timeout=None))
        if tool.agent:
            purpose = config.agents[tool.agent].description
            return OwnTool(
                AgentTool(flat_name(name), tool.agent, purpose, self.errands.runs, self.responder), _terms(tool)
            )
        return OwnTool(self.code.tools[name], _terms(tool))


def _terms(tool: ToolConfig) -> Terms:
    return Terms(tool.approval == "always", tool.timeout, tool.max_result_chars, tool.description)


@contextmanager
def _blaming(loaded: LoadedConfig, *key: str) -> Iterator[None]:
    try:
        yield
    except (ConfigError, RequestError) as error:
        raise loaded.error(key, error.message) from None
