"""A workflow that is hosted under a name."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar, cast

from pydantic import ValidationError

from kancha.core.errors import RequestError, suggest
from kancha.core.params import invalid
from kancha.runs.envelopes import Envelope
from kancha.runs.records import Kind
from kancha.workflows.codec import Codec
from kancha.workflows.declared import Declared
from kancha.workflows.engine.host import Program
from kancha.workflows.errors import ContextSerdeError, JournalMismatchError
from kancha.workflows.events import Event, StartEvent
from kancha.workflows.tagging import Tagger
from kancha.workflows.workflow import Workflow

_E = TypeVar("_E", bound=Event)


class Served:
    """`types` are those that its runs may store or be sent, beyond the ones that its code names."""

    def __init__(self, name: str, workflow: Workflow, types: Iterable[type] = (), kind: Kind = "workflow") -> None:
        self.name, self.workflow, self.kind = name, workflow, kind
        self.program = workflow._program()
        self.types = list(types)
        self._child_codecs: dict[type, Codec] = {}

    @cached_property
    def codec(self) -> Codec:
        return Codec(Declared(self.workflow, self.types))

    def child(self, program: Program) -> "Served":
        """A child may store whatever its parent may."""
        workflow = program.instance
        child = Served(workflow._workflow_name or type(workflow).__name__, workflow, kind=self.kind)
        if type(workflow) not in self._child_codecs:
            self._child_codecs[type(workflow)] = Codec(Declared(workflow, self.codec.declared.types()))
        child.codec, child._child_codecs = self._child_codecs[type(workflow)], self._child_codecs
        return child

    def start_event(self, given: StartEvent | Envelope) -> StartEvent:
        """An envelope with no type holds the fields of the workflow's own start event."""
        kind = self.program.graph.start
        name = given.type if isinstance(given, Envelope) else type(given).__name__
        if isinstance(given, StartEvent):
            given = given if type(given) is kind else self.own(given)
        elif isinstance(given, Envelope) and name in (None, kind.__name__):
            given = self._build(kind, given.value, "start_event")
        elif isinstance(given, Envelope) and (known := self.codec.declared.events().get(name or "")):
            given = self._build(known, given.value, "start_event") if issubclass(known, kind) else given
        if not (isinstance(given, StartEvent) and self.program.graph.takers(type(given))):
            message = f"The workflow {self.name!r} starts with a {kind.__name__}, not a {str(name)[:100]}. Send that."
            raise RequestError(message, param="start_event", code="invalid_event")
        return given

    def event(self, given: Envelope) -> Event | None:
        """None if the workflow declares no such type."""
        kind = self.codec.declared.events().get(given.type or "")
        if kind and given.stored:
            with suppress(JournalMismatchError):  # The sender's code is newer or older than ours.
                return cast(Event, self.codec.load(given.stored))
        return self._build(kind, given.value, "event") if kind else None

    def own(self, event: _E) -> _E:
        """The event in the workflow's own class, if the caller has that class from a second import of its file."""
        name = self.codec.declared.name(type(event))
        is_twin = name and self.codec.declared.find(name) is not type(event)
        return cast(_E, self.codec.load(self.stored(event))) if is_twin else event

    def stored(self, event: Event) -> Any:
        """For `Envelope.stored`. None if the type is not declared here, since a child may yet declare it."""
        try:
            return self.codec.dump(event) if self.codec.declared.name(type(event)) else None
        except ContextSerdeError as error:
            raise RequestError(error.message, param="event", code="invalid_event") from None

    def unknown_event(self, given: Envelope) -> RequestError:
        graph = self.program.graph
        own = [name for name, kind in self.codec.declared.events().items() if not kind.__module__.startswith("kancha.")]
        hint = suggest(given.type or "", {*own, *(kind.__name__ for kind in graph.from_outside), "HumanResponseEvent"})
        what = f"declares no event {given.type[:100]!r}" if given.type else "needs to know the event's type"
        return RequestError(f"The workflow {self.name!r} {what}.{hint}", param="event", code="unknown_event")

    def _build(self, kind: type[Event], fields: Any, param: str) -> Any:
        try:
            with _Declaring(self.codec.declared).validation_context():
                return kind.model_validate(fields)
        except ValidationError as error:
            cause = invalid(error.errors(include_url=False), fields).message
        except (AttributeError, TypeError, ValueError) as error:
            cause = str(error)
        raise RequestError(f"That is not a valid {kind.__name__}. {cause}", param=param, code="invalid_event")


class _Declaring(Tagger):
    """An event's field may hold another event, with the name of its class. That name is looked up, never imported."""

    def __init__(self, declared: Declared) -> None:
        self._declared = declared

    def resolve_class(self, qualified_name: str) -> type[Any]:
        if kind := self._declared.find(qualified_name.rpartition(".")[2]):
            return kind
        raise ValueError(f"The workflow does not declare {qualified_name[:100]!r}.")
