"""Things that a step is handed besides events: `db: Annotated[Database, Resource(connect)]`.

A resource is known by its name, which is its factory's `__qualname__`, or its file and selector. A cached one is made
once for each `ResourceManager`, however many steps ask at the same moment. Any other is made once for each call of a
step, and shared by the factories that this call needs.
"""

import asyncio
import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Protocol, get_origin, get_type_hints, runtime_checkable
from weakref import WeakValueDictionary

from pydantic import BaseModel, ValidationError

from kancha.core.errors import suggest
from kancha.workflows.errors import WorkflowValidationError

if TYPE_CHECKING:
    from kancha.workflows.graph import Graph

__all__ = ["Resource", "ResourceConfig", "ResourceDescriptor", "ResourceManager"]

Dependency = tuple[str, "ResourceDescriptor", Any]
_made_for_call: ContextVar[dict[str, Any] | None] = ContextVar("resources", default=None)


@runtime_checkable
class ResourceDescriptor(Protocol):
    """What goes in `Annotated` to ask for a resource. Implement it for a kind of your own."""

    @property
    def name(self) -> str: ...

    @property
    def cache(self) -> bool: ...

    async def resolve(self, manager: "ResourceManager") -> Any:
        """Make the value."""

    def get_dependencies(self) -> list[Dependency]:
        """The parameter, descriptor and type of each resource that this one needs."""

    def set_type_annotation(self, type_annotation: Any) -> None:
        """Told the type that it stands beside."""

    def set_localns(self, localns: dict[str, Any] | None) -> None:
        """Told the local names around the step, for reading string annotations."""


class Resource:
    """The result of `factory`, which may be async, and may ask for other resources in its own annotations."""

    def __init__(self, factory: Callable[..., Any], cache: bool = True) -> None:
        self.factory = factory
        self.cache = cache
        self.name: str = getattr(factory, "__qualname__", type(factory).__name__)
        self.annotation: Any = None
        self._names: dict[str, Any] = {}

    async def resolve(self, manager: "ResourceManager") -> Any:
        value = self.factory(**await manager.arguments({name: needed for name, needed, _ in self._dependencies}))
        return await value if inspect.iscoroutine(value) else value

    def get_dependencies(self) -> list[Dependency]:
        return self._dependencies

    def set_type_annotation(self, type_annotation: Any) -> None:
        self.annotation = self.annotation or type_annotation

    def set_localns(self, localns: dict[str, Any] | None) -> None:
        self._names = localns or {}

    @cached_property
    def _dependencies(self) -> list[Dependency]:
        try:
            parameters = inspect.signature(self.factory).parameters
        except ValueError:  # Builtins such as `dict` have no signature.
            return []
        hints = {name: self._evaluated(parameter.annotation) for name, parameter in parameters.items()}
        found = ((name, descriptor_in(hint, self._names), hint) for name, hint in hints.items())
        return [(name, descriptor, hint.__origin__) for name, descriptor, hint in found if descriptor]

    def _evaluated(self, annotation: Any) -> Any:
        """One annotation at a time, so that a name imported only for type checkers spoils no other."""
        module = inspect.getmodule(self.factory)
        names = self._names | getattr(inspect.unwrap(self.factory), "__globals__", vars(module) if module else {})
        holder = type("Holder", (), {"__annotations__": {"it": annotation}})
        try:
            return get_type_hints(holder, names, names, include_extras=True)["it"]
        except NameError:
            return annotation


class ResourceConfig:
    """A pydantic model read from a JSON file, or from the object at a `path_selector` such as `"models.small"`.

    `label` and `description` appear in the workflow's representation.
    """

    cache = True

    def __init__(
        self,
        config_file: str,
        path_selector: str | None = None,
        label: str | None = None,
        description: str | None = None,
    ) -> None:
        self.path = Path(config_file)
        if self.path.suffix.lower() != ".json":
            raise ValueError(f"ResourceConfig reads JSON, so {config_file} must end in .json.")
        self.path_selector = path_selector
        self.label = label
        self.description = description
        self.name = str(config_file) if path_selector is None else f"{config_file}.{path_selector}"
        self.annotation: Any = None

    @cached_property
    def config_file(self) -> str:
        """The absolute path, fixed once the file has been found."""
        if not self.path.is_file():
            raise FileNotFoundError(f"There is no file {self.path} (looked from {Path.cwd()}). Check the path.")
        return str(self.path.resolve())

    def read(self) -> Any:
        """The selected JSON, as it is in the file."""
        try:
            data = json.loads(Path(self.config_file).read_bytes())
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{self.path} is not valid JSON: {error}. Correct the file.") from None
        for key in self.path_selector.split(".") if self.path_selector else ():
            objects = {k: v for k, v in data.items() if isinstance(v, dict)} if isinstance(data, dict) else {}
            if key not in objects:
                raise ValueError(
                    f"{self.path} has no object {key!r} for {self.path_selector!r}.{suggest(key, objects)}"
                )
            data = objects[key]
        return data

    def call(self) -> BaseModel:
        """Read the file and validate it."""
        if not (isinstance(self.annotation, type) and issubclass(self.annotation, BaseModel)):
            raise ValueError(f"{self.path} needs a pydantic model: Annotated[MyModel, ResourceConfig(...)].")
        return self.annotation.model_validate(self.read())

    async def resolve(self, manager: "ResourceManager") -> BaseModel:
        return self.call()

    def get_dependencies(self) -> list[Dependency]:
        return []

    def set_type_annotation(self, type_annotation: Any) -> None:
        self.annotation = self.annotation or type_annotation

    def set_localns(self, localns: dict[str, Any] | None) -> None:
        """A file has no annotations to read."""


