"""What the schema expects at each place in a config, once the types of its providers are known."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from kancha.config.schema import LOCAL, Config, ProviderSettings
from kancha.config.tree import KeyPath, Node, Problem, first_word
from kancha.config.values import Secret
from kancha.core.errors import ConfigError, suggest
from kancha.core.plugins import Registry


@dataclass(frozen=True, slots=True)
class Slot:
    """One place. `type` is None where the schema has no such key, and `Any` inside free-form data."""

    type: Any
    field: FieldInfo | None = None

    @property
    def fields(self) -> Mapping[str, FieldInfo]:
        return self.type.model_fields if self.is_section else {}

    @property
    def is_section(self) -> bool:
        return self._is_a(BaseModel)

    @property
    def is_text(self) -> bool:
        return self._is_a(str, Path, Secret)

    @property
    def holds_names(self) -> bool:
        """Whether its keys are names that the user chooses, as those of agents are."""
        return get_origin(self.type) is dict and get_args(self.type)[1] is not Any

    def child(self, key: str) -> "Slot":
        if field := self.fields.get(key):
            return Slot(_bare(field.annotation), field)
        if get_origin(self.type) in (dict, list):
            return Slot(_bare(get_args(self.type)[-1]))
        return Slot(Any if self.type is Any else None)

    def _is_a(self, *classes: Any) -> bool:
        return isinstance(self.type, type) and issubclass(self.type, classes)


def _bare(annotation: Any) -> Any:
    """The type without its `| None` and its `Annotated` extras."""
    if get_origin(annotation) is Annotated:
        return _bare(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        options = [option for option in get_args(annotation) if option is not NoneType]
        return _bare(options[0]) if len(options) == 1 else annotation
    return annotation


class Layout:
    """Imports the plugin of each provider in `tree`; `problems` tells of those that have none.

    The built-in provider is there though it is not declared, and is imported only when a path leads to it.
    """

    def __init__(self, tree: Node, registry: Registry) -> None:
        self.settings: dict[str, type[ProviderSettings]] = {}
        self.problems: list[Problem] = []
        self._registry = registry
        for name, node in tree.at("providers").entries.items():
            try:
                self.settings[name] = _settings_class(name, node, registry)
            except ConfigError as error:
                path = ("providers", name, "type") if node.at("type").text else ("providers", name)
                self.problems.append(tree.blame(path, error.message))

    def slot(self, path: KeyPath) -> Slot:
        slot = Slot(Config)
        for key in path:
            slot = slot.child(key)
            if slot.type is ProviderSettings:
                slot = Slot(self.settings.get(key) or (settings_of(LOCAL, self._registry) if key == LOCAL else None))
        return slot

    def plain(self, node: Node, path: KeyPath = ()) -> Any:
        """The data to validate. A key with no value is left out, and a section with none is empty."""
        slot = self.slot(path)
        if isinstance(node.value, list):
            return [self.plain(item, (*path, index)) for index, item in node.children.items()]
        if isinstance(node.value, dict):
            unset = {key for key, child in node.entries.items() if child.value is None and key in slot.fields}
            return {key: self.plain(child, (*path, key)) for key, child in node.entries.items() if key not in unset}
        if node.value is None and slot.is_section:
            return {}
        # `name: 2024` is text, and `port: true` must not pass for 1.
        as_written = slot.is_text or (isinstance(node.value, bool) and slot.type is not Any)
        return node.text if as_written and node.text is not None else node.value


def _settings_class(name: str, node: Node, registry: Registry) -> type[ProviderSettings]:
    if node.value is not None and not isinstance(node.value, dict):
        raise ConfigError("This must be a mapping, such as {type: openai, api_key: env:OPENAI_API_KEY}.")
    kind = node.at("type").text or (LOCAL if name == LOCAL else None)
    if kind is None:
        raise ConfigError(f"The key 'type' is missing.{suggest('', registry.names('providers'))}")
    return settings_of(first_word(kind), registry)


def settings_of(kind: str, registry: Registry) -> type[ProviderSettings]:
    settings = getattr(registry.load("providers", kind), "Settings", None)
    if not (isinstance(settings, type) and issubclass(settings, ProviderSettings)):
        raise ConfigError(f"The plugin {kind!r} has no `Settings` class that extends ProviderSettings. Upgrade it.")
    return settings
