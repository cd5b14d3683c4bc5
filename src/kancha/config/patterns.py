"""JSON Schema's patterns are ECMAScript's, and the library that checks them reads Python's."""

import re
from collections.abc import Collection
from functools import cache
from typing import Any

from pydantic_core import SchemaError, SchemaValidator, core_schema

_PART = re.compile(r"(?P<property>\\[pP]\{[\w=]{1,64}\})|\\u\{(?P<code>[0-9a-fA-F]{1,6})\}|\\.|\(\?<(?![=!])|[\[\]]")
_NO_CHARACTER = "\\ud800"  # Half of a pair, which no JSON text holds. It keeps a class from being empty.


def with_python_patterns(schema: Any, alphabet: Collection[str] = ()) -> Any:
    """A copy of `schema` whose patterns mean the same to `re`, for texts that are made of `alphabet`."""

    @cache
    def members(unicode_property: str) -> str:
        """`re` has no properties such as `\\p{L}`. Pydantic's engine has, and says which characters have this one."""
        try:
            validator = SchemaValidator(core_schema.str_schema(pattern=unicode_property))
        except SchemaError:
            return unicode_property
        return _NO_CHARACTER + "".join(f"\\U{ord(one):08x}" for one in alphabet if validator.isinstance_python(one))

    def translate(pattern: str) -> str:
        in_class = False

        def part(found: re.Match[str]) -> str:
            nonlocal in_class
            if found["property"]:
                return members(found[0]) if in_class else f"[{members(found[0])}]"
            if found["code"]:
                return f"\\U{found['code']:0>8}"
            in_class = {"[": True, "]": False}.get(found[0], in_class)
            return "(?P<" if found[0] == "(?<" and not in_class else found[0]

        return _PART.sub(part, pattern)

    def copy(value: Any) -> Any:
        if not isinstance(value, dict):
            return list(map(copy, value)) if isinstance(value, list) else value
        copied = {key: copy(inner) for key, inner in value.items()}
        if isinstance(pattern := copied.get("pattern"), str):
            copied["pattern"] = translate(pattern)
        if isinstance(by_pattern := copied.get("patternProperties"), dict):
            # A comment keeps two patterns apart that come to the same for this alphabet.
            pairs = enumerate(by_pattern.items())
            copied["patternProperties"] = {f"{translate(str(key))}(?#{at})": inner for at, (key, inner) in pairs}
        return copied

    return copy(schema)
