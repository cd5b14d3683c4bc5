"""Answers a request to an agent or a model: finds it, recalls the conversation, runs the loop and keeps the result."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import cast

import sqlalchemy as sa

from kancha.agents import conversations
from kancha.agents.definition import Definition, Request
from kancha.agents.history import History, Thread, approved_calls, rows_for
from kancha.agents.inputs import Inputs
from kancha.agents.loop import Loop
from kancha.agents.prompts import Prompts
from kancha.agents.relay import can_relay
from kancha.agents.templates import PromptUse, attached, fill
from kancha.agents.work import Emit, Equipment, Listener, Work
from kancha.core.caller import Caller, Once, directly
from kancha.core.errors import KanchaError, RequestError
from kancha.core.events import Finished, Response
from kancha.core.ids import new_id
from kancha.core.items import Item, text_of
from kancha.core.principal import Principal
from kancha.models.catalog import Catalog, Route
from kancha.runs.records import Run


class UnrepeatableError(KanchaError):
    """A failure that came after an approved call was made. SDKs send a failed request again unless told not to."""

    def __init__(self, cause: KanchaError, advice: str) -> None:
        message = f"{cause.message} An approved call had been made by then. {advice}"
        super().__init__(message, param=cause.param, code=cause.code)
        self.status, self.type, self.exit_code, self.cause = cause.status, cause.type, cause.exit_code, cause


class Responder:
    def __init__(
        self,
        agents: Mapping[str, Definition],
        catalog: Catalog,
        equipment: Equipment,
        history: History,
        inputs: Inputs,
        prompts: Prompts,
    ) -> None:
        self._agents, self._catalog, self._equipment = agents, catalog, equipment
        self._history, self.inputs, self._prompts = history, inputs, prompts

    def find(self, name: str) -> Definition:
        return self._agents.get(name) or Definition(name, self._catalog.route(name))

    def relay_route(self, name: str) -> Route | None:
        """The route of a bare model whose every candidate takes Chat Completions as they are."""
        if name in self._agents:
            return None
        route = self._catalog.route(name)
        return route if can_relay(route) else None

    async def respond(
        self, run: Run, request: Request, thread: Thread, emit: Emit | None = None, once: Once = directly
    ) -> Response:
        """Answer as the agent or model that `run` names. What is to be stored is on disk before `Finished` is sent.

        A failure is raised. If `emit` has been told of the response by then, it also gets a failed `Finished`.
        """
        response, caller = Response(run.id, run.name, run.started_at), Caller(run.who, run.id, once, run.keep_content)
        work = await self.prepare(caller, response, request, thread, Listener(emit) if emit else None)
        run.input = request.items

        async def keep() -> None:
            run.status, run.model, run.usage, run.output = (
                response.status,
                response.model,
                response.usage,
                response.output,
            )
            run.error = response.error["message"] if response.error else None
            try:
                if thread.store:
                    await run.commit(rows_for(run.who, request.items, response, thread))
            except sa.exc.IntegrityError:
                raise conversations.missing(thread.conversation_id or "") from None

        try:
            await complete(work, keep)
        except KanchaError as error:
            if approved_calls(response) and not work.is_announced:
                raise UnrepeatableError(error, _how_to_go_on(response, thread)) from error
            raise
        except asyncio.CancelledError:
            if response.status == "in_progress" and approved_calls(response):
                response.status = "cancelled"
                with suppress(KanchaError):
                    await keep()
            raise
        finally:
            run.model, run.usage, run.output = response.model, response.usage, response.output
        return response

    async def count(self, who: Principal, name: str, request: Request, thread: Thread) -> int:
        work = await self.prepare(Caller(who, ""), Response("", name, 0), request, thread, None)
        return await Loop(work).count()

    async def compact(self, run: Run, request: Request, thread: Thread) -> Response:
        response = Response(run.id, run.name, run.started_at)
        await Loop(await self.prepare(Caller(run.who, run.id), response, request, thread, None)).compact()
        run.usage, run.output = response.usage, response.output
        return response

    async def prepare(
        self, caller: Caller, response: Response, request: Request, thread: Thread, listener: Listener | None
    ) -> Work:
        """This leaves in `request.items` the turn's own input, as it is to be stored."""
        agent, earlier = self.find(response.model), await self._history.before(caller.who, thread)
        request.items = await self.inputs.resolve(caller.who, _new_only(request.items, earlier))
        if request.prompt:
            await self._apply_prompt(caller.who, request.prompt, request, thread, earlier)
        if request.generate and not (earlier or request.items or request.instructions):
            raise RequestError("The input is empty. Send a message.", param="input")
        whole = replace(request, items=[*earlier, *request.items]) if earlier else request
        return Work(agent, whole, response, self._equipment, caller, listener)

    async def _apply_prompt(
        self, who: Principal, use: PromptUse, request: Request, thread: Thread, earlier: list[Item]
    ) -> None:
        """Its text joins the instructions, and its images and files the input."""
        prompt = await self._prompts.get(who, use.id, use.version, "prompt")
        text, parts = fill(prompt.prompt, prompt.variables, use.values)
        thread.echo["prompt"]["version"] = str(prompt.version)
        request.instructions = "\n\n".join(filter(None, [text, request.instructions]))
        if parts:
            [media] = await self.inputs.resolve(who, [{"type": "message", "role": "user", "content": parts}])
            request.items = attached(media, request.items, earlier)


async def complete(work: Work, keep: Callable[[], Awaitable[None]], *, keep_any_failure: bool = False) -> None:
    """Run the loop, `keep` the response, and only then send its last events.

    A failure is kept only if somebody has heard of the response, since otherwise nobody knows its id, or if it made
    an approved call.
    """
    response = work.response

    async def finish() -> None:
        if work.listener:
            work.output.start()
            await work.listener.emit([*work.output.take_events(), Finished(response)])

    try:
        await Loop(work).run()
        response.completed_at = time.time()
        await keep()
    except KanchaError as error:
        if keep_any_failure or work.is_announced or approved_calls(response):
            response.status, response.error, response.completed_at = "failed", error.describe(), None
            with suppress(KanchaError):
                await keep()
            await finish()
        raise
    await finish()


def _how_to_go_on(response: Response, thread: Thread) -> str:
    if thread.conversation_id or thread.session_id:
        return "Its result is kept, so go on with the next message."
    following = f"Go on with previous_response_id {response.id!r}, since sending" if thread.store else "Sending"
    return f"{following} the approval again would repeat the call."


def _new_only(items: list[Item], earlier: list[Item]) -> list[Item]:
    """Clients often send again what the conversation already has. Some give one id to different items."""
    if not (earlier and any("id" in item for item in items)):
        return items
    known, new = {item["id"]: item for item in earlier if "id" in item}, []
    for item in items:
        if not (same := known.get(item.get("id", ""))):
            new.append(item)
        elif item["type"] != "item_reference" and _gist(item) != _gist(same):
            new.append(cast(Item, {**item, "id": new_id("item_")}))
    return new


def _gist(item: Item) -> tuple[object, ...]:
    return item["type"], item.get("call_id"), text_of(item) if item["type"] == "message" else None
