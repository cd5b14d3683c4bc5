"""`KANCHA_SECTION__KEY` variables, laid over the file."""

import difflib
import re
from collections.abc import Iterable, Mapping

from kancha.config.document import Document
from kancha.config.layout import Layout
from kancha.config.schema import Config
from kancha.config.tree import KeyPath, Node, Origin, Problem
from kancha.core.errors import ConfigError
from kancha.core.plugins import Registry

PREFIX = "KANCHA_"
SEPARATOR = "__"
LIKENESS_OF_A_TYPO = 0.8


def apply_variables(written: Node, environ: Mapping[str, str], registry: Registry) -> tuple[Node, list[Problem]]:
    tree = written
    problems: list[Problem] = []
    for name in sorted(filter(_is_config, environ), key=_turn):
        origin, layout = Origin("variable", name), Layout(tree, registry)
        try:
            path = _path(name, tree, written, layout)
            node = _value(environ[name], path, layout, origin, problems)
        except ConfigError as error:
            problems.append(Problem(origin, (), error.message.removeprefix(f"{name}: ")))
            continue
        for key in reversed(path):
            node = Node({key: node}, origin)
        tree = tree.merge(node)
    return tree, problems


def variable_for(path: KeyPath) -> str:
    return PREFIX + SEPARATOR.join(_spelling(key).upper() for key in path)


def _is_config(name: str) -> bool:
    return name.startswith(PREFIX) and (SEPARATOR in name or name.removeprefix(PREFIX).lower() in Config.model_fields)


def _turn(name: str) -> tuple[int, bool, str]:
    """A narrow variable wins over a broad one, and a provider's type says how to read its other settings."""
    return name.count(SEPARATOR), not name.upper().endswith(f"{SEPARATOR}TYPE"), name


def _path(name: str, tree: Node, written: Node, layout: Layout) -> KeyPath:
    """The keys that `name` stands for. One that the schema lacks is kept, for validation to report."""
    path: KeyPath = ()
    for word in name.removeprefix(PREFIX).split(SEPARATOR):
        slot = layout.slot(path)
        if not word:
            raise ConfigError("The name has an empty part. Write KANCHA_SECTION__KEY.")
        if slot.type is not None and not (slot.is_section or slot.holds_names):
            raise ConfigError(f"{'.'.join(path)} can only be set whole. Set {variable_for(path)}.")
        key = _match(word, [*slot.fields, *tree.at(*path).entries])
        if key is None and slot.holds_names:
            _refuse_typo(word.lower(), path, written)
        path = (*path, key or word.lower())
    return path


def _match(word: str, keys: Iterable[str]) -> str | None:
    matches = {key for key in keys if _spelling(key) == _spelling(word)}
    if len(matches) > 1:
        raise ConfigError(f"{word} could mean {' or '.join(map(repr, sorted(matches)))}. Rename one of them.")
    return matches.pop() if matches else None


def _refuse_typo(name: str, section: KeyPath, written: Node) -> None:
    """A variable may add an entry, unless its name is nearly that of one in the file."""
    known = {_spelling(key): key for key in written.at(*section).entries}
    if near := difflib.get_close_matches(name, known, n=1, cutoff=LIKENESS_OF_A_TYPO):
        raise ConfigError(
            f"There is no {name!r} among the {'.'.join(section)}. Did you mean {known[near[0]]!r}? "
            f"To add it, give it as a mapping in {variable_for(section)}."
        )


def _value(text: str, path: KeyPath, layout: Layout, origin: Origin, problems: list[Problem]) -> Node:
    slot = layout.slot(path)
    is_entry = layout.slot(path[:-1]).holds_names  # A new provider has no type until this value gives it one.
    if slot.is_text or (slot.type is None and not is_entry):
        return Node.of(text, origin)
    document = Document(origin)
    node = document.parse(text)
    problems += document.problems
    return node


def _spelling(key: str) -> str:
    return re.sub(r"\W", "_", key.lower())
