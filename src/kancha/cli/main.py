"""The `kancha` command. Command modules import what they need when they run, so that `--help` is quick."""

import sys

import typer

from kancha.cli import config, init, models
from kancha.core.errors import KanchaError

app = typer.Typer(
    name="kancha",
    help="Agents that answer from your documents, behind the OpenAI API.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(init.init)
app.add_typer(config.app, name="config")
app.add_typer(models.app, name="models")


def main() -> None:
    try:
        app(prog_name="kancha")
    except KanchaError as error:
        print(f"error: {error.message}", file=sys.stderr)
        sys.exit(error.exit_code)
