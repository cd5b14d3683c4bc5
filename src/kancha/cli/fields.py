"""An event's fields as they are typed on a command line: `KEY=VALUE`, or a JSON object."""

import difflib
import json
from collections.abc import Sequence
from typing import Any

import orjson

from kancha.core.errors import RequestError
from kancha.core.items import Json

PLACEHOLDERS = {"string": "TEXT", "integer": "NUMBER", "number": "NUMBER", "boolean": "BOOLEAN"}


def is_field(word: str) -> bool:
    return "=" in word or word.lstrip().startswith("{")


def read_fields(words: Sequence[str], schema: Json) -> Json:
    """Later words win. The server has the last say on types, so a value that does not fit is passed on as text."""
    fields: Json = {}
    for word in words:
        key, _, text = word.partition("=")
        if word.lstrip().startswith("{"):
            fields |= _read_object(word)
        elif key and is_field(word):
            _refuse_misspelling(key, schema, words)
            fields[key] = _read_value(text, _types(_properties(schema).get(key, {}), schema))
        else:
            raise RequestError(f"{word[:100]!r} is not a field. Write KEY=VALUE, or a JSON object.")
    return fields


def templates(schema: Json, *, optional: bool = False) -> list[str]:
    """`KEY=PLACEHOLDER` for each required field; with `optional`, also for the others, in brackets."""
    found = []
    for key, field in _properties(schema).items():
        kinds = _types(field, schema) - {"null"}
        word = f"{key}={PLACEHOLDERS.get(min(kinds), 'JSON') if kinds else 'VALUE'}"
        if key in _resolved(schema, schema).get("required", ()):
            found.append(word)
        elif optional:
            found.append(f"[{word}]")
    return found


def _read_object(word: str) -> Json:
    try:
        fields: Json = orjson.loads(word)
    except orjson.JSONDecodeError as error:
        raise RequestError(f"The fields are not valid JSON: {error}. Put the object in single quotes.") from None
    return fields


def _read_value(text: str, kinds: set[str]) -> Any:
    if "string" in kinds and not kinds - {"string", "null"}:
        return text
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return text
    is_exact = isinstance(value, dict | list | str) or json.dumps(value) == text  # 1.10 may be a version.
    return value if is_exact or (kinds and "string" not in kinds) else text


def _refuse_misspelling(key: str, schema: Json, words: Sequence[str]) -> None:
    """An event keeps any field, so a misspelt one would leave the real one at its default without a word."""
    missing = _properties(schema).keys() - {word.partition("=")[0] for word in words}
    if key not in _properties(schema) and (near := difflib.get_close_matches(key[:100], missing, 1, 0.85)):
        raise RequestError(f"There is no field {key!r}. Did you mean {near[0]!r}? If not, give the fields as JSON.")


def _properties(schema: Json) -> Json:
    return dict(_resolved(schema, schema).get("properties", {}))


def _types(field: Json, root: Json) -> set[str]:
    choices = [_resolved(choice, root) for choice in field.get("anyOf") or field.get("oneOf") or [field]]
    return {choice["type"] for choice in choices if isinstance(choice.get("type"), str)}


def _resolved(schema: Json, root: Json) -> Json:
    return dict(root["$defs"][schema["$ref"].rpartition("/")[2]]) if "$ref" in schema else schema
