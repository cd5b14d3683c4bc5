"""The child process that fetches one model into the store.

The hub's client blocks, prints, and reads its settings on import, and a conversion takes a good deal of memory. In a
process of their own they can be stopped at once and leave nothing behind in the server.
"""

import errno
import os
import shutil
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock, Timeout
from huggingface_hub import HfApi, constants, hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, HFValidationError, OfflineModeIsEnabled
from huggingface_hub.utils.tqdm import tqdm

from kancha.models.local import gguf_files
from kancha.models.local.child import Parent
from kancha.models.local.sources import SAFETENSORS_FILES, Source

CHUNK_BYTES = 2**18  # The client's 10 MB would freeze the progress bar on a slow line.


class NoSuchFileError(Exception):
    def __init__(self, offered: list[str]) -> None:
        self.models = gguf_files.models_among(offered)


class Download:
    def __init__(self, parent: Parent) -> None:
        self._parent = parent
        self._source = Source(**parent.job["source"])
        self._store = Path(parent.job["folder"])
        self._target = self._store / self._source.repo
        self._scratch = self._store / ".partial" / quote(self._source.repo, safe="")
        self._lock = FileLock(self._store / ".locks" / self._scratch.name)

    def run(self) -> None:
        files = self._choose_files()
        self._take_lock()
        if not self._source.select([path.relative_to(self._target).as_posix() for path in self._target.rglob("*")]):
            self._parent.scratch = self._scratch
            shutil.rmtree(self._scratch, ignore_errors=True)  # What a power cut left.
            name = self._source.name.rpartition("/")[2]
            for number, file in enumerate(files, 1):
                self._get(file, f"Downloading {name}" + (f" {number}/{len(files)}" if len(files) > 1 else ""))
            self._publish(self._convert() if self._source.format == "safetensors" else files)

    def _choose_files(self) -> list[str]:
        listing = HfApi().model_info(self._source.repo, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        offered = [sibling.rfilename for sibling in listing.siblings or () if _stays_inside(sibling.rfilename)]
        files = SAFETENSORS_FILES if self._source.format == "safetensors" else self._source.select(offered)
        if not files:
            raise NoSuchFileError(offered)
        return files

    def _take_lock(self) -> None:
        """Held until the process ends, so that it also covers the cleaning up."""
        self._scratch.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            self._parent.report(task=f"Waiting for another download of {self._source.name}", total=None, unit="steps")
            self._lock.acquire()

    def _get(self, file: str, task: str) -> None:
        parent, store = self._parent, self._store

        class Bar(tqdm):
            def __init__(self, *_: Any, total: int | None = None, **__: Any) -> None:
                super().__init__(disable=True)  # type: ignore[no-untyped-call]
                _require_space(store, total or 0)
                parent.report(task=task, total=total, unit="bytes")

            def update(self, n: float | None = 1) -> None:
                parent.report(done=n)

        hf_hub_download(self._source.repo, file, local_dir=self._scratch, cache_dir=self._scratch, tqdm_class=Bar)

    def _convert(self) -> list[str]:
        from kancha.models.local.convert import convert  # numpy, for the one model that needs it.

        self._parent.report(task=f"Converting {self._source.name} to GGUF", total=None, unit="steps")
        # Asked first, because numpy reports a full disk without saying so. Eight bits take just over half of sixteen.
        _require_space(self._store, int(0.6 * (self._scratch / SAFETENSORS_FILES[0]).stat().st_size))
        convert(self._scratch, self._scratch / self._source.wanted, self._source.name)
        return [self._source.wanted]

    def _publish(self, files: list[str]) -> None:
        for file in files:
            with (self._scratch / file).open("rb") as data:
                os.fsync(data.fileno())
            (self._target / file).parent.mkdir(parents=True, exist_ok=True)
            (self._scratch / file).replace(self._target / file)


def _require_space(folder: Path, size: int) -> None:
    if size > shutil.disk_usage(folder).free:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _stays_inside(file: str) -> bool:
    return not Path(file).is_absolute() and ".." not in Path(file).parts


def _explain(error: Exception, repo: str) -> dict[str, object]:
    """The report of a failure."""
    match error:
        case NoSuchFileError(models=[]):
            return _missing(f"{repo} has no GGUF file", "Name a GGUF repository; most of them end in -GGUF.")
        case NoSuchFileError(models=models):
            return _missing(f"{repo} has no such file", f"Choose from: {', '.join(models[:20])}.")
        case HFValidationError():
            return _missing(f"{repo} cannot be the name of a repository", "Check the name.")
        case HfHubHTTPError(response=reply) if reply.status_code in (401, 403, 404):
            cause = f"the model hub will not serve {repo} (HTTP {reply.status_code})"
            return _missing(cause, "Check the name, or set HF_TOKEN if it is private or gated.")
        case HfHubHTTPError(response=reply):
            return {"cause": f"the model hub answered HTTP {reply.status_code}", "advice": "Try again later."}
        case OfflineModeIsEnabled():
            return {"cause": "HF_HUB_OFFLINE is set", "advice": "Unset it and try again."}
        case OSError(errno=int(number)):
            return {"errno": number, "cause": error.strerror}
        case Exception(__cause__=Exception() as wrapped) if isinstance(error, EntryNotFoundError):
            return _explain(wrapped, repo)
    cause = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
    return {"cause": f"no good answer from the model hub ({cause})", "advice": "Check the network and try again."}


def _missing(cause: str, advice: str) -> dict[str, object]:
    return {"missing": True, "cause": cause, "advice": advice}


def main() -> None:
    parent = Parent()
    constants.DOWNLOAD_CHUNK_SIZE = CHUNK_BYTES
    constants.MAX_HTTP_DOWNLOAD_SIZE = sys.maxsize  # Let the hub decide; the client would advise Xet, which is off.
    download = Download(parent)
    try:
        download.run()
    except Exception as error:
        parent.report(**_explain(error, parent.job["source"]["repo"]))
    parent.exit()


if __name__ == "__main__":
    main()
