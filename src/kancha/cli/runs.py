"""`kancha runs list|show|watch|send|cancel|retry|fork|rewind|delete`."""

from typing import TYPE_CHECKING, Annotated

import typer

from kancha.cli.options import ApiKeyOption, DetachOption, JsonOption, NewIdOption, ProjectOption, UrlOption, print_json

if TYPE_CHECKING:
    from kancha.cli.desk import Desk
    from kancha.client.remote import RemoteRun
    from kancha.client.shapes import RunRecord

RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run's id.")]
PositionArgument = Annotated[
    int, typer.Argument(metavar="POSITION", help="The last position to keep. `runs show --journal` lists them.")
]

app = typer.Typer(help="Inspect, follow and steer runs.", no_args_is_help=True, rich_markup_mode=None)


@app.command("list")
def list_runs(
    kind: Annotated[list[str] | None, typer.Option(metavar="KIND", help="Such as workflow or ingestion.")] = None,
    name: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A workflow, agent or model.")] = None,
    status: Annotated[list[str] | None, typer.Option(metavar="STATUS", help="Such as waiting or failed.")] = None,
    parent: Annotated[str | None, typer.Option(metavar="RUN", help="List this run's children.")] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="COUNT", help="The most to list.")] = 20,
    project: ProjectOption = None,
    url: UrlOption = None,
    api_key: ApiKeyOption = None,
    as_json: JsonOption = False,
) -> None:
    """List runs, newest first. --kind, --name and --status may be repeated."""
    from contextlib import aclosing

    from kancha.cli.connection import Target
    from kancha.cli.desk import at_desk
    from kancha.cli.records import print_records

    async def find(desk: "Desk") -> list["RunRecord"]:
        found: list[RunRecord] = []
        only = desk.project.runs(kind=kind or (), name=name or (), status=status or (), parent_id=parent)
        async with aclosing(only) as records:
            while len(found) < limit and (record := await anext(records, None)):
                found.append(record)
        return found

    found = at_desk(Target(project, url, api_key), find)
    print_json({"runs": found}) if as_json else print_records(found)


@app.command()
def show(
    run_id: RunArgument,
    journal: Annotated[bool, typer.Option("--journal", help="Also list the positions of its journal.")] = False,
    project: ProjectOption = None,
    url: UrlOption = None,
    api_key: ApiKeyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show how a run stands, and how to answer its questions."""
    from kancha.cli.connection import Target
    from kancha.cli.desk import at_desk
    from kancha.cli.records import look_up

    sheet = at_desk(Target(project, url, api_key), lambda desk: look_up(desk, run_id, journal=journal))
    print_json(sheet.to_json()) if as_json else sheet.print()


@app.command()
def watch(
    run_id: RunArgument,
    until_end: Annotated[bool, typer.Option("--until-end", help="Stay while it waits for a person.")] = False,
    project: ProjectOption = None,
    url: UrlOption = None,
    api_key: ApiKeyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Follow a run until it ends or waits for a person. One whose process has stopped is resumed."""
    from kancha.cli.connection import Target
    from kancha.cli.following import Manner, follow, from_now

    async def find(desk: "Desk") -> tuple["RemoteRun", int]:
        return (await from_now(desk, run_id))[0], 0

    follow(Target(project, url, api_key), Manner(as_json, until_end=until_end), find)


@app.command()
def send(
    run_id: RunArgument,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TYPE] [KEY=VALUE]...",
            help="The event's type, unless the run waits for just one, and its fields; or a JSON object of them.",
        ),
    ] = None,
    step: Annotated[str | None, typer.Option(metavar="NAME", help="Send it to this step alone.")] = None,
    detach: DetachOption = False,
    project: ProjectOption = None,
    url: UrlOption = None,
    api_key: ApiKeyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Send an event to a run, and follow it."""
    from kancha.cli.connection import Target
    from kancha.cli.following import Manner, steer

    async def act(desk: "Desk", run: "RemoteRun") -> None:
        await run.send(*await desk.read_event(await run.record(), words or ()), step=step)

    steer(Target(project, url, api_key), Manner(as_json, detach), run_id, act)


@app.command()
def cancel(
    run_id: RunArgument,
    project: ProjectOption = None,
    url: UrlOption = None,
    api_key: ApiKeyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Cancel a run and its children."""
    from kancha.cli.connection import Target
    from kancha.cli.desk import at_desk

    async def act(desk: "Desk") -> "RunRecord":
        await (run := desk.project.run(run_id)).cancel()
        return await run.record()

    record = at_desk(Target(project, url, api_key), act)
    print_json(record) if as_json else print(f"Cancelled the run {run_id}.")


@app.command()
def retry(
    run_id: RunArgument,
    detach: DetachOption = False,
    project: ProjectOption = None,
    url: UrlOption = None,
    api_key: ApiKeyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Go on with a failed, cancelled or set-aside run."""
    from kancha.cli.connection import Target
    from kancha.cli.following import Manner, steer

    steer(Target(project, url, api_key), Manner(as_json, detach), run_id, lambda _, run: run.retry())


@app.command()
def fork(
    run_id: RunArgument,
    position: PositionArgument,
    new_id: NewIdOption = None,
    detach: DetachOption = False,
    project: ProjectOption = None,
    url: UrlOption = None,
    api_key: ApiKeyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Start a new run from a position of a run's journal."""
    from kancha.cli.connection import Target
    from kancha.cli.following import Manner, follow

    async def act(desk: "Desk") -> tuple["RemoteRun", int]:
        return await desk.project.run(run_id).fork(position, run_id=new_id), 0

    follow(Target(project, url, api_key), Manner(as_json, detach), act)


@app.command()
def rewind(
    run_id: RunArgument,
    position: PositionArgument,
    detach: DetachOption = False,
    project: ProjectOption = None,
    url: UrlOption = None,
    api_key: ApiKeyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Take a run back to a position, and go on from there."""
    from kancha.cli.connection import Target
    from kancha.cli.following import Manner, steer

    steer(Target(project, url, api_key), Manner(as_json, detach), run_id, lambda _, run: run.rewind(position))


@app.command()
def delete(
    run_id: RunArgument,
    project: ProjectOption = None,
    url: UrlOption = None,
    api_key: ApiKeyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete a run that has ended, with its journal and its children."""
    from kancha.cli.connection import Target
    from kancha.cli.desk import at_desk

    at_desk(Target(project, url, api_key), lambda desk: desk.project.run(run_id).delete())
    print_json({"id": run_id, "deleted": True}) if as_json else print(f"Deleted the run {run_id}.")
