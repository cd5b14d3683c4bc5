"""Config values that remember where they came from. The file, each variable and the overrides are one tree each."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import BaseModel

from kancha.core.errors import ConfigError

KeyPath = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Origin:
    """`name` is the file's or the variable's."""

    kind: Literal["default", "file", "variable", "override"]
    name: str = ""
    line: int | None = None

    def __str__(self) -> str:
        if self.kind == "override":
            return "flag or argument"
        return f"{self.name}:{self.line}" if self.line else self.name or self.kind


DEFAULT = Origin("default")
OVERRIDE = Origin("override")


@dataclass(frozen=True, slots=True)
class Problem:
    origin: Origin
    path: KeyPath
    message: str

    def __str__(self) -> str:
        path = map(first_word, self.path) if may_hold_secrets(self.path) else self.path
        parts = ("" if self.origin == DEFAULT else str(self.origin), ".".join(path), self.message)
        return "".join(char if char.isprintable() else repr(char)[1:-1] for char in ": ".join(filter(None, parts)))


def refusal(problems: Iterable[Problem]) -> ConfigError:
    """One error with a line for each problem, in the order of the file."""
    ordered = sorted(problems, key=lambda problem: (problem.origin.kind, problem.origin.line or 0))
    return ConfigError("\n".join(dict.fromkeys(map(str, ordered))))


def may_hold_secrets(path: KeyPath) -> bool:
    """Whether a slip of the hand here may put a credential where a key or a harmless value belongs."""
    return path[:1] in (("providers",), ("web_search",)) or path[:3:2] == ("tools", "mcp")


def first_word(text: str) -> str:
    """Without its space, `api_key:sk-123` is one key. Only its start is safe to print."""
    return re.sub(r"(?s)[\s:=].+", "...", text)


@dataclass(frozen=True, slots=True, repr=False)
class Node:
    """`value` is a dict of nodes, a list of nodes or a scalar. `text` is a scalar as written: `1.10`, not 1.1."""

    value: object
    origin: Origin
    text: str | None = None
    overrode: "Node | None" = None

    @classmethod
    def of(cls, value: object, origin: Origin) -> "Node":
        if isinstance(value, BaseModel):
            value = {key: item for key, item in value if key in value.model_fields_set}
        if isinstance(value, Mapping):
            return cls({str(key): cls.of(item, origin) for key, item in value.items()}, origin)
        if isinstance(value, list | tuple):
            return cls([cls.of(item, origin) for item in value], origin)
        return cls(value, origin, str(value) if isinstance(value, str | int | float) else None)

    @property
    def entries(self) -> dict[str, "Node"]:
        return self.value if isinstance(self.value, dict) else {}

    @property
    def children(self) -> dict[str, "Node"]:
        """The entries of a mapping, or the items of a list by their index."""
        if isinstance(self.value, list):
            return {str(index): item for index, item in enumerate(self.value)}
        return self.entries

    def merge(self, upper: "Node") -> "Node":
        """This tree with `upper` laid over it. Mappings merge, null sets nothing, and anything else replaces."""
        if upper.value is None:
            return self
        if self.value is None:
            return upper
        if not (isinstance(self.value, dict) and isinstance(upper.value, dict)):
            return replace(upper, overrode=self)
        shared = {key: self.entries[key].merge(node) for key, node in upper.entries.items() if key in self.entries}
        return replace(self, value=self.entries | upper.entries | shared)

    def nearest(self, path: KeyPath) -> tuple[KeyPath, "Node"]:
        """The deepest node on the way to `path`, and its own path."""
        node = self
        for depth, key in enumerate(path):
            if key not in node.children:
                return path[:depth], node
            node = node.children[key]
        return path, node

    def at(self, *path: str) -> "Node":
        """The node at `path`; a null one if nothing is written there."""
        reached, node = self.nearest(path)
        return node if reached == path else Node(None, DEFAULT)

    def texts(self, *pattern: str, under: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
        """The scalars whose paths fit `pattern`, in which `*` is any key or index."""
        if not pattern:
            if self.text is not None:
                yield under, self.text
            return
        for key, child in self.children.items():
            if pattern[0] in ("*", key):
                yield from child.texts(*pattern[1:], under=(*under, key))

    def blame(self, path: KeyPath, message: str) -> Problem:
        return Problem(self.nearest(path)[1].origin, path, message)
