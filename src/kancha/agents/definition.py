"""What an agent is, and what may be asked of one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kancha.core.items import Item, Json
from kancha.core.model import OutputFormat, ToolChoice
from kancha.core.tool import Tool, ToolSpec
from kancha.models.catalog import Route


@dataclass(frozen=True, slots=True)
class Definition:
    """An agent, ready to run. A bare model is one with nothing but a name and a route."""

    name: str
    route: Route
    instructions: str = ""
    knowledge: Sequence[str] = ()
    tools: Mapping[str, Tool] = field(default_factory=dict)
    output: OutputFormat | None = None
    options: Json = field(default_factory=dict)
    passage_tokens: int | None = None
    max_turns: int = 3


@dataclass(slots=True)
class Request:
    """`items` is the conversation so far.

    `instructions`, `knowledge` and `tools`, which the client runs, add to the agent's. With `must_search`, even a
    greeting is searched for. With `only_documents`, what the documents do not bear on is refused, whoever is asked.
    With `truncate`, the oldest turns are dropped when the model cannot read them all.
    """

    items: list[Item]
    instructions: str | None = None
    tools: Sequence[ToolSpec] = ()
    tool_choice: ToolChoice = field(default_factory=ToolChoice)
    output: OutputFormat | None = None
    options: Json = field(default_factory=dict)
    knowledge: Sequence[str] = ()
    top_k: int | None = None
    retrieval: bool = True
    must_search: bool = False
    only_documents: bool = False
    truncate: bool = False
