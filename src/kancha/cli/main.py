"""The `kancha` command. Command modules import what they need when they run, so that `--help` is quick."""

import errno
import io
import sys
from typing import Annotated, NoReturn

import typer

import kancha
from kancha.cli import ask, config, init, models, runs, serve, workflows
from kancha.core.errors import KanchaError, from_os_error
from kancha.observability.terminal import printable

app = typer.Typer(name="kancha", no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command()(init.init)
app.command()(ask.ask)
app.command()(ask.chat)
app.command()(serve.serve)
app.command()(serve.health)
app.add_typer(config.app, name="config")
app.add_typer(models.app, name="models")
app.add_typer(workflows.app, name="workflows")
app.add_typer(runs.app, name="runs")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"kancha {kancha.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Agents that answer from your documents, behind the OpenAI API."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="kancha")
    except KanchaError as error:
        _fail(error)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        _fail(from_os_error(error, error.filename or "the output"))


def _fail(error: KanchaError) -> NoReturn:
    print(f"error: {printable(error.message)}", file=sys.stderr)
    sys.exit(error.exit_code)
