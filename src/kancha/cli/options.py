"""The options that commands share, and their one way to print JSON."""

import json
from pathlib import Path
from typing import Annotated

import typer

ProjectOption = Annotated[
    Path | None,
    typer.Option(
        "--project",
        metavar="DIR",
        help="The project's folder. Default: KANCHA_PROJECT, or the nearest kancha.yaml from here up.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document on standard output.")]
UrlOption = Annotated[
    str | None, typer.Option("--url", metavar="URL", help="Use the server at this URL instead of a project's own.")
]
ApiKeyOption = Annotated[
    str | None, typer.Option("--api-key", metavar="KEY", help="Sent as a bearer token to the server at --url.")
]


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, ensure_ascii=False))
