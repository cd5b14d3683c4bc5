"""All that a user's program can depend on, a line each. `python -m tests.surface` adds new lines to the snapshot."""

import dataclasses
import importlib
import inspect
from pathlib import Path
from types import GenericAlias, SimpleNamespace

import typer

from kancha.cli.main import app
from kancha.config.json_schema import json_schema
from kancha.core.plugins import Registry
from kancha.project.agent import Options
from kancha.server.app import create_app

SNAPSHOT = Path(__file__).with_name("surface.txt")
WORKFLOW_MODULES = [
    *("workflow", "decorators", "events", "errors", "handler", "context", "context.serializers", "context.state_store"),
    *("resource", "retry_policy", "collect", "representation", "testing", "types"),
]
MODULES = ["", ".testing", ".client", ".server", ".workflows", *(f".workflows.{name}" for name in WORKFLOW_MODULES)]
HANDED_TO_USERS = {
    "Agent",
    "HostedWorkflow",
    "Project",
    "RemoteRun",
    "RemoteWorkflow",
    "Response",
    "Run",
    "WorkflowHandler",
}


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


def is_made_by_hand(value):
    return (
        type(value) is not GenericAlias and inspect.isclass(value) and inspect.isfunction(vars(value).get("__init__"))
    )


def exports(module):
    own = [name for name, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
    for name in getattr(module, "__all__", [name for name in own if not name.startswith("_")]):
        value, path = getattr(module, name), f"python {module.__name__}.{name}"
        yield path
        if name not in HANDED_TO_USERS and (inspect.isfunction(value) or is_made_by_hand(value)):
            yield from parameters(value, path)
        if dataclasses.is_dataclass(value):
            yield from (f"{path}.{field.name}" for field in dataclasses.fields(value))
        for member in vars(value) if inspect.isclass(value) else ():
            if not member.startswith("_"):
                yield f"{path}.{member}"
                if inspect.isroutine(getattr(value, member)) and callable(getattr(value, member)):
                    yield from parameters(getattr(value, member), f"{path}.{member}")


def current():
    config = json_schema(Registry())
    cli = commands(typer.main.get_command(app), "command kancha")
    python = (line for name in MODULES for line in exports(importlib.import_module(f"kancha{name}")))
    return {*routes(), *fields(config, config, "config "), *cli, *python}


def promised():
    return set(SNAPSHOT.read_text().splitlines())


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(sorted(current() | promised())) + "\n")
