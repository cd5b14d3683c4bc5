"""`kancha workflows list|run|draw`."""

from typing import TYPE_CHECKING, Annotated

import typer

from kancha.cli.options import (
    ApiKeyOption,
    DetachOption,
    JsonOption,
    NewIdOption,
    ProjectOption,
    UrlOption,
    print_json,
    print_table,
)
from kancha.core.items import Json
from kancha.observability.terminal import printable

if TYPE_CHECKING:
    from kancha.cli.desk import Desk
    from kancha.client.remote import RemoteRun

NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="A workflow of the project.")]

app = typer.Typer(help="List, run and draw workflows.", no_args_is_help=True, rich_markup_mode=None)


@app.command("list")
def list_workflows(
    project: ProjectOption = None, url: UrlOption = None, api_key: ApiKeyOption = None, as_json: JsonOption = False
) -> None:
    """List the workflows, and the fields that each starts with."""
    from kancha.cli.connection import Target
    from kancha.cli.desk import at_desk
    from kancha.cli.fields import templates

    async def describe(desk: "Desk") -> list[Json]:
        return [
            {"name": name, "description": (await desk.about(name, "representation"))["graph"]["description"]}
            | await desk.about(name, "schema")
            for name in await desk.project.workflows()
        ]

    found = at_desk(Target(project, url, api_key), describe)
    if as_json:
        print_json({"workflows": found})
    elif found:
        rows = [
            [
                each["name"],
                " ".join(templates(each["start"], optional=True)),
                (each["description"] or "").partition("\n")[0],
            ]
            for each in found
        ]
        print_table([["NAME", "FIELDS", ""], *rows])
    else:
        print("The project has no workflows. Add one under `workflows` in kancha.yaml.")


@app.command("run")
def run_workflow(
    name: NameArgument,
    fields: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="The start event's fields; or a JSON object of them."),
    ] = None,
    run_id: NewIdOption = None,
    detach: DetachOption = False,
    project: ProjectOption = None,
    url: UrlOption = None,
    api_key: ApiKeyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Start a run, and follow it until it ends or waits for a person."""
    from kancha.cli.connection import Target
    from kancha.cli.fields import read_fields
    from kancha.cli.following import Manner, follow

    async def start(desk: "Desk") -> tuple["RemoteRun", int]:
        event = read_fields(fields or (), (await desk.about(name, "schema"))["start"])
        return await desk.project.workflow(name).start(event, run_id=run_id), 0

    follow(Target(project, url, api_key), Manner(as_json, detach), start)


@app.command()
def draw(
    name: NameArgument,
    project: ProjectOption = None,
    url: UrlOption = None,
    api_key: ApiKeyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print a workflow's graph as a Mermaid flowchart, or with --json as nodes and edges."""
    from kancha.cli.connection import Target
    from kancha.cli.desk import at_desk
    from kancha.workflows.representation import WorkflowGraph, to_mermaid

    graph = at_desk(Target(project, url, api_key), lambda desk: desk.about(name, "representation"))["graph"]
    if as_json:
        print_json(graph)
    else:
        print(printable(to_mermaid(WorkflowGraph.model_validate(graph))), end="")
