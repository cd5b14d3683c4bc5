"""`local/auto`: the best default that this machine can run and the hub will serve."""

from contextlib import suppress

from kancha.models.local import machine
from kancha.models.local.sources import QWEN, SMALL_QWEN, SMOL, Source
from kancha.models.local.store import HubError, Store, Stored
from kancha.observability.activity import Activity

ENOUGH_MEMORY = 7 * 2**30  # What a machine sold as 8 GB reports.
ENOUGH_CORES = 4
RETRY = "Run `kancha models pull auto` to try again."


def best_for_machine() -> Source:
    return QWEN if machine.memory() >= ENOUGH_MEMORY and machine.cores() >= ENOUGH_CORES else SMALL_QWEN


class Auto:
    """A refusal by the hub is remembered on disk, so that later starts do not wait on the network to hear it again."""

    def __init__(self, store: Store, activity: Activity) -> None:
        self._store = store
        self._activity = activity
        self._refusal = store.folder / ".auto-refused"
        self._warned = False

    def current(self) -> Stored | None:
        """What it stands for, if that is settled."""
        if best := self._store.find(best_for_machine()):
            return best
        return self._stand_in() if self._refusal.exists() else None

    def caveat(self, stored: Stored) -> str | None:
        if stored.source == (best := best_for_machine()):
            return None
        return f"{stored.source.name} is standing in for {best.name}, which could not be downloaded. {RETRY}"

    async def fetch(self) -> Stored:
        if not (stored := self.current()):
            return await self.choose()
        if caveat := self.caveat(stored):
            self._warn(caveat)
        return stored

    async def choose(self) -> Stored:
        """Ask the hub for the best model, whatever it said before."""
        best = best_for_machine()
        try:
            return await self._store.fetch(best)
        except HubError as error:
            source = stand_in.source if (stand_in := self._stand_in()) else SMOL
            warning = ", a much smaller model that often gets things wrong" if source == SMOL else ""
            self._warn(f"Cannot download {best.name}: {error.cause}. Using {source.name} instead{warning}. {RETRY}")
        stored = await self._store.fetch(source)
        with suppress(OSError):  # A store that is read-only still works; it only asks the hub at each start.
            self._refusal.touch()
        return stored

    def _stand_in(self) -> Stored | None:
        return next(filter(None, map(self._store.find, (SMALL_QWEN, QWEN, SMOL))), None)

    def _warn(self, message: str) -> None:
        if not self._warned:
            self._warned = True
            self._activity.notice(message)
