"""The project that `kancha init` writes."""

import json
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from kancha.config.layout import settings_of
from kancha.config.loader import FILE_NAME, load_config
from kancha.config.schema import LOCAL
from kancha.core.errors import ConfigError, from_os_error
from kancha.core.plugins import Registry

SAMPLE = "welcome.md"
DOCUMENT = """\
# Welcome to Kancha

## Adding documents

To add your own documents, copy them into the docs folder. Kancha reads PDF, Word, PowerPoint, Excel, CSV, HTML,
email, Markdown and text files. You can delete this file once yours are there.

## Serving the agent

The command kancha serve makes the agent available to any OpenAI client, under the model name helper.
"""
CONFIG = """\
# `kancha config show` lists every setting, and `kancha config explain KEY` describes one.
version: 1
name: {name}
{providers}
models:
  default: {model}

knowledge:
  docs: {{}}

datasets:
  docs:
    path: docs
    knowledge: docs

agents:
  helper:
    model: default
    instructions: Answer from the documents. If they do not hold the answer, say so.
    knowledge: [docs]
"""


@dataclass(frozen=True, slots=True)
class Starter:
    name: str
    model: str
    providers: dict[str, dict[str, str]]

    @property
    def key_variables(self) -> list[str]:
        """The variables that must be set before the project runs."""
        values = (value for settings in self.providers.values() for value in settings.values())
        return [value.removeprefix("env:") for value in values if value.startswith("env:")]

    def check(self, registry: Registry) -> None:
        written = {"name": self.name, "providers": self.providers, "models": {"default": self.model}}
        load_config(None, registry, overrides=written, environ={}, resolve=False)

    def write(self, folder: Path) -> list[Path]:
        """Add the project to `folder`, and return the files that were made or added to. Nothing is overwritten."""
        file = folder / FILE_NAME
        try:
            if file.exists() or file.is_symlink():
                raise ConfigError(f"{file} already exists. Edit it, or name another folder.")
            # The config comes last, so that a failure leaves a folder in which `init` can run again.
            made = [*_add_document(folder / "docs"), *_ignore_state(folder / ".gitignore")]
            _create(file, self._yaml())
        except OSError as error:
            raise from_os_error(error, error.filename or folder) from None
        return [file, *made]

    def _yaml(self) -> str:
        lines = ["", "providers:"] if self.providers else []
        for name, settings in self.providers.items():
            lines += [f"  {_scalar(name)}:", *(f"    {key}: {_scalar(value)}" for key, value in settings.items())]
        providers = "".join(f"{line}\n" for line in lines)
        return CONFIG.format(name=_scalar(self.name), model=_scalar(self.model), providers=providers)


def name_after(folder: Path) -> str:
    letters = unicodedata.normalize("NFKD", folder.resolve().name).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9]+", "-", letters.lower())[:64].strip("-") or "project"


def providers_for(
    model: str, base_url: str | None, key_variable: str | None, registry: Registry
) -> dict[str, dict[str, str]]:
    """What `model` needs under `providers`. A provider that is not an installed type is taken to speak OpenAI's API."""
    name, _, rest = model.partition("/")
    if not (name and rest) or "://" in model:
        raise ConfigError("--model takes PROVIDER/MODEL, such as local/auto, openai/gpt-5 or ollama/qwen3.")
    if name == LOCAL:
        if base_url or key_variable:
            raise ConfigError("A local model has no URL or key. Name the server's model with --model PROVIDER/MODEL.")
        return {}
    kind = name if name in registry.names("providers") else "openai-compatible"
    required = {key for key, field in settings_of(kind, registry).model_fields.items() if field.is_required()}
    if base_url is None and "base_url" in required:
        raise ConfigError(
            f"The provider {name!r} needs its URL. Add --base-url URL, such as http://127.0.0.1:11434/v1."
        )
    if key_variable is None and "api_key" in required:
        key_variable = f"{name.upper().replace('-', '_')}_API_KEY"
    settings = {"type": kind, "base_url": base_url, "api_key": None if key_variable is None else f"env:{key_variable}"}
    return {name: {key: value for key, value in settings.items() if value is not None}}


def _add_document(docs: Path) -> list[Path]:
    """A folder that already holds documents needs no sample."""
    if docs.exists() and (docs.is_file() or any(docs.iterdir())):
        return []
    docs.mkdir(parents=True, exist_ok=True)
    return [_create(docs / SAMPLE, DOCUMENT)]


def _ignore_state(file: Path) -> list[Path]:
    present = file.read_bytes() if file.exists() else b""
    if b".kancha" in (line.strip().strip(b"/") for line in present.splitlines()):
        return []
    with file.open("ab") as stream:
        stream.write(b".kancha/\n" if not present or present.endswith(b"\n") else b"\n.kancha/\n")
    return [file]


def _create(file: Path, text: str) -> Path:
    stream = file.open("x", encoding="utf-8")
    try:
        with stream:
            stream.write(text)
    except OSError:
        file.unlink()
        raise
    return file


def _scalar(text: str) -> str:
    """`text` bare if every YAML reader takes it for text, and otherwise in quotes."""
    is_keyword = text.lower() in ("true", "false", "null", "yes", "no", "on", "off", "y", "n")
    if re.fullmatch(r"[A-Za-z][\w./:-]*(?<!:)", text) and not is_keyword:
        return text
    return json.dumps(text, ensure_ascii=False)
