"""Answers a request to an agent or a model: finds it, recalls the conversation, runs the loop and keeps the result."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from kancha.agents.definition import Definition, Request
from kancha.agents.history import History, Thread, row_for
from kancha.agents.loop import Emit, Loop, Setting
from kancha.agents.relay import can_relay
from kancha.core.errors import KanchaError, RequestError
from kancha.core.events import Finished, Response
from kancha.knowledge.library import Library
from kancha.models.catalog import Catalog, Route
from kancha.runs.records import Run


class Responder:
    def __init__(self, agents: Mapping[str, Definition], catalog: Catalog, library: Library, history: History) -> None:
        self._agents = agents
        self._catalog = catalog
        self._library = library
        self._history = history

    def find(self, name: str) -> Definition:
        return self._agents.get(name) or Definition(name, self._catalog.route(name))

    def relay_route(self, name: str) -> Route | None:
        """The route of a bare model whose every candidate takes Chat Completions as they are."""
        if name in self._agents:
            return None
        route = self._catalog.route(name)
        return route if can_relay(route) else None

    async def respond(self, run: Run, request: Request, thread: Thread, emit: Emit | None = None) -> Response:
        """Answer as the agent or model that `run` names. What is to be stored is on disk before `Finished` is sent.

        A failure is raised. If `emit` has been told of the response by then, it also gets a failed `Finished`.
        """
        agent = self.find(run.name)
        earlier = await self._history.before(run.who, thread)
        if not (earlier or request.items or request.instructions):
            raise RequestError("The input is empty. Send a message.", param="input")
        whole = replace(request, items=[*earlier, *request.items]) if earlier else request
        response = Response(run.id, run.name, run.started_at)
        loop = Loop(agent, whole, response, Setting(run.who, self._library, emit))

        async def keep() -> None:
            run.status = response.status
            if thread.store:
                await run.commit([row_for(run.who, request.items, response, thread)])

        try:
            try:
                await loop.run()
            finally:
                run.model, run.usage, run.output = response.model, response.usage, response.output
            await keep()
        except KanchaError as error:
            if emit and response.output:
                response.status, response.error, run.error = "failed", error.describe(), error.message
                with suppress(KanchaError):
                    await keep()
                await emit([*loop.unsent_events(), Finished(response)])
            raise
        if emit:
            await emit([*loop.unsent_events(), Finished(response)])
        return response
