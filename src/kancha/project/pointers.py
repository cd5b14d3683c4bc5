"""Loads the Python objects that a config points to, as `file.py:name` or `package.module:name`."""

import hashlib
import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from kancha.core.errors import ConfigError, suggest
from kancha.workflows import Workflow


class Pointers:
    """A file is run once, under a name of its own. It may import the files beside the config."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._files: dict[Path, ModuleType] = {}

    def workflow(self, pointer: str) -> Workflow:
        """An instance, or a class or function that makes one with no arguments."""
        found = self.load(pointer, "workflow")
        try:
            workflow = found if isinstance(found, Workflow) else found()
        except Exception as error:
            where = self._where(error) or pointer
            raise ConfigError(f"{where} failed to make the workflow: {_describe(error)} Mend it.") from None
        if not isinstance(workflow, Workflow):
            raise ConfigError(
                f"{pointer} gives a {type(workflow).__module__}.{type(workflow).__name__}, which is not a workflow. "
                "Derive it from kancha.workflows.Workflow."
            )
        return workflow

    def load(self, pointer: str, noun: str = "function") -> Any:
        source, _, name = pointer.rpartition(":")
        if not (source and name):
            raise ConfigError(f"{pointer!r} names no {noun}. Write it as file.py:name or package.module:name.")
        if str(self._root) not in sys.path:
            sys.path.append(str(self._root))
        try:
            module = self._run_file(self._root / source) if source.endswith(".py") else importlib.import_module(source)
        except ConfigError:
            raise
        except (Exception, SystemExit) as error:
            raise ConfigError(f"{self._where(error) or source} failed on import: {_describe(error)} Mend it.") from None
        usable = [key for key, value in vars(module).items() if callable(value) or isinstance(value, Workflow)]
        if name not in usable and not callable(getattr(module, name, None)):
            raise ConfigError(f"{source} has no {noun} {name!r}.{suggest(name, (k for k in usable if k[0] != '_'))}")
        return getattr(module, name)

    def _run_file(self, path: Path) -> ModuleType:
        if path not in self._files:
            name = f"kancha_{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
            spec = importlib.util.spec_from_file_location(name, path)
            if not (spec and spec.loader and path.is_file()):
                raise ConfigError(f"There is no file {path}. Paths start from the folder of kancha.yaml.")
            sys.modules[name] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            self._files[path] = module
        return self._files[path]

    def _where(self, error: BaseException) -> str | None:
        """The last line of the project's own code that ran."""
        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError) and error.filename:
            places.append((error.filename, error.lineno))
        own = [(Path(file), line) for file, line in places if Path(file).is_relative_to(self._root)]
        own = [(file, line) for file, line in own if "site-packages" not in file.parts]
        return f"{own[-1][0].relative_to(self._root)}:{own[-1][1]}" if own else None


def _describe(error: BaseException) -> str:
    text = error.msg if isinstance(error, SyntaxError) else str(error)
    return f"{type(error).__name__}: {' '.join(text.split()).removesuffix('.')}."
