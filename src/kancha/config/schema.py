"""The schema of kancha.yaml."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SerializeAsAny, model_validator

from kancha.config.addresses import Allowance
from kancha.config.values import Environment, Headers, ProjectPath, Secret, Url

VERSION = 1
LOCAL = "local"
DEFAULT_SECRETS = Path(".kancha/secrets")
DEFAULT_EMBEDDING = "local/all-MiniLM-L6-v2"


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
        defer_build=True,
        use_attribute_docstrings=True,
    )


class ProviderSettings(Section):
    """A source of models. Each type adds settings of its own."""

    type: str
    """The kind of provider, such as `openai` or `openai-compatible`."""


class Alias(Section):
    """Another name for a model. In the file it may also be just the model's name, or the list."""

    use: list[str] = Field(min_length=1)
    """Models to try in order, until one answers."""

    @model_validator(mode="before")
    @classmethod
    def _expand_short_forms(cls, given: object) -> object:
        fields = given if isinstance(given, dict) else {"use": given}
        return fields | {"use": [fields["use"]]} if isinstance(fields.get("use"), str) else fields


class Retrieval(Section):
    mode: Literal["hybrid", "dense", "bm25"] = "hybrid"
    """Search by meaning (`dense`), by words (`bm25`), or by both."""
    top_k: int = Field(default=5, ge=1, le=50)
    """How many passages a search returns."""
    min_similarity: float = Field(default=0.35, ge=0, le=1)
    """A passage is relevant from this cosine similarity up, or when it holds most of the question's words."""


class KnowledgeConfig(Section):
    embedding: str = DEFAULT_EMBEDDING
    """The model that turns text into vectors."""
    retrieval: Retrieval = Field(default_factory=Retrieval)
    """How it is searched."""


class Strategy(Section):
    chunk_tokens: int = Field(default=250, ge=20, le=4096)
    """The most tokens in one chunk."""


class DatasetConfig(Section):
    path: ProjectPath
    """A folder or a file, relative to kancha.yaml."""
    knowledge: str
    """The knowledge base that is kept in step with it."""
    strategy: str | None = None
    """The strategy that chunks its files; the default settings when left out."""


class McpConfig(Section):
    """It has either `command` or `url`."""

    command: list[str] | None = Field(default=None, min_length=1)
    """A program and its arguments, run in the project's folder and spoken to over stdio."""
    env: Environment = Field(default_factory=dict)
    """Variables for the command, which inherits only a few harmless ones."""
    url: Url | None = None
    """The endpoint of a server that speaks HTTP."""
    headers: Headers = Field(default_factory=dict)
    """Headers for every request to `url`."""
    allowed_tools: list[str] | None = None
    """The only tools of the server that the model is offered; by default, all."""

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("An MCP server needs exactly one of command and url.")
        if self.headers if self.command else self.env:
            raise ValueError("`env` goes with `command`, and `headers` with `url`. Remove the one that does not fit.")
        if self.command and (not self.command[0].strip() or "\0" in "".join(self.command)):
            raise ValueError("This command cannot be run. Write one such as [uvx, mcp-server-time].")
        return self


class ToolConfig(Section):
    """It has one of `python`, `mcp`, `workflow` and `agent`."""

    python: str | None = None
    """A function, as `file.py:name` or `package.module:name`. Its signature and docstring describe it."""
    mcp: McpConfig | None = None
    """An MCP server, each of whose tools describes itself."""
    workflow: str | None = None
    """A workflow of the project. Its start event and docstring describe it."""
    agent: str | None = None
    """Another agent of the project."""
    description: str | None = None
    """What the model is told that it is for, in place of its own description."""
    approval: Literal["never", "always"] = "never"
    """With `always`, no call is made until the caller has approved it."""
    timeout: float = Field(default=60, gt=0)
    """Seconds that one call may take."""
    max_result_chars: int = Field(default=100_000, ge=100)
    """A longer result is cut off, and the model is told so."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(source is not None for source in (self.python, self.mcp, self.workflow, self.agent)) != 1:
            raise ValueError("A tool needs exactly one of python, mcp, workflow and agent.")
        return self


class AgentConfig(Section):
    model: str | None = None
    """PROVIDER/MODEL, or an alias. An agent has either this or `workflow`."""
    workflow: str | None = None
    """A workflow that answers in place of a model."""
    description: str | None = None
    """What it is for, as told to an agent that has it as a tool."""
    instructions: str = ""
    """The system prompt. A request's instructions are added after it."""
    knowledge: list[str] = Field(default_factory=list)
    """Knowledge bases that are searched before the model is called."""
    tools: list[str] = Field(default_factory=list)
    """Tools, workflows and other agents that the server runs for the model. A request's tools are added."""
    output_schema: dict[str, Any] | None = None
    """A JSON Schema that every answer must fit."""
    temperature: float | None = Field(default=None, ge=0, le=2)
    """The sampling temperature, unless the request gives one."""
    passage_tokens: int | None = Field(default=None, ge=20)
    """The most retrieved text that the model is given; by default, what suits the model."""
    max_turns: int = Field(default=10, ge=1, le=1000)
    """The most model calls in one reply. The last one may not call the server's tools."""


