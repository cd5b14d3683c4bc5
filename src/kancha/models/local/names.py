"""From the name after `local/` to a file on disk, or to a source on the hub.

Names arrive in HTTP requests. So a name reaches only GGUF files, and only those inside the project, inside the
`folder` setting, or listed in the `files` setting. Links that the operator put in those places are followed.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kancha.core.errors import NotFoundError, UnavailableError, suggest
from kancha.models.local import gguf_files
from kancha.models.local.settings import LocalSettings
from kancha.models.local.sources import AUTO, CHAT_MODELS, SHORT_NAMES, Source, find_source


@dataclass(frozen=True, slots=True)
class ModelFile:
    """`remedy` is the next step if it will not load."""

    name: str
    path: Path
    remedy: str = "Check that it is a whole GGUF file of a chat model."


class Names:
    def __init__(self, settings: LocalSettings, root: Path) -> None:
        self._root = root.absolute()
        self._files = {name: self._root / path for name, path in settings.files.items()}
        self._folder = self._root / settings.folder if settings.folder else None

    def resolve(self, name: str) -> ModelFile | Source:
        if name in self._files:
            return self._listed_file(name)
        source = find_source(name)
        if source and source.name in CHAT_MODELS:
            return source
        if source and source.name in SHORT_NAMES:
            raise _not_found(name, f"it is an embedding model. For chat, use {AUTO!r}.")
        if path := self._search(name):
            return ModelFile(name, path)
        if source and not (self._root / source.repo.partition("/")[0]).is_dir():
            return source
        if "/" in name or gguf_files.is_gguf(name):
            raise _not_found(
                name,
                "the project has no such GGUF file. Check the path; a file elsewhere must be "
                "in the local provider's `folder` or `files`.",
            )
        hint = suggest(name, [AUTO, *CHAT_MODELS, *self.on_disk()])
        raise _not_found(name, f"use a short name, OWNER/REPO from the model hub, or a GGUF file's path.{hint}")

    def on_disk(self) -> list[str]:
        """The models that the settings point to."""
        folder = self._folder
        inside = [path.relative_to(folder).as_posix() for path in folder.rglob("*.gguf")] if folder else []
        return [*self._files, *gguf_files.models_among(inside)]

    def _listed_file(self, name: str) -> ModelFile:
        if path := _model_at(self._files[name]):
            return ModelFile(name, path)
        raise UnavailableError(f"There is no GGUF at {self._files[name]}. Correct the local provider's files.{name}.")

    def _search(self, name: str) -> Path | None:
        places = [Path(os.path.normpath(place)) for place in (self._folder, self._root) if place]
        candidates = [Path(os.path.normpath(place / f"{name}{suffix}")) for place in places for suffix in ("", ".gguf")]
        allowed = [path for path in candidates if any(map(path.is_relative_to, places))]
        return next(filter(None, map(_model_at, allowed)), None)


def _model_at(path: Path) -> Path | None:
    """The first file of the model that is at `path`, or in it."""
    with suppress(OSError, ValueError):  # Too long for a path, or not one at all.
        if path.is_dir():
            chosen = gguf_files.choose(entry.name for entry in path.iterdir())
            return path / chosen if chosen else None
        if gguf_files.is_gguf(path.name) and path.is_file():
            return path.with_name(gguf_files.parts(path.name)[0])
    return None


def _not_found(name: str, reason: str) -> NotFoundError:
    return NotFoundError(
        f"There is no local chat model {name[:200]!r}: {reason}", param="model", code="model_not_found"
    )
