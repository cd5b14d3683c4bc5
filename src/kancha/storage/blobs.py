"""Files, stored once under the SHA-256 of their content."""

import asyncio
import hashlib
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, BinaryIO, TypeVar

from filelock import AsyncFileLock

from kancha.core.errors import from_os_error

T = TypeVar("T")
BLOCK_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class Blob:
    sha256: str
    size: int


class Blobs:
    """A blob lives while a row refers to it. Adding and removing take a lock that holds across processes, so a blob
    cannot be removed between being stored and getting its row."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._turn = asyncio.Lock()

    def path(self, sha256: str) -> Path:
        return self._root / sha256[:2] / sha256

    async def add(self, source: BinaryIO, refer: Callable[[Blob], Awaitable[T]]) -> T:
        """Copy `source` in, synced, and call `refer` to write the row that refers to it."""
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._root, prefix="incoming-", delete=False) as draft:
                try:
                    blob = await asyncio.to_thread(_copy, source, draft.file)
                    async with self._locked():
                        await asyncio.to_thread(_place, Path(draft.name), self.path(blob.sha256))
                        return await refer(blob)
                finally:
                    Path(draft.name).unlink(missing_ok=True)
        except OSError as error:
            raise from_os_error(error, self._root) from None

    async def release(self, sha256: str, in_use: Callable[[], Awaitable[bool]]) -> None:
        """Remove the blob, unless a row still refers to it."""
        async with self._locked():
            if not await in_use():
                self.path(sha256).unlink(missing_ok=True)

    @asynccontextmanager
    async def _locked(self) -> AsyncIterator[None]:
        async with self._turn, AsyncFileLock(self._root / "lock"):
            yield


def _copy(source: BinaryIO, target: IO[bytes]) -> Blob:
    digest, size = hashlib.sha256(), 0
    while block := source.read(BLOCK_BYTES):
        digest.update(block)
        size += target.write(block)
    target.flush()
    os.fsync(target.fileno())
    return Blob(digest.hexdigest(), size)


def _place(draft: Path, target: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    draft.replace(target)
    for folder in (target.parent, target.parent.parent):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
