"""Finding kancha.yaml, and reading it with everything that overrides it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kancha.config.checks import cross_check
from kancha.config.document import Document
from kancha.config.layout import Layout
from kancha.config.schema import DEFAULT_SECRETS, VERSION, Config
from kancha.config.tree import DEFAULT, OVERRIDE, KeyPath, Node, Origin, Problem, refusal
from kancha.config.validation import Validation
from kancha.config.values import References, Surroundings, anchor
from kancha.config.variables import apply_variables
from kancha.core.errors import ConfigError, from_os_error
from kancha.core.plugins import Registry

FILE_NAME = "kancha.yaml"
WITHOUT_A_FILE = {"version": VERSION, "name": "default"}


@dataclass(frozen=True, slots=True)
class LoadedConfig:
    """`root` is the folder that relative paths start from."""

    config: Config
    root: Path
    file: Path | None
    tree: Node = field(repr=False, compare=False)
    layout: Layout = field(repr=False, compare=False)

    def origin(self, path: KeyPath) -> Origin:
        """Where the value at `path` was set. A list's items go by their index, as text."""
        reached, node = self.tree.nearest(path)
        # An alias in its short form stands for the keys below it.
        is_set = node.value is not None and (reached == path or not isinstance(node.value, dict))
        return node.origin if is_set else DEFAULT

    def error(self, path: KeyPath, message: str) -> ConfigError:
        """An error that blames the key at `path`, as in `kancha.yaml:12: tools.clock.python: MESSAGE`."""
        return refusal([self.tree.blame(path, message)])


def find_project(start: Path | None) -> Path | None:
    """The config file that `start` or else KANCHA_PROJECT names, or the nearest one from the working folder up."""
    try:
        if start is not None:
            return _named(start, "")
        if named := os.environ.get("KANCHA_PROJECT"):
            return _named(Path(named), ", which KANCHA_PROJECT names")
        here = Path.cwd()
        return next((folder / FILE_NAME for folder in (here, *here.parents) if (folder / FILE_NAME).is_file()), None)
    except OSError as error:
        raise from_os_error(error, error.filename or "the working folder") from None


def require_project(start: Path | None) -> Path:
    if file := find_project(start):
        return file
    raise ConfigError(
        f"There is no {FILE_NAME} in this folder or above it. "
        f"{_advice(Path(), 'Run `kancha init` to make one, or pass --project DIR.')}"
    )


def load_config(
    file: Path | None,
    registry: Registry,
    *,
    overrides: Mapping[str, Any] | None = None,
    environ: Mapping[str, str] = os.environ,
    resolve: bool = True,
) -> LoadedConfig:
    """Read `file`, lay the variables and then `overrides` over it, and raise every problem in one `ConfigError`.

    An override of None sets nothing. With `resolve=False`, `env:` and `secret:` references are not looked up.
    """
    file = file.absolute() if file else None
    root = file.parent.resolve() if file else Path.cwd()
    written, problems = _read(file) if file else (Node.of(WITHOUT_A_FILE, DEFAULT), [])
    tree, from_variables = apply_variables(written, environ, registry)
    tree = tree.merge(Node.of(overrides, OVERRIDE))

    secrets = anchor(Path(tree.at("secrets", "path").text or DEFAULT_SECRETS), root)
    layout = Layout(tree, registry)
    validation = Validation(tree, layout, Surroundings(root, References(environ, secrets) if resolve else None))
    problems += from_variables + validation.problems + cross_check(tree, layout)
    if problems or validation.config is None:
        raise refusal(problems)
    return LoadedConfig(validation.config, root, file, tree, layout)


def _named(place: Path, by: str) -> Path:
    place = anchor(place, Path.cwd())
    file = place / FILE_NAME if place.is_dir() else place
    if not file.is_file():
        raise ConfigError(
            f"There is no {FILE_NAME} at {place}{by}. {_advice(place, 'Check the path, or run `kancha init` there.')}"
        )
    return file


def _advice(folder: Path, otherwise: str) -> str:
    misnamed = [name for name in ("kancha.yml", "kancha.yaml.txt") if (folder / name).is_file()]
    return f"Rename {misnamed[0]} to {FILE_NAME}." if misnamed else otherwise


def _read(file: Path) -> tuple[Node, list[Problem]]:
    document = Document(Origin("file", _short_name(file)))
    tree = document.read(file)
    if not tree.entries:
        state = "is empty" if not tree.value else "is not a mapping of keys to values"
        raise refusal([tree.blame((), f"The file {state}. Start it with the lines `version: 1` and `name: NAME`.")])
    version = tree.at("version").value
    if isinstance(version, int) and version > VERSION:
        # A newer format may have keys that are unknown here, so it is not judged any further.
        message = f"The file is in format {version}, and this release reads format {VERSION}. Upgrade Kancha."
        raise refusal([tree.blame(("version",), message)])
    return tree, document.problems


def _short_name(file: Path) -> str:
    try:
        return str(file.relative_to(Path.cwd()))
    except (OSError, ValueError):
        return str(file)
