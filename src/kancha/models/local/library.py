"""The store as `kancha models` sees it: by the names that people type."""

from dataclasses import dataclass

from kancha.config.schema import LOCAL
from kancha.core.errors import NotFoundError, suggest
from kancha.models.local.auto import Auto, best_for_machine
from kancha.models.local.sources import AUTO, EMBEDDING_MODELS, SHORT_NAMES, Source, find_source
from kancha.models.local.store import Store, Stored
from kancha.observability.activity import Activity


@dataclass(frozen=True, slots=True)
class Entry:
    """`path` and `size`, in bytes, are None for a model that has not been downloaded."""

    name: str
    kind: str
    path: str | None = None
    size: int | None = None
    note: str = ""


class Library:
    def __init__(self, activity: Activity) -> None:
        self._store = Store(activity)
        self._auto = Auto(self._store, activity)

    def entries(self) -> list[Entry]:
        """`auto`, what has been downloaded, and the short names that have not."""
        absent = [source for source in SHORT_NAMES.values() if not self._store.find(source)]
        return [
            self._auto_entry(),
            *map(_entry, self._store.contents()),
            *(Entry(f"{LOCAL}/{source.name}", _kind(source)) for source in absent),
        ]

    async def pull(self, name: str) -> Entry:
        name = name.removeprefix(f"{LOCAL}/")
        try:
            return self._listed(await (self._auto.choose() if name == AUTO else self._store.fetch(_source(name))))
        finally:
            await self._store.close()

    def remove(self, name: str) -> Entry:
        name = name.removeprefix(f"{LOCAL}/")
        stored = self._auto.current() if name == AUTO else self._store.find(_source(name))
        if not stored:
            raise NotFoundError(f"{name!r} has not been downloaded. `kancha models list` shows what has.")
        entry = self._listed(stored)
        self._store.remove(stored)
        return entry

    def _listed(self, stored: Stored) -> Entry:
        """The model under the name that `entries` gives it, however it was asked for."""
        return _entry(next((same for same in self._store.contents() if same.files == stored.files), stored))

    def _auto_entry(self) -> Entry:
        name = f"{LOCAL}/{AUTO}"
        if not (stored := self._auto.current()):
            return Entry(name, "chat", note=f"Will be {best_for_machine().name}.")
        note = self._auto.caveat(stored) or f"Is {stored.source.name}."
        return Entry(name, "chat", str(stored.files[0]), stored.size, note)


def _source(name: str) -> Source:
    if source := find_source(name):
        return source
    raise NotFoundError(
        f"{name!r} is not a model on the hub: use a short name, OWNER/REPO, OWNER/REPO:QUANT or OWNER/REPO/FILE.gguf."
        + suggest(name, [AUTO, *SHORT_NAMES])
    )


def _entry(stored: Stored) -> Entry:
    return Entry(f"{LOCAL}/{stored.source.name}", _kind(stored.source), str(stored.files[0]), stored.size)


def _kind(source: Source) -> str:
    return "embedding" if source.name in EMBEDDING_MODELS else "chat"
