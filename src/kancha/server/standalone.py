"""Serves workflows from a few lines of Python, as a project with no config file."""

import asyncio
import os
import re
import sys
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Self

from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.types import ASGIApp, Receive, Scope, Send

from kancha.config.checks import ENTRY_NAMES
from kancha.config.loader import load_config
from kancha.core.errors import ConfigError, ForbiddenError, UnavailableError
from kancha.core.home import STATE_FOLDER
from kancha.core.plugins import Registry
from kancha.project.services import Services
from kancha.project.wiring import Plan, open_services
from kancha.runs.served import Served
from kancha.server.app import create_app
from kancha.server.edge import LLAMAINDEX_PATHS, error_reply, is_loopback
from kancha.server.hosting import hosting_app, listen, url_of
from kancha.workflows import Workflow
from kancha.workflows.events import Event


class WorkflowServer:
    """Its runs are durable, and are kept in the folder `state`. Give each program a folder of its own.

    `app` is its ASGI application, whose lifespan starts and stops it. It has no keys, so it answers only this machine.
    """

    def __init__(self, *, state: str | os.PathLike[str] = f"{STATE_FOLDER}/workflow-server") -> None:
        self._state = Path(state).expanduser().absolute()
        self._served: dict[str, Served] = {}
        self._open: tuple[Services, ASGIApp] | None = None
        self._stack, self._changing = AsyncExitStack(), asyncio.Lock()
        self.app = Starlette(routes=[Mount("", self._answer)], lifespan=self._lifespan)

    def add_workflow(
        self, name: str, workflow: Workflow, additional_events: Iterable[type[Event]] | None = None
    ) -> None:
        """`additional_events` may be sent to its runs, beside the types that its code names."""
        pattern, rule = ENTRY_NAMES["workflows"]
        if not re.fullmatch(pattern, name):
            raise ConfigError(f"{name!r} is not a valid name for a workflow. {rule}")
        if name in self._served:
            raise ConfigError(f"There is a workflow {name!r} already. Give this one another name.")
        if not isinstance(workflow, Workflow):
            raise ConfigError(f"{workflow!r} is not a workflow. Give an instance of a kancha.workflows.Workflow.")
        self._served[name] = Served(name, workflow, additional_events or ())
        if self._open:
            self._open[0].engine.host(self._served[name])

    def get_workflows(self) -> dict[str, Workflow]:
        return {name: served.workflow for name, served in self._served.items()}

    async def start(self) -> Self:
        """Open the state and take up its unfinished runs, so add their workflows first. It opens no port."""
        async with self._changing:
            if not self._open:
                registry = Registry()
                plan = Plan(
                    load_config(None, registry), registry, state=self._state, workflows=[*self._served.values()]
                )
                services = await self._stack.enter_async_context(open_services(plan))
                self._open = services, create_app(services)
                services.serve()
        return self

    async def stop(self) -> None:
        """Interrupt the runs that are at work. The next start goes on with them."""
        async with self._changing:
            self._open = None
            await self._stack.aclose()

    @asynccontextmanager
    async def contextmanager(self) -> AsyncIterator[Self]:
        """Started for as long as the block runs."""
        try:
            yield await self.start()
        finally:
            await self.stop()

    async def serve(self, host: str = "127.0.0.1", port: int = 8321) -> None:
        """Start, listen on a loopback address until this call is cancelled, and stop. Port 0 takes any that is free."""
        with listen(host, port, "`port`") as listener:
            async with self.contextmanager(), hosting_app(self._answer, listener):
                names = ", ".join(self._served) or "none"
                print(f"Serving at {url_of(listener)} (workflows: {names}).", file=sys.stderr, flush=True)
                await asyncio.Event().wait()

    @asynccontextmanager
    async def _lifespan(self, _app: object) -> AsyncIterator[None]:
        async with self.contextmanager():
            yield

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Another server may run `app` on any address, and under any prefix. LlamaIndex's routes need no `/v1`."""
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        path = f"/v1{path}" if f"/v1{path}".startswith((*LLAMAINDEX_PATHS, "/v1/health")) else path
        app: ASGIApp
        if (client := scope.get("client")) and not is_loopback(client[0]):
            app = error_reply(ForbiddenError("The server has no keys, so it answers only its own machine."), path)
        elif not self._open:
            app = error_reply(UnavailableError("The WorkflowServer has not been started. Await its start()."), path)
        else:
            app = self._open[1]
        await app({**scope, "path": path, "root_path": ""}, receive, send)
