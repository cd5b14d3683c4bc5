"""What a folder holds."""

import os
import stat
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from kancha.core.errors import ConfigError

NOT_DOCUMENTS = (".", "~$")  # Hidden files, and the lock files of Office.


@dataclass(frozen=True, slots=True)
class Entry:
    """`name` is the path below the folder. `stamp` changes whenever the content may have."""

    name: str
    path: Path
    stamp: str


@dataclass(frozen=True, slots=True)
class Failure:
    file: str
    error: str

    @classmethod
    def of(cls, name: str, error: OSError) -> Self:
        return cls(name, f"It cannot be opened: {error.strerror or error}. Check that it exists and may be read.")


@dataclass(slots=True)
class Listing:
    entries: list[Entry] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    unreadable: list[Failure] = field(default_factory=list)

    def is_gone(self, name: str) -> bool:
        """Whether a file that was not listed is really gone, and not just out of reach."""
        return not any(f"{name}/".startswith(f"{failure.file}/") for failure in self.unreadable)


def scan(root: Path, supports: Callable[[str], bool]) -> Listing:
    """List the documents under `root`, in order. A file that is named outright is listed whatever its type."""
    listing = Listing()

    def add(path: Path, name: str) -> None:
        try:
            info = path.stat()
        except OSError as error:
            listing.unreadable.append(Failure.of(name, error))
        else:
            if stat.S_ISREG(info.st_mode):
                listing.entries.append(Entry(name, path, f"{info.st_size} {info.st_mtime_ns} {info.st_ctime_ns}"))

    def refuse(error: OSError) -> None:
        if Path(error.filename) == root:
            raise ConfigError(f"Cannot read the documents at {root}: {error.strerror}. Check the path.")
        listing.unreadable.append(Failure.of(_name(Path(error.filename), root), error))

    if root.is_file():
        add(root, _name(root, root.parent))
        return listing
    for folder, subfolders, filenames in os.walk(root, onerror=refuse):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(NOT_DOCUMENTS))
        for path in (Path(folder, name) for name in sorted(filenames) if not name.startswith(NOT_DOCUMENTS)):
            if supports(path.name):
                add(path, _name(path, root))
            else:
                listing.skipped.append(_name(path, root))
    return listing


def _name(path: Path, root: Path) -> str:
    return os.fsencode(path.relative_to(root).as_posix()).decode(errors="backslashreplace")
