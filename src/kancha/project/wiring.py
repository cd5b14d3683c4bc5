"""Builds a project's services from its config, and takes them down in the reverse order."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kancha.agents.definition import Definition
from kancha.agents.history import History
from kancha.agents.responder import Responder
from kancha.config.loader import LoadedConfig
from kancha.config.schema import AgentConfig
from kancha.core.errors import ConfigError, RequestError, from_os_error
from kancha.core.home import STATE_FOLDER
from kancha.core.model import Model, OutputFormat
from kancha.core.plugins import Registry
from kancha.core.principal import Principal
from kancha.core.tool import Tool
from kancha.knowledge.datasets import Mirror
from kancha.knowledge.documents import Documents
from kancha.knowledge.files import Files
from kancha.knowledge.ingestion import Ingestion
from kancha.knowledge.intake import Sources
from kancha.knowledge.library import Library
from kancha.knowledge.parsers import Parsers
from kancha.knowledge.search import Searcher
from kancha.knowledge.stores import Stores
from kancha.knowledge.upkeep import Upkeep
from kancha.models.catalog import Catalog
from kancha.models.provider import Provider, ProviderContext
from kancha.observability.activity import Activity
from kancha.project.pointers import Pointers
from kancha.project.services import Services
from kancha.runs.bulletin import Bulletin
from kancha.runs.embedded import EmbeddedScheduler
from kancha.runs.engine import Engine
from kancha.runs.family import Setting
from kancha.runs.member import current_member
from kancha.runs.records import Runs
from kancha.runs.served import Served
from kancha.storage.blobs import Blobs
from kancha.storage.database import Database
from kancha.tools.python import PythonTool


@dataclass(frozen=True, slots=True)
class Plan:
    """What to build. `state` is where data is kept; by default, `.kancha` beside the config.

    `workflows` are hosted beside those of the config.
    """

    loaded: LoadedConfig
    registry: Registry
    activity: Activity = field(default_factory=Activity)
    state: Path | None = None
    stand_ins: Mapping[str, Model] = field(default_factory=dict)
    workflows: Sequence[Served] = ()


@asynccontextmanager
async def open_services(plan: Plan) -> AsyncIterator[Services]:
    config = plan.loaded.config
    operator = Principal(config.namespace, config.name)
    tools, workflows = load_code(plan.loaded)
    state = _make_private(plan.state or plan.loaded.root / STATE_FOLDER)
    async with AsyncExitStack() as stack:
        database = await Database.open(state / "kancha.db")
        stack.push_async_callback(database.close)
        providers = _providers(plan)
        for provider in providers.values():
            stack.push_async_callback(provider.close)
        catalog = Catalog(providers, config, plan.stand_ins)

        def provide(kind: Any, who: Principal) -> object:
            return kind.__provided_by_host__(services, who)

        setting = Setting(database, Bulletin(), provide, config.runs.content)
        served: dict[tuple[str, str], Served] = {(each.kind, each.name): each for each in (*workflows, *plan.workflows)}
        engine = Engine(setting, served, EmbeddedScheduler(setting, operator, served, config.runs, state / "holders"))
        stack.push_async_callback(engine.scheduler.close)
        library = _library(plan, operator, database, catalog, engine, state)
        stack.push_async_callback(library.upkeep.close)
        await library.stores.declare(operator)

        agents = {}
        for name, agent in config.agents.items():
            with _blaming(plan.loaded, "agents", name, "model"):
                agents[name] = _agent(name, agent, catalog, tools)
        history = History(database)
        services = Services(
            config=config,
            state=state,
            operator=operator,
            activity=plan.activity,
            database=database,
            catalog=catalog,
            runs=Runs(database, keep_content=config.runs.content, parent=current_member),
            engine=engine,
            library=library,
            history=history,
            responder=Responder(agents, catalog, library, history),
        )
        yield services


def load_code(loaded: LoadedConfig) -> tuple[dict[str, Tool], list[Served]]:
    pointers = Pointers(loaded.root)
    tools: dict[str, Tool] = {}
    for name, tool in loaded.config.tools.items():
        with _blaming(loaded, "tools", name, "python"):
            tools[name] = PythonTool(name, pointers.load(tool.python), tool.timeout)
    workflows = []
    for name, pointer in loaded.config.workflows.items():
        with _blaming(loaded, "workflows", name):
            workflows.append(Served(name, pointers.workflow(pointer)))
    return tools, workflows


@contextmanager
def _blaming(loaded: LoadedConfig, *key: str) -> Iterator[None]:
    try:
        yield
    except (ConfigError, RequestError) as error:
        raise loaded.error(key, error.message) from None


def _make_private(state: Path) -> Path:
    try:
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise from_os_error(error, state) from None
    return state


def _providers(plan: Plan) -> dict[str, Provider]:
    declared = dict(plan.loaded.config.providers)
    if "local" not in declared:
        declared["local"] = plan.registry.load("providers", "local").Settings()
    return {
        name: plan.registry.load("providers", settings.type)(
            settings, ProviderContext(name, plan.loaded.root, plan.activity)
        )
        for name, settings in declared.items()
    }


def _library(
    plan: Plan, operator: Principal, database: Database, catalog: Catalog, engine: Engine, state: Path
) -> Library:
    config = plan.loaded.config
    files, documents = Files(database, Blobs(state / "blobs")), Documents(database)
    stores, parsers = Stores(database, config.knowledge), Parsers(plan.registry)
    ingestion = Ingestion(database, files, parsers, catalog, plan.activity)
    sources = Sources(config, operator, stores, Mirror(files, documents, ingestion, parsers), state)
    upkeep = Upkeep(sources, engine, plan.activity)
    return Library(files, stores, documents, upkeep, Searcher(database), catalog)


def _agent(name: str, agent: AgentConfig, catalog: Catalog, tools: Mapping[str, Tool]) -> Definition:
    return Definition(
        name=name,
        route=catalog.route(agent.model),
        instructions=agent.instructions,
        knowledge=agent.knowledge,
        tools={tool: tools[tool] for tool in agent.tools},
        output=None if agent.output_schema is None else OutputFormat(agent.output_schema),
        options={} if agent.temperature is None else {"temperature": agent.temperature},
        passage_tokens=agent.passage_tokens,
        max_turns=agent.max_turns,
    )