class ResourceManager:
    """Makes resources and keeps the cached ones. Give one to several workflows for them to share."""

    def __init__(self) -> None:
        self.resources: dict[str, Any] = {}
        self._locks: WeakValueDictionary[tuple[object, str], asyncio.Lock] = WeakValueDictionary()

    async def set(self, name: str, val: Any) -> None:
        """Supply a cached resource ahead of time, so that its factory is never called."""
        self.resources[name] = val

    def get_all(self) -> dict[str, Any]:
        """The cached resources by name."""
        return self.resources

    async def get(self, resource: ResourceDescriptor) -> Any:
        """The resource's value. A resource that needs itself is a `ValueError`."""
        name = resource.name
        if resource.cache and name in self.resources:
            return self.resources[name]
        with self.resolution_scope() as made:
            if name not in made:
                self._refuse_cycles(resource, ())
                made[name] = await (self._once(resource) if resource.cache else resource.resolve(self))
            return made[name]

    async def arguments(self, resources: Mapping[str, ResourceDescriptor]) -> dict[str, Any]:
        """The keyword arguments for one call of a step or a factory."""
        with self.resolution_scope():
            return {parameter: await self.get(resource) for parameter, resource in resources.items()}

    async def check(self, graph: "Graph") -> None:
        """Make every resource of a workflow, and report those that fail as a `WorkflowValidationError`."""
        for step in graph.steps.values():
            for parameter, resource in step.resources.items():
                with _blaming(step.name, parameter, resource):
                    await self.get(resource)

    @contextmanager
    def resolution_scope(self) -> Iterator[dict[str, Any]]:
        """Within the block, a resource that is not cached is still made only once."""
        outer = _made_for_call.get()
        made = {} if outer is None else outer
        token = _made_for_call.set(made)
        try:
            yield made
        finally:
            _made_for_call.reset(token)
            if outer is None:
                made.clear()

    async def _once(self, resource: ResourceDescriptor) -> Any:
        async with self._locks.setdefault((asyncio.get_running_loop(), resource.name), asyncio.Lock()):
            if resource.name not in self.resources:
                await self.set(resource.name, await resource.resolve(self))
            return self.resources[resource.name]

    def _refuse_cycles(self, resource: ResourceDescriptor, chain: tuple[str, ...]) -> None:
        """Done before any lock is taken, since two steps that enter a cycle at different points would wait for ever."""
        if resource.name in chain:
            raise ValueError(
                f"These resources need each other: {' -> '.join((*chain, resource.name))}. Break the loop."
            )
        if not (resource.cache and resource.name in self.resources):
            for _, needed, _ in resource.get_dependencies():
                self._refuse_cycles(needed, (*chain, resource.name))


def descriptor_in(hint: Any, names: dict[str, Any]) -> ResourceDescriptor | None:
    """The resource that an annotation asks for, if any, ready to be resolved."""
    for extra in hint.__metadata__ if get_origin(hint) is Annotated else ():
        if isinstance(extra, ResourceDescriptor):
            extra.set_type_annotation(hint.__origin__)
            extra.set_localns(names)
            return extra
    return None


def check_configs(graph: "Graph") -> None:
    """Read every config file that a workflow needs. No factory is called. A bad file is a `WorkflowValidationError`."""
    seen = set()
    for step in graph.steps.values():
        pending = list(step.resources.items())
        for parameter, resource in pending:
            if resource.name in seen:
                continue
            seen.add(resource.name)
            pending += [(parameter, needed) for _, needed, _ in resource.get_dependencies()]
            if isinstance(resource, ResourceConfig):
                with _blaming(step.name, parameter, resource):
                    resource.call()


@contextmanager
def _blaming(step: str, parameter: str, resource: ResourceDescriptor) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = str(error)
        if isinstance(error, ValidationError):
            cause = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise WorkflowValidationError(
            f"The step {step!r} cannot get {parameter!r} from {resource.name}: {cause}"
        ) from error
