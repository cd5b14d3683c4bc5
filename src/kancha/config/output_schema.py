"""Whether an output schema, an agent's or a request's, is a JSON Schema that answers can be held to."""

from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from kancha.config.patterns import with_python_patterns
from kancha.config.tree import KeyPath
from kancha.core.errors import suggest

TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")


def dialect(schema: dict[str, Any]) -> type[Validator]:
    return validator_for({"$schema": str(schema.get("$schema"))}, default=Draft202012Validator)


def flaws(schema: dict[str, Any]) -> Iterator[tuple[KeyPath, str]]:
    try:
        yield from _flaws(with_python_patterns(schema))
    except SchemaError as error:
        path = tuple(map(str, error.absolute_path))
        if path[-1:] == ("type",) and isinstance(error.instance, str):
            yield path, f"JSON Schema has no type {error.instance[:100]!r}.{suggest(error.instance, TYPES)}"
        elif error.validator_value == "regex":
            yield path, f"This pattern is not a regular expression: {str(error.cause)[:200]}."
        else:
            yield path, f"This is not valid JSON Schema: {error.message[:200]}."
    except RecursionError:
        yield (), "This schema is nested too deeply. Flatten it."
    except (AttributeError, OverflowError, TypeError, ValueError) as error:  # What the meta-schema lets through.
        yield (), f"This is not valid JSON Schema: {str(error)[:200]}."


def _flaws(schema: dict[str, Any]) -> Iterator[tuple[KeyPath, str]]:
    """The registry is empty, so a reference to another document leads nowhere, and nothing is fetched."""
    check = dialect(schema).check_schema
    check(schema)
    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    inside = list(_walk(root, Registry().resolver_with_root(root)))
    checked = {id(contents) for contents, _ in inside}
    for contents, resolver in inside:
        if isinstance(contents, dict) and isinstance(reference := contents.get("$ref"), str):
            try:
                target = resolver.lookup(reference).contents
                if id(target) not in checked:
                    check(target)
                    checked.add(id(target))
            except (Unresolvable, SchemaError, TypeError, ValueError):
                yield (), f"The $ref {reference[:200]!r} leads nowhere in this schema. Define it under $defs."


def _walk(resource: Resource[Any], resolver: Any) -> Iterator[tuple[Any, Any]]:
    yield resource.contents, resolver
    for inner in resource.subresources():
        yield from _walk(inner, resolver.in_subresource(inner))
