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
    listing, base = Listing(), base_of(root)

    def add(path: Path) -> None:
        try:
            if stat.S_ISREG((info := path.stat()).st_mode):
                listing.entries.append(entry_at(base, path.relative_to(base), info))
        except OSError as error:
            listing.unreadable.append(Failure.of(name_of(path.relative_to(base)), error))

    def refuse(error: OSError) -> None:
        if Path(error.filename) == root:
            raise ConfigError(f"Cannot read the documents at {root}: {error.strerror}. Check the path.")
        listing.unreadable.append(Failure.of(name_of(Path(error.filename).relative_to(root)), error))

    if root.is_file():
        add(root)
        return listing
    for folder, subfolders, filenames in os.walk(root, onerror=refuse):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(NOT_DOCUMENTS))
        for path in (Path(folder, name) for name in sorted(filenames) if not name.startswith(NOT_DOCUMENTS)):
            if supports(path.name):
                add(path)
            else:
                listing.skipped.append(name_of(path.relative_to(root)))
    return listing


def base_of(root: Path) -> Path:
    """The folder that names start from."""
    return root.parent if root.is_file() else root


def entry_at(base: Path, below: Path, info: os.stat_result | None = None) -> Entry:
    info = info or (base / below).stat()
    return Entry(name_of(below), base / below, f"{info.st_size} {info.st_mtime_ns} {info.st_ctime_ns}")


def name_of(below: Path) -> str:
    return os.fsencode(below.as_posix()).decode(errors="backslashreplace")