class WebSearchConfig(Section):
    type: Literal["brave", "tavily", "searxng"]
    """The service that searches: `brave`, `tavily` or `searxng`."""
    api_key: Secret | None = None
    """The key for Brave or Tavily."""
    base_url: Url | None = None
    """Where SearXNG is. For Brave and Tavily it replaces the vendor's own address."""

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        if self.type != "searxng" and self.api_key is None:
            raise ValueError(f"The key 'api_key' is missing. Add `api_key: env:{self.type.upper()}_API_KEY`.")
        if self.type == "searxng" and self.base_url is None:
            raise ValueError("The key 'base_url' is missing. Add SearXNG's address, such as http://127.0.0.1:8888.")
        if self.type == "searxng" and self.api_key is not None:
            raise ValueError("SearXNG takes no api_key. Remove it; a user and password can go in base_url.")
        return self


def _allowance(written: str) -> str:
    Allowance.parse(written)
    return written


class NetworkConfig(Section):
    allow_private: list[Annotated[str, AfterValidator(_allowance)]] = Field(default_factory=list)
    """Private hosts that a URL in a request may reach, each as a host, a host:port or a CIDR range."""


class ServerConfig(Section):
    host: str = "127.0.0.1"
    """The loopback address to listen on."""
    port: int = Field(default=8321, ge=0, le=65535)
    """The port to listen on; 0 takes any free one."""


class RunsConfig(Section):
    content: bool = True
    """Whether a run's record keeps the request and the reply, or only their metadata."""
    retention_days: float | None = Field(default=30, gt=0)
    """Days after its end that a run is deleted, with its journal and its children; null keeps runs for ever."""
    max_active: int = Field(default=100, ge=1)
    """How many workflow runs may be at work at once in one process. Those that wait do not count."""
    max_queued: int = Field(default=10_000, ge=0)
    """How many more may queue for their turn. Past that, starting one is refused."""


class SecretsConfig(Section):
    path: ProjectPath = Field(default=DEFAULT_SECRETS, validate_default=True)
    """The folder in which `secret:KEY` reads the file KEY."""


class Config(Section):
    version: Annotated[Literal[1], BeforeValidator(lambda given: VERSION if given == "1" else given)]
    """The version of this file's format, which is 1."""
    name: str
    """The project's name."""
    namespace: str = "default"
    """The namespace that the project lives in."""
    providers: dict[str, SerializeAsAny[ProviderSettings]] = Field(default_factory=dict)
    """Sources of models. A model is named PROVIDER/MODEL; the provider `local` is built in."""
    models: dict[str, Alias] = Field(default_factory=dict)
    """Other names for models. A name may be a pattern, such as `gpt-*`."""
    knowledge: dict[str, KnowledgeConfig] = Field(default_factory=dict)
    """Knowledge bases. Each is a vector store, whose name works wherever its id does."""
    strategies: dict[str, Strategy] = Field(default_factory=dict)
    """Ways to turn files into chunks."""
    datasets: dict[str, DatasetConfig] = Field(default_factory=dict)
    """Files that are kept in step with a knowledge base."""
    tools: dict[str, ToolConfig] = Field(default_factory=dict)
    """Tools that agents may use."""
    workflows: dict[str, str] = Field(default_factory=dict)
    """Workflows to host, each as `file.py:name` or `package.module:name`: a class, an instance or a function."""
    agents: dict[str, AgentConfig] = Field(default_factory=dict)
    """Agents. An agent's name works wherever a model's does."""
    web_search: WebSearchConfig | None = None
    """The service behind the `web_search` tool."""
    network: NetworkConfig = Field(default_factory=NetworkConfig)
    """What a URL in a request may reach."""
    server: ServerConfig = Field(default_factory=ServerConfig)
    """Where `kancha serve` listens."""
    runs: RunsConfig = Field(default_factory=RunsConfig)
    """What is recorded about runs, for how long, and how many may go on at once."""
    secrets: SecretsConfig = Field(default_factory=SecretsConfig)
    """Where secrets are kept."""
