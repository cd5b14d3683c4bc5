"""The options that commands share, and their one way to print JSON and tables."""

import json
from pathlib import Path
from typing import Annotated

import typer

from kancha.observability.terminal import CONTROL, printable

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
DetachOption = Annotated[bool, typer.Option("--detach", help="Print the run's id, and do not follow it.")]
NewIdOption = Annotated[
    str | None, typer.Option("--id", metavar="ID", help="The new run's id. One id starts only once.")
]


def print_json(value: object) -> None:
    print(as_json_text(value, indent=2))


def as_json_text(value: object, indent: int | None = None) -> str:
    """JSON escapes only some of the characters that a terminal obeys."""
    return CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, indent=indent, ensure_ascii=False))


def print_table(rows: list[list[str]]) -> None:
    rows = [[" ".join(printable(cell).split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
