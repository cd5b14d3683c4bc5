"""Whether an agent's `output_schema` is a JSON Schema that answers can be held to."""

from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from kancha.config.tree import KeyPath
from kancha.core.errors import suggest

TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")


def flaws(schema: dict[str, Any]) -> Iterator[tuple[KeyPath, str]]:
    dialect = {"$schema": str(schema.get("$schema"))}
    try:
        validator_for(dialect, default=Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        path = tuple(map(str, error.absolute_path))
        if path[-1:] == ("type",) and isinstance(error.instance, str):
            yield path, f"JSON Schema has no type {error.instance!r}.{suggest(error.instance, TYPES)}"
        else:
            yield path, f"This is not valid JSON Schema: {error.message[:200]}."
        return
    resource = Resource.from_contents(schema, default_specification=DRAFT202012)
    for reference in _dangling(resource, Registry().resolver_with_root(resource)):
        yield (), f"The $ref {reference!r} leads nowhere in this schema. Define it under $defs."


def _dangling(resource: Resource[Any], resolver: Any) -> Iterator[str]:
    """The registry is empty, so a reference to another document counts, and nothing is fetched."""
    if isinstance(resource.contents, dict) and isinstance(reference := resource.contents.get("$ref"), str):
        try:
            resolver.lookup(reference)
        except (Unresolvable, TypeError, ValueError):
            yield reference
    for inner in resource.subresources():
        yield from _dangling(inner, resolver.in_subresource(inner))
