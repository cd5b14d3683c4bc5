"""The rules that span keys. They read the tree, not a `Config`, so that they report even when the schema does."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from fnmatch import fnmatchcase
from graphlib import CycleError, TopologicalSorter

from kancha.config.layout import Layout
from kancha.config.schema import LOCAL, AgentConfig
from kancha.config.tree import KeyPath, Node, Problem
from kancha.core.errors import suggest

Findings = Iterator[tuple[KeyPath, str]]

IN_A_URL = (
    r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}",
    "Use up to 64 ASCII letters, digits, '.', '_' and '-', and start with a letter or digit.",
)
OF_A_FUNCTION = (r"[A-Za-z0-9_-]{1,64}", "Use up to 64 ASCII letters, digits, '_' and '-'.")
OF_A_MODEL = (r"[^/\s]{1,128}", "Use up to 128 characters, with no slash or space.")
A_WORD = (r"\w[\w.-]{0,63}", "Use up to 64 letters, digits, '.', '_' and '-'.")
ENTRY_NAMES = {
    "providers": A_WORD,
    "models": OF_A_MODEL,
    "agents": OF_A_MODEL,
    "knowledge": A_WORD,
    "strategies": A_WORD,
    "datasets": A_WORD,
    "tools": OF_A_FUNCTION,
    "workflows": OF_A_FUNCTION,
}
LINKS = [
    (("agents", "*", "knowledge", "*"), "knowledge", "knowledge base"),
    (("agents", "*", "tools", "*"), "tools workflows agents", "tool"),
    (("agents", "*", "workflow"), "workflows", "workflow"),
    (("tools", "*", "workflow"), "workflows", "workflow"),
    (("tools", "*", "agent"), "agents", "agent"),
    (("datasets", "*", "knowledge"), "knowledge", "knowledge base"),
    (("datasets", "*", "strategy"), "strategies", "strategy"),
]
AGENT_KEYS = AgentConfig.model_fields.keys()
NOT_FOR_WORKFLOWS = {"model", "tools", "temperature", "max_turns"}


def cross_check(tree: Node, layout: Layout) -> list[Problem]:
    models = ModelNames(tree)
    agents = (_answerers(tree), _delegation(tree), _schemas(tree, layout))
    checks = (_names(tree), _links(tree), _pointers(tree), models.unknown(), models.cycles(), *agents)
    return [tree.blame(path, message) for check in checks for path, message in check]


def _names(tree: Node) -> Findings:
    pattern, rule = IN_A_URL
    for path, name in (*tree.texts("name"), *tree.texts("namespace")):
        if not re.fullmatch(pattern, name):
            yield path, f"This name cannot be part of a URL. {rule}"
    for section, (pattern, rule) in ENTRY_NAMES.items():
        for name in tree.at(section).entries:
            if not (re.fullmatch(pattern, name) and name.isprintable()):
                yield (section, name), f"This is not a valid name. {rule}"
    for name in tree.at("agents").entries:
        if alias := tree.at("models").entries.get(name):
            yield ("agents", name), f"An alias has the same name ({alias.origin}). Rename one of them."


def _links(tree: Node) -> Findings:
    for pattern, sections, noun in LINKS:
        known = {name for section in sections.split() for name in tree.at(section).entries}
        seen: set[tuple[KeyPath, str]] = set()
        for path, name in tree.texts(*pattern):
            if name not in known:
                others = known - {path[1]} if path[0] == "agents" and noun == "tool" else known
                hint = suggest(name, others) or f" Add it under {sections.split()[0]}."
                yield path, f"There is no {noun} {name!r}.{hint}"
            elif (path[:2], name) in seen:
                yield path, f"The {noun} {name!r} is listed twice. Remove one."
            seen.add((path[:2], name))


def _pointers(tree: Node) -> Findings:
    for path, pointer in (*tree.texts("tools", "*", "python"), *tree.texts("workflows", "*")):
        module, _, function = pointer.rpartition(":")
        noun = "function" if path[0] == "tools" else "workflow"
        if not module or not all(part.isidentifier() for part in function.split(".")):
            yield path, f"{pointer!r} does not name a {noun}. Write file.py:name or package.module:name."


def _answerers(tree: Node) -> Findings:
    for name, agent in tree.at("agents").entries.items():
        given = {key for key, node in agent.entries.items() if node.value is not None}
        misspelt = any(get_close_matches(key, ["model", "workflow"]) for key in agent.entries.keys() - AGENT_KEYS)
        if not (given & {"model", "workflow"} or misspelt) and isinstance(agent.value, dict | None):
            yield ("agents", name), "The key 'model' is missing. Add it, such as `model: local/auto`, or a `workflow`."
        for key in sorted(given & NOT_FOR_WORKFLOWS) if "workflow" in given else ():
            yield ("agents", name, key), "A workflow answers for this agent, so this would do nothing. Remove one."


def _delegation(tree: Node) -> Findings:
    behind = {name: name for name in tree.at("agents").entries if name not in tree.at("workflows").entries}
    behind |= dict.fromkeys(tree.at("tools").entries, "") | {p[1]: to for p, to in tree.texts("tools", "*", "agent")}
    graph: dict[str, list[str]] = {}
    for path, tool in tree.texts("agents", "*", "tools", "*"):
        graph.setdefault(str(path[1]), []).extend(filter(None, [behind.get(tool)]))
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        circle = error.args[1][::-1]
        yield ("agents", circle[0], "tools"), f"Agents call each other in a circle: {' -> '.join(circle)}. Break it."


def _schemas(tree: Node, layout: Layout) -> Findings:
    for name, agent in tree.at("agents").entries.items():
        node, path = agent.at("output_schema"), ("agents", name, "output_schema")
        if node.entries:
            from kancha.config.output_schema import flaws  # jsonschema takes longer to import than all the rest.

            yield from (((*path, *inner), message) for inner, message in flaws(layout.plain(node, path)))


class ModelNames:
    """Looks a name up as a request's is: PROVIDER/MODEL, then an alias, then the first pattern that fits."""

    def __init__(self, tree: Node) -> None:
        self._tree = tree
        self._providers = {LOCAL, *tree.at("providers").entries}
        self._aliases = {name: _targets(node, ("models", name)) for name, node in tree.at("models").entries.items()}

    def unknown(self) -> Findings:
        uses = [*self._tree.texts("agents", "*", "model"), *self._tree.texts("knowledge", "*", "embedding")]
        for path, name in uses + [target for targets in self._aliases.values() for target in targets]:
            if not self._is_direct(name) and self._alias(name) is None:
                yield path, self._why_unknown(name)

    def cycles(self) -> Findings:
        graph = {
            alias: [found for _, name in targets if (found := self._alias(name)) is not None]
            for alias, targets in self._aliases.items()
        }
        while True:
            try:
                TopologicalSorter(graph).prepare()
                return
            except CycleError as error:
                circle = error.args[1][::-1]
            yield ("models", circle[0]), f"Aliases go in a circle: {' -> '.join(circle)}. End it with PROVIDER/MODEL."
            del graph[circle[0]]

    def _is_direct(self, name: str) -> bool:
        provider, _, model = name.partition("/")
        return bool(model) and provider in self._providers

    def _alias(self, name: str) -> str | None:
        if self._is_direct(name):
            return None
        if name in self._aliases:
            return name
        return next((pattern for pattern in self._aliases if fnmatchcase(name, pattern)), None)

    def _why_unknown(self, name: str) -> str:
        provider, _, model = name.partition("/")
        if "://" in name:
            return "A model is not a URL. Add a provider with that base_url, and write PROVIDER/MODEL."
        if model:
            return f"There is no provider {provider!r}. Add it under providers.{suggest(provider, self._providers)}"
        if name in self._tree.at("agents").entries:
            return f"{name!r} is an agent. Write PROVIDER/MODEL or an alias."
        plain = [alias for alias in self._aliases if not set(alias) & set("*?[")]
        return f"{name!r} is neither an alias nor PROVIDER/MODEL, such as local/auto.{suggest(name, plain)}"


def _targets(alias: Node, path: KeyPath) -> list[tuple[KeyPath, str]]:
    if isinstance(alias.value, dict):
        alias, path = alias.at("use"), (*path, "use")
    return [*alias.texts(under=path), *alias.texts("*", under=path)]
