"""A server that is a child process."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import anyio
from mcp.client.stdio import StdioServerParameters, stdio_client

from kancha.observability.logs import log
from kancha.tools.mcp.target import Command, Target

KEEPER = Path(__file__).with_name("keeper.py")
INHERITED = ("LANG", "LC_ALL", "TMPDIR", "TZ")  # The SDK adds HOME, LOGNAME, PATH, SHELL, TERM and USER.
LONGEST_LINE = 64 * 1024
SECONDS_FOR_LAST_WORDS = 0.5


class Stderr(asyncio.Protocol):
    """Logs what a child writes, line by line, and remembers the last that has words."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._unfinished = b""
        self._closed = asyncio.Event()
        self._last_line = ""

    def data_received(self, data: bytes) -> None:
        *lines, rest = (self._unfinished + data).split(b"\n")
        self._unfinished = rest[:LONGEST_LINE]
        for line in lines:
            if text := self._target.quote(line.decode(errors="replace")):
                self._last_line = text if any(map(str.isalnum, text)) else self._last_line
                if isinstance(self._target.place, Command) and self._target.place.is_logged:
                    log.warning(f"{self._target.label} wrote", line=text)

    def connection_lost(self, exc: Exception | None) -> None:
        self.data_received(b"\n")
        self._closed.set()

    async def last_words(self) -> str:
        with anyio.move_on_after(SECONDS_FOR_LAST_WORDS, shield=True):
            await self._closed.wait()
        return self._last_line


@asynccontextmanager
async def child_transport(command: Command, stderr: Stderr) -> AsyncIterator[Any]:
    parameters = StdioServerParameters(
        command=sys.executable,
        args=["-I", "-S", str(KEEPER), str(os.getpid()), *command.words],
        env={**{name: os.environ[name] for name in INHERITED if name in os.environ}, **command.env},
        cwd=command.folder,
    )
    ours, theirs = os.pipe()
    with os.fdopen(theirs, "w") as errlog:
        pipe, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: stderr, os.fdopen(ours, "rb", 0))
        try:
            async with stdio_client(parameters, errlog) as streams:
                errlog.close()
                yield streams
        finally:
            errlog.close()
            await stderr.last_words()
            pipe.close()
