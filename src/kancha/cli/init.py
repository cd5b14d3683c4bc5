"""`kancha init`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from kancha.cli.options import JsonOption, print_json
from kancha.core.errors import ConfigError
from kancha.observability.terminal import printable


def init(
    folder: Annotated[
        Path | None, typer.Argument(metavar="DIR", help="Where to write it. Default: this folder.")
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The project's name. Default: the folder's.")
    ] = None,
    model: Annotated[str, typer.Option(metavar="PROVIDER/MODEL", help="The model that answers.")] = "local/auto",
    base_url: Annotated[str | None, typer.Option(metavar="URL", help="The provider's OpenAI-compatible API.")] = None,
    api_key_env: Annotated[
        str | None, typer.Option(metavar="NAME", help="The variable that holds the provider's key.")
    ] = None,
    project: Annotated[Path | None, typer.Option(metavar="DIR", help="Another way to give DIR.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Write a new project: an agent that answers from the folder docs."""
    from kancha.config.starter import SAMPLE, Starter, name_after, providers_for
    from kancha.core.plugins import Registry

    if folder and project:
        raise ConfigError("The folder is given twice. Pass DIR or --project, not both.")
    if api_key_env is not None and not (api_key_env.isupper() or api_key_env in os.environ):
        # Most likely the shell has put the key itself here, and it must not reach the file.
        raise ConfigError("--api-key-env takes the name of a variable, such as GROQ_API_KEY, with no $ before it.")
    folder, registry = folder or project or Path(), Registry()
    providers = providers_for(model, base_url, api_key_env, registry)
    starter = Starter(name_after(folder) if name is None else name, model, providers)
    starter.check(registry)
    files = starter.write(folder)

    has_sample = any(file.name == SAMPLE for file in files)
    question = "How do I add my own documents?" if has_sample else "Summarise the documents."
    steps = [
        *([f"cd {shlex.quote(str(folder))}"] if folder.resolve() != Path.cwd() else []),
        *(f"export {variable}=..." for variable in starter.key_variables if not os.environ.get(variable)),
        f'kancha ask "{question}"',
        "kancha serve",
    ]
    if as_json:
        print_json({"name": starter.name, "model": model, "files": [str(file) for file in files], "next": steps})
        return
    lines = [f"Made the project {starter.name}, which answers with {model}:", *(f"  {file}" for file in files)]
    print(printable("\n".join([*lines, "", "Next:", *(f"  {step}" for step in steps)])))
