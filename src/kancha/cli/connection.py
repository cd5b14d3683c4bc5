"""A command's way to a server: the one at --url, the project's running one, or a private one in this process."""

import asyncio
import hashlib
import os
import socket
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from kancha.client.client import Client
from kancha.client.discovery import find_server
from kancha.config.loader import find_project, load_config, require_project
from kancha.core.errors import RequestError, from_os_error
from kancha.core.home import STATE_FOLDER, kancha_home
from kancha.core.items import Json
from kancha.core.plugins import Registry
from kancha.observability.activity import Activity, Notice, Progress, Watcher


@dataclass(frozen=True, slots=True)
class Target:
    """What the options say. `docs` become a knowledge base of their own, on a private server."""

    project: Path | None = None
    url: str | None = None
    api_key: str | None = None
    docs: Sequence[Path] = ()
    needs_project: bool = True

    @property
    def paths(self) -> list[Path]:
        return sorted({path.expanduser().resolve() for path in self.docs})

    @property
    def knowledge(self) -> str:
        """The same paths give the same name, so that their vectors are found again."""
        return f"docs-{_digest(*self.paths)}"


@asynccontextmanager
async def connect(target: Target, watcher: Watcher) -> AsyncIterator[Client]:
    if target.url:
        if target.docs:
            raise RequestError("--docs reads files on this machine, so it cannot go with --url. Leave one out.")
        url = target.url
    else:
        file = require_project(target.project) if target.needs_project else find_project(target.project)
        server = find_server(file.parent / STATE_FOLDER) if file and not target.docs else None
        if not (file and server):
            async with _private(file, target, watcher) as client:
                yield client
            return
        if file.stat().st_mtime > server.started_at:
            watcher(
                Notice(f"{file.name} has changed since the server at {server.url} started. Restart it to apply that.")
            )
        url = server.url
    async with Client(url, api_key=target.api_key) as client, _watching(client, watcher):
        yield client


@asynccontextmanager
async def _private(file: Path | None, target: Target, watcher: Watcher) -> AsyncIterator[Client]:
    """Its socket is in a folder that only this user can enter."""
    overrides = _docs_overrides(target)
    from kancha.project.wiring import Plan, open_services  # Half a second that a running server saves.
    from kancha.server.hosting import hosting

    registry = Registry()
    loaded = load_config(file, registry, overrides=overrides)
    plan = Plan(loaded, registry, Activity(), _state(file, target), log_tools=False)
    async with AsyncExitStack() as stack:
        stack.enter_context(plan.activity.watch(watcher))
        services = await stack.enter_async_context(open_services(plan))
        try:
            address = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kancha-")), "socket")
            listener = stack.enter_context(socket.create_server(str(address), family=socket.AF_UNIX))
        except OSError as error:
            raise from_os_error(error, "the temporary folder (TMPDIR)") from None
        await stack.enter_async_context(hosting(services, listener))
        yield await stack.enter_async_context(Client("http://localhost", socket=address))


@asynccontextmanager
async def _watching(client: Client, watcher: Watcher) -> AsyncIterator[None]:
    """Show the server's progress and notices here while the block runs."""
    async with client.stream("/activity") as reports:

        async def follow() -> None:
            async for report in reports:
                watcher(Notice(**report) if report["type"] == "notice" else Progress(**report))

        following = asyncio.create_task(follow())
        try:
            yield
        finally:
            following.cancel()
            await asyncio.gather(following, return_exceptions=True)


def _state(file: Path | None, target: Target) -> Path | None:
    """What `--docs` reads is kept in the user's cache, never with a project's own data.

    A project has one folder there whatever the paths, so that its agents' datasets are embedded only once more.
    """
    if file and not target.docs:
        return None
    return kancha_home() / "docs" / (f"project-{_digest(file.resolve())}" if file else _digest(*target.paths))


def _docs_overrides(target: Target) -> Json:
    for path in target.docs:
        if not path.expanduser().exists():
            raise RequestError(f"There is nothing at {path}. Give --docs a file or a folder.")
    if not target.docs:
        return {}
    datasets = {f"path-{_digest(path)}": {"path": str(path), "knowledge": target.knowledge} for path in target.paths}
    return {"knowledge": {target.knowledge: {}}, "datasets": datasets}


def _digest(*paths: Path) -> str:
    return hashlib.sha256(b"\0".join(map(os.fsencode, paths))).hexdigest()[:12]
