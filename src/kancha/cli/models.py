"""`kancha models list|pull|remove`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from kancha.cli.options import JsonOption, ProjectOption, print_json, print_table
from kancha.core.errors import RequestError

NameArgument = Annotated[
    str,
    typer.Argument(
        metavar="NAME", help="auto, a short name, OWNER/REPO[:QUANT], OWNER/REPO/FILE.gguf, an alias or an agent."
    ),
]

app = typer.Typer(help="List, download and remove local models.", no_args_is_help=True, rich_markup_mode=None)


@app.command("list")
def list_models(project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """List the local models, and the project's aliases and agents if there is a project."""
    from rich.filesize import decimal

    from kancha.models.local.library import Library
    from kancha.observability.activity import Activity

    entries = Library(Activity()).entries()
    aliases, agents = _project_names(project)
    if as_json:
        print_json({"models": [asdict(entry) for entry in entries], "aliases": aliases, "agents": agents})
        return
    rows = [[e.name, e.kind, "not downloaded" if e.size is None else decimal(e.size), e.note] for e in entries]
    rows += [[name, "alias", "", ", then ".join(models)] for name, models in aliases.items()]
    rows += [[name, "agent", "", model] for name, model in agents.items()]
    print_table([["NAME", "KIND", "SIZE", ""], *rows])


@app.command()
def pull(name: NameArgument, project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """Download a model now, so that its first use needs no network. All projects share it."""
    import asyncio

    from rich.filesize import decimal

    from kancha.models.local.library import Library
    from kancha.observability.activity import Activity
    from kancha.observability.display import ProgressDisplay

    activity = Activity()
    with ProgressDisplay() as display, activity.watch(display):
        entry = asyncio.run(Library(activity).pull(_local_name(name, project)))
    if as_json:
        print_json(asdict(entry))
    else:
        print(f"{entry.name} is ready ({decimal(entry.size or 0)}).")


@app.command()
def remove(name: NameArgument, project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """Delete a downloaded model. It is downloaded again if any project uses it."""
    from rich.filesize import decimal

    from kancha.models.local.library import Library
    from kancha.observability.activity import Activity

    entry = Library(Activity()).remove(_local_name(name, project))
    if as_json:
        print_json(asdict(entry))
    else:
        print(f"Removed {entry.name} ({decimal(entry.size or 0)}).")


def _local_name(name: str, project: Path | None) -> str:
    """An agent or alias of the project stands for the first local model that it leads to."""
    aliases, agents = _project_names(project)

    def targets(name: str) -> list[str]:
        return [found for target in aliases[name] for found in targets(target)] if name in aliases else [name]

    if name not in aliases and name not in agents:
        return name
    models = targets(agents.get(name, name))
    if local := next((model for model in models if model.startswith("local/")), None):
        return local
    raise RequestError(f"{name!r} uses {', '.join(models)}, which is not a local model. Name a local one.")


def _project_names(project: Path | None) -> tuple[dict[str, list[str]], dict[str, str]]:
    """The models behind each alias, and the model of each agent."""
    from kancha.config.loader import find_project, load_config
    from kancha.core.plugins import Registry

    if not (file := find_project(project)):
        return {}, {}
    config = load_config(file, Registry(), resolve=False).config
    aliases = {name: alias.use for name, alias in config.models.items()}
    return aliases, {name: agent.model for name, agent in config.agents.items() if agent.model}
