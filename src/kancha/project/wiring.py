"""Builds a project's services from its config, and takes them down in the reverse order."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kancha.agents.background import Background
from kancha.agents.conversations import Conversations
from kancha.agents.history import History
from kancha.agents.inputs import Inputs
from kancha.agents.prompts import Prompts
from kancha.agents.responder import Responder
from kancha.agents.work import Equipment
from kancha.config.loader import LoadedConfig
from kancha.core.errors import from_os_error
from kancha.core.home import STATE_FOLDER
from kancha.core.model import Model
from kancha.core.plugins import Registry
from kancha.core.principal import Principal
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
from kancha.project.equipping import Outfitter, load_code
from kancha.project.services import Services
from kancha.runs.bulletin import Bulletin
from kancha.runs.embedded import EmbeddedScheduler
from kancha.runs.engine import Engine
from kancha.runs.errands import Errands
from kancha.runs.family import Setting
from kancha.runs.member import current_member
from kancha.runs.records import Runs
from kancha.runs.served import Served
from kancha.storage.blobs import Blobs
from kancha.storage.database import Database
from kancha.tools.mcp import McpServers
from kancha.tools.network import Network
from kancha.tools.web import web_search


@dataclass(frozen=True, slots=True)
class Plan:
    """What to build. `state` is where data is kept; by default, `.kancha` beside the config.

    `workflows` are hosted beside those of the config. With `log_tools`, what MCP servers print goes to the log.
    """

    loaded: LoadedConfig
    registry: Registry
    activity: Activity = field(default_factory=Activity)
    state: Path | None = None
    stand_ins: Mapping[str, Model] = field(default_factory=dict)
    workflows: Sequence[Served] = ()
    log_tools: bool = True


@asynccontextmanager
async def open_services(plan: Plan) -> AsyncIterator[Services]:
    config, code = plan.loaded.config, load_code(plan.loaded)
    operator = Principal(config.namespace, config.name)
    state = _make_private(plan.state or plan.loaded.root / STATE_FOLDER)
    async with AsyncExitStack() as stack:
        database = await Database.open(state / "kancha.db")
        stack.push_async_callback(database.close)
        providers, network = _providers(plan), Network(config.network)
        web = web_search(config.web_search) if config.web_search else None
        servers = McpServers(network, plan.loaded.root, log_stderr=plan.log_tools)
        parts: list[Any] = [*providers.values(), network, servers, web]
        for part in filter(None, parts):
            stack.push_async_callback(part.close)
        catalog, history = Catalog(providers, config, plan.stand_ins), History(database)
        runs = Runs(database, keep_content=config.runs.content, parent=current_member)

        def provide(kind: Any, who: Principal) -> object:
            return kind.__provided_by_host__(services, who)

        setting = Setting(database, Bulletin(), provide, config.runs.content)
        served: dict[tuple[str, str], Served] = {(e.kind, e.name): e for e in (*code.workflows, *plan.workflows)}
        engine = Engine(setting, served, EmbeddedScheduler(setting, operator, served, config.runs, state / "holders"))
        library = _library(plan, operator, database, catalog, engine, state)
        stack.push_async_callback(library.upkeep.close)
        await library.stores.declare(operator)

        outfitter = Outfitter(plan.loaded, code, catalog, Errands(engine, runs), servers, lambda: responder)
        connectors = outfitter.connectors()
        equipment = Equipment(library, servers, connectors, web)
        inputs, prompts = Inputs(history, library.files, Parsers(plan.registry), network), Prompts(database)
        responder: Responder = Responder(outfitter.agents(connectors), catalog, equipment, history, inputs, prompts)
        services = Services(
            config=config,
            state=state,
            operator=operator,
            activity=plan.activity,
            database=database,
            catalog=catalog,
            runs=runs,
            engine=engine,
            library=library,
            servers=servers,
            connectors=connectors,
            history=history,
            conversations=Conversations(database),
            prompts=prompts,
            responder=responder,
            background=Background(responder, history, engine),
        )
        stack.push_async_callback(engine.scheduler.close)  # The first to close: steps use all the rest.
        yield services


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
