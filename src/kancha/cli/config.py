"""`kancha config show|explain|check|schema`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kancha.cli.options import JsonOption, ProjectOption, print_json
from kancha.core.errors import ConfigError
from kancha.observability.terminal import printable

if TYPE_CHECKING:
    from kancha.config.loader import LoadedConfig

WIDEST_ALIGNED_LINE = 72

app = typer.Typer(help="Inspect and check kancha.yaml.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def show(project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """Print every setting and where its value came from."""
    from kancha.config.report import Report

    loaded = _load(project, resolve=False)
    report = Report(loaded)
    settings = report.settings()
    if as_json:
        origins = {setting.key: setting.origin for setting in settings}
        print_json({"file": str(loaded.file), "config": report.values, "origins": origins})
        return
    lines = [f"{setting.key}: {_one_line(setting.value)}" for setting in settings]
    width = min(max(map(len, lines)), WIDEST_ALIGNED_LINE)
    for line, setting in zip(lines, settings, strict=True):
        print(printable(f"{line:{width}}  # {setting.origin}"))


@app.command()
def explain(
    key: Annotated[str, typer.Argument(metavar="KEY", help="A dotted key, such as server.port.")],
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Describe one setting: its value, its origin and what it overrode."""
    from kancha.config.report import Report

    found = Report(_load(project, resolve=False)).explain(key)
    if as_json:
        print_json(asdict(found))
        return
    rows = [
        ("value", _one_line(found.value)),
        ("from", found.origin),
        *(("overrode", f"{_one_line(old.value)} from {old.origin}") for old in found.overrode),
        ("default", "none; it is required" if found.required else _one_line(found.default)),
        ("variable", found.variable),
    ]
    print(printable("\n".join([f"{key}: {found.description}", *(f"  {label:9} {text}" for label, text in rows)])))


@app.command()
def check(project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """Check the config, its references and dataset paths, and that its tools and workflows import."""
    from kancha.project.project import check as check_project

    try:
        loaded = _load(project, resolve=True)
        check_project(loaded)
    except ConfigError as error:
        if as_json:
            print_json({"valid": False, "problems": error.message.splitlines()})
        raise
    if as_json:
        print_json({"valid": True, "problems": []})
    else:
        print(printable(f"{loaded.file} is valid."))


@app.command()
def schema(project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """Print the JSON Schema of kancha.yaml. It is the same for every project, and always JSON."""
    from kancha.config.json_schema import json_schema
    from kancha.core.plugins import Registry

    print_json(json_schema(Registry()))


def _load(project: Path | None, *, resolve: bool) -> "LoadedConfig":
    from kancha.config.loader import load_config, require_project
    from kancha.core.plugins import Registry

    return load_config(require_project(project), Registry(), resolve=resolve)


def _one_line(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
