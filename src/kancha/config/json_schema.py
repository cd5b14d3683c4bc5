"""kancha.yaml as a JSON Schema, for editors. It describes the file as it is written, short forms included."""

from typing import Any

from pydantic.json_schema import models_json_schema

from kancha.config.layout import settings_of
from kancha.config.schema import LOCAL, Config, Section
from kancha.core.plugins import Registry

Schema = dict[str, Any]

ONE_OF = {
    "AgentConfig": ("model", "workflow"),
    "ToolConfig": ("python", "mcp", "workflow", "agent"),
    "McpConfig": ("command", "url"),
}


def json_schema(registry: Registry) -> Schema:
    kinds = {kind: settings_of(kind, registry) for kind in registry.names("providers")}
    models: list[type[Section]] = [Config, *kinds.values()]
    pointers, shared = models_json_schema([(model, "validation") for model in models])
    definitions: dict[str, Schema] = shared["$defs"]
    for definition in definitions.values():
        _allow_empty_sections(definition)
    _allow_short_forms(definitions["Alias"])
    for name, keys in ONE_OF.items():
        definitions[name] |= {"type": "object", "anyOf": [{"required": [key]} for key in keys]}
    del definitions["ProviderSettings"]

    root = definitions.pop("Config")
    by_kind = {kind: pointers[settings, "validation"] for kind, settings in kinds.items()}
    _describe_providers(root["properties"]["providers"], by_kind, definitions)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **root,
        "title": "kancha.yaml",
        "$defs": definitions,
    }


def _allow_empty_sections(definition: Schema) -> None:
    for schema in (definition, *definition.get("properties", {}).values()):
        if schema.get("type") in ("object", "array") and not (schema.get("required") or schema.get("minItems")):
            schema["type"] = [schema["type"], "null"]


def _allow_short_forms(alias: Schema) -> None:
    use = alias["properties"]["use"]
    short_forms = [{"type": "string"}, {"type": "array", "items": use["items"], "minItems": 1}]
    alias["properties"]["use"] = {"description": use["description"], "anyOf": short_forms}
    del alias["type"]
    alias["anyOf"] = [*short_forms, {"type": "object"}]


def _describe_providers(providers: Schema, by_kind: dict[str, Schema], definitions: dict[str, Schema]) -> None:
    """Each provider has the settings of its `type`, and only the one named `local` may leave that out."""
    for pointer in by_kind.values():
        settings = definitions[pointer["$ref"].rpartition("/")[2]]
        settings["required"] = [key for key in settings.get("required", []) if key != "type"]
    any_provider = {
        "properties": {"type": {"enum": list(by_kind), "description": "The kind of provider."}},
        "allOf": [
            {"if": {"type": "object", "properties": {"type": {"const": kind}}, "required": ["type"]}, "then": pointer}
            for kind, pointer in by_kind.items()
        ],
    }
    untyped = {"if": {"type": "object", "not": {"required": ["type"]}}, "then": by_kind.get(LOCAL, {})}
    providers["properties"] = {LOCAL: {"type": ["object", "null"], **any_provider, **untyped}}
    providers["additionalProperties"] = {"type": "object", "required": ["type"], **any_provider}
