"""The models on this machine, as `OWNER/REPO/FILE` under one folder.

Files arrive by rename, and a model counts only when all of its files are there. So the folder is its own index, any
process may read it without a lock, and using a model that is in it never touches the network.
"""

import asyncio
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from kancha.core.errors import KanchaError, NotFoundError, UnavailableError, from_os_error
from kancha.core.home import kancha_home
from kancha.core.items import Json
from kancha.models.local import gguf_files
from kancha.models.local.child import Child
from kancha.models.local.once import ClosedError, Once
from kancha.models.local.sources import SHORT_NAMES, Source
from kancha.observability.activity import Activity

MAX_DOWNLOADS = 4
HUB_SETTINGS = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_XET": "1",  # Xet keeps a cache and logs of its own, outside our folder.
}


class HubError(UnavailableError):
    """The hub cannot be reached, or will not serve a model that exists. `cause` is a few words for a longer message."""

    def __init__(self, source: Source, cause: str, advice: str) -> None:
        super().__init__(f"Cannot download {source.name}: {cause}. {advice}")
        self.cause = cause


@dataclass(frozen=True, slots=True)
class Stored:
    source: Source
    files: list[Path]

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.files)


class Store:
    def __init__(self, activity: Activity, *, download: bool = True) -> None:
        self.folder = kancha_home() / "models"
        self._activity = activity
        self._may_download = download
        self._downloads: dict[Source, Once[Stored]] = {}
        self._turns = asyncio.Semaphore(MAX_DOWNLOADS)
        self._closed = False

    def find(self, source: Source) -> Stored | None:
        files = source.select(self._files_of(source.repo))
        return Stored(source, [self.folder / source.repo / file for file in files]) if files else None

    def contents(self) -> list[Stored]:
        """Every model, under its short name if it has one."""
        repos = sorted(path.relative_to(self.folder).as_posix() for path in self.folder.glob("[!.]*/*"))
        unnamed = [
            Source(f"{repo}/{file}", repo, file)
            for repo in repos
            for file in gguf_files.models_among(self._files_of(repo))
        ]
        found: dict[Path, Stored] = {}
        for source in [*SHORT_NAMES.values(), *unnamed]:
            if stored := self.find(source):
                found.setdefault(stored.files[0], stored)
        return list(found.values())

    async def fetch(self, source: Source) -> Stored:
        """The model, downloaded first if it is not here."""
        if stored := self.find(source):
            return stored
        if self._closed:
            raise ClosedError
        if not self._may_download:
            raise HubError(source, "downloads are turned off", f"Run `kancha models pull {source.name}`.")
        return await self._downloads.setdefault(source, Once(partial(self._download, source))).get()

    def remove(self, stored: Stored) -> None:
        try:
            for file in stored.files:
                file.unlink(missing_ok=True)
                with suppress(OSError):  # The first folder that holds something else stays.
                    for parent in file.relative_to(self.folder).parents[:-1]:
                        (self.folder / parent).rmdir()
        except OSError as error:
            raise from_os_error(error, self.folder) from error

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*(download.close() for download in self._downloads.values()))

    async def _download(self, source: Source) -> Stored:
        job = {"source": asdict(source), "folder": str(self.folder)}
        try:
            async with self._turns:
                child = await Child.start("kancha.models.local.download", job, HUB_SETTINGS)
                try:
                    await self._follow(child, source)
                finally:
                    await child.stop()
        finally:
            del self._downloads[source]
        if stored := self.find(source):
            return stored
        raise UnavailableError(f"The download of {source.name} stopped ({child.last_words}). Try again.")

    def _files_of(self, repo: str) -> list[str]:
        folder = self.folder / repo
        try:
            return [path.relative_to(folder).as_posix() for path in folder.rglob("*")]
        except OSError as error:
            raise from_os_error(error, folder) from error

    async def _follow(self, child: Child, source: Source) -> None:
        with ExitStack() as task:
            while report := await child.read():
                if "task" in report:
                    task.close()
                    advance = task.enter_context(self._activity.task(report["task"], report["total"], report["unit"]))
                elif "done" in report:
                    advance(report["done"])
                else:
                    raise self._failure(source, report)

    def _failure(self, source: Source, report: Json) -> KanchaError:
        match report:
            case {"errno": number, "cause": cause}:
                return from_os_error(OSError(number, cause), self.folder)
            case {"missing": True, "cause": cause, "advice": advice} if source.name not in SHORT_NAMES:
                message = f"There is no local model {source.name!r}: {cause}. {advice}"
                return NotFoundError(message, param="model", code="model_not_found")
        return HubError(source, report["cause"], report["advice"])
