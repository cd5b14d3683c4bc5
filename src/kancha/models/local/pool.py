"""The chat models in memory: started on first use, started again after a crash, and never too many.

Only a request starts an engine, so nothing restarts by itself. A model that has callers is never unloaded.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from kancha.models.local.engine import LESS_MEMORY, CrashError, Engine, start_engine
from kancha.models.local.names import ModelFile
from kancha.models.local.once import ClosedError, Once
from kancha.models.local.settings import LocalSettings
from kancha.models.local.traits import Traits
from kancha.observability.activity import Activity

MAX_CRASHES = 3
CRASH_WINDOW_SECONDS = 60


class Supervisor:
    """Keeps one model's engine."""

    def __init__(self, model: ModelFile, settings: LocalSettings, activity: Activity) -> None:
        self.callers = 0
        self._model = model
        self._settings = settings
        self._activity = activity
        self._engine = Once(self._start)
        self._slots = asyncio.Semaphore(settings.parallel)
        self._crashes: deque[float] = deque(maxlen=MAX_CRASHES)

    @property
    def trouble(self) -> str | None:
        """Why it will not be started just now."""
        wait = self._crashes[0] + CRASH_WINDOW_SECONDS - time.monotonic() if len(self._crashes) == MAX_CRASHES else 0
        if wait > 0:
            return f"{self._model.name} crashed {MAX_CRASHES} times, and rests for {wait:.0f} s more. {LESS_MEMORY}"
        return None

    async def traits(self) -> Traits:
        return (await self._engine.get()).traits

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[Engine]:
        async with self._slots:
            engine = await self._engine.get()
            if not await engine.answers():
                await self._bury(engine)
                engine = await self._engine.get()
            yield engine

    async def close(self) -> None:
        await self._engine.close()
        if engine := self._engine.value:
            await engine.stop()

    async def _start(self) -> Engine:
        if trouble := self.trouble:
            raise CrashError(trouble)
        try:
            with self._activity.task(f"Loading {self._model.name}"):
                return await start_engine(self._model, self._settings)
        except CrashError:
            self._crashes.append(time.monotonic())
            raise

    async def _bury(self, engine: Engine) -> None:
        if self._engine.value is engine:  # Several callers may find it dead.
            self._engine.forget()
            self._crashes.append(time.monotonic())
            await engine.stop()


class Pool:
    def __init__(self, settings: LocalSettings, activity: Activity) -> None:
        self._settings = settings
        self._activity = activity
        self._supervisors: dict[Path, Supervisor] = {}  # The least recently used comes first.
        self._released = asyncio.Event()
        self._closed = False

    @property
    def troubles(self) -> list[str]:
        return [trouble for supervisor in self._supervisors.values() if (trouble := supervisor.trouble)]

    @asynccontextmanager
    async def use(self, model: ModelFile) -> AsyncIterator[Supervisor]:
        await self._make_room(model.path)
        supervisor = self._supervisors.pop(model.path, None) or Supervisor(model, self._settings, self._activity)
        self._supervisors[model.path] = supervisor
        supervisor.callers += 1
        try:
            yield supervisor
        finally:
            supervisor.callers -= 1
            self._released.set()

    async def close(self) -> None:
        self._closed = True
        self._released.set()
        await asyncio.gather(*(supervisor.close() for supervisor in self._supervisors.values()))

    async def _make_room(self, path: Path) -> None:
        while not self._closed:
            if path in self._supervisors or len(self._supervisors) < self._settings.max_loaded:
                return
            if idle := next((other for other, supervisor in self._supervisors.items() if not supervisor.callers), None):
                await self._supervisors.pop(idle).close()
            else:
                self._released.clear()
                await self._released.wait()
        raise ClosedError
