"""The effective config, value by value, in a form that is safe to print."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any

from pydantic import TypeAdapter, ValidationError

from kancha.config.loader import LoadedConfig
from kancha.config.schema import LOCAL
from kancha.config.tree import KeyPath, Node
from kancha.config.values import MASK
from kancha.config.variables import variable_for
from kancha.core.errors import ConfigError, suggest


@dataclass(frozen=True, slots=True)
class Setting:
    key: str
    value: Any
    origin: str


@dataclass(frozen=True, slots=True)
class Replaced:
    value: Any
    origin: str


@dataclass(frozen=True, slots=True)
class Explanation(Setting):
    """`overrode` runs from the most recent value to the first. A `required` key has no `default`."""

    overrode: list[Replaced]
    description: str
    required: bool
    default: Any
    variable: str


class Report:
    def __init__(self, loaded: LoadedConfig) -> None:
        self._loaded = loaded
        self.values = loaded.config.model_dump(mode="json")
        if LOCAL not in self.values["providers"]:
            self.values["providers"][LOCAL] = loaded.layout.slot(("providers", LOCAL)).type().model_dump(mode="json")
        self._places = dict(self._walk(self.values, ()))

    def settings(self) -> list[Setting]:
        """Every value that has no keys of the schema below it."""
        parents = {path[:-1] for path in self._places}
        return [
            Setting(".".join(path), value, str(self._loaded.origin(path)))
            for path, value in self._places.items()
            if path not in parents
        ]

    def explain(self, key: str) -> Explanation:
        path = self._find(key)
        field = self._loaded.layout.slot(path).field
        return Explanation(
            key=key,
            value=self._places[path],
            origin=str(self._loaded.origin(path)),
            overrode=[Replaced(self._masked(node, path), str(node.origin)) for node in self._replaced(path)],
            description=self._description(path),
            required=field is not None and field.is_required(),
            default=self._default(path),
            variable=variable_for(path),
        )

    def _walk(self, value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
        if path:
            yield path, value
        slot = self._loaded.layout.slot(path)
        if isinstance(value, dict) and (slot.is_section or slot.holds_names):
            for key, item in value.items():
                yield from self._walk(item, (*path, key))

    def _find(self, key: str) -> KeyPath:
        """A name such as `gpt-4.1` holds dots, so `key` is matched whole."""
        paths = {".".join(path): path for path in self._places}
        if key not in paths:
            raise ConfigError(f"The config has no key {key!r}.{suggest(key, paths)}")
        return paths[key]

    def _replaced(self, path: KeyPath) -> Iterator[Node]:
        node = self._loaded.tree.nearest(path)[1].overrode if self._loaded.origin(path).kind != "default" else None
        while node:
            yield node
            node = node.overrode

    def _masked(self, node: Node, path: KeyPath) -> Any:
        """A replaced value was never validated. It is shown only as its type would show it."""
        layout = self._loaded.layout
        written_at = self._loaded.tree.nearest(path)[0]  # Shorter than `path` for an alias in its short form.
        adapter: TypeAdapter[Any] = TypeAdapter(layout.slot(written_at).type)
        try:
            value = adapter.dump_python(adapter.validate_python(layout.plain(node, written_at)), mode="json")
        except ValidationError:
            return MASK
        return reduce(getitem, path[len(written_at) :], value)

    def _default(self, path: KeyPath) -> Any:
        slot = self._loaded.layout.slot(path)
        if slot.field is None or slot.field.is_required():
            return None
        return TypeAdapter(Any).dump_python(slot.field.get_default(call_default_factory=True), mode="json")

    def _description(self, path: KeyPath) -> str:
        """An entry, such as one agent, has the description of its section."""
        field = self._loaded.layout.slot(path).field or self._loaded.layout.slot(path[:-1]).field
        return " ".join(field.description.split()) if field and field.description else ""
