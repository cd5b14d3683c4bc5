"""One run of the worker process, from the parent's side: its start, its address, and why it ended."""

import asyncio
import os
import secrets
import shutil
import signal
import tempfile
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from kancha.core.errors import UnavailableError, UpstreamError, from_os_error
from kancha.core.items import Json
from kancha.models.endpoint import Address, Endpoint
from kancha.models.local import machine
from kancha.models.local.child import Child
from kancha.models.local.names import ModelFile
from kancha.models.local.settings import LocalSettings
from kancha.models.local.traits import Traits

SECONDS_TO_LOAD = 600
SECONDS_OF_SILENCE = 1800  # A large model on a CPU reads a long prompt for many minutes before its first word.
SECONDS_TO_DIE = 1
LONGEST_TEMP_FOLDER = 70  # A socket's whole path must fit in 104 bytes.
# OpenMP's threads spin while they wait for each other. At its default, one busy core made replies 100 times slower.
SPINS = "1000"
LESS_MEMORY = "Use a smaller model, or lower the local provider's context_tokens or parallel."


class CrashError(UnavailableError):
    code = "model_crashed"


@dataclass(frozen=True, slots=True)
class Engine:
    endpoint: Endpoint
    traits: Traits
    _child: Child
    _resources: AsyncExitStack

    @property
    def fate(self) -> str:
        return self._child.fate

    async def answers(self) -> bool:
        """Asks, because the news of a death takes a moment to arrive."""
        if self._child.running:
            with suppress(UpstreamError):
                return bool(await self.endpoint.call("/health"))
        return False

    async def has_died(self) -> bool:
        """For after a failed call: a dying process drops its connections before it is seen to end."""
        with suppress(TimeoutError):
            async with asyncio.timeout(SECONDS_TO_DIE):
                await self._child.wait()
        return not self._child.running

    async def stop(self) -> None:
        await self._resources.aclose()


async def start_engine(model: ModelFile, settings: LocalSettings) -> Engine:
    async with AsyncExitStack() as resources:
        folder = _private_folder()
        resources.callback(shutil.rmtree, folder, ignore_errors=True)
        socket, key = str(folder / "engine.sock"), secrets.token_urlsafe()
        endpoint = Endpoint(
            Address(f"The local model {model.name}", "http://localhost", "its socket", key, SECONDS_OF_SILENCE),
            # The engine sometimes drops a connection that is used again after a stream.
            lambda: aiohttp.UnixConnector(socket, force_close=True, limit=0),
        )
        resources.push_async_callback(endpoint.close)
        job = settings.model_dump(include={"context_tokens", "parallel", "gpu_layers"})
        job |= {"model": str(model.path), "socket": socket, "key": key}
        job["threads"] = settings.threads or machine.threads()
        child = await Child.start(
            "kancha.models.local.worker", job, {"GOMP_SPINCOUNT": os.getenv("GOMP_SPINCOUNT", SPINS)}
        )
        resources.push_async_callback(child.stop)
        await _await_ready(child, model)
        return Engine(endpoint, await _read_traits(endpoint), child, resources.pop_all())


def _private_folder() -> Path:
    try:
        fits = len(os.fsencode(tempfile.gettempdir())) <= LONGEST_TEMP_FOLDER
        return Path(tempfile.mkdtemp(prefix="kancha-", dir=None if fits else "/tmp"))
    except OSError as error:
        raise from_os_error(error, "the temporary folder") from error


async def _await_ready(child: Child, model: ModelFile) -> None:
    try:
        async with asyncio.timeout(SECONDS_TO_LOAD):
            report = await child.read()
    except TimeoutError:
        raise UnavailableError(f"{model.name} did not load in {SECONDS_TO_LOAD} s. {LESS_MEMORY}") from None
    if report is None:
        advice = _advice_after_death(child, model)
        raise CrashError(f"The engine stopped while loading {model.name} ({child.last_words}). {advice}")
    if "failed" in report:
        await child.wait()
        raise UnavailableError(_explain(report, child.log, model))


def _advice_after_death(child: Child, model: ModelFile) -> str:
    if child.killed_by == signal.SIGKILL:
        return f"It may have run out of memory. {LESS_MEMORY}"
    if child.killed_by == signal.SIGILL:
        return "This processor lacks instructions that xllamacpp needs. Use another provider, such as Ollama."
    return model.remedy


def _explain(report: Json, log: list[str], model: ModelFile) -> str:
    if "libgomp" in report["cause"]:
        return "Local models need libgomp.so.1. Install it: `apt install libgomp1`, or `dnf install libgomp`."
    if report["failed"] == "import":
        return f"The engine for local models cannot start: {report['cause']}. Reinstall xllamacpp."
    if any("failed to allocate" in line or "out of memory" in line for line in log):
        return f"There is not enough memory for {model.name}. {LESS_MEMORY}"
    # The engine's exception says nothing. Its first error, "TIME E function: cause", does.
    cause = next((line.split(": ", 1)[-1] for line in log if " E " in line), report["cause"])
    return f"Cannot load {model.name}: {cause[:200].rstrip('.')}. {model.remedy}"


async def _read_traits(endpoint: Endpoint) -> Traits:
    meta = (await endpoint.call("/models"))["data"][0]["meta"]
    template = (await endpoint.call("/props"))["chat_template_caps"]
    return Traits(meta["n_params"], meta["n_ctx"], template["supports_tools"], template["supports_tool_calls"])
