"""How a command finds its project's running server.

The server writes its URL into a file and holds a lock on it. The system drops the lock when the process ends, however
it ends, so an unlocked file is known to be stale.
"""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from kancha.core.errors import from_os_error

FILE_NAME = "server.url"


@dataclass(frozen=True, slots=True)
class RunningServer:
    url: str
    started_at: float


@contextmanager
def announce(state: Path, url: str) -> Iterator[None]:
    """If the project has a server already, commands go on using that one."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context((state / FILE_NAME).open("ab", buffering=0))
            if _lock(file, fcntl.LOCK_EX):
                file.truncate(0)
                file.write(url.encode())
        except OSError as error:
            raise from_os_error(error, state) from None
        yield


def find_server(state: Path) -> RunningServer | None:
    path = state / FILE_NAME
    try:
        with path.open("rb") as file:
            url = b"" if _lock(file, fcntl.LOCK_SH) else file.read()
        return RunningServer(url.decode(), path.stat().st_mtime) if url else None
    except OSError:
        return None


def _lock(file: BinaryIO, mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
