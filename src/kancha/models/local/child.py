"""Child processes that cannot outlive us: both ends of the arrangement.

The parent writes one line of JSON, the job, and then holds the child's standard input open. The kernel closes that
pipe however the parent ends, and the child takes its closing as the order to clean up and exit. The child reports in
lines of JSON. Everything else that it prints is kept from the terminal, and the end of it explains a failure.
"""

import asyncio
import json
import os
import select
import shutil
import signal
import sys
import threading
from asyncio.subprocess import PIPE, Process
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn, Self

from kancha.core.errors import UnavailableError
from kancha.core.items import Json

LOG_BYTES = 8192
SECONDS_TO_EXIT = 1


class Child:
    """The parent's end."""

    def __init__(self, process: Process) -> None:
        assert process.stdin
        assert process.stdout
        assert process.stderr
        self._process, self._lifeline, self._reports = process, process.stdin, process.stdout
        self._log = b""
        self._logging = asyncio.create_task(self._keep_log(process.stderr))

    @classmethod
    async def start(cls, module: str, job: Json, environment: Mapping[str, str] | None = None) -> Self:
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", module),  # -P: a project's own json.py must not shadow the real one.
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                env={**os.environ, **(environment or {})},
                start_new_session=True,  # Ctrl-C is for the parent, which may want to finish its requests first.
            )
        except OSError as error:
            raise UnavailableError(f"Cannot start a process: {error.strerror}. Free some memory.") from error
        child = cls(process)
        child._lifeline.write(json.dumps(job).encode() + b"\n")
        return child

    @property
    def running(self) -> bool:
        return self._process.returncode is None

    @property
    def log(self) -> list[str]:
        return [line.strip() for line in self._log.decode(errors="replace").splitlines() if line.strip()]

    @property
    def killed_by(self) -> int:
        """The number of the signal, or 0."""
        return max(0, -(self._process.returncode or 0))

    @property
    def fate(self) -> str:
        """How it ended, for a message."""
        if number := self.killed_by:
            return f"signal {number}, {signal.strsignal(number)}"
        return f"exit code {self._process.returncode}"

    @property
    def last_words(self) -> str:
        return self.log[-1][:300] if self.log and self._process.returncode == 1 else self.fate

    async def read(self) -> Json | None:
        """The next report, or None once the child has ended."""
        if (line := await self._reports.readline()).endswith(b"\n"):
            report: Json = json.loads(line)
            return report
        await self.wait()
        return None

    async def wait(self) -> None:
        await self._process.wait()
        await asyncio.wait([self._logging])

    async def stop(self) -> None:
        self._lifeline.close()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(SECONDS_TO_EXIT):
                    await self._process.wait()
        finally:
            if self.running:
                with suppress(ProcessLookupError):
                    self._process.kill()
        await self.wait()

    async def _keep_log(self, stream: asyncio.StreamReader) -> None:
        while data := await stream.read(LOG_BYTES):
            self._log = (self._log + data)[-LOG_BYTES:]


class Parent:
    """The child's end. `scratch` is a folder to delete on the way out."""

    def __init__(self) -> None:
        self.scratch: Path | None = None
        self._reports = os.dup(1)
        os.dup2(2, 1)  # A library that prints must not be taken for a report.
        line = sys.stdin.buffer.readline()
        if not line.endswith(b"\n"):
            self.exit()
        self.job: Json = json.loads(line)
        threading.Thread(target=self._watch, daemon=True).start()

    def report(self, **fields: object) -> None:
        try:
            os.write(self._reports, json.dumps(fields).encode() + b"\n")
        except BrokenPipeError:
            self.exit()

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """For native code that holds the interpreter's lock, and so stops our watching thread: a fork stands watch."""
        guarded, (relieved, on_duty) = os.getpid(), os.pipe()
        if not (guard := os.fork()):
            try:
                os.close(on_duty)
                if relieved not in select.select([0, relieved], [], [])[0]:
                    os.kill(guarded, signal.SIGKILL)
                    self.exit()
            finally:
                os._exit(0)
        os.close(relieved)
        try:
            yield
        finally:
            os.close(on_duty)
            os.waitpid(guard, 0)

    def exit(self) -> NoReturn:
        if self.scratch:
            shutil.rmtree(self.scratch, ignore_errors=True)
        os._exit(0)

    def _watch(self) -> None:
        os.read(0, 1)
        self.exit()
