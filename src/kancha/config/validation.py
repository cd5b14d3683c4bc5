"""From a tree to a `Config`, with pydantic's findings put in plain words."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from kancha.config.layout import Layout
from kancha.config.schema import LOCAL, Config
from kancha.config.tree import KeyPath, Node, Problem, first_word, may_hold_secrets
from kancha.config.values import Surroundings
from kancha.core.errors import suggest

M = TypeVar("M", bound=BaseModel)

LONGEST_QUOTE = 40
EXPECTED = {
    "bool": "true or false",
    "dict": "a mapping of keys to values",
    "finite_number": "a number",
    "float": "a number",
    "greater_than": "more than {gt:g}",
    "greater_than_equal": "at least {ge:g}",
    "int": "a whole number",
    "less_than": "less than {lt:g}",
    "less_than_equal": "at most {le:g}",
    "list": "a list, such as [a, b]",
    "literal_error": "{expected}",
    "model": "a mapping of keys to values",
    "path": "a path",
    "string": "text",
    "too_short": "a list of at least {min_length}",
}


class Validation:
    """`config` is None if the tree does not fit the schema. It is complete only if there are no `problems`."""

    def __init__(self, tree: Node, layout: Layout, surroundings: Surroundings) -> None:
        self._tree = tree
        self._layout = layout
        self._surroundings = surroundings
        self.problems = list(layout.problems)
        data = {"secrets": {}} | layout.plain(tree)  # Validated even when left out, so that its path is absolute.
        if isinstance(data.get("providers"), dict):
            data["providers"] = self._providers(data["providers"])
        self.config = self._validate(Config, data, ())

    def _providers(self, written: dict[str, Any]) -> dict[str, BaseModel]:
        # Only the built-in provider gets this far without a type.
        validated = {
            name: self._validate(settings, {"type": LOCAL} | written[name], ("providers", name))
            for name, settings in self._layout.settings.items()
        }
        return {name: settings for name, settings in validated.items() if settings}

    def _validate(self, model: type[M], data: object, under: KeyPath) -> M | None:
        try:
            return model.model_validate(data, context=self._surroundings)
        except ValidationError as error:
            findings = (self._put_in_words((*under, *map(str, found["loc"])), found) for found in error.errors())
            self.problems += filter(None, findings)
            return None

    def _put_in_words(self, path: KeyPath, found: ErrorDetails) -> Problem | None:
        match found["type"]:
            case "extra_forbidden":
                return self._unknown(path)
            case "missing":
                return self._missing(path[:-1], path[-1])
            case "value_error":
                return self._tree.blame(path, str(found["ctx"]["error"]))
        expected = EXPECTED.get(found["type"]) or EXPECTED.get(found["type"].partition("_")[0])
        if expected is None or found["type"].startswith(("string_too", "string_pattern")):
            return self._tree.blame(path, f"{found['msg']}.")
        return self._tree.blame(
            path, f"This must be {expected.format(**found.get('ctx', {}))}{_instead(found['input'], path)}."
        )

    def _unknown(self, path: KeyPath) -> Problem:
        node, section, key = self._tree.at(*path), path[:-1], first_word(path[-1])
        hint = suggest(key, self._layout.slot(section).fields)
        if key != path[-1] and ":" in path[-1]:
            hint = " Put a space after the colon."
        elif node.value is None and may_hold_secrets(path):
            return Problem(node.origin, section, f"There is an unknown key with no value.{hint}")
        return Problem(node.origin, (*section, key), f"Unknown key.{hint}")

    def _missing(self, section: KeyPath, key: str) -> Problem | None:
        fields = self._layout.slot(section).fields
        unknown = self._tree.at(*section).entries.keys() - fields.keys()
        if any(suggest(other, fields) == suggest(key, [key]) for other in unknown):
            return None  # It is there but misspelt, and is reported as that.
        description = fields[key].description if key in fields else None
        advice = f"Add it: {' '.join(description.split())}" if description else "Add it."
        return self._tree.blame(section, f"The key {key!r} is missing. {advice}")


def _instead(value: object, path: KeyPath) -> str:
    if isinstance(value, dict | list):
        return f", not {'an empty' if not value else 'a'} {'list' if isinstance(value, list) else 'mapping'}"
    if value is None:
        return ", not empty"
    if may_hold_secrets(path):
        return ""
    quoted = repr(first_word(value) if isinstance(value, str) else value)
    return f", not {quoted}" if len(quoted) <= LONGEST_QUOTE else ""
