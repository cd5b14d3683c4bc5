"""`kancha serve` and `kancha health`."""

import gc
import resource
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from kancha.cli.options import ApiKeyOption, JsonOption, ProjectOption, UrlOption, print_json
from kancha.core.items import Json
from kancha.observability.terminal import printable

OPEN_FILES = 65_536


def serve(
    host: Annotated[str | None, typer.Option(help="A loopback address. Default: server.host, or 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(help="0 takes any free port. Default: server.port, or 8321.")] = None,
    project: ProjectOption = None,
) -> None:
    """Serve the project's agents, models and workflows behind the OpenAI API."""
    from kancha.cli.running import Stopped, run

    _allow_many_connections()
    gc.disable()  # What the start makes lives as long as the server, so the collector need never visit it.
    with suppress(Stopped):
        run(_serve(project, host, port))


def _allow_many_connections() -> None:
    """An open stream takes two sockets, and the usual limit is 1,024 files."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES) if hard > 0 else OPEN_FILES), hard))


async def _serve(project: Path | None, host: str | None, port: int | None) -> None:
    import asyncio

    from kancha.client.discovery import announce
    from kancha.config.loader import load_config, require_project
    from kancha.core.plugins import Registry
    from kancha.observability.display import ProgressDisplay
    from kancha.project.wiring import Plan, open_services
    from kancha.server.hosting import hosting, listen, url_of

    registry = Registry()
    plan = Plan(
        load_config(require_project(project), registry, overrides={"server": {"host": host, "port": port}}), registry
    )
    config = plan.loaded.config
    with (
        listen(config.server.host, config.server.port) as listener,
        ProgressDisplay() as display,
        plan.activity.watch(display),
    ):
        url = url_of(listener)
        async with open_services(plan) as services, hosting(services, listener):
            with announce(services.state, url):
                gc.freeze()
                gc.enable()
                agents = ", ".join(config.agents) or "none"
                workflows = f"; workflows: {', '.join(config.workflows)}" if config.workflows else ""
                print(
                    f"Serving {config.name} at {url}/v1 (agents: {agents}{workflows}). Ctrl-C stops it.",
                    file=sys.stderr,
                    flush=True,
                )
                services.serve()
                await asyncio.Event().wait()


def health(
    project: ProjectOption = None, url: UrlOption = None, api_key: ApiKeyOption = None, as_json: JsonOption = False
) -> None:
    """Show the state of the database, each provider, agent and dataset. Exits with 1 if the project is unhealthy."""
    from kancha.cli.connection import Target, connect
    from kancha.cli.running import run

    async def check() -> Json:
        async with connect(Target(project, url, api_key), lambda _: None) as client:
            return await client.call("/health")

    report = run(check())
    if as_json:
        print_json(report)
    else:
        print(report["status"])
        width = max(len(component["name"]) for component in report["components"])
        for component in report["components"]:
            print(printable(f"  {component['name']:{width}}  {component['status']:9}  {component['detail']}"))
    raise typer.Exit(1 if report["status"] == "unhealthy" else 0)
