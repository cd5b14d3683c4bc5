"""All that a user's program can depend on, a line each. `python -m tests.surface` adds new lines to the snapshot."""

import dataclasses
import inspect
from pathlib import Path
from types import SimpleNamespace

import typer

import kancha
import kancha.testing
from kancha.cli.main import app
from kancha.config.json_schema import json_schema
from kancha.core.plugins import Registry
from kancha.project.agent import Options
from kancha.server.app import create_app

SNAPSHOT = Path(__file__).with_name("surface.txt")


def fields(schema, root, path, seen=()):
    """The paths of a JSON Schema's properties, and their allowed values."""
    if reference := schema.get("$ref"):
        if reference not in seen:
            target = root
            for step in reference.split("/")[1:]:
                target = target[step]
            yield from fields(target, root, path, (*seen, reference))
        return
    for value in schema.get("enum", [schema["const"]] if "const" in schema else []):
        yield f"{path} = {value}"
    for name, inner in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from fields(inner, root, f"{path}.{name}", seen)
    for key, mark in (("items", "[]"), ("additionalProperties", ".*")):
        if isinstance(schema.get(key), dict):
            yield from fields(schema[key], root, path + mark, seen)
    for inner in (
        *schema.get("anyOf", ()),
        *schema.get("oneOf", ()),
        *schema.get("allOf", ()),
        *([schema["then"]] if "then" in schema else ()),
    ):
        yield from fields(inner, root, path, seen)


def routes():
    api = create_app(SimpleNamespace()).openapi()
    for path, operations in api["paths"].items():
        for method, operation in operations.items():
            route = f"route {method.upper()} {path}"
            yield route
            yield from (
                f"{route} ?{entry['name']}" for entry in operation.get("parameters", ()) if entry["in"] == "query"
            )
            for content in operation.get("requestBody", {}).get("content", {}).values():
                yield from fields(content["schema"], api, f"{route} body")


def commands(command, path):
    yield path
    for position, parameter in enumerate(command.params):
        is_option = parameter.param_type_name == "option"
        yield from (f"{path} {name}" for name in (parameter.opts if is_option else [f"argument {position}"]))
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


def parameters(function, path):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = f" at {position}" if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else ""
        if parameter.name != "self":
            yield f"{path}({parameter.name}{place})"
        if parameter.kind is parameter.VAR_KEYWORD and "Options" in str(parameter.annotation):
            yield from (f"{path}({name})" for name in Options.__annotations__)


def exports(module):
    for name in module.__all__:
        value, path = getattr(module, name), f"python {module.__name__}.{name}"
        yield path
        if module is kancha.testing:  # Users build these themselves; the classes of `kancha` are handed to them.
            yield from parameters(value, path)
        if dataclasses.is_dataclass(value):
            yield from (f"{path}.{field.name}" for field in dataclasses.fields(value))
        for member in vars(value) if inspect.isclass(value) else ():
            if not member.startswith("_"):
                yield f"{path}.{member}"
                if inspect.isroutine(getattr(value, member)):
                    yield from parameters(getattr(value, member), f"{path}.{member}")


def current():
    config = json_schema(Registry())
    cli = commands(typer.main.get_command(app), "command kancha")
    return {*routes(), *fields(config, config, "config "), *cli, *exports(kancha), *exports(kancha.testing)}


def promised():
    return set(SNAPSHOT.read_text().splitlines())


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(sorted(current() | promised())) + "\n")
